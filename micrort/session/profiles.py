"""The trace that `enable_profiling` asks for, in Chrome's format and with ONNX Runtime's names."""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from micrort.errors import MicrortError
from micrort.formats.atomic import replacement
from micrort.model import Model
from micrort.runtime.feeds import as_array
from micrort.session.process import CPU

MAX_EVENTS = 1_000_000


class Profile:
    """Times a session's load and its runs. The steps are timed at the end, in one more run on the latest inputs."""

    def __init__(self, prefix: str) -> None:
        self.start_time_ns = time.time_ns()
        self._path = f"{prefix}_{datetime.now():%Y-%m-%d_%H-%M-%S_%f}.json"
        self._start = time.perf_counter()
        self._events: list[dict[str, Any]] = []
        self._latest: tuple[Model, dict[str, Any]] | None = None

    def note_load(self) -> None:
        self._add("Session", "session_initialization", self._start, time.perf_counter() - self._start)

    def note_run(self, start: float, model: Model, feeds: Mapping[str, Any]) -> None:
        """Record a run that has just ended."""
        if len(self._events) < MAX_EVENTS:
            self._add("Session", "model_run", start, time.perf_counter() - start)
        self._latest = model, {info.name: as_array(info, feeds[info.name]).copy() for info in model.inputs}

    def write(self) -> str:
        """Write the trace, and return its path."""
        if self._latest:
            (model, feeds), self._latest = self._latest, None
            start = time.perf_counter()
            for step in model.profile(feeds):
                operators, seconds = "+".join(step.operators) or step.kind, step.seconds or 0
                self._add("Node", f"{step.name}_kernel_time", start, seconds, op_name=operators, provider=CPU)
                start += seconds
        try:
            with replacement(self._path) as file:
                file.write(json.dumps(self._events).encode())
        except OSError as error:
            raise MicrortError(f"cannot write {self._path}: {error.strerror}") from error
        return self._path

    def _add(self, category: str, name: str, start: float, seconds: float, **arguments: str) -> None:
        times = {"ts": round((start - self._start) * 1e6), "dur": round(seconds * 1e6)}
        place = {"pid": os.getpid(), "tid": threading.get_native_id()}
        self._events.append({"cat": category, "name": name, "ph": "X", **times, **place, "args": arguments})
