"""`micrort quantize`: write an int8 model, and say how near it is to the float one, how small and how quick."""

from __future__ import annotations

import argparse
import json
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, TypeVar

import micrort
from micrort.cli import options
from micrort.cli.errors import FILE_ERRORS, CommandError, Status, explain
from micrort.cli.inputs.feeds import Feeder, Feeds, find_sources
from micrort.cli.inputs.preprocess import add_picture_options, preprocessing_from
from micrort.cli.model_file import ModelFile
from micrort.cli.output import saving, terminal
from micrort.cli.output.tables import print_table
from micrort.cli.output.units import bytes_text, seconds_text

if TYPE_CHECKING:
    from micrort.quantizer import LayerCost, Report

EPILOG = """\
examples:
  micrort quantize models/digits.onnx models/samples -o digits_int8.onnx
  micrort quantize resnet18.onnx photos/ -o int8.onnx --resize crop \\
      --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225
  micrort quantize vad.onnx clips/ state=state.npy -o int8.onnx --keep-float Gemm

A distance is the root mean square of the errors over that of the float model's values.
"""

SHOWN_LAYERS = 5  # besides those that stay float
TIMING_ROUNDS = 5
ROUND_SECONDS = 0.03
WARNING_DISTANCE = 0.1
REASONS = {
    "asked": "stays float, as asked",
    "small": "stays float, being too small to gain",
    "ruinous": "stays float, or it would ruin the result",
    "sensitive": "stays float, being much of the error and little of the work",
}

Item = TypeVar("Item")


@dataclass(frozen=True)
class Footprint:
    bytes: int  # on disk
    seconds: float  # of the quickest run


def add_parser(commands: options.Commands) -> None:
    description = "Quantize a float32 model to int8, with ranges from real inputs, and measure the result."
    usage = "MODEL INPUT... -o FILE.onnx"
    parser = options.add_command(commands, "quantize", run, "quantize a model to int8", usage, description, EPILOG)
    add = parser.add_argument
    add("inputs", metavar="INPUT", nargs="+", help="real inputs, as for infer; a hundred or so are enough")
    add("-o", "--output", metavar="PATH", required=True, help="the file to write, or its folder")
    about = "nodes or operators that are to stay float"
    add("--keep-float", metavar="NAME,...", type=options.names, action="extend", default=[], help=about)
    add("--threads", metavar="N", type=options.positive_integer, help="threads to time on (default: every core)")
    add("--json", action="store_true", help="print one JSON object")
    add_picture_options(parser)


def run(args: argparse.Namespace) -> Status:
    from micrort.frontend import parse
    from micrort.quantizer import quantize_and_measure

    model_file = ModelFile(args.model)
    model_file.require_onnx("it can't be quantized")
    source = parse(model_file.source())
    original = micrort.load(source, threads=args.threads)
    sources = find_sources(args.inputs, original.inputs)
    target = saving.destination(args.output, f"{Path(args.model).stem}_int8.onnx")
    saving.refuse_overwriting([target], [Path(args.model), *sources.paths])

    samples = _Samples(Feeder(original, sources.named, preprocessing_from(args)), sources.files)
    with samples.blaming_the_file():
        proto, report = quantize_and_measure(source, samples, args.keep_float, _with_progress)
    data = proto.SerializeToString()
    sizes = sum(os.path.getsize(path) for path in source.paths if os.path.isfile(path)), len(data)
    times = _least_seconds([original, micrort.load(proto, threads=args.threads)], samples.first)
    with saving.replacing(target) as file:
        file.write(data)

    before, after = map(Footprint, sizes, times)
    if args.json:
        footprints = {"float": asdict(before), "int8": asdict(after)}
        print(json.dumps({"model": args.model, "saved": str(target), **asdict(report), **footprints}))
    else:
        _print_text(target, report, before, after)
    if report.outliers:
        terminal.note(f"left out {report.outliers} of the samples, whose values are far larger than all the others'")
    if max(report.distances.values()) >= WARNING_DISTANCE:
        terminal.note(
            "an output is far from the float model's. If that matters, try --keep-float with the costliest layers."
        )
    return Status.OK


class _Samples:
    """Reads the files one at a time."""

    def __init__(self, feeder: Feeder, files: Sequence[Path]) -> None:
        self._feeder, self._files = feeder, files
        self._current: Path | None = None
        self.first: Feeds = {}

    def __iter__(self) -> Iterator[Feeds]:
        for file in _with_progress("reading", self._files):
            self._current = file
            feeds, _ = self._feeder.run(file)
            self.first = self.first or feeds
            yield feeds
        self._current = None

    @contextmanager
    def blaming_the_file(self) -> Iterator[None]:
        """Name the file whose turn it is, in any error of the block."""
        try:
            yield
        except FILE_ERRORS as error:
            if self._current is None:
                raise
            raise CommandError(f"{self._current}: {explain(error)}") from error


def _with_progress(stage: str, items: Sequence[Item]) -> Iterator[Item]:
    for done, item in enumerate(items):
        with terminal.progress(done, len(items), stage):
            yield item


def _least_seconds(models: Sequence[micrort.Model], feeds: Feeds) -> list[float]:
    """Time the models in turns, so that a busy moment of the machine doesn't fall on one alone."""
    least = [math.inf] * len(models)
    for _ in range(TIMING_ROUNDS):
        for number, model in enumerate(models):
            end = perf_counter() + ROUND_SECONDS
            while (start := perf_counter()) < end or least[number] == math.inf:
                model.run(feeds)
                least[number] = min(least[number], perf_counter() - start)
    return least


def _print_text(target: Path, report: Report, before: Footprint, after: Footprint) -> None:
    in_int8 = [layer for layer in report.layers if not layer.stays_float]
    samples = "1 sample" if report.samples == 1 else f"{report.samples} samples"
    summary = f"{target}: {len(in_int8)} of {len(report.layers)} layers in int8, calibrated on {samples}"
    print(terminal.printable(summary))
    print()
    sizes = "size", bytes_text(before.bytes), bytes_text(after.bytes), f"{before.bytes / after.bytes:.2f}x"
    times = "time", seconds_text(before.seconds), seconds_text(after.seconds), f"{before.seconds / after.seconds:.2f}x"
    print_table([("", "float", "int8", "gain"), sizes, times], "<>>>")
    print()
    rows = [(f"{distance:.2%}", name) for name, distance in report.distances.items()]
    print_table([("distance", f"output, on {report.measured_samples} of the samples"), *rows], "><")
    print()
    shown = [layer for layer in report.layers if layer.stays_float or layer in in_int8[:SHOWN_LAYERS]]
    rows = [row for layer in shown for row in _layer_rows(layer)]
    print_table([("distance", "costliest layers, each alone"), *rows], "><")


def _layer_rows(layer: LayerCost) -> Iterator[tuple[str, str]]:
    """Yield a row with the layer's whole name, for --keep-float, and another with any reason why it stays float."""
    yield "" if layer.distance is None else f"{layer.distance:.2%}", f"{layer.operator} {layer.name}"
    if layer.stays_float:
        yield "", f"  {REASONS[layer.stays_float]}"
