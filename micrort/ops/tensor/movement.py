"""Operators that put their inputs' elements in new places."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate

import numpy as np

from micrort.ir.dim import (
    Shape,
    ShapeError,
    Undecided,
    agree,
    axis_of,
    clamp,
    generic,
    is_fixed,
    is_free,
    is_one,
    is_same,
    is_symbolic,
    with_size,
)
from micrort.ir.dtypes import Array
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value, constant
from micrort.ir.op import Composite, Op, ShapePreserving, apply
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.views import channels_last, order_for
from micrort.ops.math.elementwise import binary, where
from micrort.ops.tensor.constants import count_up
from micrort.ops.tensor.reshaping import reshape, unsqueeze
from micrort.ops.tensor.views import FAR, expand

SHORT_RUN = 16  # elements, which take longer to find than to copy


@frozen
class Concat(Op):
    """Joins tensors along one axis."""

    axis: int

    keeps_axes = only_moves = True

    def infer(self, *inputs: Value) -> Shape:
        rank = next((value for value in inputs if value.known_shape is not None), inputs[0]).rank
        axis, shapes = axis_of(self.axis, rank), [value.shape_of_rank(rank) for value in inputs]
        return tuple(
            sum(sizes) if index == axis else reduce(lambda a, b: agree(a, b, f"sizes along axis {index}"), sizes)
            for index, sizes in enumerate(zip(*shapes))
        )

    def simplify(self, *inputs: Value) -> Value | None:
        return inputs[0] if len(inputs) == 1 else None

    def compute(self, *arrays: Array) -> Array:
        return np.concatenate(arrays, self.axis)

    def offsets(self, y: Value, *inputs: Value) -> dict[int, Shape]:
        axis = self.axis % y.rank
        starts = accumulate((x.shape[axis] for x in inputs[:-1]), initial=0)
        return {index: with_size([0] * y.rank, axis, start) for index, start in enumerate(starts)}

    def lower(self, b: Builder, y: Value, *inputs: Value) -> None:
        views = [b.view(value) for value in inputs]
        largest = max(views, key=lambda view: (view.buffer.space == "arena", generic(view.size)))
        is_broadcast = any(is_same(stride, 0) for stride in largest.strides)
        target = b.output(y, order_for(largest.shape, views) if is_broadcast else largest.order)
        for corner, view in zip(self.offsets(y, *inputs).values(), views):
            b.copy(target.box(corner, view.shape), view, "concat")


@frozen
class PixelShuffle(Op):
    """Trades channels for square blocks of pixels, or those for channels."""

    block: int
    to_space: bool
    channel_first: bool  # whether a block's pixels are neighbouring channels

    keeps_axes = True

    def infer(self, x: Value) -> Shape:
        batch, channels, height, width = x.shape_of_rank(4)
        block = self.block
        divided = [(channels, block**2)] if self.to_space else [(height, block), (width, block)]
        if any(not is_free(size) and size % divisor for size, divisor in divided):
            raise ShapeError(f"shape {x.shape} does not divide into blocks of {block}")
        if self.to_space:
            return batch, channels // block**2, height * block, width * block
        return batch, channels * block**2, height // block, width // block

    def _split(self, deep: Shape) -> tuple[Shape, Shape]:
        """Return the six axes of the deep tensor, and their order in the wide one."""
        batch, channels, height, width = deep[0], deep[1] // self.block**2, *deep[2:]
        if self.channel_first:
            return (batch, channels, self.block, self.block, height, width), (0, 1, 4, 2, 5, 3)
        return (batch, self.block, self.block, channels, height, width), (0, 3, 4, 1, 5, 2)

    def compute(self, x: Array) -> Array:
        shape = self.infer(constant(x))
        split, axes = self._split(x.shape if self.to_space else shape)
        if self.to_space:
            return x.reshape(split).transpose(axes).reshape(shape)
        return x.reshape([split[axis] for axis in axes]).transpose(np.argsort(axes)).reshape(shape)

    def lower(self, b: Builder, y: Value, x: Value) -> None:
        source, target = b.view(x), b.output(y, channels_last(4))
        deep, wide = (source, target) if self.to_space else (target, source)
        split, axes = self._split(deep.shape)
        deep = deep.reshaped(split).transpose(axes)
        wide = wide.reshaped(deep.shape)
        target, source = (wide, deep) if self.to_space else (deep, wide)
        b.copy(target, source, "blocks")


def concat(values: Sequence[Value], axis: int) -> Value:
    return apply(Concat(axis), *values)


def stack(values: Sequence[Value], axis: int) -> Value:
    """Join tensors of one shape along a new axis."""
    return concat([unsqueeze(value, axis) for value in values], axis)


@frozen
class Tile(Composite):
    """Repeats a tensor, by broadcasting along a new axis before each one that is repeated and merging the two."""

    static_inputs = (1,)

    def decompose(self, x: Value, repeats: Value) -> Value:
        if repeats.size != x.rank:
            raise ShapeError(f"{repeats.size} repeats for {x.rank} dimensions")
        counts = repeats.ints()
        repeated = [axis for axis, times in enumerate(counts) if not is_one(times)]
        if len(repeated) > 1 and generic(math.prod(x.shape[(last := repeated[-1]) :])) < SHORT_RUN:
            x = _tiled(x, with_size([1] * x.rank, last, counts[last]))  # which gives the others long runs to copy
            counts[last] = 1
        return _tiled(x, counts)


def _tiled(x: Value, counts: Sequence[int]) -> Value:
    spaced: list[int] = []
    repeated: list[int] = []
    for times, size in zip(counts, x.shape):
        spaced += [size] if is_one(times) else [1, size]
        repeated += [size] if is_one(times) else [times, size]
    merged = [times * size for times, size in zip(counts, x.shape)]
    return reshape(expand(reshape(x, spaced), repeated), merged)


@frozen
class Triangle(ShapePreserving):
    """The upper or lower part of matrices from a diagonal on, with zeros elsewhere."""

    upper: bool

    static_inputs = (1,)

    def decompose(self, x: Value, diagonal: Value) -> Value:
        if x.rank < 2:
            raise ShapeError(f"shape {x.shape} is not a matrix")
        rows, columns = x.shape[-2:]
        if not is_fixed((rows, columns)):
            raise Undecided
        k = diagonal.integer() if diagonal else 0
        k = k if is_symbolic(k) else clamp(k, -FAR, FAR)
        crossings, places = reshape(count_up(k, k + rows), (rows, 1)), count_up(0, columns)
        kept = binary("less_equal", crossings, places) if self.upper else binary("less_equal", places, crossings)
        return where(kept, x, 0)
