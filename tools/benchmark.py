#!/usr/bin/env python3
"""Race micrort against the other runtimes that are installed (see peers.txt), on any ONNX models.

    python tools/benchmark.py mobilenet.onnx --measure latency memory startup
    python tools/benchmark.py detector.onnx --shape images=1,3,320,320 --json times.json

Each runtime lives in a process of its own, and they take turns. A figure is the best of several rounds, and
counts only if the runtime's output is right. Every race gets the same rounds, won or lost, and none is run again:
to lessen the noise, raise --rounds for all. Converting the model for ncnn and MNN is never counted.

    latency   the median time of a call, from NumPy arrays to NumPy arrays
    memory    how far importing, loading and running raise the peak resident size of Python with NumPy
    startup   the time from launching Python to the first result

A folder with a model.onnx may also hold input.npz, expected.npz, meta.json ("groups", "tolerance") and, for
LiteRT, model.tflite. Otherwise the input is seeded random numbers, and the expected output comes from ONNX Runtime
with its optimisations off, or else from micrort's reference backend.

The exit status is 1 if a model could not be raced or micrort failed on one.
"""

from __future__ import annotations

import argparse
import platform
import re
import subprocess
import sys
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path

from peers import RUNTIMES
from referee import run_races
from results import MEASURES, Results, Row
from tables import report
from workloads import WorkloadError, find_models, load_workload, name_of


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f'"{text}" is not a positive whole number')
    return int(text)


def named_shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, sizes = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f'"{text}" is not like input=1,3,224,224')
    return name, tuple(positive(size.strip()) for size in sizes.split(","))


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="ONNX files, model folders, or folders of either")
    add("--group", help="only the models whose meta.json lists this group")
    add("--shape", action="append", default=[], type=named_shape, metavar="NAME=1,3,224,224", help="of a random input")
    add("--measure", nargs="+", choices=list(MEASURES), default=["latency"], help="default: latency")
    add("--runtimes", nargs="+", choices=list(RUNTIMES), help="default: micrort and every peer installed")
    add("--threads", nargs="+", type=positive, default=[1, 2], metavar="N", help="default: 1 2")
    add("--rounds", type=positive, default=5, metavar="N", help="default: 5")
    add("--tolerance", type=float, help="the error allowed over the largest output; default: 1e-4 for float32")
    add("--json", type=Path, metavar="FILE", help="also write the figures here, for chart.py")
    add("--markdown", action="store_true", help="print the tables as Markdown")
    return parser


def is_installed(runtime: str) -> bool:
    return all(find_spec(package) for package in RUNTIMES[runtime].packages)


def version_of(runtime: str) -> str:
    try:
        return version(RUNTIMES[runtime].packages[0])
    except PackageNotFoundError:
        return "unknown"


def cpu_name() -> str:
    if sys.platform == "darwin":
        return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
    cpuinfo = Path("/proc/cpuinfo")
    named = cpuinfo.exists() and re.search(r"^model name\s*: (.+)", cpuinfo.read_text(), re.MULTILINE)
    return named[1].strip() if named else platform.processor() or platform.machine()


def describe_setup(runtimes: list[str], rounds: int) -> Results:
    results = Results(cpu_name(), versions={runtime: version_of(runtime) for runtime in runtimes}, rounds=rounds)
    if "micrort" in runtimes:
        import micrort

        results.isa, results.versions["micrort"] = micrort.isa(), micrort.__version__
    return results


def show_progress(row: Row, measures: list[str]) -> None:
    leads = "".join(f", {measure} ratio {ratio:.2f}" for measure in measures if (ratio := row.ratio(measure)))
    print(f"{row.model}, threads {row.threads}{leads}", file=sys.stderr)
    for runtime, reason in row.failures.items():
        print(f"    without {runtime}: {reason}", file=sys.stderr)


def main() -> int:
    parser = make_parser()
    args = parser.parse_args()
    wanted = args.runtimes or ["micrort", *filter(is_installed, RUNTIMES)]
    runtimes = [runtime for runtime in RUNTIMES if runtime in wanted]
    if missing := [runtime for runtime in runtimes if not is_installed(runtime)]:
        parser.error(f"not installed: {', '.join(missing)}")
    if args.json and not args.json.parent.is_dir():
        parser.error(f"no folder {args.json.parent} to write the JSON in")
    try:
        models = find_models(args.paths, args.group)
    except WorkloadError as error:
        parser.error(str(error))
    if not models:
        parser.error(f'no model is in the group "{args.group}"')

    results, skipped = describe_setup(runtimes, args.rounds), False
    for model in models:
        try:
            workload = load_workload(model, dict(args.shape), args.tolerance)
        except WorkloadError as error:
            print(f"{name_of(model)} is skipped: {error}", file=sys.stderr)
            skipped = True
            continue
        for row in run_races(workload, runtimes, args.threads, args.measure, args.rounds):
            results.rows.append(row)
            show_progress(row, args.measure)
            if args.json:
                results.write(args.json)  # after every race, so that an interrupted run keeps what it has
    if results.rows:
        print(report(results, args.measure, markdown=args.markdown))
    return int(skipped or any("micrort" in row.failures for row in results.rows))


if __name__ == "__main__":
    sys.exit(main())
