#!/usr/bin/env python3
"""Mutate the tests' own ONNX models, then load and run each mutant.

A mutant must give the reference's shapes and types, or a MicrortError. Anything else is a finding: another exception,
a warning, a crash or a hang. A mutant depends on its number alone, so `--first N --count 1` replays it
from the same seeds.
"""

from __future__ import annotations

import argparse
import contextlib
import faulthandler
import itertools
import math
import multiprocessing
import random
import re
import resource
import signal
import sys
import time
import traceback
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

import micrort
from micrort.frontend.ops import all_readers

TESTS = Path(__file__).parent.parent / "tests"
MEMORY_CAP = 4 << 30
MAX_ELEMENTS = 2**18  # in a mutant's input or output; a larger one is loaded but not run
MAX_PLAN_BYTES = 2**26
MAX_MACS = 2**28
LOOP_SECONDS = 1  # of CPU time, after which a mutant with a loop is stopped

INTEGERS = [*range(-4, 9), 15, 16, 17, 33, 255, 1000]
INTEGERS += [2**16, 2**24, 2**31 - 1, 2**31, -(2**31), 2**40, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 0.5, 1.0, -1.0, 3.0, 1e-30, 1e6, 3e38, -3e38, math.inf, -math.inf, math.nan]
WORDS = ["VALID", "SAME_UPPER", "SAME_LOWER", "linear", "cubic", "nearest", "reflect", "wrap", "edge", "max", "mean"]
WORDS += ["add", "reverse", "forward", "Relu", "Tanh", "tf_crop_and_resize", "half_pixel", "pytorch_half_pixel"]
WORDS += ["asymmetric", "not_larger", "not_smaller", "border", "zeros"]
TYPES = [1, 2, 3, 5, 6, 7, 9, 10, 11, 13, 16]

Model = onnx.ModelProto
Seeds = dict[str, Model]


def seed_models(only: str = "", files: Iterable[Path] = ()) -> Seeds:
    sys.path.append(str(TESTS))
    import flow_models
    import free_models
    from frontend import graphs
    from ops.pitfalls import PITFALLS
    from ops.samples import IN_THIS_ONNX, sample, versions

    seeds = {name: make()[0] for name, make in PITFALLS.items()}
    seeds |= {name: graphs.parse(text) for name, text in (("If", graphs.BRANCHING), ("functions", graphs.CALLING))}
    seeds |= {name: case.proto for name, case in (flow_models.MODELS | free_models.MODELS).items()}
    seeds |= {file.stem: onnx.load(file) for file in sorted(files)}
    for name in IN_THIS_ONNX:
        for opset, schema in (versions(name)[0], versions(name)[-1]):
            seeds[f"{name}-{opset}"] = sample(schema, opset).proto()
    return {name: model for name, model in seeds.items() if re.search(only, name)}


