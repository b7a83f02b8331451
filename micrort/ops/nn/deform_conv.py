"""Deformable convolution: a linear sample for each tap of each window, and then a 1×1 convolution of those."""

from __future__ import annotations

import math

import numpy as np

from micrort.ir.dim import Shape, ShapeError, Undecided, agree, is_fixed
from micrort.ir.dtypes import INT64
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value, constant
from micrort.ir.limits import count_folded
from micrort.ir.op import Composite, apply
from micrort.ir.window import Window, WindowOptions
from micrort.ops.lowering.views import channels_last
from micrort.ops.math.elementwise import add, cast, div, mul
from micrort.ops.nn.conv import conv, kernel_of
from micrort.ops.nn.grid import GridSample
from micrort.ops.tensor.constants import count_up
from micrort.ops.tensor.movement import concat
from micrort.ops.tensor.reshaping import reshape
from micrort.ops.tensor.views import slice_axis, transpose


@frozen
class DeformConv(Composite):
    """Splits into the sampling, which waits for the image's size, and the product, whose weights need not."""

    window: WindowOptions
    groups: int
    offset_groups: int

    def decompose(self, x: Value, w: Value, offsets: Value, bias: Value, mask: Value) -> Value:
        window = self.window.for_kernel(kernel_of(w))
        outputs, depth = w.shape[0], math.prod(w.shape[1:])
        columns = apply(DeformedColumns(window, w.shape[1], self.groups, self.offset_groups), x, offsets, mask)
        rows = reshape(transpose(w, channels_last(w.rank)), (outputs, depth, *[1] * window.rank))
        ones = (1,) * window.rank
        return conv(columns, rows, bias, Window(ones, ones, ones), self.groups)


@frozen
class DeformedColumns(Composite):
    """Gives what each window meets as the channels of one pixel, by group, then by tap and then by channel."""

    window: Window
    group_channels: int
    groups: int
    offset_groups: int

    def infer(self, x: Value, offsets: Value, mask: Value) -> Shape:
        rank, taps = self.window.rank, math.prod(self.window.kernel)
        batch, channels, *sizes = x.shape_of_rank(rank + 2)
        channels = agree(channels, self.groups * self.group_channels, "the channels of the input and of the weights")
        if self.groups * self.group_channels % self.offset_groups:
            raise ShapeError(f"{self.offset_groups} offset groups don't divide {channels} channels")
        counts = self.window.output(sizes)
        for name, value, each in (("offsets", offsets, rank), ("mask", mask, 1)):
            wanted = batch, self.offset_groups * taps * each, *counts
            for own, size in zip(value.shape_of_rank(rank + 2) if value else (), wanted):
                agree(own, size, f"the sizes of the {name} and of what the windows need")
        return batch, self.groups * self.group_channels * taps, *counts

    def decompose(self, x: Value, offsets: Value, mask: Value) -> Value:
        batch, depth, *counts = self.infer(x, offsets, mask)
        if not all(is_fixed(value.shape) for value in (x, offsets, mask)):
            raise Undecided
        rank, taps, places = self.window.rank, math.prod(self.window.kernel), math.prod(counts)
        images, channels = batch * self.offset_groups, depth // taps // self.offset_groups
        grid = self._grid(reshape(offsets, (images, taps, rank, *counts)), x.shape[2:])
        grid = reshape(grid, (images, *counts[:-1], counts[-1] * taps, rank))
        samples = apply(GridSample("linear", "zeros", False), reshape(x, (images, channels, *x.shape[2:])), grid)
        samples = reshape(transpose(samples, channels_last(x.rank)), (images, places, taps, channels))
        if mask:
            samples = mul(samples, transpose(reshape(mask, (images, taps, places, 1)), (0, 2, 1, 3)))
        samples = transpose(reshape(samples, (batch, self.offset_groups, places, taps, channels)), (0, 2, 3, 1, 4))
        grouped = transpose(reshape(samples, (batch, places, taps, self.groups, self.group_channels)), (0, 1, 3, 2, 4))
        return transpose(reshape(grouped, (batch, *counts, depth)), (0, rank + 1, *range(1, rank + 1)))

    def _grid(self, offsets: Value, sizes: Shape) -> Value:
        """Turn offsets [images, taps, axes, *windows] into a grid [images, *windows, taps, axes]."""
        window, rank, counts = self.window, self.window.rank, offsets.shape[3:]
        count_folded(INT64.itemsize * rank * offsets.shape[1])
        taps = np.indices(window.kernel).reshape(rank, -1, *[1] * (rank + 1))
        coordinates = []
        for axis, (size, (before, _)) in enumerate(zip(sizes, window.pads(sizes))):
            starts = reshape(mul(count_up(0, counts[axis]), window.strides[axis]), (-1, *[1] * (rank - 1 - axis)))
            # These are twice the distances from the image's centre, which are whole numbers, and so exact.
            doubled_starts = cast(add(mul(starts, 2), 1 - size - 2 * before), offsets.dtype)
            doubled_taps = constant(2 * window.dilations[axis] * taps[axis], offsets.dtype)
            doubled = add(mul(slice_axis(offsets, 2, axis, 1), 2), add(doubled_starts, doubled_taps))
            coordinates.append(div(doubled, size))
        # A grid lists the last axis first.
        return transpose(concat(coordinates[::-1], 2), (0, *range(3, rank + 3), 1, 2))
