"""How much memory there is, and aligned blocks of it for weights and contexts."""

from __future__ import annotations

import contextlib
import mmap
import os
import sys
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from micrort.errors import LimitError
from micrort.host.cgroups import cgroup_folders, read_words

Array = np.ndarray[Any, Any]

CACHE_LINE = 64
HUGE_PAGE = 2 << 20
SMALL = 128 << 10


def available_memory(root: str = "/") -> int:
    """Return the machine's bytes of memory, or fewer if the process's cgroup, or one above it, has a limit."""
    limits = [sys.maxsize]
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for folder in cgroup_folders("memory", root):
        words = read_words(folder, "memory.max") + read_words(folder, "memory.limit_in_bytes")  # versions 2 and 1
        # Version 1 also tells of a limit on a cgroup above those that are mounted.
        statistics = read_words(folder, "memory.stat")
        words += [value for name, value in pairwise(statistics) if name == "hierarchical_memory_limit"]
        limits += [int(word) for word in words if word.isdecimal()]  # "max" is no limit
    return min(limit for limit in limits if limit > 0)


machine_memory = cache(available_memory)


def memory_ceiling(max_memory: int | None) -> int:
    """Return the bytes beyond which nothing is even tried: the machine's, unless `max_memory` allows more."""
    return max(machine_memory(), max_memory or 0)


def check_memory(weight_bytes: int, context_bytes: int, max_memory: int | None, at_least: bool = False) -> None:
    """Refuse a model that needs more than `max_memory` or, without that, than the machine has."""
    limit = max_memory or machine_memory()
    if weight_bytes + context_bytes <= limit:
        return
    needs = f"at least {weight_bytes:,}" if at_least else f"{weight_bytes:,}"
    to_run = f" and {context_bytes:,} to run" if context_bytes else ""
    allowed = f"max_memory is {limit:,}" if max_memory else f"there are {limit:,} bytes of memory"
    raise LimitError(f"the model needs {needs} bytes for its weights{to_run}, but {allowed}")


def allocate(size: int) -> Array:
    """Return zeroed bytes. A large block is mapped, so that freeing it gives it back.

    Each huge page that it at least half fills is asked for. Small pages would fill the cache's sets unevenly.
    """
    huge_bytes = (size + HUGE_PAGE // 2) // HUGE_PAGE * HUGE_PAGE
    alignment = HUGE_PAGE if huge_bytes else CACHE_LINE
    if size < SMALL:
        block = np.zeros(size + alignment, np.uint8)
        return block[-block.ctypes.data % alignment :][:size]
    try:
        mapping = mmap.mmap(-1, max(size, huge_bytes) + alignment, flags=mmap.MAP_PRIVATE)
    except (OSError, OverflowError) as error:
        raise LimitError(f"the model needs a block of {size:,} bytes, which the system refuses") from error
    block = np.frombuffer(mapping, np.uint8)
    start = -block.ctypes.data % alignment
    if huge_bytes:
        with contextlib.suppress(AttributeError, OSError):
            mapping.madvise(mmap.MADV_HUGEPAGE, start, huge_bytes)
    return block[start:][:size]


def aligned_copy(data: Array, size: int | None = None) -> Array:
    block = allocate(data.size if size is None else size)
    block[: data.size] = data
    return block