class Mutator:
    """Each `change_` method makes one change. One that finds nothing to change raises IndexError."""

    def __init__(self, seeds: Seeds, number: int) -> None:
        self.random, self.seeds = random.Random(number), seeds
        self.pick = self.random.choice
        self.name = self.pick(list(seeds))
        self.model = Model.FromString(seeds[self.name].SerializeToString())

    def mutant(self) -> bytes:
        changes = [getattr(self, name) for name in dir(self) if name.startswith("change_")]
        for _ in range(self.pick([1, 1, 2, 2, 3, 5])):
            with contextlib.suppress(IndexError):
                self.pick(changes)()
        data = bytearray(self.model.SerializeToString())
        for _ in range(self.pick([0] * 18 + [1, 3])):
            data[self.random.randrange(len(data))] = self.random.randrange(256)
        return bytes(data)

    def bodies(self) -> list[Any]:
        found = [self.model.graph, *self.model.functions]
        for body in found:
            found += [a.g for node in body.node for a in node.attribute if a.HasField("g")]
        return found

    def node(self) -> onnx.NodeProto:
        node: onnx.NodeProto = self.pick([node for body in self.bodies() for node in body.node])
        return node

    def tensor_name(self) -> str:
        made = [name for body in self.bodies() for node in body.node for name in (*node.input, *node.output)]
        return self.pick([*made, ""])

    def array(self, shape: Any, number: int) -> Any:
        dtype = helper.tensor_dtype_to_np_dtype(number)
        pool = self.pick([range(3), range(-3, 6), INTEGERS if dtype.kind in "iub" else FLOATS])
        with np.errstate(all="ignore"):
            return np.array(self.random.choices(pool, k=math.prod(shape))).astype(dtype).reshape(shape)

    def edited(self, values: Any, pool: Any) -> list[Any]:
        values = list(values)
        at = self.random.randrange(len(values) + 1)
        if self.random.random() < 0.1:
            return [self.pick(pool)] * self.pick([0, 1, len(values)])
        values[at : at + self.pick([1, 1, 1, 0])] = [self.pick(pool)] * self.pick([1, 1, 1, 0])
        return values

    def change_attribute(self) -> None:
        attribute = self.pick(self.node().attribute)
        attribute.i, attribute.f, attribute.s = self.pick(INTEGERS), self.pick(FLOATS), self.pick(WORDS).encode()
        attribute.ints[:] = self.edited(attribute.ints, INTEGERS)
        attribute.floats[:] = self.edited(attribute.floats, FLOATS)
        attribute.strings[:] = self.edited(attribute.strings, [word.encode() for word in WORDS])
        if self.random.random() < 0.1:
            attribute.type = self.pick(AttributeProto.AttributeType.values())

    change_attribute_too = change_attribute_again = change_attribute  # The most telling change gets more turns.

    def change_attribute_list(self) -> None:
        attributes = self.node().attribute
        del attributes[self.pick(range(len(attributes)))]

    def change_constant_value(self) -> None:
        tensor = self.pick(self.model.graph.initializer)
        with contextlib.suppress(ValueError, TypeError, KeyError):  # An earlier change may have broken it.
            array = numpy_helper.to_array(tensor).copy()
            array.flat[self.pick(range(array.size))] = self.array((), tensor.data_type)
            tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))

    def change_constant(self) -> None:
        tensor = self.pick(self.model.graph.initializer)
        shape = self.pick([tensor.dims, self.edited(tensor.dims, range(5))])
        number = self.pick([tensor.data_type, tensor.data_type, self.pick(TYPES)])
        tensor.CopyFrom(numpy_helper.from_array(self.array(shape, number), tensor.name))

    def change_constant_to_input(self) -> None:
        graph = self.model.graph
        tensor = graph.initializer.pop(self.pick(range(len(graph.initializer))))
        graph.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))

    def change_input_to_constant(self) -> None:
        """Half the time, one number spread over a shape that may be vast."""
        graph = self.model.graph
        value = graph.input.pop(self.pick(range(len(graph.input))))
        shape, number = [dim.dim_value for dim in value.type.tensor_type.shape.dim], value.type.tensor_type.elem_type
        if min(shape, default=0) >= 0 and math.prod(size or 1 for size in shape) < 4096 and self.pick([False, True]):
            graph.initializer.append(numpy_helper.from_array(self.array(shape, number), value.name))
            return
        parts = {
            f"{value.name}_one": self.array((), number),
            f"{value.name}_shape": np.int64(self.edited(shape, INTEGERS)),
        }
        graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in parts.items())
        graph.node.append(helper.make_node("Expand", list(parts), [value.name]))

    def change_input_shape(self) -> None:
        value = self.pick(self.model.graph.input)
        sizes = [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]
        shape = self.pick([None, *[self.edited(sizes, self.pick([[0, 1, 2, 3, "N"], INTEGERS]))] * 5])
        value.CopyFrom(helper.make_tensor_value_info(value.name, value.type.tensor_type.elem_type, shape))

    change_input_shape_too = change_input_shape

    def change_input_types(self) -> None:
        number = self.pick(TYPES)
        for value in self.pick([self.model.graph.input, [self.pick(self.model.graph.input)]]):
            value.type.tensor_type.elem_type = number

    def change_wiring(self) -> None:
        names = self.pick([self.node().input] * 3 + [self.node().output])
        names[:] = self.edited(names, [self.tensor_name()])

    def change_operator(self) -> None:
        node = self.node()
        node.domain, node.op_type = self.pick(
            [*sorted(all_readers()), ("", "If"), ("own", "twice"), ("", "LogCumSumExp")]
        )
        if self.pick([False, True]):
            del node.attribute[:]

    def change_opset(self) -> None:
        self.model.opset_import[0].version = self.pick(range(-1, 32))

    def change_by_appending(self) -> None:
        """Another seed takes one of this model's outputs as its first input."""
        graph, other = self.model.graph, self.pick(list(self.seeds.values()))
        if not other.functions and not any(node.op_type == "If" for node in other.graph.node):
            more = onnx.compose.add_prefix_graph(other.graph, f"n{len(graph.node)}_")
            graph.node.append(helper.make_node("Identity", [self.pick(graph.output).name], [more.input[0].name]))
            for field, values in (("node", more.node), ("input", more.input[1:]), ("initializer", more.initializer)):
                getattr(graph, field).extend(values)
            graph.output.extend(more.output)


def feeds_for(model: micrort.Model, rng: random.Random) -> dict[str, Any] | None:
    feeds, numbers = {}, np.random.default_rng(rng.getrandbits(32))
    for info in model.inputs:
        declared = [None] * rng.randrange(6) if info.shape is None else info.shape
        shape = [size if isinstance(size, int) else rng.choice([0, 1, 2, 2, 4, 6, 7]) for size in declared]
        if math.prod(size or 1 for size in shape) > MAX_ELEMENTS:
            return None
        values = numbers.integers(-1, 4, shape) if info.dtype.kind in "iub" else numbers.standard_normal(shape)
        feeds[info.name] = np.asarray(values).astype(info.dtype)
    return feeds


def is_small(model: micrort.Model) -> bool:
    """A mutant may fairly ask for a long run."""
    shapes = [[size for size in info.shape or () if isinstance(size, int)] for info in model.outputs]
    plan = model.plan
    cheap = plan is None or (plan.arena_bytes < MAX_PLAN_BYTES and plan.macs < MAX_MACS)
    return cheap and all(math.prod(shape) < MAX_ELEMENTS for shape in shapes)


