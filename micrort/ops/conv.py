"""Convolution."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from micrort.dtypes import FLOAT32, Array, widened
from micrort.errors import ModelError
from micrort.graph import ABSENT, Node
from micrort.limits import count_folded, count_work
from micrort.lowering.builder import Builder
from micrort.lowering.filters import MOST_PLANAR_CHANNELS, Slide, as_image, emit_filter
from micrort.lowering.views import View, channels_last
from micrort.ops.activations import fused_activation
from micrort.ops.base import apply, compose
from micrort.ops.elementwise import add
from micrort.ops.filter import Filter
from micrort.ops.movement import pad
from micrort.ops.packing import LARGEST_WINOGRAD_WEIGHT, direct_layout, pack, winograd_layout
from micrort.ops.reading import Call, need_floats, need_same_type, reads
from micrort.ops.reshaping import reshape, squeeze
from micrort.ops.sliding import read_window, taps
from micrort.ops.views import narrow, transpose
from micrort.shapes import Shape, ShapeError, Undecided, agree
from micrort.window import Window


@dataclass(frozen=True)
class Convolving(Filter):
    """A convolution or its transpose, in one dimension or two."""

    window: Window
    groups: int

    keeps_axes = reads_image = True

    def sizes(self, x: Node, inputs: int, outputs: int, bias: Node) -> Shape:
        """The shape of `x`, checked against the channels of the weights."""
        sizes = x.shape_of_rank(self.window.rank + 2)
        agree(sizes[1], inputs, "the channels of the input and of the weights")
        if bias:
            agree(bias.shape_of_rank(1)[0], outputs, "the channels of the bias and of the weights")
        return sizes

    def source(self, b: Builder, x: Node, outputs: int) -> View:
        """The input as the kernel needs it. A depth multiplier becomes so many copies of each channel."""
        view = b.view(x)
        if self.layout == "depthwise" and outputs > self.groups:
            repeated = b.temporary((x.shape[0], outputs, *x.shape[2:]), x.dtype, channels_last(x.rank))
            copies = repeated.reshaped((x.shape[0], self.groups, outputs // self.groups, *x.shape[2:]))
            b.copy(copies, view.unsqueeze(2), "repeat")
            return repeated
        if self.layout in ("panels", "quads") and x.shape[1] <= MOST_PLANAR_CHANNELS:
            return view
        if self.layout == "panels" and view.strides[1] == 2 and view.order[-1] == 1 and max(self.window.kernel) == 1:
            return view  # every other channel, as a channel shuffle leaves them
        return b.dense_along(view, 1)

    def emit(self, b: Builder, y: View, x: View, w: View, bias: Node, residual: View | None, slide: Slide) -> None:
        """A line is a row to the depthwise kernel, which slides along it, and a column to the other."""
        flat_axis = 0 if self.layout == "depthwise" else 1
        operands = (
            as_image(y, flat_axis),
            as_image(x, flat_axis),
            b.dense_along(w, 1),
            b.dense_along(b.view(bias), 0) if bias else None,
            residual and as_image(residual, flat_axis),
        )
        groups = y.shape[1] if self.layout == "depthwise" else self.groups
        emit_filter(b, self.layout, operands, slide.flat(flat_axis) if y.rank == 3 else slide, groups, self.epilogue)


@dataclass(frozen=True)
class Conv(Convolving):
    def shape(self, x: Node, w: Node, bias: Node, residual: Node) -> Shape:
        outputs, inputs = self.weight_shape(w)[:2]
        if outputs % self.groups:
            raise ShapeError(f"{self.groups} groups don't divide {outputs} output channels")
        batch, _, *sizes = self.sizes(x, inputs * self.groups, outputs, bias)
        return batch, outputs, *self.window.output(sizes)

    def compute(self, x: Array, w: Array, bias: Array | None, residual: Array | None) -> Array:
        if not self.is_plain or residual is not None:
            raise Undecided
        batch, outputs, sizes = len(x), len(w), self.window.output(x.shape[2:])
        pads = [(0, 0), (0, 0), *self.window.pads(x.shape[2:])]
        count_folded(x.itemsize * math.prod(size + sum(pair) for size, pair in zip(x.shape, pads)))
        count_work(batch * w.size * math.prod(sizes))
        padded = np.pad(widened(x), pads)
        weights = widened(w).reshape(self.groups, outputs // self.groups, *w.shape[1:])
        y = np.zeros((batch, self.groups, outputs // self.groups, int(np.prod(sizes))))
        for tap, positions in taps(self.window, sizes):
            inputs = padded[positions].reshape(batch, self.groups, w.shape[1], y.shape[3])
            y += weights[tap] @ inputs
        return with_bias(y.reshape(batch, outputs, *sizes), bias)

    def channels(self, w: Node) -> tuple[int, int]:
        return self.weight_shape(w)[0], self.window.rank

    def scaled(self, w: Array, factors: Array) -> Array:
        return w * factors.reshape(-1, *[1] * (w.ndim - 1))

    def layout_for(self, node: Node) -> str:
        w = node.inputs[1]
        layout = direct_layout(w.shape[0], w.shape[1], self.groups, math.prod(w.shape[2:]))
        if layout == "panels" and self.groups == 1 and w.data is not None and self.weight_type == FLOAT32:
            quicker = winograd_layout(w.shape[0], w.shape[1], self.window, node.known_shape)
            if quicker and -LARGEST_WINOGRAD_WEIGHT < w.data.min() <= w.data.max() < LARGEST_WINOGRAD_WEIGHT:
                return quicker
        return layout

    def pack(self, w: Node) -> Node:
        return pack(w, self.layout, self.groups)

    def lower(self, b: Builder, y: Node, x: Node, w: Node, bias: Node, residual: Node) -> None:
        source = self.source(b, x, y.shape[1])
        added = b.dense_along(b.view(residual), 1) if residual else None
        target = b.output(y, channels_last(y.rank))
        self.emit(b, target, source, b.view(w), bias, added, Slide.of(self.window, x.shape[2:]))


def with_bias(y: Array, bias: Array | None) -> Array:
    return y if bias is None else y + widened(bias).reshape(-1, *[1] * (y.ndim - 2))


def conv(x: Node, w: Node, bias: Node, window: Window, groups: int) -> Node:
    if window.rank < 3:
        return apply(Conv(window, groups), x, w, bias, ABSENT)
    depth = window.only(slice(1))
    (count,) = depth.output(x.shape_of_rank(5)[2:3])
    x = pad(x, [(0, 0), (0, 0), *depth.pads(x.shape[2:3]), (0, 0), (0, 0)])
    return sum_over_depth(x, w, bias, depth, count, partial(conv, window=window.only(slice(1, 3)), groups=groups))


def sum_over_depth(x: Node, w: Node, bias: Node, depth: Window, count: int, plane: Callable[..., Node]) -> Node:
    """A 3-D convolution as a 2-D one for each tap in depth, with the planes taken as samples."""
    batch, channels, _, *sizes = x.shape
    parts = []
    for k in range(depth.kernel[0]):
        planes = transpose(narrow(x, 2, k * depth.dilations[0], count, depth.strides[0]), (0, 2, 1, 3, 4))
        kernel = squeeze(narrow(w, 2, k, 1), 2)
        parts.append(plane(reshape(planes, (batch * count, channels, *sizes)), kernel, ABSENT if k else bias))
    total = reduce(add, parts)
    return transpose(reshape(total, (batch, count, *total.shape[1:])), (0, 2, 1, 3, 4))


def read_groups(call: Call, x: Node, w: Node, bias: Node) -> int:
    need_floats(x)
    need_same_type(x, w, bias)
    if (groups := call.get("group", 1)) < 1:
        raise ModelError(f"group is {groups}")
    return groups


def kernel_of(w: Node) -> Shape:
    if w.rank < 3 or 0 in w.shape:
        raise ShapeError(f"weights of shape {w.shape} hold no kernel")
    return w.shape[2:]


@reads("Conv")
def read_conv(call: Call, x: Node, w: Node, bias: Node = ABSENT) -> Node:
    """Up to three spatial dimensions. Here and in pools, an `auto_pad` of SAME overrides `pads`."""
    window, groups = read_window(call), read_groups(call, x, w, bias)
    return compose(lambda x, w, bias: conv(x, w, bias, window(kernel_of(w)), groups), x, w, bias)


@reads("FusedConv", domain="com.microsoft")
def read_fused_conv(call: Call, x: Node, w: Node, bias: Node = ABSENT, residual: Node = ABSENT) -> Node:
    y = read_conv(call, x, w, bias)
    return fused_activation(call, add(y, residual) if residual else y, call.get("activation_params", ()))
