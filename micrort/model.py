"""Loading a model, and running it."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from micrort import engine
from micrort.errors import InputError, LimitError, ModelError, UnsupportedError
from micrort.formats import mrt
from micrort.host.collector import collector_paused
from micrort.host.sources import SourceFile, recording
from micrort.host.threads import thread_count
from micrort.ir.boxes import BOXES_KEY, Boxes
from micrort.ir.dim import ShapeError
from micrort.ir.dtypes import Array, dtype_named
from micrort.ir.frames import Frame
from micrort.ir.limits import budget
from micrort.runtime.contents import Contents, Flow, OnePlan, ReferenceGraph, Templates
from micrort.runtime.contexts import Contexts
from micrort.runtime.executable import Executable
from micrort.runtime.feeds import check_feeds, check_target_shape, check_targets
from micrort.runtime.frames import FRAME_KEY
from micrort.runtime.free_sizes import Compiling, FromTemplates
from micrort.runtime.info import Header, PlanInfo, StepInfo
from micrort.runtime.records import decode_ports
from micrort.runtime.runners import Reference, Runner, Static
from micrort.runtime.signature import TensorInfo, check_names, describe, fix_shapes, has_free_sizes, quoted, with_frames

if TYPE_CHECKING:
    from micrort.frontend.files import Source
    from micrort.ir.graph import Graph

OWN_KEYS = (FRAME_KEY, BOXES_KEY)  # of the metadata, which only `frames` and `boxes` may set


class Settings(NamedTuple):
    """The options of `load` that outlast it, as they were given."""

    threads: int | None
    layout: str | None
    max_memory: int | None


class Description(NamedTuple):
    """All that a model says of itself."""

    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    metadata: dict[str, str]
    header: Header = Header()


class Model:
    """What `micrort.load` returns. Any number of threads may use one at once, and it can be pickled."""

    def __init__(
        self, contents: Contents, description: Description, settings: Settings, sources: Collection[SourceFile] = ()
    ) -> None:
        self._runner = _runner_for(contents, thread_count(settings.threads), settings.max_memory)
        self._settings, self._layout = settings, settings.layout
        self._description = description
        self._inputs, self._outputs, self._metadata, _ = description
        self._input_names = [info.name for info in self._inputs]
        self._output_names = [info.name for info in self._outputs]  # One may be listed twice.
        self._sources = sorted(sources)

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        return self._inputs

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return self._outputs

    @property
    def metadata(self) -> Mapping[str, str]:
        """The file's key/value strings."""
        return MappingProxyType(self._metadata)

    @property
    def header(self) -> Header:
        """What the ONNX file says of itself, such as what produced it. A .mrt file says nothing."""
        return self._description.header

    @property
    def plan(self) -> PlanInfo | None:
        """The plan for the fixed shapes, or else the latest. None before there is one, or on the reference backend."""
        return self._runner.plan()

    def run(self, feeds: Mapping[str, Any], out: Mapping[str, Array] | None = None) -> dict[str, Array]:
        """Return the outputs by name, in the graph's order. `out` names arrays to fill in place of new ones."""
        if out is None:
            try:
                if (results := self._runner.shortcut(feeds)) is not None:
                    return results
            except engine.BadInput:
                pass  # The long way round meets it again, and can say where.
            return self._runner.run(check_feeds(self._inputs, feeds, self._layout), {})
        arrays = check_feeds(self._inputs, feeds, self._layout)
        check_targets(self._outputs, out)
        results = self._runner.run(arrays, out)
        for name, target in out.items():
            check_target_shape(name, target, results[name].shape)
        for name, target in out.items():
            if results[name] is not target:
                target[...], results[name] = results[name], target
        return results

    def __call__(self, *inputs: Any) -> Any:
        """Run on inputs by position. Returns one array, or a tuple if the model has several outputs."""
        if len(inputs) == 1 and type(inputs[0]) is dict:
            raise InputError("model(x) takes the inputs by position; to pass them by name, call model.run(feeds)")
        if len(inputs) != len(self._input_names):
            raise InputError(f"{len(inputs)} inputs were given, but the model takes {quoted(self._input_names)}")
        results = self.run(dict(zip(self._input_names, inputs)))
        names = self._output_names
        return results[names[0]] if len(names) == 1 else tuple(results[name] for name in names)

    def profile(self, feeds: Mapping[str, Any]) -> list[StepInfo]:
        """Run once, and return the plan's steps with their times."""
        arrays = check_feeds(self._inputs, feeds, self._layout)
        return self._runner.profile(arrays)

    def seed(self, seed: int) -> None:
        """Start the model's random numbers afresh. One seed always gives one sequence of runs."""
        self._runner.generator.seed(checked_seed(seed))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .mrt file, which `load` and the C library take on any CPU. Free sizes stay free.

        A file that is there already is replaced only once the new one is whole. An ONNX model, or a file that
        this model was read from, is never replaced.
        """
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"save takes a path, not {type(path).__name__}")
        with collector_paused():
            plan = self._runner.to_save(self._inputs)
        with recording(self._sources):
            mrt.write(path, mrt.Compiled(plan, self._inputs, self._outputs, self._metadata))

    def trim(self, *, plans: bool = True) -> None:
        """Give back idle contexts and, unless `plans` is false, cached plans. They are made again when needed."""
        if plans:
            self._runner.trim()
        else:
            self._runner.free_contexts()

    def __reduce__(self) -> tuple[Any, ...]:
        from micrort.formats.pickling import PickleWrapper

        contents = PickleWrapper(self._runner.contents())
        return Model, (contents, self._description, self._settings, self._sources)

    def __copy__(self) -> Model:
        return self  # Nothing about it can change, but its place in the random numbers.

    def __deepcopy__(self, memo: Any) -> Model:
        return self

    def __repr__(self) -> str:
        def listed(infos: Sequence[TensorInfo]) -> str:
            return ", ".join(f"{i.name}: {i.dtype}{'' if i.shape is None else describe(i.shape)}" for i in infos)

        return f"<micrort.Model {listed(self._inputs)} → {listed(self._outputs)}>"


def checked_seed(seed: Any) -> int:
    """Return a seed as the engine takes it, which is modulo 2⁶⁴."""
    if not isinstance(seed, Integral) or isinstance(seed, bool):
        raise InputError(f"a seed must be a whole number, not {seed!r:.60}")
    return int(seed) % 2**64


def _runner_for(contents: Contents, threads: int, max_memory: int | None) -> Runner:
    if isinstance(contents, ReferenceGraph):
        return Reference(contents.graph)
    if isinstance(contents, Flow):
        from micrort.runtime.flows import FlowRunner

        return FlowRunner(contents, threads, max_memory)
    contexts = Contexts(max_memory)
    if isinstance(contents, OnePlan):
        return Static(Executable(contents.plan, threads, contexts), contexts)
    if isinstance(contents, Templates):
        return FromTemplates(contents, threads, contexts)
    return Compiling(contents, threads, contexts)


def load(
    source: Source,
    *,
    threads: int | None = None,
    shapes: Mapping[str, Sequence[int] | int] | None = None,
    constants: Mapping[str, Any] | None = None,
    layout: Literal["nhwc"] | None = None,
    outputs: Sequence[str] | None = None,
    frames: Mapping[str, Frame] | None = None,
    boxes: Boxes | None = None,
    weights: Literal["float16", "bfloat16"] | None = None,
    arithmetic: Literal["float16", "bfloat16"] | None = None,
    backend: Literal["native", "reference"] = "native",
    max_memory: int | None = None,
    mmap: bool = False,
) -> Model:
    """Load an ONNX model or a .mrt file, from a path, bytes or an `onnx.ModelProto`.

    threads: by default OMP_NUM_THREADS, else the fast physical cores that affinity and the cgroup's quota allow.
        Never more than affinity allows are used.
    shapes: fixes free dimensions: a shape by an input's name, or a size by a dimension's.
    constants: fixes the values of inputs, which are then inputs no more.
    layout: "nhwc" makes the images that go in and come out channels-last, which saves transposing them.
    outputs: other tensors to return, inner ones too. What they don't need is dropped.
    frames: makes inputs, by name, take a camera's frames in place of the pictures that the file describes.
    boxes: makes a detector give boxes, scores and classes in place of its own outputs.
    weights: "float16" or "bfloat16" holds float32 weights in half the memory. The arithmetic stays float32.
    arithmetic: "float16" (Arm) or "bfloat16" (x86) lets convolutions and matrix products round what they multiply,
        where that is quicker on this CPU. A saved file keeps it.
    backend: "reference" computes with NumPy on the unoptimised graph, accumulating in float64.
    max_memory: bytes for the weights and one context; by default what the machine or its cgroup has.
    mmap: maps a .mrt file in place of reading it, so that processes share its weights. Nothing may write into the
        file while the model lives.

    A .mrt file was planned when it was saved, so it takes only `threads`, `shapes`, `max_memory` and `mmap`.
    """
    thread_count(threads)
    if max_memory is not None and (not isinstance(max_memory, Integral) or max_memory is True or max_memory < 1):
        raise InputError(f"max_memory must be a whole number of bytes from 1 up, not {max_memory!r}")
    if layout not in (None, "nhwc"):
        raise InputError(f'layout must be "nhwc" or None, not {layout!r}')
    if weights not in (None, "float16", "bfloat16"):
        raise InputError(f'weights must be "float16", "bfloat16" or None, not {weights!r}')
    if arithmetic not in (None, "float16", "bfloat16"):
        raise InputError(f'arithmetic must be "float16", "bfloat16" or None, not {arithmetic!r}')
    if backend not in ("native", "reference"):
        raise InputError(f'backend must be "native" or "reference", not {backend!r}')
    if outputs is not None and not _is_list_of_names(outputs):
        raise InputError(f"outputs must be a list of tensor names, not {outputs!r}")
    for name, option in (("shapes", shapes), ("constants", constants), ("frames", frames)):
        if option is not None and not isinstance(option, Mapping):
            raise InputError(f"{name} must be a dict by input name, not {option!r:.60}")
    if frames and not all(isinstance(frame, Frame) for frame in frames.values()):
        raise InputError(f"frames must have a micrort.Frame for each input's name, not {frames!r:.60}")
    if boxes is not None and not isinstance(boxes, Boxes):
        raise InputError(f'boxes must be a micrort.Boxes, such as Boxes("yolov8"), not {boxes!r:.60}')
    if mmap and not isinstance(source, str | os.PathLike):
        raise InputError(f"mmap=True takes the path of a .mrt file, not {type(source).__name__}")

    settings = Settings(threads, layout, max_memory)
    with recording() as sources:
        file = mrt.find(source, mmap, max_memory)
    if file is not None:
        planning: dict[str, Any] = {"constants": constants, "layout": layout, "outputs": outputs, "weights": weights}
        planning |= {"frames": frames, "boxes": boxes, "arithmetic": arithmetic, "backend": backend != "native"}
        return _load_compiled(source, file, shapes or {}, planning, settings, sources)
    if mmap and os.path.exists(source):
        raise InputError(f"mmap=True takes a .mrt file, which {os.fsdecode(source)} is not; Model.save makes one")

    with collector_paused(), budget(max_memory), recording() as sources:
        graph, description = _read_onnx(source, shapes or {}, constants or {}, layout, outputs, frames or {}, boxes)
        del source  # A parsed file holds all the weights, which compiling would keep alive.
        contents = _compile(graph, description, weights, arithmetic) if backend == "native" else ReferenceGraph(graph)
    model = Model(contents, description, settings, sources)
    del graph, contents
    engine.release_free_memory()
    return model


def _read_onnx(
    source: Source,
    shapes: Mapping[str, Sequence[int] | int],
    constants: Mapping[str, Any],
    layout: str | None,
    outputs: Sequence[str] | None,
    frames: Mapping[str, Frame],
    boxes: Boxes | None,
) -> tuple[Graph, Description]:
    """Read a file into a canonical graph. What that takes is imported only now, since a .mrt file needs none of it."""
    from micrort import compiler, frontend, transforms

    imported = None
    try:
        imported = frontend.read_model(source, outputs)
        bound = transforms.bind(imported.graph, imported.shapes, shapes, constants, layout)
        metadata = {key: text for key, text in imported.metadata.items() if not key.startswith(OWN_KEYS)}
        if frames or boxes:
            from micrort.transforms.vision import add_frames_and_boxes

            bound, added = add_frames_and_boxes(bound, frames, boxes)
            metadata |= added
        compiler.canonicalise(bound.graph)
    except ShapeError as error:
        if imported and (shapes or constants):
            raise error.within("the model cannot run with these shapes and constants", InputError) from None
        raise error.within(None, ModelError) from None
    inputs, by_name = compiler.describe_signature(*bound)
    listed = tuple(by_name[name] for name in (by_name if boxes else imported.listed_outputs))
    return bound.graph, Description(with_frames(inputs.values(), metadata), listed, metadata, imported.header)


def _compile(graph: Graph, description: Description, weights: str | None, arithmetic: str | None) -> Contents:
    from micrort.compiler import Precision, compile_graph

    shapes = {info.name: info.shape for info in description.inputs}
    return compile_graph(graph, shapes, Precision(dtype_named(weights or "float32"), arithmetic or "float32"))


def _is_list_of_names(names: Any) -> bool:
    listed = isinstance(names, Collection) and not isinstance(names, str) and len(names) > 0
    return listed and all(isinstance(name, str) for name in names)


def _load_compiled(
    source: Source,
    file: Array,
    shapes: Mapping[str, Sequence[int] | int],
    planning: dict[str, Any],
    settings: Settings,
    sources: Collection[SourceFile],
) -> Model:
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "the model"
    if given := [option for option, value in planning.items() if value]:
        raise InputError(f"{name} is compiled already, so {given[0]} cannot be chosen; give it with the ONNX file")
    try:
        saved, inputs, outputs, metadata = mrt.read(file)
        description = Description(inputs, outputs, metadata)
        if isinstance(saved, Templates | Flow):
            return Model(*_with_shapes(saved, description, shapes), settings, sources)
        model = Model(OnePlan(saved), description, settings, sources)
    except (ModelError, UnsupportedError, LimitError) as error:
        raise error.within(f"cannot load {name}") from None
    check_names(shapes, [info.name for info in inputs], "input")
    for info in inputs:
        wanted = shapes.get(info.name, info.shape)
        if not isinstance(wanted, Sequence) or tuple(wanted) != info.shape:
            raise InputError(f'{name} was compiled for shape {info.shape} of input "{info.name}", not {wanted}')
    return model


def _with_shapes(
    saved: Templates | Flow, description: Description, shapes: Mapping[str, Any]
) -> tuple[Contents, Description]:
    """Fix some of a saved model's free sizes. With all of them fixed, one without a flow needs only one plan."""
    if not shapes:
        return saved, description
    fixed: dict[str, Any] = fix_shapes(description.inputs, shapes, None)
    description = description._replace(inputs=tuple(replace(own, shape=fixed[own.name]) for own in description.inputs))
    if isinstance(saved, Flow):
        return saved, description
    if any(map(has_free_sizes, fixed.values())):
        return saved._replace(default=None), description
    plan = saved.specialise(fixed).saved()
    found = {port.name: port.shape for port in decode_ports(plan.records.ports)[1]}
    outputs = tuple(replace(own, shape=found.get(own.name)) for own in description.outputs)
    return OnePlan(plan), description._replace(outputs=outputs)
