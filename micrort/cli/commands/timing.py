"""Timing one runtime in a new process, so that its load is cold, its memory its own, and no other's threads spin."""

from __future__ import annotations

import pickle
import re
import resource
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter

import numpy as np

import micrort
from micrort.cli.commands.peer import Peer, import_onnxruntime
from micrort.cli.errors import CommandError
from micrort.cli.inputs.feeds import Feeds
from micrort.cli.loading import Recipe
from micrort.cli.model_file import ModelFile

MIN_RUNS = 5
WARM_UP_SHARE = 0.1
PERCENTILES = {"min": 0, "median": 50, "p90": 90, "p99": 99, "max": 100}

_CHILD = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


@dataclass(frozen=True)
class Trial:
    """What to time, and for how long."""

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
    """Run a trial in a new process, and return its timing or raise its error."""
    # Parsing is part of the load that is timed, so the process gets only the path.
    recipe = replace(trial.recipe, file=ModelFile(trial.recipe.file.path))
    request = pickle.dumps(replace(trial, recipe=recipe))
    command = [sys.executable, "-c", _CHILD, *sys.path]
    child = subprocess.run(command, input=request, capture_output=True)
    if child.returncode:
        last_words = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise CommandError(f"the process that timed {trial.runtime} ended with status {child.returncode}. {last_words}")
    answer: Timing | Exception = pickle.loads(child.stdout)
    if isinstance(answer, Exception):
        raise answer
    return answer


def serve() -> None:
    """Answer the trial on standard input. This is all that the new process does."""
    answer: Timing | Exception
    try:
        answer = _time(pickle.load(sys.stdin.buffer))
    except (CommandError, micrort.MicrortError, MemoryError) as error:
        answer = error
    pickle.dump(answer, sys.stdout.buffer)


def _time(trial: Trial) -> Timing:
    package = micrort if trial.runtime == "micrort" else import_onnxruntime()
    held, start = _peak_bytes(), perf_counter()
    model = trial.recipe.load(last=True) if package is micrort else Peer(trial.recipe, optimised=True)
    load = perf_counter() - start

    def once() -> float:
        start = perf_counter()
        model.run(trial.feeds)
        return perf_counter() - start

    first = once()
    warm = perf_counter() + (0 if trial.runs else WARM_UP_SHARE * trial.seconds)
    once()
    while perf_counter() < warm:
        once()
    peak = _peak_bytes() - held  # now, before the list of times outgrows a small model
    end = perf_counter() + (0 if trial.runs else trial.seconds)
    times: list[float] = []
    while len(times) < (trial.runs or MIN_RUNS) or perf_counter() < end:
        times.append(once())
    spread = {name: float(np.percentile(times, rank)) for name, rank in PERCENTILES.items()}
    return Timing(package.__version__, len(times), {"load": load, "first": first, **spread}, peak)


def _peak_bytes() -> int:
    """Return the most memory that this process has held."""
    # Linux's getrusage counts what the parent held as it started this process.
    status = Path("/proc/self/status")
    if status.exists() and (match := re.search(r"VmHWM:\s*(\d+) kB", status.read_text(errors="replace"))):
        return int(match[1]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
