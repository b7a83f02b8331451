"""How large a model may be. Each limit is far above real use, and is checked before the memory or time is spent."""

from __future__ import annotations

import contextlib
import math
import os
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

from micrort.cgroups import cgroup_folders, read_words
from micrort.errors import LimitError
from micrort.shapes import Shape, is_fixed, is_free

MAX_NODES = 500_000  # counting those that functions and compound operators are spelled out in
MAX_NESTING = 32  # of branches and functions
MAX_RANK = 16
MAX_TENSOR_BYTES = 2**36
MAX_WINDOW = 2**24  # any one kernel size, stride, dilation or pad; far below what would overflow in the engine
MAX_PHASES = 4096  # the product of a transposed window's strides; each phase is a step of its own
MAX_SLICES = 4096  # the product of all but a tensor's longest dimensions; each slice is a step of its own
LONGEST_DIMENSIONS = 6  # as many as one step walks
MAX_LIST = 2**20  # the numbers in a list of sizes, axes or pads
MAX_FOLDED_BYTES = 2**30  # of all the constants computed in one load, beyond what the model's weights allow for
MAX_FOLDING_WORK = 2**33  # multiply-adds and the like, of the operators that do many for each element
FOLDED_PER_STORED_BYTE = 64  # an 8-bit weight is widened, scaled and packed, each time into a new array

# NumPy works in 64 bits and keeps several temporaries, so making an array takes many times its size.
WORKING_FACTOR = 8


def available_memory(root: Path = Path("/")) -> int:
    """The machine's bytes of memory, or fewer if the process's cgroup, or one above it, has a limit."""
    limits = [sys.maxsize]
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for folder in cgroup_folders("memory", root):
        words = read_words(folder / "memory.max") + read_words(folder / "memory.limit_in_bytes")  # versions 2 and 1
        # Version 1 also tells of a limit on a cgroup above those that are mounted.
        statistics = read_words(folder / "memory.stat")
        words += [value for name, value in pairwise(statistics) if name == "hierarchical_memory_limit"]
        limits += [int(word) for word in words if word.isdecimal()]  # "max" is no limit
    return min(limit for limit in limits if limit > 0)


machine_memory = cache(available_memory)


def check_memory(weight_bytes: int, context_bytes: int, max_memory: int | None, at_least: bool = False) -> None:
    if weight_bytes + context_bytes > (limit := max_memory or machine_memory()):
        needs = f"{weight_bytes:,} bytes for its weights" + (f" and {context_bytes:,} to run" * bool(context_bytes))
        allowed = f"max_memory is {limit:,}" if max_memory else f"there are {limit:,} bytes of memory"
        raise LimitError(f"the model needs {'at least ' * at_least}{needs}, but {allowed}")


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise LimitError(f"branches and functions are nested more than {MAX_NESTING} deep")


def check_rank(rank: int) -> None:
    if rank > MAX_RANK:
        raise LimitError(f"a tensor of {rank:,} dimensions is over the limit of {MAX_RANK}")


def check_tensor(shape: Shape, itemsize: int) -> None:
    """An empty or free dimension excuses none of the others, whose product would still overflow a stride."""
    check_rank(len(shape))
    size = math.prod(shape) if is_fixed(shape) else 0
    size = size or math.prod(size for size in shape if not is_free(size) and size)
    if size * itemsize > MAX_TENSOR_BYTES:
        raise LimitError(f"a tensor of shape {shape} is over the limit of {MAX_TENSOR_BYTES >> 30} GiB")
    if (
        len(shape) > LONGEST_DIMENSIONS
        and is_fixed(shape)
        and math.prod(sorted(shape)[:-LONGEST_DIMENSIONS]) > MAX_SLICES
    ):
        raise LimitError(f"a tensor of shape {shape} has too many long dimensions")


@dataclass
class _Spent:
    max_memory: int | None
    nodes: int = 0
    folded: int = 0
    stored: int = 0
    work: int = 0


_spent: ContextVar[_Spent | None] = ContextVar("spent", default=None)


@contextlib.contextmanager
def budget(max_memory: int | None = None) -> Iterator[None]:
    """Inside, nodes and folded bytes add up against their limits. One budget within another is part of it."""
    token = _spent.set(_spent.get() or _Spent(max_memory))
    try:
        yield
    finally:
        _spent.reset(token)


def count_node() -> None:
    if spent := _spent.get():
        spent.nodes += 1
        if spent.nodes > MAX_NODES:
            raise LimitError(f"the model has more than {MAX_NODES:,} nodes, with its functions spelled out")


def count_stored(size: int) -> None:
    """For bytes about to be read from the model's files."""
    if spent := _spent.get():
        spent.stored += size
        if spent.stored > 2**20 and spent.stored > machine_memory():
            raise LimitError(f"the model's weights are larger than the {machine_memory():,} bytes of memory")


def check_weights(size: int) -> None:
    """For the bytes that the model is known so far to need for its packed weights."""
    if spent := _spent.get():
        check_memory(size, 0, spent.max_memory, at_least=True)


def count_folded(size: int) -> None:
    """For bytes about to be computed in NumPy. Outside a budget they only have to fit in memory."""
    if spent := _spent.get():
        if spent.folded + size > (limit := MAX_FOLDED_BYTES + FOLDED_PER_STORED_BYTE * spent.stored):
            raise LimitError(f"computing {size:,} bytes takes the model's constants over their limit of {limit:,}")
        spent.folded += size
    if size > 2**20 and size * WORKING_FACTOR > machine_memory():
        raise LimitError(f"computing {size:,} bytes in NumPy would take more than all {machine_memory():,} of memory")


def count_work(operations: int) -> None:
    """For arithmetic about to be done in NumPy, where its result's size says little about its time."""
    if spent := _spent.get():
        spent.work += operations
        if spent.work > (limit := MAX_FOLDING_WORK + FOLDED_PER_STORED_BYTE * spent.stored):
            raise LimitError(f"computing the model's constants takes more than the limit of {limit:,} operations")
