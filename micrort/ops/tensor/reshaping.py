"""Operators that give the same elements, in the same order, another shape. They copy only if no strides can."""

from __future__ import annotations

import math
from collections.abc import Sequence

from micrort.engine import MAX_STEP_RANK
from micrort.ir.dim import (
    Shape,
    ShapeError,
    Undecided,
    are_numbers,
    axes_of,
    axis_of,
    free,
    generic,
    is_fixed,
    is_free,
    surely_same,
)
from micrort.ir.dtypes import Array
from micrort.ir.frozen import frozen
from micrort.ir.graph import ABSENT, Value, constant, integers
from micrort.ir.limits import check_rank, count_folded
from micrort.ir.op import Op, apply
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.views import Order, View, matching_axes


class Reshaping(Op):
    """The same elements in the same order. A subclass gives only its shape rule."""

    def simplify(self, x: Value, *rest: Value) -> Value | None:
        shape = self.infer(x, *rest)
        if surely_same(shape, x.known_shape):
            return x
        if isinstance(x.op, Reshaping) and is_fixed(shape):
            return reshape(x.inputs[0], shape)
        return None

    def compute(self, x: Array, *rest: Array | None) -> Array:
        return x.reshape(self.infer(*(ABSENT if array is None else constant(array) for array in (x, *rest))))

    def compute_sizes(self, x: Array, *rest: Array | None) -> Array:
        if any(array is not None and array.dtype == object for array in rest):
            raise Undecided
        return self.compute(x, *rest)

    def lower(self, b: Builder, y: Value, x: Value, *_: Value) -> None:
        source = b.view(x)
        if view := source.reshape(y.shape):
            b.bind(y, view)
            return
        target = b.output(y, order_after_reshape(source, y.shape))
        if view := target.reshape(x.shape):
            b.copy(view, source, "reshape")
        else:
            b.copy(target, b.reshaped(source, y.shape), "reshape")


def order_after_reshape(x: View, shape: Shape) -> Order:
    """Keep each run of axes in its place in memory, so that a channel shuffle stays channels-last."""

    def spacing(axes: list[int]) -> int:
        """Return the stride of the first of these axes that is not broadcast."""
        return next(filter(None, (abs(generic(x.strides[axis])) for axis in axes)), 0)

    runs = sorted(matching_axes(x.shape, shape), key=lambda run: -spacing(run[0]))
    placed = [axis for _, new in runs for axis in new]
    return (*(axis for axis in range(len(shape)) if axis not in placed), *placed)


@frozen
class Reshape(Reshaping):
    """Gives the shape that its second input lists. A -1 takes what remains; a 0 keeps its size unless `allow_zero`."""

    allow_zero: bool = True

    static_inputs = (1,)

    def infer(self, x: Value, target: Value) -> Shape:
        if not target.is_known:
            check_rank(target.size)
            return tuple(free() for _ in range(target.size))
        sizes = target.ints()
        check_rank(len(sizes))
        if sizes.count(-1) > 1 or any(size < -1 for size in sizes):
            raise ShapeError(f"{sizes} is not a shape")
        unknown = sizes.index(-1) if -1 in sizes else None
        for axis, size in enumerate(sizes):
            if size == 0 and not self.allow_zero:
                sizes[axis] = free() if x.known_shape is None else x.shape[axis_of(axis, x.rank)]
        if not is_fixed(x.known_shape):
            return tuple(free() if axis == unknown else size for axis, size in enumerate(sizes))
        if unknown is not None and (rest := -math.prod(sizes)):
            sizes[unknown] = x.size // rest
        if math.prod(sizes) != x.size or -1 in sizes:
            raise ShapeError(f"shape {x.shape} cannot be reshaped to {tuple(target.ints())}")
        return tuple(sizes)


@frozen
class Flatten(Reshaping):
    """Makes a matrix, whose columns are all the axes from `axis` on."""

    axis: int

    def infer(self, x: Value) -> Shape:
        axis = self.axis if self.axis == x.rank else axis_of(self.axis, x.rank)
        return math.prod(x.shape[:axis]), math.prod(x.shape[axis:])


@frozen
class Squeeze(Reshaping):
    """Drops the listed axes of one element, or all of them if none is listed."""

    static_inputs = (1,)

    def infer(self, x: Value, axes: Value) -> Shape:
        if not axes or not axes.size:
            return tuple(size for size in x.shape if size != 1)
        dropped = axes_of(axes.ints(), x.rank)
        if any(not is_free(x.shape[axis]) and x.shape[axis] != 1 for axis in dropped):
            raise ShapeError(f"axes {list(dropped)} of shape {x.shape} are not all of one element")
        return tuple(size for axis, size in enumerate(x.shape) if axis not in dropped)


@frozen
class Unsqueeze(Reshaping):
    """Adds axes of one element, at the listed places in the result."""

    static_inputs = (1,)

    def infer(self, x: Value, axes: Value) -> Shape:
        rank, sizes = x.rank + axes.size, iter(x.shape)
        check_rank(rank)
        added = axes_of(axes.ints(), rank)
        return tuple(1 if axis in added else next(sizes) for axis in range(rank))


def reshape(x: Value, shape: Sequence[int]) -> Value:
    """Give a value another shape. Packing reshapes every weight several times, so a plain case takes a short cut."""
    if x.data is not None and x.data.size and are_numbers(shape) and len(shape) <= MAX_STEP_RANK:
        count = abs(math.prod(shape))
        sizes = tuple(x.data.size // (count or 1) if size == -1 else size for size in shape)
        if math.prod(sizes) == x.data.size and min(sizes, default=1) > 0 and shape.count(-1) <= 1:
            if sizes == x.shape:
                return x
            count_folded(x.data.nbytes)
            return constant(x.data.reshape(sizes))
    return apply(Reshape(), x, integers(shape))


def squeeze(x: Value, *axes: int) -> Value:
    return apply(Squeeze(), x, integers(axes)) if axes else x


def unsqueeze(x: Value, *axes: int) -> Value:
    return apply(Unsqueeze(), x, integers(axes))
