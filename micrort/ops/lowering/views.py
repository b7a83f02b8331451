"""Where a tensor lives: strides over a buffer. Transposing, slicing and most reshaping only make a new view."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from micrort.ir.dim import Shape, with_size
from micrort.ir.dtypes import Array, DType

Order = tuple[int, ...]  # axes as they lie in memory, outermost first


@dataclass(eq=False, slots=True)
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
        spans = [-abs(stride) if size > 1 else 0 for size, stride in zip(shape, strides)]
        first = 1 if shape and shape[0] == 1 else 0
        return (*range(first), *sorted(range(first, len(shape)), key=spans.__getitem__))

    def follows(self, order: Order) -> bool:
        """Tell whether it lies in this order, with nothing between the elements of its innermost axis."""
        strides = [self.strides[axis] for axis in order if self.shape[axis] > 1]
        return not strides or (strides[-1] == 1 and all(a > b for a, b in pairwise(strides)))

    def is_dense_along(self, axis: int) -> bool:
        return self.strides[axis] == 1 or self.shape[axis] == 1

    def laid(self, shape: Sequence[int], strides: Sequence[int], moved: int = 0) -> View:
        """Return another view of the same buffer, which starts `moved` elements further on."""
        return View(self.buffer, self.dtype, tuple(shape), tuple(strides), self.offset + moved)

    def transpose(self, axes: Sequence[int]) -> View:
        return self.laid([self.shape[axis] for axis in axes], [self.strides[axis] for axis in axes])

    def move_last(self, axis: int) -> View:
        return self.transpose([*range(axis), *range(axis + 1, self.rank), axis])

    def slice(self, axis: int, start: int, count: int, step: int = 1) -> View:
        stride = self.strides[axis]
        strides = with_size(self.strides, axis, stride * step) if count > 1 else self.strides
        return self.laid(with_size(self.shape, axis, count), strides, start * stride if count else 0)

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
        if shape == self.shape:
            return self
        strides = [stride if size > 1 else 0 for size, stride in zip(self.shape, self.strides)]
        return self.laid(shape, [0] * (len(shape) - self.rank) + strides)

    def reshape(self, shape: Shape) -> View | None:
        """Return the same elements in another shape, or None if they would have to move."""
        if shape == self.shape:
            return self
        if not self.size:
            return self.laid(shape, [0] * len(shape))
        strides = [0] * len(shape)
        for old, new in matching_axes(self.shape, shape):
            if any(self.strides[a] != self.strides[b] * self.shape[b] for a, b in pairwise(old)):
                return None
            stride = self.strides[old[-1]]
            for axis in reversed(new):
                strides[axis], stride = stride, stride * shape[axis]
        return self.laid(shape, strides)

    def reshaped(self, shape: Shape) -> View:
        """Reshape a view that is known to allow it."""
        view = self.reshape(shape)
        assert view is not None, f"{self.shape} with strides {self.strides} cannot be seen as {shape}"
        return view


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
    old_axes = iter([axis for axis, size in enumerate(old) if size > 1])
    new_axes = iter([axis for axis, size in enumerate(new) if size > 1])
    for first in old_axes:
        old_run, new_run = [first], []
        old_size, new_size = old[first], 1
        while old_size != new_size:
            if new_size < old_size:
                new_run.append(next(new_axes))
                new_size *= new[new_run[-1]]
            else:
                old_run.append(next(old_axes))
                old_size *= old[old_run[-1]]
        yield old_run, new_run


def order_for(shape: Shape, views: list[View]) -> Order:
    """Choose a result's order: that of its fullest operand, and rather one that a step has made than another."""
    ranked = [view for view in views if view.rank == len(shape)]
    if not ranked:
        return row_major(len(shape))

    def fullness(view: View) -> tuple[int, bool]:
        varying_axes = sum(size > 1 and stride != 0 for size, stride in zip(view.shape, view.strides))
        return varying_axes, view.buffer.space == "arena"

    guide = max(ranked, key=fullness)
    # An axis along which even the guide is broadcast has no place in its memory.
    is_broadcast = any(size > 1 and (guide.shape[a] == 1 or not guide.strides[a]) for a, size in enumerate(shape))
    return row_major(len(shape)) if is_broadcast else guide.order


def without_repeats(array: Array) -> Array:
    """Return one element along each axis that is broadcast."""
    if 0 not in array.strides:
        return array
    return np.asarray(array[tuple(slice(0, 1) if stride == 0 else slice(None) for stride in array.strides)])
