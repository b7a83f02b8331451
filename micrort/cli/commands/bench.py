"""`micrort bench`: how long a model takes, and in how much memory."""

from __future__ import annotations

import argparse
import json
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any

import micrort
from micrort import PlanInfo, StepInfo
from micrort.cli import options
from micrort.cli.commands.peer import import_onnxruntime
from micrort.cli.commands.timing import Timing, Trial, measure
from micrort.cli.errors import BadFileError, CommandError, Status
from micrort.cli.inputs.feeds import Feeds
from micrort.cli.inputs.preprocess import add_picture_options
from micrort.cli.inputs.samples import Samples
from micrort.cli.loading import add_model_options
from micrort.cli.model_file import ModelFile
from micrort.cli.output import saving, terminal
from micrort.cli.output.steps import (
    STEP_ALIGNMENT,
    STEP_HEADINGS,
    block_records,
    plan_totals,
    short_name,
    step_cells,
    step_record,
    step_rows,
    step_title,
)
from micrort.cli.output.tables import print_table
from micrort.cli.output.units import bytes_text, seconds_text
from micrort.host.threads import thread_count

EPILOG = """\
examples:
  micrort bench models/digits.onnx --threads 1
  micrort bench detector.onnx --shape 1,3,640,640 --profile --trace detector.json
  micrort bench resnet18.onnx photo.jpg --against onnxruntime
"""

MAX_PROFILED_RUNS = 25


def add_parser(commands: options.Commands) -> None:
    description = "Measure a model's load time, latency and memory, on one file or on random input."
    parser = options.add_command(commands, "bench", run, "time a model", "MODEL [INPUT...]", description, EPILOG)
    add = parser.add_argument
    add("inputs", metavar="INPUT", nargs="*", help="a picture, .npy or .npz file, or NAME=FILE (default: random)")
    length = parser.add_mutually_exclusive_group().add_argument
    length("--seconds", metavar="S", type=options.positive_number, default=2, help="how long to run (default: 2)")
    length("--runs", metavar="N", type=options.positive_integer, help="or how many times")
    add("--profile", action="store_true", help="show each step's time")
    add("--trace", metavar="FILE", type=Path, help="write the steps' times as JSON for Perfetto")
    add("--against", choices=["onnxruntime"], help="time it too, on the same input and threads")
    add("--json", action="store_true", help="print one JSON object")
    add_model_options(parser)
    add_picture_options(parser)


def run(args: argparse.Namespace) -> Status:
    if args.against and args.layout:
        raise CommandError("--against can't go with --layout, since ONNX Runtime takes only the file's own")
    model_file = ModelFile(args.model)
    if args.against:
        model_file.require_onnx("ONNX Runtime can't run it")
        import_onnxruntime()  # so as to say now that it is missing
    samples = Samples(args, model_file)
    files = samples.sources.files
    if len(files) > 1:
        raise CommandError(f"bench times one input, but {len(files)} files were given")
    if args.trace:
        saving.refuse_overwriting([args.trace], samples.sources.paths)
    try:
        feeds, _ = samples.run(files[0] if files else None)
    except BadFileError as error:
        raise CommandError(f"{files[0]}: {error}") from error
    plan = samples.model.plan
    assert plan

    runtimes = ["micrort", args.against] if args.against else ["micrort"]
    timings = {}
    for done, runtime in enumerate(runtimes):
        with terminal.progress(done, len(runtimes)):
            timings[runtime] = measure(Trial(runtime, samples.recipe, feeds, args.seconds, args.runs))

    runs = min(timings["micrort"].runs, MAX_PROFILED_RUNS) if args.profile or args.trace else 1
    steps = _profile(samples.model, feeds, runs)
    if args.trace:
        events = list(_trace_events(steps, Path(args.model).name))
        with saving.replacing(args.trace) as file:
            file.write(json.dumps({"traceEvents": events}).encode())
    # Each runtime is offered this many. A small model's plan may use fewer.
    threads = thread_count(args.threads)
    if args.json:
        record = {"model": args.model, "isa": micrort.isa(), "threads": threads, **plan_totals(plan)}
        record |= {runtime: vars(timing) for runtime, timing in timings.items()}
        if args.profile:
            record |= {"steps": [step_record(step) for step in steps], "blocks": block_records(plan)}
        print(json.dumps(record))
        return Status.OK
    if args.profile:
        _print_profile(plan, steps)
    _print_timings(timings)
    memory = f"weights {bytes_text(plan.weight_bytes)}, arena {bytes_text(plan.arena_bytes)}"
    noun = "thread" if threads == 1 else "threads"
    print(f"\n{threads} {noun}, {micrort.isa()} kernels, {memory}")
    return Status.OK


