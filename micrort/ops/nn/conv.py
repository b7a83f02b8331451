"""Convolution."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import field
from functools import partial, reduce

import numpy as np

from micrort.engine import MAX_PLANAR_CHANNELS
from micrort.ir.dim import Shape, ShapeError, Undecided, agree, is_same
from micrort.ir.dtypes import Array, DType, widened
from micrort.ir.frozen import frozen
from micrort.ir.graph import ABSENT, Value
from micrort.ir.limits import count_folded, count_work
from micrort.ir.op import Composite, apply
from micrort.ir.window import Window, WindowOptions
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.convolutions import ConvOperands, emit_convolution
from micrort.ops.lowering.images import as_image
from micrort.ops.lowering.steps import ResolvedWindow
from micrort.ops.lowering.views import View, channels_last
from micrort.ops.math.elementwise import add
from micrort.ops.nn.linear import ConvOrGemm
from micrort.ops.nn.packing import MAX_WINOGRAD_WEIGHT, direct_layout, pack, winograd_layout
from micrort.ops.nn.sliding import taps
from micrort.ops.tensor.pad import pad
from micrort.ops.tensor.reshaping import reshape, squeeze
from micrort.ops.tensor.views import slice_axis, transpose


@frozen
class Convolving(ConvOrGemm):
    """A convolution or its transpose, in one dimension or two."""

    window: Window
    groups: int
    has_weights_by_sample: bool = field(default=False, kw_only=True)  # packed, along their first axis

    keeps_axes = reads_image = True

    def sizes(self, x: Value, inputs: int, outputs: int, bias: Value) -> Shape:
        """Return the shape of `x`, checked against the channels of the weights."""
        sizes = x.shape_of_rank(self.window.rank + 2)
        agree(sizes[1], inputs, "the channels of the input and of the weights")
        if bias:
            agree(bias.shape_of_rank(1)[0], outputs, "the channels of the bias and of the weights")
        return sizes

    def source(self, b: Builder, x: Value, outputs: int) -> View:
        """Return the input as the kernel needs it. A depth multiplier becomes so many copies of each channel."""
        view = b.view(x)
        if self.layout == "depthwise" and outputs > self.groups:
            repeated = b.temporary((x.shape[0], outputs, *x.shape[2:]), x.dtype, channels_last(x.rank))
            copies = repeated.reshaped((x.shape[0], self.groups, outputs // self.groups, *x.shape[2:]))
            pixels = b.dense_along(view, 1) if self.groups > MAX_PLANAR_CHANNELS else view
            b.copy(copies, pixels.unsqueeze(2), "repeat")
            return repeated
        if self.layout in ("panels", "quads", "bytes", "nibbles") and x.shape[1] <= MAX_PLANAR_CHANNELS:
            return view
        takes_every_other_channel = (
            is_same(view.strides[1], 2) and view.order[-1] == 1
        )  # as a channel shuffle leaves it
        if self.layout == "panels" and takes_every_other_channel and max(self.window.kernel) == 1:
            return view
        return b.dense_along(view, 1)

    def emit(
        self, b: Builder, y: View, x: View, w: View, bias: Value, residual: View | None, window: ResolvedWindow
    ) -> None:
        """Emit one step. A 1-D input is a row to the depthwise kernel, and a column to the other."""
        is_depthwise = self.layout == "depthwise"
        flat_axis = 0 if is_depthwise else 1
        rows = (w.shape[0], math.prod(w.shape[1:])) if self.has_weights_by_sample else (1, w.size)
        operands = ConvOperands(
            as_image(y, flat_axis),
            as_image(x, flat_axis),
            b.dense_along(b.reshaped(w, rows), 1),
            b.optional(bias, 0),
            residual and as_image(residual, flat_axis),
        )
        window = window.as_2d(flat_axis) if y.rank == 3 else window
        groups = y.shape[1] if is_depthwise else self.groups
        emit_convolution(
            b, operands, window, groups, self.layout, self.epilogue, self.block, self.arithmetic, self.may_skip_zeros
        )


@frozen
class Conv(Convolving):
    """A convolution of channels-first images, with weights [outputs, inputs of a group, *kernel]."""

    @property
    def is_pointwise(self) -> bool:
        """Whether each pixel of the result is made from all channels of the same pixel alone."""
        window = self.window
        is_padded = not isinstance(window.padding, str) and any(map(any, window.padding))
        return self.groups == 1 and max(window.kernel + window.strides) == 1 and not is_padded

    def infer(self, x: Value, w: Value, bias: Value, residual: Value) -> Shape:
        outputs, inputs = self.weight_shape(w)[:2]
        if outputs % self.groups:
            raise ShapeError(f"{self.groups} groups don't divide {outputs} output channels")
        batch, _, *sizes = self.sizes(x, inputs * self.groups, outputs, bias)
        shape = batch, outputs, *self.window.output(sizes)
        for axis, size in enumerate(residual.known_shape or ()) if residual else ():
            agree(shape[axis], size, f"sizes along axis {axis}")
        return shape

    def compute(self, x: Array, w: Array, bias: Array | None, residual: Array | None) -> Array:
        if not self.is_plain or residual is not None:
            raise Undecided
        batch, outputs, sizes = len(x), len(w), self.window.output(x.shape[2:])
        pads = [(0, 0), (0, 0), *self.window.pads(x.shape[2:])]
        count_folded(x.itemsize * math.prod(size + sum(pair) for size, pair in zip(x.shape, pads)))
        count_work(batch * w.size * math.prod(sizes))
        padded = np.pad(widened(x), pads)
        weights = widened(w).reshape(self.groups, outputs // self.groups, *w.shape[1:])
        y = np.zeros((batch, self.groups, outputs // self.groups, math.prod(sizes)))
        for tap, positions in taps(self.window, sizes):
            inputs = padded[positions].reshape(batch, self.groups, w.shape[1], y.shape[3])
            y += weights[tap] @ inputs
        return with_bias(y.reshape(batch, outputs, *sizes), bias)

    def channels(self, w: Value) -> tuple[int, int]:
        return self.weight_shape(w)[0], self.window.rank

    def scaled(self, w: Array, factors: Array) -> Array:
        return w * factors.reshape(-1, *[1] * (w.ndim - 1))

    def layout_for(self, y: Value, w: Value, weight_type: DType) -> str:
        layout = direct_layout(w.shape[0], w.shape[1], self.groups, math.prod(w.shape[2:]))
        if layout == "panels" and self.groups == 1 and w.data is not None:
            quicker = winograd_layout(w.shape[0], w.shape[1], self.window, y.known_shape, weight_type)
            if quicker and -MAX_WINOGRAD_WEIGHT < w.data.min() <= w.data.max() < MAX_WINOGRAD_WEIGHT:
                return quicker
        return layout

    def pack(self, w: Value) -> Value:
        return pack(w, self.layout, self.groups)

    def lower(self, b: Builder, y: Value, x: Value, w: Value, bias: Value, residual: Value) -> None:
        source = self.source(b, x, y.shape[1])
        added = b.optional(residual, 1)
        target = b.output(y, channels_last(y.rank))
        self.emit(b, target, source, b.view(w), bias, added, ResolvedWindow.of(self.window, x.shape[2:]))


@frozen
class AnyConv(Composite):
    """A convolution in up to three dimensions, whose kernel is that of its weights."""

    window: WindowOptions
    groups: int

    def decompose(self, x: Value, w: Value, bias: Value) -> Value:
        return conv(x, w, bias, self.window.for_kernel(kernel_of(w)), self.groups)


def with_bias(y: Array, bias: Array | None) -> Array:
    """Add a bias by channel to a reference's result, if there is one."""
    return y if bias is None else y + widened(bias).reshape(-1, *[1] * (y.ndim - 2))


