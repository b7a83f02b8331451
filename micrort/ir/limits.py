"""How large a model may be. Each limit is far above real use, and is checked before the memory or time is spent."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from contextvars import ContextVar

from micrort.engine import MAX_STEP_RANK
from micrort.errors import LimitError
from micrort.host.memory import check_memory, machine_memory
from micrort.ir.dim import Shape, are_numbers, example, is_fixed, is_free
from micrort.ir.frozen import mutable

MAX_NODES = 500_000  # counting those that functions and composite operators are spelled out in
MAX_NESTING = 32  # of branches and functions
MAX_RANK = 16
MAX_TENSOR_BYTES = 2**36
MAX_WINDOW = 2**24  # any one kernel size, stride, dilation or pad; far below what would overflow in the engine
MAX_PHASES = 4096  # the product of a transposed window's strides; each phase is a step of its own
MAX_SLICES = 4096  # the product of all but a tensor's longest dimensions; each slice is a step of its own
MAX_SHAPE_INPUT_SIZE = 64  # elements of an input that decides a shape or a branch
MAX_LIST = 2**20  # the numbers in a list of sizes, axes or pads
MAX_FOLDED_BYTES = 2**30  # of all the constants computed in one load, beyond what the model's weights allow for
MAX_FOLDING_WORK = 2**33  # multiply-adds and the like, of the operators that do many for each element
FOLDED_PER_STORED_BYTE = 64  # an 8-bit weight is widened, scaled and packed, each time into a new array

# NumPy works in 64 bits and keeps several temporaries, so making an array takes many times its size.
WORKING_FACTOR = 8


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise LimitError(f"branches and functions are nested more than {MAX_NESTING} deep")


def check_rank(rank: int) -> None:
    if rank > MAX_RANK:
        raise LimitError(f"a tensor of {rank:,} dimensions is over the limit of {MAX_RANK}")


def check_tensor(shape: Shape, itemsize: int) -> None:
    """Check a shape. An empty or free dimension excuses none of the others, which could still overflow a stride."""
    size = math.prod(shape) if len(shape) <= MAX_STEP_RANK and are_numbers(shape) else 0
    if 0 < size * itemsize <= MAX_TENSOR_BYTES:
        return  # as for nearly every tensor
    if not size:
        check_rank(len(shape))
        shape = tuple(map(example, shape))  # The engine bounds a template's other sizes.
        size = math.prod([size for size in shape if not is_free(size) and size])
    if size * itemsize > MAX_TENSOR_BYTES:
        raise LimitError(f"a tensor of shape {shape} is over the limit of {MAX_TENSOR_BYTES >> 30} GiB")
    if len(shape) > MAX_STEP_RANK and is_fixed(shape) and math.prod(sorted(shape)[:-MAX_STEP_RANK]) > MAX_SLICES:
        raise LimitError(f"a tensor of shape {shape} has too many long dimensions")


@mutable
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
    """Count bytes that are about to be read from the model's files."""
    if spent := _spent.get():
        spent.stored += size
        if spent.stored > 2**20 and spent.stored > machine_memory():
            raise LimitError(f"the model's weights are larger than the {machine_memory():,} bytes of memory")


def check_weights(size: int) -> None:
    """Check the bytes that the model is known so far to need for its packed weights."""
    if spent := _spent.get():
        check_memory(size, 0, spent.max_memory, at_least=True)


def count_folded(size: int) -> None:
    """Count bytes that are about to be computed in NumPy. Outside a budget they only have to fit in memory."""
    if spent := _spent.get():
        if spent.folded + size > (limit := MAX_FOLDED_BYTES + FOLDED_PER_STORED_BYTE * spent.stored):
            raise LimitError(f"computing {size:,} bytes takes the model's constants over their limit of {limit:,}")
        spent.folded += size
    if size > 2**20 and size * WORKING_FACTOR > machine_memory():
        raise LimitError(f"computing {size:,} bytes in NumPy would take more than all {machine_memory():,} of memory")


def count_work(operations: int) -> None:
    """Count arithmetic that is about to be done in NumPy, where its result's size says little about its time."""
    if spent := _spent.get():
        spent.work += operations
        if spent.work > (limit := MAX_FOLDING_WORK + FOLDED_PER_STORED_BYTE * spent.stored):
            raise LimitError(f"computing the model's constants takes more than the limit of {limit:,} operations")
