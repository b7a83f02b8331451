"""Where a tensor lives: strides over a buffer. Transposing, slicing and most reshaping only make a new view."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from micrort.host.tuples import NamedTuple
from micrort.ir.dim import Shape, example, generic, is_one, is_same, is_symbolic, minimum, surely_same, with_size
from micrort.ir.dtypes import Array, DType

Order = tuple[int, ...]  # axes as they lie in memory, outermost first


@dataclass(eq=False, repr=False, slots=True)
class Buffer:
    """A run of bytes in one of a plan's spaces."""

    space: Literal["weights", "tables", "arena", "ring", "ports"]
    nbytes: int
    offset: int = 0  # in its space
    number: int = 0  # of the port or ring


class View(NamedTuple):
    """A tensor's elements within a buffer."""

    buffer: Buffer
    dtype: DType
    shape: Shape
    strides: Shape  # in elements, as is the offset
    offset: int = 0

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def order(self) -> Order:
        """Its axes as they lie in memory. Of those with one element, the first stays first and the rest go last."""
        shape, strides = self.shape, self.strides
        spans = [-abs(generic(stride)) if _is_several(size) else 0 for size, stride in zip(shape, strides)]
        first = 1 if shape and is_one(shape[0]) else 0
        return (*range(first), *sorted(range(first, len(shape)), key=spans.__getitem__))

    def follows(self, order: Order) -> bool:
        """Tell whether it lies in this order, with nothing between the elements of its innermost axis."""
        strides = [self.strides[axis] for axis in order if _is_several(self.shape[axis])]
        return not strides or (is_one(strides[-1]) and all(a > b for a, b in pairwise(map(generic, strides))))

    def is_dense_along(self, axis: int) -> bool:
        return is_one(self.strides[axis]) or is_one(self.shape[axis])

    def lies_on(self, other: View) -> bool:
        """Tell whether each element is as far into its buffer as that of another view is into its own."""
        strides = zip(self.strides, other.strides, self.shape)
        strides_agree = all(is_same(a, b) or is_one(size) for a, b, size in strides)
        return surely_same(self.shape, other.shape) and is_same(self.offset, other.offset) and strides_agree

    def laid(self, shape: Sequence[int], strides: Sequence[int], moved: int = 0) -> View:
        """Return another view of the same buffer, which starts `moved` elements further on."""
        return View(self.buffer, self.dtype, tuple(shape), tuple(strides), self.offset + moved)

    def transpose(self, axes: Sequence[int]) -> View:
        return self.laid([self.shape[axis] for axis in axes], [self.strides[axis] for axis in axes])

    def move_last(self, axis: int) -> View:
        return self.transpose([*range(axis), *range(axis + 1, self.rank), axis])

    def slice(self, axis: int, start: int, count: int, step: int = 1) -> View:
        stride = self.strides[axis]
        strides = with_size(self.strides, axis, stride * step) if _is_several(count) else self.strides
        return self.laid(with_size(self.shape, axis, count), strides, 0 if is_same(count, 0) else start * stride)

    def flip(self, axis: int) -> View:
        return self.slice(axis, self.shape[axis] - 1, self.shape[axis], -1)

    def box(self, corner: Shape, shape: Shape) -> View:
        """Return the part of this shape that starts at a corner."""
        return self.laid(shape, self.strides, sum(start * stride for start, stride in zip(corner, self.strides)))

    def at(self, axis: int, index: int) -> View:
        """Return the view at one index of an axis, without that axis."""
        kept = [other for other in range(self.rank) if other != axis]
        return self.slice(axis, index, 1).transpose(kept)

    def unsqueeze(self, axis: int) -> View:
        return self.laid((*self.shape[:axis], 1, *self.shape[axis:]), (*self.strides[:axis], 0, *self.strides[axis:]))

    def expand(self, shape: Shape) -> View:
        """Broadcast to a shape."""
        if surely_same(shape, self.shape):
            return self
        strides = list(map(_broadcast_stride, self.shape, self.strides, shape[len(shape) - self.rank :]))
        return self.laid(shape, [0] * (len(shape) - self.rank) + strides)

    def reshape(self, shape: Shape) -> View | None:
        """Return the same elements in another shape, or None if they would have to move."""
        if surely_same(shape, self.shape):
            return self
        if is_same(self.size, 0):
            return self.laid(shape, [0] * len(shape))
        strides = [0] * len(shape)
        for old, new in matching_axes(self.shape, shape):
            for outer, inner in pairwise(old):
                if not is_same(self.strides[outer], self.strides[inner] * self.shape[inner]):
                    return None
            stride = self.strides[old[-1]]
            for axis in reversed(new):
                strides[axis], stride = stride, stride * shape[axis]
        return self.laid(shape, strides)

    def reshaped(self, shape: Shape) -> View:
        """Reshape a view that is known to allow it."""
        view = self.reshape(shape)
        if view is None:  # Algebra can't show it for all sizes, so these are fixed.
            view = self.laid([*map(int, self.shape)], [*map(int, self.strides)]).reshape(tuple(map(int, shape)))
        assert view is not None, f"{self.shape} with strides {self.strides} cannot be seen as {shape}"
        return view