class Stopped(BaseException):
    """A loop may fairly never end."""


@contextlib.contextmanager
def stopping_after(seconds: float) -> Iterator[None]:
    def stop(*_: Any) -> None:
        raise Stopped

    signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        with contextlib.suppress(Stopped):
            yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def attempt(data: bytes, number: int) -> str:
    """Load and run a mutant, and return how far it got."""
    stage, patience = "refused", LOOP_SECONDS if b"Loop" in data else 0
    with contextlib.suppress(micrort.MicrortError), warnings.catch_warnings(), stopping_after(patience):
        warnings.simplefilter("error")
        model = micrort.load(data, threads=1)
        stage = "loaded"
        if (feeds := feeds_for(model, random.Random(number))) is not None and is_small(model):
            if model.plan is None:  # Sizes decide how long it takes, so they are fixed first.
                shapes = {name: array.shape for name, array in feeds.items()}
                small = {name: array for name, array in feeds.items() if array.size <= 64}
                if not is_small(micrort.load(data, threads=1, shapes=shapes, constants=small)):
                    return stage
            model.seed(number)
            results = model.run(feeds)
            stage, reference = "ran", micrort.load(data, backend="reference")
            reference.seed(number)
            for name, array in reference.run(feeds).items():
                assert results[name].dtype == array.dtype, f"{name} is {results[name].dtype}, not {array.dtype}"
                # Which boxes are kept, or which elements are zero or equal, may turn on the last bit.
                selects = any(name in data for name in (b"NonZero", b"NonMaxSuppression", b"Unique"))
                # No turn of a loop has shown the shape of its items, if it takes none.
                is_unknown = (b"Loop" in data or b"Scan" in data) and array.size == results[name].size == 0
                shape = results[name].shape
                assert selects or is_unknown or shape == array.shape, f"{name} has shape {shape}"
    return stage


def outcome(seeds: Seeds, number: int) -> tuple[str, str]:
    """How far the mutant got, or else the kind of finding and its traceback."""
    data = Mutator(seeds, number).mutant()
    try:
        return attempt(data, number), ""
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        place = [frame for frame in frames if "micrort" in Path(frame.filename).parts[-4:-1]][-1:] or frames[-1:]
        return f"{type(error).__name__} at {Path(place[0].filename).name}:{place[0].lineno}", traceback.format_exc(-4)


def serve(seeds: Seeds, pipe: Connection, patience: float) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    faulthandler.enable()
    while True:
        number = pipe.recv()
        faulthandler.dump_traceback_later(patience, exit=True)
        result = outcome(seeds, number)
        faulthandler.cancel_dump_traceback_later()
        pipe.send(result)


def outcomes(seeds: Seeds, numbers: Iterator[int], patience: float) -> Iterator[tuple[int, str, str]]:
    """From a child process, which is replaced when it crashes or hangs."""
    context = multiprocessing.get_context("fork")
    while True:
        ours, theirs = context.Pipe()
        child = context.Process(target=serve, args=(seeds, theirs, patience), daemon=True)
        child.start()
        theirs.close()
        try:
            for number in numbers:
                ours.send(number)
                yield number, *ours.recv()
            return
        except EOFError:
            child.join()
            yield number, f"{'hang' if child.exitcode == 1 else 'crash'} {number}", "Its stack is printed above.\n"
        finally:
            child.kill()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="stop after this long")
    parser.add_argument("--first", type=int, default=0, help="the number of the first mutant")
    parser.add_argument("--count", type=int, help="stop after this many")
    parser.add_argument("--seeds", type=Path, nargs="+", default=[], help="more ONNX files to start from")
    parser.add_argument("--only", default="", help="start only from seeds whose names match")
    parser.add_argument("--patience", type=float, default=30, help="seconds after which a mutant counts as a hang")
    parser.add_argument("--save", type=Path, help="a folder for the first mutant of each kind of finding")
    args = parser.parse_args()

    seeds, deadline = seed_models(args.only, args.seeds), time.monotonic() + args.seconds
    if not seeds:
        parser.error(f"no seed matches {args.only!r}")
    numbers = itertools.islice(itertools.count(args.first), args.count)
    counts, findings = Counter[str](), 0
    for number, kind, report in outcomes(
        seeds, itertools.takewhile(lambda _: time.monotonic() < deadline, numbers), args.patience
    ):
        if report and not counts[kind]:
            findings += 1
            mutator = Mutator(seeds, number)
            print(f"Mutant {number}, of {mutator.name}: {kind}\n{report}", flush=True)
            if args.save:
                args.save.mkdir(parents=True, exist_ok=True)
                (args.save / f"{number}.onnx").write_bytes(mutator.mutant())
        counts[kind] += 1
    print(f"{counts.total():,} mutants: " + ", ".join(f"{count:,} {kind}" for kind, count in counts.most_common()))
    return int(findings > 0)


if __name__ == "__main__":
    sys.exit(main())
