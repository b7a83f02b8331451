"""Operators that see the same elements another way. They change only strides, and cost nothing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from micrort.ir.dim import (
    Shape,
    ShapeError,
    Undecided,
    axes_of,
    axis_of,
    broadcast,
    ceil_div,
    clamp,
    free,
    is_free,
    is_general,
    is_same,
    is_symbolic,
    maximum,
    minimum,
    surely_same,
    with_size,
)
from micrort.ir.dtypes import Array, DType
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value, constant, integers
from micrort.ir.limits import check_rank
from micrort.ir.op import Composite, Op, ShapePreserving, apply
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.views import row_major

FAR = 2**40  # beyond the end of any axis, but far from overflowing


@frozen
class Transpose(Op):
    """Puts the axes in another order."""

    axes: tuple[int, ...]

    is_view = only_moves = True

    def axes_from(self, position: int, source: Value) -> Sequence[int | None]:
        return self.axes

    def infer(self, x: Value) -> Shape:
        sizes = x.shape_of_rank(len(self.axes))
        return tuple(sizes[axis] for axis in self.axes)

    def simplify(self, x: Value) -> Value | None:
        if (stored := x.dequantized_from) and stored.quant:
            quant = stored.quant.transposed(self.axes)
            stored = replace(constant(stored.array.transpose(self.axes)), quant=quant)
            return replace(constant(x.array.transpose(self.axes)), dequantized_from=stored)
        if isinstance(x.op, Transpose):
            return transpose(x.inputs[0], [x.op.axes[axis] for axis in self.axes])
        return x if self.axes == row_major(x.rank) else None

    def compute(self, x: Array) -> Array:
        return x.transpose(self.axes)

    def lower(self, b: Builder, y: Value, x: Value) -> None:
        b.bind(y, b.view(x).transpose(self.axes))


@frozen
class AxisSlice(Op):
    """So many elements along one axis, from `start` on and `step` apart."""

    axis: int
    start: int
    count: int
    step: int = 1

    keeps_axes = is_view = only_moves = True

    def infer(self, x: Value) -> Shape:
        return with_size(x.shape, axis_of(self.axis, x.rank), self.count)

    def simplify(self, x: Value) -> Value | None:
        return x if self.step == 1 and is_same(self.count, x.shape[self.axis]) else None

    def compute(self, x: Array) -> Array:
        if is_symbolic(self.start):
            raise Undecided
        stop = self.start + self.count * self.step
        part = slice(self.start, stop if stop >= 0 else None, self.step) if self.count else slice(0)
        return x[(slice(None),) * self.axis + (part,)]

    def lower(self, b: Builder, y: Value, x: Value) -> None:
        b.bind(y, b.view(x).slice(self.axis, self.start, self.count, self.step))


@frozen
class Expand(Op):
    """Broadcasts with the shape that its second input lists."""

    keeps_axes = is_view = only_moves = True
    static_inputs = (1,)

    def infer(self, x: Value, target: Value) -> Shape:
        check_rank(target.size)
        if not target.is_known:
            sizes = (*[1] * (target.size - x.rank), *x.shape)
            first = len(sizes) - target.size
            return (*sizes[:first], *(free() if is_free(size) or size == 1 else size for size in sizes[first:]))
        if any(size < 0 for size in target.ints()):
            raise ShapeError(f"{target.ints()} is not a shape")
        return broadcast(x.shape, tuple(target.ints()))

    def simplify(self, x: Value, target: Value) -> Value | None:
        return x if target.is_known and surely_same(self.infer(x, target), x.shape) else None

    def compute(self, x: Array, target: Array) -> Array:
        return np.broadcast_to(x, broadcast(x.shape, tuple(target.ravel().tolist())))

    def lower(self, b: Builder, y: Value, x: Value, _: Value) -> None:
        b.bind(y, b.view(x).expand(y.shape))


def transpose(x: Value, axes: Sequence[int]) -> Value:
    if x.data is not None and x.dequantized_from is None and len(axes) == x.rank:  # a short cut, as in `reshape`
        return constant(x.data.transpose(axes))
    return apply(Transpose(tuple(axes)), x)


def slice_axis(x: Value, axis: int, start: int, count: int, step: int = 1) -> Value:
    return apply(AxisSlice(axis, start, count, int(step)), x)


def expand(x: Value, shape: Sequence[int]) -> Value:
    return apply(Expand(), x, integers(shape))


@frozen
class ReverseAxes(Composite):
    """Puts the axes in the opposite order, however many there are."""

    def decompose(self, x: Value) -> Value:
        return transpose(x, range(x.rank)[::-1])


@frozen
class MoveAxis(Composite):
    """Moves one axis, and keeps the others in their order."""

    source: int
    destination: int

    def decompose(self, x: Value) -> Value:
        source = axis_of(self.source, x.rank)
        axes = [axis for axis in range(x.rank) if axis != source]
        axes.insert(axis_of(self.destination, x.rank), source)
        return transpose(x, axes)


@frozen
class Slice(Composite):
    """A slice by lists of bounds, which becomes an AxisSlice for each axis once their sizes are known."""

    keeps_axes = True
    static_inputs = (1, 2, 3, 4)

    def infer(self, x: Value, starts: Value, stops: Value, axes: Value, steps: Value) -> Shape:
        chosen = axes_of(axes.ints(), x.rank) if axes.is_known and axes else range(x.rank)
        return tuple(free() if axis in chosen else size for axis, size in enumerate(x.shape))

    def decompose(self, x: Value, starts: Value, stops: Value, axes: Value, steps: Value) -> Value:
        count = starts.size
        check_rank(count)
        chosen = axes_of(axes.ints() if axes else range(count), x.rank)
        strides = steps.ints() if steps else [1] * count
        if not count == stops.size == len(chosen) == len(strides) or 0 in strides:
            raise ShapeError("starts, ends, axes and steps must be of one length, and no step zero")
        for axis, start, stop, step in zip(chosen, starts.ints(), stops.ints(), strides):
            x = slice_axis(x, axis, *_slice_of(x.shape[axis], start, stop, int(step)))
        return x


def flip(x: Value, axis: int) -> Value:
    return apply(Slice(), x, *(integers([number]) for number in (-1, -FAR, axis, -1)))


def _from_the_start(bound: int, size: int) -> int:
    """Return the index that a bound stands for, which counts from the end if it is negative."""
    if is_general(bound):
        return bound - size * minimum(maximum(bound, -1), 0)
    return bound + size if bound < 0 else bound


def _slice_of(size: int, start: int, stop: int, step: int) -> tuple[int, int, int]:
    """Return a slice's first index, its count and its step.

    Going backwards, a start before the first element is clamped to that element, unlike in Python.
    """
    if is_free(size):
        raise Undecided
    start, stop = (bound if is_symbolic(bound) else clamp(bound, -FAR, FAR) for bound in (start, stop))
    start, stop = _from_the_start(start, size), _from_the_start(stop, size)
    step = clamp(step, -FAR, FAR)
    if step > 0:
        start, stop = clamp(start, 0, size), clamp(stop, 0, size)
        count = ceil_div(clamp(stop - start, 0, FAR), step)
    else:
        start, stop = clamp(start, 0, size - 1), clamp(stop, -1, size - 1)
        count = ceil_div(clamp(start - stop, 0, FAR), -step)
    takes_no_step = is_same(count, 0) or is_same(count, 1)
    return start, count, 1 if takes_no_step else step


@frozen
class Split(Composite):
    """Parts of the given sizes, or else of equal ones. If they may be `uneven`, the last are smaller."""

    axis: int
    count: int
    uneven: bool

    static_inputs = (1,)

    def dtypes(self, *inputs: Value) -> Sequence[DType]:
        return [inputs[0].dtype] * self.count

    def decompose(self, x: Value, sizes: Value) -> Sequence[Value]:
        axis = axis_of(self.axis, x.rank)
        total = x.shape[axis]
        lengths = sizes.ints() if sizes else self._equal_lengths(total)
        if len(lengths) != self.count or sum(lengths) != total or any(length < 0 for length in lengths):
            raise ShapeError(f"{total} elements cannot be split into {self.count} parts of {lengths!s:.80}")
        starts = accumulate(lengths, initial=0)
        return [slice_axis(x, axis, start, length) for start, length in zip(starts, lengths)]

    def _equal_lengths(self, total: int) -> list[int]:
        if not self.uneven and total % self.count:
            raise ShapeError(f"{total} elements cannot be split into {self.count} equal parts")
        each = ceil_div(total, self.count) if self.uneven else total // self.count
        return [clamp(total - part * each, 0, each) for part in range(self.count)]


@frozen
class FillLike(ShapePreserving):
    """One number, in the shape of its input."""

    number: float
    to: DType

    def dtype(self, *inputs: Value) -> DType:
        return self.to

    def decompose(self, x: Value) -> Value:
        return expand(constant(self.number, self.to), x.shape)
