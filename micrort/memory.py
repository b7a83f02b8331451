"""Aligned blocks for weights and contexts."""

from __future__ import annotations

import contextlib
import mmap

import numpy as np

from micrort.dtypes import Array
from micrort.errors import LimitError

CACHE_LINE = 64
HUGE_PAGE = 2 << 20
SMALL = 128 << 10


def allocate(size: int) -> Array:
    """Zeroed bytes. A large block is mapped, so that freeing it gives it back, and may get huge pages."""
    alignment = HUGE_PAGE if size >= HUGE_PAGE else CACHE_LINE
    if size < SMALL:
        block = np.zeros(size + alignment, np.uint8)
        return block[-block.ctypes.data % alignment :][:size]
    try:
        mapping = mmap.mmap(-1, size + alignment, flags=mmap.MAP_PRIVATE)
    except (OSError, OverflowError) as error:
        raise LimitError(f"the model needs a block of {size:,} bytes, which the system refuses") from error
    block = np.frombuffer(mapping, np.uint8)
    start = -block.ctypes.data % alignment
    if size >= HUGE_PAGE:
        with contextlib.suppress(AttributeError, OSError):
            mapping.madvise(mmap.MADV_HUGEPAGE, start, size // HUGE_PAGE * HUGE_PAGE)
    return block[start:][:size]
