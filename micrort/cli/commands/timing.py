"""Timing one runtime in a new process, so that its load is cold, its memory its own, and no other's threads spin."""

from __future__ import annotations

import pickle
import re
import resource
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import numpy as np

import micrort
from micrort.cli.commands.peer import Peer, import_onnxruntime
from micrort.cli.errors import CommandError
from micrort.cli.inputs.feeds import Feeds
from micrort.cli.loading import Recipe

FEWEST_RUNS = 5
WARM_UP_SHARE = 0.1

_CHILD = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


@dataclass(frozen=True)
class Trial:
    runtime: str
    recipe: Recipe
    feeds: Feeds
    seconds: float
    runs: int | None  # in place of the seconds


@dataclass(frozen=True)
class Timing:
    version: str
    runs: int
    seconds: dict[str, float]  # "load", "first", "min", "median", "p90", "p99" and "max"
    peak_bytes: int  # of the process, beyond what it held before the load


def measure(trial: Trial) -> Timing:
    command = [sys.executable, "-c", _CHILD, *sys.path]
    child = subprocess.run(command, input=pickle.dumps(trial), capture_output=True)
    if child.returncode:
        last_words = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise CommandError(f"the process that timed {trial.runtime} ended with status {child.returncode}. {last_words}")
    answer: Timing | Exception = pickle.loads(child.stdout)
    if isinstance(answer, Exception):
        raise answer
    return answer


def serve() -> None:
    answer: Timing | Exception
    try:
        answer = _time(pickle.load(sys.stdin.buffer))
    except (CommandError, micrort.MicrortError, MemoryError) as error:
        answer = error
    pickle.dump(answer, sys.stdout.buffer)


def _time(trial: Trial) -> Timing:
    package = micrort if trial.runtime == "micrort" else import_onnxruntime()
    held, start = _peak_bytes(), perf_counter()
    run = (trial.recipe.load() if package is micrort else Peer(trial.recipe, optimised=True)).run
    load = perf_counter() - start

    def once() -> float:
        start = perf_counter()
        run(trial.feeds)
        return perf_counter() - start

    first = once()
    warm = perf_counter() + (0 if trial.runs else WARM_UP_SHARE * trial.seconds)
    once()
    while perf_counter() < warm:
        once()
    peak = _peak_bytes() - held  # now, before the list of times outgrows a small model
    end = perf_counter() + (0 if trial.runs else trial.seconds)
    times: list[float] = []
    while len(times) < (trial.runs or FEWEST_RUNS) or perf_counter() < end:
        times.append(once())
    spread = dict(zip(("min", "median", "p90", "p99", "max"), np.percentile(times, (0, 50, 90, 99, 100)).tolist()))
    return Timing(package.__version__, len(times), {"load": load, "first": first, **spread}, peak)


def _peak_bytes() -> int:
    # Linux's getrusage counts what the parent held as it started this process.
    status = Path("/proc/self/status")
    if status.exists() and (match := re.search(r"VmHWM:\s*(\d+) kB", status.read_text(errors="replace"))):
        return int(match[1]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