def conv(x: Value, w: Value, bias: Value, window: Window, groups: int) -> Value:
    """Convolve in up to three dimensions."""
    if window.rank < 3:
        return apply(Conv(window, groups), x, w, bias, ABSENT)
    depth = window.only(slice(1))
    (count,) = depth.output(x.shape_of_rank(5)[2:3])
    x = pad(x, [(0, 0), (0, 0), *depth.pads(x.shape[2:3]), (0, 0), (0, 0)])
    convolve_planes = partial(conv, window=window.only(slice(1, 3)), groups=groups)
    return sum_over_depth(x, w, bias, depth, count, convolve_planes)


def sum_over_depth(
    x: Value, w: Value, bias: Value, depth: Window, count: int, convolve_planes: Callable[..., Value]
) -> Value:
    """Compute a 3-D convolution as a 2-D one for each tap in depth, with the planes taken as samples."""
    batch, channels, _, *sizes = x.shape
    parts = []
    for k in range(depth.kernel[0]):
        planes = transpose(slice_axis(x, 2, k * depth.dilations[0], count, depth.strides[0]), (0, 2, 1, 3, 4))
        kernel = squeeze(slice_axis(w, 2, k, 1), 2)
        samples = reshape(planes, (batch * count, channels, *sizes))
        parts.append(convolve_planes(samples, kernel, ABSENT if k else bias))
    total = reduce(add, parts)
    return transpose(reshape(total, (batch, count, *total.shape[1:])), (0, 2, 1, 3, 4))


def kernel_of(w: Value) -> Shape:
    """Return the spatial sizes of a convolution's weights."""
    if w.rank < 3 or 0 in w.shape:
        raise ShapeError(f"weights of shape {w.shape} hold no kernel")
    return w.shape[2:]