def _profile(model: micrort.Model, feeds: Feeds, runs: int) -> list[StepInfo]:
    """Profile several runs, and return each step with its median time over those that went the first one's way."""
    profiles = [model.profile(feeds) for _ in range(runs)]
    ways = [[(step.block, step.name, step.runs) for step in profile] for profile in profiles]
    steps = []
    for repeats in zip(*(profile for profile, way in zip(profiles, ways) if way == ways[0])):
        median = statistics.median(step.seconds or 0 for step in repeats)
        steps.append(replace(repeats[0], seconds=median))
    return steps


def _print_timings(timings: dict[str, Timing]) -> None:
    columns = timings.values()
    rows = [("", *(f"{runtime} {timing.version}" for runtime, timing in timings.items()))]
    for key in timings["micrort"].seconds:
        label = "first run" if key == "first" else key
        rows.append((label, *(seconds_text(timing.seconds[key]) for timing in columns)))
    rows.append(("runs", *(f"{timing.runs:,}" for timing in columns)))
    rows.append(("peak memory", *(bytes_text(timing.peak_bytes) for timing in columns)))
    if len(timings) > 1:
        medians = [timing.seconds["median"] for timing in columns]
        rows.append(("relative time", *(f"{median / medians[0]:.2f}x" for median in medians)))
    print_table(rows, "<>>")


def _print_profile(plan: PlanInfo, steps: Sequence[StepInfo]) -> None:
    total = sum(step.seconds or 0 for step in steps) or 1
    has_loops = any(step.runs > 1 for step in steps)
    rows = []
    for number, step in enumerate(steps):
        seconds = step.seconds or 0
        share = f"{seconds / total:.1%}"
        rate = f"{step.gflops:.1f}" if step.gflops else ""
        runs = [f"{step.runs:,}"] if has_loops else []
        rows.append((*step_cells(number, step), *runs, seconds_text(seconds), share, rate, short_name(step)))
    figures = ["time", "share", "GFLOP/s"]
    if has_loops:
        figures.insert(0, "runs")
    headings = (*STEP_HEADINGS, *figures, "node")
    print_table([headings, *step_rows(plan, steps, rows)], STEP_ALIGNMENT + ">" * len(figures) + "<")
    print()


def _trace_events(steps: Sequence[StepInfo], title: str) -> Iterator[dict[str, Any]]:
    """Yield events in Chrome's format. The steps of a chain really take turns; here each has one piece of time."""
    durations = [round((step.seconds or 0) * 1e9) for step in steps]
    nanoseconds = list(accumulate(durations, initial=0))

    def span(name: str, first: int, stop: int, **more: Any) -> dict[str, Any]:
        start, length = nanoseconds[first], nanoseconds[stop] - nanoseconds[first]
        return {"name": name, "ph": "X", "pid": 1, "tid": 1, "ts": start / 1000, "dur": length / 1000, **more}

    yield {"name": "process_name", "ph": "M", "pid": 1, "args": {"name": title}}
    yield span("run", 0, len(steps))
    for chain, group in groupby(range(len(steps)), lambda number: steps[number].chain):
        numbers = list(group)
        if chain is not None:
            yield span(f"chain {chain}", numbers[0], numbers[-1] + 1)
        for number in numbers:
            step = steps[number]
            yield span(step_title(step), number, number + 1, cat=step.kind, args=step_record(step))
