"""Memory for weights on their way from a file to their final block.

Touching fresh memory is most of what a load costs, and it costs a fifth as much in huge pages. So arrays that are too
small for such a page share a slab of them, which goes back to the system when the last of its arrays does.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

from micrort.host.memory import CACHE_LINE, HUGE_PAGE, Array, allocate

MIN_STAGED_BYTES = 32 << 10  # The heap usually has room for less.
SLAB_BYTES = 4 * HUGE_PAGE


class _Slabs:
    def __init__(self) -> None:
        self._unused = np.empty(0, np.uint8)

    def take(self, size: int) -> Array:
        if size >= HUGE_PAGE:
            return allocate(size)
        if size > len(self._unused):
            self._unused = allocate(SLAB_BYTES)
        taken, self._unused = self._unused[:size], self._unused[size + -size % CACHE_LINE :]
        return taken


_slabs: ContextVar[_Slabs | None] = ContextVar("slabs", default=None)


@contextlib.contextmanager
def staging() -> Iterator[None]:
    """Inside, `staged_zeros` takes its memory from slabs."""
    token = _slabs.set(_Slabs())
    try:
        yield
    finally:
        _slabs.reset(token)


def staged_zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Return zeros that are expected to be freed before the load ends."""
    size, slabs = math.prod(shape) * dtype.itemsize, _slabs.get()
    if slabs is None or size < MIN_STAGED_BYTES:
        return np.zeros(shape, dtype)
    return slabs.take(size).view(dtype).reshape(shape)