def _is_several(size: int) -> bool:
    """Tell whether an axis may have more than one element."""
    return size > 1 if type(size) is int else example(size) > 1 or not (is_one(size) or is_same(size, 0))


def _broadcast_stride(size: int, stride: int, wanted: int) -> int:
    if not _is_several(size):
        return 0
    return stride * minimum(size - 1, 1) if is_symbolic(size) and not is_same(size, wanted) else stride


def dense_strides(shape: Shape, order: Order) -> Shape:
    """Return the strides of a tensor that lies in this order with no gaps."""
    strides, stride = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis], stride = stride, stride * shape[axis]
    return tuple(strides)


def row_major(rank: int) -> Order:
    return tuple(range(rank))


def channels_last(rank: int) -> Order:
    return (0, *range(2, rank), 1)


def matching_axes(old: Shape, new: Shape) -> Iterator[tuple[list[int], list[int]]]:
    """Yield the shortest runs of axes that hold the same elements in both shapes, leaving out axes of one."""
    old_axes = [axis for axis, size in enumerate(old) if _is_several(size)]
    new_axes = [axis for axis, size in enumerate(new) if _is_several(size)]
    while old_axes and new_axes:
        old_run, new_run = [old_axes.pop(0)], [new_axes.pop(0)]
        old_size, new_size = old[old_run[0]], new[new_run[0]]
        while (old_axes or new_axes) and not is_same(old_size, new_size):
            if new_axes and (generic(new_size) < generic(old_size) or not old_axes):
                new_run.append(new_axes.pop(0))
                new_size *= new[new_run[-1]]
            else:
                old_run.append(old_axes.pop(0))
                old_size *= old[old_run[-1]]
        if not (old_axes and new_axes):  # Expressions may be left over, which can only be 1.
            old_run, new_run, old_axes = old_run + old_axes, new_run + new_axes, []
        yield old_run, new_run


def varies(size: int, stride: int) -> bool:
    """Tell whether an axis may hold different elements."""
    return _is_several(size) and not is_same(stride, 0)


def order_for(shape: Shape, views: list[View]) -> Order:
    """Choose a result's order: that of its fullest operand, and rather one that a step has made than another."""
    ranked = [view for view in views if view.rank == len(shape)]
    if not ranked:
        return row_major(len(shape))

    def fullness(view: View) -> tuple[int, bool]:
        varying_axes = sum(map(varies, view.shape, view.strides))
        return varying_axes, view.buffer.space == "arena"

    guide = max(ranked, key=fullness)
    # An axis along which even the guide is broadcast has no place in its memory.
    is_broadcast = any(
        _is_several(size) and not varies(own, stride) for size, own, stride in zip(shape, guide.shape, guide.strides)
    )
    return row_major(len(shape)) if is_broadcast else guide.order


def without_repeats(array: Array) -> Array:
    """Return one element along each axis that is broadcast."""
    if 0 not in array.strides:
        return array
    return np.asarray(array[tuple(slice(0, 1) if stride == 0 else slice(None) for stride in array.strides)])
