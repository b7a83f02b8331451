"""A context is the memory of one run: the arena, the counters and each thread's scratch."""

from __future__ import annotations

from micrort.engine import Generator, Pool
from micrort.host.memory import allocate
from micrort.ir.dtypes import Array


class Contexts:
    """One model's pool. A run takes a context from `idle` and puts it back, under the GIL, so no lock is needed.

    One that is too small for a plan is dropped for a new one, so each grows to the largest plan that it has run.
    """

    def __init__(self, max_memory: int | None = None) -> None:
        self.idle = Pool()
        self.max_memory = max_memory
        self.generator = Generator()  # which they share, so that no two runs draw the same numbers

    def make(self, size: int) -> Array:
        return allocate(size)
