"""A context is the memory of one run: the arena, the counters and each thread's scratch."""

from __future__ import annotations

from functools import cache

from micrort.dtypes import Array
from micrort.errors import LimitError
from micrort.limits import available_memory
from micrort.memory import allocate

machine_memory = cache(available_memory)


class Contexts:
    """Those of one model. A run takes one from `idle` and puts it back, both under the GIL, so no lock is needed.

    One that is too small for a plan is dropped for a new one, so each grows to the largest plan that it has run.
    """

    def __init__(self, max_memory: int | None = None) -> None:
        self.idle: list[Array] = []
        self.max_memory = max_memory

    def admit(self, weight_bytes: int, context_bytes: int = 0) -> None:
        limit = self.max_memory or machine_memory()
        if weight_bytes + context_bytes > limit:
            needs = f"{weight_bytes:,} bytes for its weights" + (f" and {context_bytes:,} to run" * bool(context_bytes))
            allowed = f"max_memory is {limit:,}" if self.max_memory else f"there are {limit:,} bytes of memory"
            raise LimitError(f"the model needs {needs}, but {allowed}")

    def make(self, size: int) -> Array:
        return allocate(size)
