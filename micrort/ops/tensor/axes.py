"""Ways to regroup an axis, or to count along it, that work while its size is still free.

A composite that is spelled in these is decomposed at load, so its weights are packed once and the passes see its parts.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from micrort.ir.dim import Shape, ShapeError, Undecided, agree, is_fixed, with_size
from micrort.ir.dtypes import INT64, DType
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value, constant
from micrort.ir.op import Composite, ShapePreserving, apply
from micrort.ops.math.elementwise import binary, cast, where
from micrort.ops.tensor.constants import ShapeOf, count_up
from micrort.ops.tensor.reshaping import Reshaping, reshape


@frozen
class Regroup(Reshaping):
    """Replaces the axes from `start` up to `stop` by others of the given sizes, or else by a single one."""

    start: int
    stop: int
    sizes: Shape | None = None

    def infer(self, x: Value) -> Shape:
        merged = math.prod(x.shape[self.start : self.stop])
        sizes = (merged,) if self.sizes is None else self.sizes
        return *x.shape[: self.start], *sizes, *x.shape[self.stop :]


@frozen
class Places(Composite):
    """Numbers the places along an axis of its input, from 0."""

    axis: int

    reads_data = False

    def dtype(self, *inputs: Value) -> DType:
        return INT64

    def infer(self, x: Value) -> Shape:
        return (x.shape[self.axis],)

    def decompose(self, x: Value) -> Value:
        return count_up(0, x.shape[self.axis])


@frozen
class Matching(ShapePreserving):
    """Passes its first input on, once its first sizes are known to be those that its second input lists."""

    count: int
    what: str

    static_inputs = (1,)

    def decompose(self, x: Value, sizes: Value) -> Value:
        for own, size in zip(x.shape, sizes.ints()):
            agree(own, size, self.what)
        if not is_fixed(x.shape[: self.count]):
            raise Undecided
        return x


def matching(x: Value, other: Value, count: int, what: str) -> Value:
    """Return `x`, having checked that its first so many sizes are another's. Free ones are checked later."""
    if min(x.rank, other.rank) < count:
        raise ShapeError(f"{what} differ: {x.shape} and {other.shape}")
    return apply(Matching(count, what), x, apply(ShapeOf(0, count), other))


def merge_axes(x: Value, start: int, stop: int) -> Value:
    """Make one axis of those from `start` up to `stop`. If there are none, it has one element."""
    return _regrouped(x, Regroup(start, stop))


def split_axis(x: Value, axis: int, sizes: Sequence[int]) -> Value:
    """Make several axes of one. Their sizes must be known, and multiply to its own."""
    if not is_fixed(tuple(sizes)):
        raise Undecided
    return _regrouped(x, Regroup(axis, axis + 1, tuple(sizes)))


def divide_axis(x: Value, axis: int, parts: int, what: str) -> Value:
    """Make two axes of one, of which the first counts equal parts."""
    if x.shape[axis] % parts:
        raise ShapeError(f"axis {axis} of shape {x.shape} does not divide into {parts} {what}")
    return split_axis(x, axis, (parts, x.shape[axis] // parts))


def _regrouped(x: Value, op: Regroup) -> Value:
    return reshape(x, op.infer(x)) if is_fixed(x.shape) else apply(op, x)


def places_along(x: Value, axis: int) -> Value:
    """List the int64 numbers of the places along an axis."""
    return apply(Places(axis), x)


def length_along(x: Value, axis: int) -> Value:
    """Return the size of an axis, which counts from the start, as an int64 scalar."""
    return reshape(apply(ShapeOf(axis, axis + 1), x), ())


def along_axis(numbers: Value, axis: int, rank: int) -> Value:
    """Shape a list to broadcast along one axis of a tensor of this rank."""
    return reshape(numbers, with_size([1] * rank, axis, -1))


def without_wrapping(indices: Value) -> Value:
    """Put negative indices out of every axis's range, so that a gather or scatter refuses them."""
    indices = cast(indices, INT64)
    return where(binary("less", indices, 0), constant(-(2**31), INT64), indices)
