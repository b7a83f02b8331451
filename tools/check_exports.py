"""Exports models as C, builds and runs each program, and compares its outputs with Python's.

    python tools/check_exports.py MODELS
    python tools/check_exports.py MODELS --cc "aarch64-linux-gnu-gcc -O2 -static" --run qemu-aarch64

MODELS are ONNX files or folders of samples, as tools/workloads.py describes them.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from workloads import Arrays, Workload, WorkloadError, distance, find_models, load_workload, name_of

import micrort
from micrort import cli


def export(workload: Workload, folder: Path) -> None:
    shapes = [f"--shape={name}={','.join(map(str, x.shape))}" for name, x in workload.feeds.items() if x.ndim]
    with contextlib.redirect_stdout(io.StringIO()):
        if cli.main(["export", str(workload.model), "--name", "net", "-o", str(folder), *shapes]):
            raise WorkloadError("the export was refused")


def build(folder: Path, compiler: list[str]) -> Path:
    """Compile each file alone, so that models which need the same kernels share them through ccache."""
    launcher = ["ccache"] if shutil.which("ccache") else []
    sources = sorted(path.name for path in folder.glob("*.c"))
    for source in sources:
        is_shared = source != "net_data.c"
        subprocess.run([*launcher * is_shared, *compiler, "-c", source], cwd=folder, check=True)
    subprocess.run([*compiler, *folder.glob("*.o"), "-lm", "-o", folder / "net"], check=True)
    return folder / "net"


def outputs_of(command: list[str], feeds: Arrays, like: Arrays) -> list[np.ndarray]:
    inputs = b"".join(x.tobytes() for x in feeds.values())
    written = subprocess.run(command, input=inputs, stdout=subprocess.PIPE, check=True).stdout
    if len(written) != (size := sum(y.nbytes for y in like.values())):
        raise WorkloadError(f"the program wrote {len(written):,} bytes, and Python gives {size:,}")
    stream = io.BytesIO(written)
    return [np.frombuffer(stream.read(y.nbytes), y.dtype) for y in like.values()]


def check(model: Path, compiler: list[str], runner: list[str]) -> float:
    """Return the distance of the program's outputs from Python's, if that is within the model's tolerance."""
    workload = load_workload(model, {})
    expected = micrort.load(model, threads=1).run(workload.feeds)
    with tempfile.TemporaryDirectory() as folder:
        export(workload, Path(folder))
        found = outputs_of([*runner, str(build(Path(folder), compiler))], workload.feeds, expected)
    worst = max(distance(got, want, workload.least_scale) for got, want in zip(found, expected.values()))
    if worst > workload.tolerance:
        raise WorkloadError(f"off by {worst:.1e}, where {workload.tolerance:g} is allowed")
    return worst


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", metavar="MODELS", nargs="+", type=Path)
    parser.add_argument("--cc", type=shlex.split, default="cc -O2 -march=native", help="the compiler, with its options")
    parser.add_argument("--run", type=shlex.split, default="", help="the emulator that runs what it builds")
    args = parser.parse_args()

    models, right = find_models(args.paths), 0
    for model in models:
        try:
            verdict = f"ok     {check(model, args.cc, args.run):.1e}"
            right += 1
        except (WorkloadError, micrort.MicrortError, subprocess.CalledProcessError) as error:
            verdict = f"FAILED {error}"
        print(f"{name_of(model):40} {verdict}", flush=True)
    print(f"{right} of {len(models)} right")
    return int(right < len(models))


if __name__ == "__main__":
    sys.exit(main())
