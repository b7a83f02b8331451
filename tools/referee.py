"""Runs the races: starts a process per runtime, has them take turns, and checks their outputs."""

from __future__ import annotations

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from convert import FORMATS, ConversionError
from peers import RUNTIMES, Job
from results import Row
from workloads import Workload, is_right, name_of

SETTLE_SECONDS = 0.06  # lets the previous runtime's spinning threads go to sleep
ANSWER_SECONDS = 180

# Copied now, before this process imports a runtime that might set OpenMP's variables for all the others.
ENVIRONMENT = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}


class DisqualifiedError(Exception):
    """The runtime crashed, hung or gave a wrong result."""


class Contestant(contextlib.AbstractContextManager["Contestant"]):
    """A process running contestant.py."""

    def __init__(self, runtime: str) -> None:
        self.runtime = runtime
        self.log = tempfile.TemporaryFile()  # noqa: SIM115  # closed with the process
        command = [sys.executable, str(Path(__file__).with_name("contestant.py")), runtime]
        self.process: Any = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.log, env=ENVIRONMENT
        )

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        for stream in (self.process.stdin, self.process.stdout, self.log):
            with contextlib.suppress(BrokenPipeError):
                stream.close()

    def ask(self, request: Job | str) -> Any:
        watchdog = threading.Timer(ANSWER_SECONDS, self.process.kill)
        watchdog.start()
        try:
            pickle.dump(request, self.process.stdin, protocol=5)  # arrays arrive with no copy to raise the baseline
            self.process.stdin.flush()
            return pickle.load(self.process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise DisqualifiedError(self.cause_of_death()) from None
        finally:
            watchdog.cancel()

    def cause_of_death(self) -> str:
        status = self.process.wait()
        if status < 0:
            return f"crashed or hung (signal {-status})"
        self.log.seek(0)
        return self.log.read().decode(errors="replace").strip().rpartition("\n")[2] or f"exited with status {status}"

    def check(self, workload: Workload) -> None:
        if not is_right(self.runtime, self.ask("outputs"), workload):
            raise DisqualifiedError("wrong output")


class Race:
    """One workload on one thread count. A runtime that fails at any point loses all its figures."""

    def __init__(self, workload: Workload, threads: int, files: dict[str, Path], absent: dict[str, str]) -> None:
        self.workload = workload
        self.row = Row(name_of(workload.model), threads, failures=dict(absent))
        self.jobs = {
            runtime: Job(str(path), threads, workload.feeds, list(workload.expected), workload.free_dimensions)
            for runtime, path in files.items()
        }

    def still_in(self) -> list[str]:
        return [runtime for runtime in self.jobs if runtime not in self.row.failures]

    def turns(self, rounds: int) -> Iterator[str]:
        """Yields each runtime once a round, whoever is ahead. They take it in turn to go first."""
        for number in range(rounds):
            order = deque(self.still_in())
            order.rotate(-number)
            yield from order

    @contextlib.contextmanager
    def turn(self, runtime: str) -> Iterator[None]:
        time.sleep(SETTLE_SECONDS)
        try:
            yield
        except DisqualifiedError as error:
            self.row.disqualify(runtime, str(error))

    def measure_warm(self, rounds: int) -> None:
        """Latency. The processes live side by side and alternate, so drift in the machine's speed hits all alike."""
        with contextlib.ExitStack() as stack:
            contestants = {}
            for runtime in self.still_in():
                with self.turn(runtime):
                    contestants[runtime] = stack.enter_context(Contestant(runtime))
                    contestants[runtime].ask(self.jobs[runtime])
            for runtime in self.turns(rounds):
                with self.turn(runtime):
                    self.row.record("latency", runtime, contestants[runtime].ask("latency"))
                    contestants[runtime].check(self.workload)

    def measure_cold(self, rounds: int, measures: Collection[str]) -> None:
        """Start-up and memory, each round in a new process that has the machine to itself."""
        for runtime in self.turns(rounds):
            with self.turn(runtime):
                start = time.perf_counter()
                with Contestant(runtime) as contestant:
                    contestant.ask(self.jobs[runtime])
                    if "startup" in measures:
                        self.row.record("startup", runtime, time.perf_counter() - start)
                    if "memory" in measures:
                        self.row.record("memory", runtime, contestant.ask("memory"))
                    contestant.check(self.workload)


def run_races(
    workload: Workload, runtimes: Sequence[str], thread_counts: Sequence[int], measures: Collection[str], rounds: int
) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        files, absent = {}, {}
        for runtime in runtimes:
            try:
                files[runtime] = FORMATS[RUNTIMES[runtime].format](workload, Path(scratch))
            except ConversionError as error:
                absent[runtime] = str(error)
        for threads in thread_counts:
            race = Race(workload, threads, files, absent)
            if "latency" in measures:
                race.measure_warm(rounds)
            if "startup" in measures or "memory" in measures:
                race.measure_cold(rounds, measures)
            yield race.row
