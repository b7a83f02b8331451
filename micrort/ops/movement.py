"""Operators that put their inputs' elements in new places."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate

import numpy as np

from micrort.dtypes import Array
from micrort.errors import ModelError
from micrort.graph import ABSENT, Node, constant
from micrort.lowering.builder import Builder
from micrort.lowering.terms import order_for
from micrort.lowering.views import View, channels_last
from micrort.ops.base import Op, apply, compose
from micrort.ops.constants import count_up
from micrort.ops.elementwise import binary, where
from micrort.ops.reading import Call, need_all, need_same_type, reads
from micrort.ops.reshaping import reshape
from micrort.ops.views import expand, narrow
from micrort.shapes import Shape, ShapeError, agree, axes_of, axis_of, is_free, with_size
from micrort.window import Pads


@dataclass(frozen=True)
class Concat(Op):
    axis: int

    keeps_axes = True

    def shape(self, *inputs: Node) -> Shape:
        rank = next((node for node in inputs if node.known_shape is not None), inputs[0]).rank
        axis, shapes = axis_of(self.axis, rank), [node.shape_of_rank(rank) for node in inputs]
        return tuple(
            sum(sizes) if index == axis else reduce(lambda a, b: agree(a, b, f"sizes along axis {index}"), sizes)
            for index, sizes in enumerate(zip(*shapes))
        )

    def simplify(self, *inputs: Node) -> Node | None:
        return inputs[0] if len(inputs) == 1 else None

    def compute(self, *arrays: Array) -> Array:
        return np.concatenate(arrays, self.axis)

    def offsets(self, node: Node) -> dict[int, Shape]:
        axis = self.axis % node.rank
        starts = accumulate((source.shape[axis] for source in node.inputs), initial=0)
        return {index: with_size([0] * node.rank, axis, start) for index, start in zip(range(len(node.inputs)), starts)}

    def lower(self, b: Builder, y: Node, *inputs: Node) -> None:
        views = [b.view(node) for node in inputs]
        largest = max(views, key=lambda view: (view.buffer.space == "arena", view.size))
        target = b.output(y, largest.order if 0 not in largest.strides else order_for(largest.shape, views))
        for corner, view in zip(self.offsets(y).values(), views):
            b.copy(target.box(corner, view.shape), view, "concat")


@dataclass(frozen=True)
class Pad(Op):
    pads: Pads
    mode: str = "constant"

    keeps_axes = True

    def shape(self, x: Node, value: Node) -> Shape:
        sizes = x.shape_of_rank(len(self.pads))
        for size, pads in zip(sizes, self.pads):
            if self.mode != "constant" and any(pads) and not is_free(size) and size == 0:
                raise ShapeError(f"an empty axis has nothing to pad with in mode {self.mode}")
        return tuple(size + before + after for size, (before, after) in zip(sizes, self.pads))

    def simplify(self, x: Node, value: Node) -> Node | None:
        return None if any(map(any, self.pads)) else x

    def compute(self, x: Array, value: Array) -> Array:
        if self.mode == "constant":
            return np.pad(x, self.pads, constant_values=value)
        return np.pad(x, self.pads, self.mode)  # type: ignore[call-overload,no-any-return]

    def offsets(self, node: Node) -> dict[int, Shape]:
        return {0: tuple(before for before, _ in self.pads)}

    def lower(self, b: Builder, y: Node, x: Node, value: Node) -> None:
        """The inside first, then the borders of one axis after another, from the inside out."""
        source = b.view(x)
        target = b.output(y, order_for(x.shape, [source]))
        corner, shape = self.offsets(y)[0], x.shape
        b.copy(target.box(corner, shape), source, "pad")
        for axis in reversed(target.order):
            before, size = corner[axis], shape[axis]
            corner, shape = with_size(corner, axis, 0), with_size(shape, axis, y.shape[axis])
            slab = target.box(corner, shape)
            self._extend(b, slab, axis, before, size, value)
            self._extend(b, slab.flip(axis), axis, self.pads[axis][1], size, value)

    def _extend(self, b: Builder, y: View, axis: int, missing: int, size: int, value: Node) -> None:
        """Fill the first `missing` places, given the `size` that follow them. Each copy doubles those."""
        while missing:
            if self.mode == "constant":
                count, source = missing, b.view(value)
            elif self.mode == "edge" or size == 1:
                count, source = missing, y.narrow(axis, missing, 1)
            elif self.mode == "wrap":
                count = min(missing, size)
                source = y.narrow(axis, missing + size - count, count)
            else:
                count = min(missing, size - 1)
                source = y.narrow(axis, missing + count, count, -1)
            border = y.narrow(axis, missing - count, count)
            if border.strides[axis] < 0:
                border, source = border.flip(axis), source.expand(border.shape).flip(axis)
            b.copy(border, source, "pad")
            missing, size = missing - count, size + count


@dataclass(frozen=True)
class Blocks(Op):
    """Trades channels for blocks of pixels, or back."""

    block: int
    to_space: bool
    channel_first: bool  # ONNX's CRD: a block's pixels are neighbouring channels

    keeps_axes = True

    def shape(self, x: Node) -> Shape:
        batch, channels, height, width = x.shape_of_rank(4)
        block = self.block
        divided = [(channels, block**2)] if self.to_space else [(height, block), (width, block)]
        if any(not is_free(size) and size % divisor for size, divisor in divided):
            raise ShapeError(f"shape {x.shape} does not divide into blocks of {block}")
        if self.to_space:
            return batch, channels // block**2, height * block, width * block
        return batch, channels * block**2, height // block, width // block

    def _split(self, deep: Shape) -> tuple[Shape, Shape]:
        """The six axes of the deep tensor, and their order in the wide one."""
        batch, channels, height, width = deep[0], deep[1] // self.block**2, *deep[2:]
        if self.channel_first:
            return (batch, channels, self.block, self.block, height, width), (0, 1, 4, 2, 5, 3)
        return (batch, self.block, self.block, channels, height, width), (0, 3, 4, 1, 5, 2)

    def compute(self, x: Array) -> Array:
        shape = self.shape(constant(x))
        split, axes = self._split(x.shape if self.to_space else shape)
        if self.to_space:
            return x.reshape(split).transpose(axes).reshape(shape)
        return x.reshape([split[axis] for axis in axes]).transpose(np.argsort(axes)).reshape(shape)

    def lower(self, b: Builder, y: Node, x: Node) -> None:
        source, target = b.view(x), b.output(y, channels_last(4))
        deep, wide = (source, target) if self.to_space else (target, source)
        split, axes = self._split(deep.shape)
        deep = deep.reshaped(split).transpose(axes)
        wide = wide.reshaped(deep.shape)
        b.copy(*((wide, deep) if self.to_space else (deep, wide)), "blocks")


def concat(nodes: Sequence[Node], axis: int) -> Node:
    return apply(Concat(axis), *nodes)


def pad(x: Node, pads: Sequence[tuple[int, int]], value: Node = ABSENT, mode: str = "constant") -> Node:
    """Negative pads crop first. A constant border is itself cropped by whatever the input is too short for."""
    growth = []
    for axis, (before, after) in enumerate(pads):
        if before < 0 or after < 0:
            size = x.shape[axis]
            count = size + min(before, 0) + min(after, 0)
            if size + before + after < 0 or (count < 0 and mode != "constant"):
                raise ShapeError(f"pads {before} and {after} crop more than the {size} there are")
            x = narrow(x, axis, min(max(-before, 0), size), max(count, 0))
            before, after = (size + before + after, 0) if count < 0 else (before, after)
        growth.append((max(int(before), 0), max(int(after), 0)))
    return apply(Pad(tuple(growth), mode), x, reshape(value, ()) if value else constant(0, x.dtype))


@reads("Concat", since=4)
def read_concat(call: Call, first: Node, *rest: Node) -> Node:
    need_all(*rest)
    need_same_type(first, *rest)
    return concat([first, *rest], call.require("axis", int))


@reads("Pad", since=2)
def read_pad(call: Call, x: Node, amounts: Node = ABSENT, value: Node = ABSENT, axes: Node = ABSENT) -> Node:
    mode = call.choice("mode", "constant", "reflect", "edge", "wrap")
    if call.opset < 11:
        call.refuse(amounts, value, axes)
        amounts, value = call.ints_or("pads", amounts), constant(call.get("value", 0.0), x.dtype)
    if not amounts:
        raise ModelError("it has no pads")
    need_same_type(x, value)

    def padded(x: Node, amounts: Node, value: Node, axes: Node) -> Node:
        numbers = amounts.ints()
        half = len(numbers) // 2
        rank = x.rank if axes else half
        chosen = axes_of(axes.ints(), rank) if axes else range(rank)
        if len(numbers) != 2 * len(chosen):
            raise ShapeError(f"{len(numbers)} pads for {len(chosen)} axes")
        pairs = dict(zip(chosen, zip(numbers[:half], numbers[half:])))
        x.shape_of_rank(rank)
        return pad(x, [pairs.get(axis, (0, 0)) for axis in range(rank)], value if value.size else ABSENT, mode)

    return compose(padded, x, amounts, value, axes, static=[1, 3])


@reads("DepthToSpace", "SpaceToDepth")
def read_blocks(call: Call, x: Node) -> Node:
    if (block := call.require("blocksize", int)) < 1:
        raise ModelError(f"blocksize is {block}")
    return apply(Blocks(block, call.operator == "DepthToSpace", call.choice("mode", "DCR", "CRD") == "CRD"), x)


@reads("Tile", since=6)
def read_tile(call: Call, x: Node, repeats: Node) -> Node:
    def tile(x: Node, repeats: Node) -> Node:
        if repeats.size != x.rank:
            raise ShapeError(f"{repeats.size} repeats for {x.rank} dimensions")
        pairs = list(zip(repeats.ints(), x.shape))
        spread = [[size] if times == 1 else [times, size] for times, size in pairs]
        x = reshape(x, [size for axes in spread for size in (*[1] * (len(axes) - 1), axes[-1])])
        return reshape(expand(x, [size for axes in spread for size in axes]), [times * size for times, size in pairs])

    return compose(tile, x, repeats, static=[1])


@reads("Trilu")
def read_trilu(call: Call, x: Node, diagonal: Node = ABSENT) -> Node:
    """`k` must be known while planning."""
    upper = call.get("upper", True)

    def triangle(x: Node, diagonal: Node) -> Node:
        if x.rank < 2:
            raise ShapeError(f"shape {x.shape} is not a matrix")
        rows, columns = map(int, x.shape[-2:])
        k = min(max(diagonal.integer(), -rows), columns) if diagonal else 0
        pair = reshape(count_up(k, k + rows), (rows, 1)), count_up(0, columns)
        return where(binary("less_equal", *(pair if upper else pair[::-1])), x, 0)

    return compose(triangle, x, diagonal, static=[1], keeps_shape=True)
