"""`micrort check`: whether the kernels give what the reference, or ONNX Runtime, gives."""

from __future__ import annotations

import argparse
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import micrort
from micrort.cli import options
from micrort.cli.commands.distance import distance
from micrort.cli.commands.mismatch import Mismatch, first_mismatch
from micrort.cli.commands.peer import Peer
from micrort.cli.errors import FILE_ERRORS, CommandError, Status, report_bad_file
from micrort.cli.inputs.feeds import Feeds
from micrort.cli.inputs.preprocess import add_picture_options
from micrort.cli.inputs.samples import Samples
from micrort.cli.loading import Recipe, add_model_options
from micrort.cli.model_file import ModelFile
from micrort.cli.output import terminal
from micrort.cli.output.tables import print_table

if TYPE_CHECKING:
    from micrort.frontend.outline import Outline

EPILOG = """\
examples:
  micrort check models/digits.onnx
  micrort check resnet18.onnx photos/ --against onnxruntime
  micrort check resnet18.onnx photo.jpg --weights float16

The distance is the largest difference over the expected magnitude around it.
The exit status is 1 if an output's distance is over the tolerance.
"""

# By the coarsest numbers in a model. One value that rounds the other way is a whole step of them.
TOLERANCES = {"float32": 1e-4, "float16": 1e-2, "bfloat16": 5e-2, "8-bit": 5e-2}
ORACLES = {"reference": "the reference", "onnxruntime": "ONNX Runtime"}


@dataclass(frozen=True)
class Verdict:
    """The result of the check on one file, or on random input."""

    file: Path | None
    distances: dict[str, float]
    passed: bool
    mismatch: Mismatch | None


def add_parser(commands: options.Commands) -> None:
    description = "Compare micrort's results with another's, and name the node of the first mismatch."
    parser = options.add_command(commands, "check", run, "verify the results", "MODEL [INPUT...]", description, EPILOG)
    add = parser.add_argument
    add("inputs", metavar="INPUT", nargs="*", help="as for infer (default: random)")
    add("--against", choices=list(ORACLES), default="reference", help="(default: micrort's reference, in NumPy)")
    add("--tolerance", metavar="T", type=options.positive_number, help="(default: 1e-4, or more for 16 or 8 bits)")
    add("--json", action="store_true", help="print one line of JSON for each input")
    add_model_options(parser, without=["--layout"])
    add_picture_options(parser)


def run(args: argparse.Namespace) -> Status:
    model_file = ModelFile(args.model)
    model_file.require_onnx("it has no graph to check against")
    samples = Samples(args, model_file)
    outline = model_file.outline
    tolerance = args.tolerance or _default_tolerance(outline, args.weights, args.arithmetic)
    local = not _is_quantized(outline)  # A quantized value is off by whole steps, however small it is.
    oracle = _oracle(args.against, samples.recipe)

    def judge(file: Path | None) -> Verdict:
        for model in (samples.model, oracle):
            if isinstance(model, micrort.Model):
                model.seed(0)  # so that both draw the same random numbers
        feeds, actual = samples.run(file)
        expected = oracle.run(feeds)
        distances = {name: distance(array, expected[name], local) for name, array in actual.items()}
        failed = [name for name, apart in distances.items() if apart > tolerance]
        mismatch = _locate(samples.recipe, args.against, feeds, failed, tolerance, local) if failed else None
        return Verdict(file, distances, not failed, mismatch)

    status = Status.OK
    files: Sequence[Path | None] = samples.sources.files or [None]
    for done, file in enumerate(files):
        try:
            with terminal.progress(done, len(files)):
                verdict = judge(file)
        except FILE_ERRORS as error:
            if file is None:
                raise
            status = Status.ERROR
            report_bad_file(file, error, args.json)
        else:
            status = max(status, Status.OK if verdict.passed else Status.CHECK_FAILED)
            if args.json:
                print(json.dumps(_record(verdict, args.against, tolerance)))
            else:
                _print_text(verdict, args.against, tolerance)
        terminal.flush()
    return status


def _default_tolerance(outline: Outline, weights: str | None, arithmetic: str | None) -> float:
    """Return the tolerance for the coarsest type that the model, --weights or --arithmetic has."""
    types = {"float32", weights, arithmetic, *outline.weight_types}
    types.update(declared.type for declared in outline.inputs + outline.outputs)
    if _is_quantized(outline):
        types.add("8-bit")
    return max(tolerance for kind, tolerance in TOLERANCES.items() if kind in types)


def _is_quantized(outline: Outline) -> bool:
    operators = {node.origin.operator for node in outline.nodes}
    return any(operator.startswith(("Quantize", "DynamicQuantize", "QLinear", "QGemm")) for operator in operators)


def _oracle(name: str, recipe: Recipe) -> micrort.Model | Peer:
    """Load what gives the expected results."""
    if name == "onnxruntime":
        return Peer(recipe, optimised=False)
    return recipe.load_reference()


def _locate(
    recipe: Recipe, against: str, feeds: Feeds, failed: list[str], tolerance: float, local: bool
) -> Mismatch | None:
    """Find the first mismatch on the way to the `failed` outputs, by loading the model with inner outputs."""

    def run_on(model: micrort.Model) -> Feeds:
        model.seed(0)
        return model.run({info.name: feeds[info.name] for info in model.inputs})

    def with_outputs(names: list[str]) -> Recipe:
        # Only the inputs that these tensors need are left, and an option must name no other.
        kept = {info.name for info in Recipe(recipe.file, outputs=names).load_reference().inputs}
        shapes = {name: array.shape for name, array in feeds.items() if name in kept}
        constants = {name: value for name, value in recipe.constants.items() if name in kept}
        return replace(recipe, outputs=names, shapes=shapes, constants=constants)

    def expected(names: list[str]) -> Feeds:
        if against == "onnxruntime":
            return Peer(replace(recipe, outputs=names), optimised=False).run(feeds)
        return run_on(with_outputs(names).load_reference())

    def actual(names: list[str]) -> Feeds:
        return run_on(with_outputs(names).load())

    try:
        return first_mismatch(recipe.file.outline.nodes, feeds, failed, actual, expected, tolerance, local)
    except (micrort.MicrortError, CommandError) as error:
        terminal.note(f"can't look for the first mismatch: {error}")
        return None


def _record(verdict: Verdict, against: str, tolerance: float) -> dict[str, Any]:
    def number(value: float) -> float | str:
        return value if math.isfinite(value) else "Infinity"

    mismatch = verdict.mismatch
    return {
        "input": verdict.file and str(verdict.file),
        "against": against,
        "tolerance": tolerance,
        "passed": verdict.passed,
        "distances": {name: number(apart) for name, apart in verdict.distances.items()},
        "departure": mismatch and {**vars(mismatch), "distance": number(mismatch.distance)},
    }


def _print_text(verdict: Verdict, against: str, tolerance: float) -> None:
    source = verdict.file or "random input"
    oracle = ORACLES[against]
    outcome = f"agrees with {oracle} within" if verdict.passed else f"differs from {oracle} by more than"
    print(terminal.printable(f"{source}: micrort {outcome} {tolerance:g}"))
    rows = [
        ("", "ok" if apart <= tolerance else "FAIL", f"{apart:.1e}", name) for name, apart in verdict.distances.items()
    ]
    print_table(rows, "<<><", heading=False)
    if first := verdict.mismatch:
        node = f'{first.operator} "{first.node}"'
        print(terminal.printable(f'  first at {node}, whose output "{first.tensor}" is off by {first.distance:.1e}'))
