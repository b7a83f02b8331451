"""Padding, and cropping by negative pads."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from micrort.ir.dim import Shape, ShapeError, Undecided, axes_of, generic, is_same, is_symbolic, maximum, with_size
from micrort.ir.dtypes import Array
from micrort.ir.frozen import frozen
from micrort.ir.graph import ABSENT, Value, constant
from micrort.ir.op import Composite, Op, apply
from micrort.ir.window import Pads
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.views import View, order_for
from micrort.ops.tensor.reshaping import reshape
from micrort.ops.tensor.views import slice_axis


@frozen
class Pad(Op):
    """Adds a border to each axis: a constant, or the input's own elements by "edge", "reflect" or "wrap"."""

    pads: Pads
    mode: str = "constant"

    keeps_axes = True

    def infer(self, x: Value, value: Value) -> Shape:
        sizes = x.shape_of_rank(len(self.pads))
        for size, pads in zip(sizes, self.pads):
            if self.mode != "constant" and is_same(size, 0) and any(pads):
                raise ShapeError(f"an empty axis has nothing to pad with in mode {self.mode}")
        return tuple(size + before + after for size, (before, after) in zip(sizes, self.pads))

    def simplify(self, x: Value, value: Value) -> Value | None:
        return x if all(is_same(amount, 0) for pair in self.pads for amount in pair) else None

    def compute(self, x: Array, value: Array) -> Array:
        if any(is_symbolic(amount) for pair in self.pads for amount in pair):
            raise Undecided
        pads = [(int(before), int(after)) for before, after in self.pads]
        if self.mode == "constant":
            return np.pad(x, pads, constant_values=value)
        return np.pad(x, pads, self.mode)  # type: ignore[call-overload,no-any-return]

    def offsets(self, y: Value, *inputs: Value) -> dict[int, Shape]:
        return {0: tuple(before for before, _ in self.pads)}

    def lower(self, b: Builder, y: Value, x: Value, value: Value) -> None:
        """Make the inside first, then the borders of one axis after another, from the inside out."""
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

    def _extend(self, b: Builder, y: View, axis: int, missing: int, size: int, value: Value) -> None:
        """Fill the first `missing` places, given the `size` that follow them. Each copy doubles those."""
        while not is_same(missing, 0):
            if self.mode == "constant":
                count, source = missing, b.view(value)
            elif self.mode == "edge" or size == 1:
                count, source = missing, y.slice(axis, missing, 1)
            elif self.mode == "wrap":
                count = missing if missing <= size else size
                source = y.slice(axis, missing + size - count, count)
            else:
                count = missing if missing < size else size - 1
                source = y.slice(axis, missing + count, count, -1)
            border = y.slice(axis, missing - count, count)
            if generic(border.strides[axis]) < 0:
                border, source = border.flip(axis), source.expand(border.shape).flip(axis)
            b.copy(border, source, "pad")
            missing, size = missing - count, size + count


def pad(x: Value, pads: Sequence[tuple[int, int]], value: Value = ABSENT, mode: str = "constant") -> Value:
    """Crop by any negative pads, and then pad. What the input is too short for is cropped from a constant border."""
    growth = []
    for axis, (before, after) in enumerate(pads):
        if before < 0 or after < 0:
            size = x.shape[axis]
            count = size + min(before, 0) + min(after, 0)
            if size + before + after < 0 or (count < 0 and mode != "constant"):
                raise ShapeError(f"pads {before} and {after} crop more than the {size} there are")
            x = slice_axis(x, axis, min(max(-before, 0), size), max(count, 0))
            before, after = (size + before + after, 0) if count < 0 else (before, after)
        growth.append((maximum(before, 0), maximum(after, 0)))
    return apply(Pad(tuple(growth), mode), x, reshape(value, ()) if value else constant(0, x.dtype))


@frozen
class PadAxes(Composite):
    """Padding by lists: the amounts before each axis, then those after each, and the axes if not all."""

    mode: str

    static_inputs = (1, 3)

    def decompose(self, x: Value, amounts: Value, value: Value, axes: Value) -> Value:
        numbers = amounts.ints()
        half = len(numbers) // 2
        rank = x.rank if axes else half
        chosen = axes_of(axes.ints(), rank) if axes else range(rank)
        if len(numbers) != 2 * len(chosen):
            raise ShapeError(f"{len(numbers)} pads for {len(chosen)} axes")
        pairs = dict(zip(chosen, zip(numbers[:half], numbers[half:])))
        x.shape_of_rank(rank)  # which checks the rank
        pads = [pairs.get(axis, (0, 0)) for axis in range(rank)]
        return pad(x, pads, value if value.size else ABSENT, self.mode)
