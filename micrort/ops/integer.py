"""Convolutions, matrix products and means that run on codes."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from micrort.dtypes import FLOAT32, INT8, INT32, INT64, UINT8, Array, DType
from micrort.errors import ModelError, UnsupportedError
from micrort.graph import ABSENT, Node, constant
from micrort.limits import MAX_WINDOW
from micrort.lowering.builder import Builder
from micrort.lowering.filters import Coding, Epilogue
from micrort.ops.base import Op, apply, compose
from micrort.ops.codes import is_codes, shifted_to
from micrort.ops.conv import Conv, kernel_of
from micrort.ops.elementwise import cast, mul, sub, unary
from micrort.ops.matmul import MatMul, matmul
from micrort.ops.movement import concat, pad
from micrort.ops.packing import pack, pack_quads
from micrort.ops.pool import Pool
from micrort.ops.reading import Call, need_same_type, reads
from micrort.ops.reduce import reduce_over
from micrort.ops.reshaping import reshape, unsqueeze
from micrort.ops.sliding import read_window
from micrort.ops.views import expand, transpose
from micrort.shapes import Shape, Undecided, agree
from micrort.window import Window

MOST_DEPTHWISE_TAPS = 256  # whose sum float32 holds exactly


@dataclass(frozen=True)
class IntegerFilter(Op):
    """`inner` on uint8 inputs and int8 weights, which for a MatMul are one matrix.

    The other inputs are int32 by channel: the weights' zero points, if they have any, and the bias. Packing
    puts both in the place of the bias. The result is the sums, or codes if the coding has multipliers.
    """

    inner: Conv | MatMul
    coding: Coding

    keeps_axes = reads_image = property(lambda self: self.inner.reads_image)

    def dtype(self, *inputs: Node) -> DType:
        return INT32 if self.coding.multipliers is None else UINT8

    def shape(self, x: Node, w: Node, zeros: Node, bias: Node) -> Shape:
        return self.inner.shape(x, w, ABSENT, ABSENT)

    def compute(self, x: Array, w: Array, zeros: Array | None, bias: Array) -> Array:
        if self.coding.multipliers is not None or self.inner.unpacked:
            raise Undecided
        weights = w.astype(np.float64)
        if zeros is not None:
            weights -= zeros if isinstance(self.inner, MatMul) else zeros.reshape(-1, *[1] * (w.ndim - 1))
        return self.inner.compute(x - np.float64(self.coding.x_zero), weights, bias, None).astype(INT64)

    def packed(self, x: Node, w: Node, zeros: Node, bias: Node) -> tuple[IntegerFilter, tuple[Node, ...]]:
        inner, unpacked = self.inner, w.shape
        w, groups = (unsqueeze(transpose(w, (1, 0)), 2), 1) if isinstance(inner, MatMul) else (w, inner.groups)
        if w.shape[1] == 1 < groups and math.prod(w.shape[2:]) <= MOST_DEPTHWISE_TAPS:
            layout, weights = "depthwise", pack(cast(centered(w, zeros), FLOAT32), "depthwise", groups)
        else:
            by_rows = isinstance(inner, Conv) and w.rank == 4 and groups == inner.window.dilations[1] == 1
            panels = [pack_quads(w, groups, by_rows)]
            panels += [pack_quads(constant(np.ones((16, *w.shape[1:]), INT8)), 1, by_rows)] if zeros else []
            layout, weights = "quads", concat(panels, 0)
            weights = weights if isinstance(inner, MatMul) else reshape(weights, (1, -1))
        terms = concat([bias, channel_sums(cast(w, INT32)), zeros or expand(constant(0, INT32), bias.shape)], 0)
        epilogue = Epilogue(coding=replace(self.coding, has_weight_zeros=bool(zeros) and layout == "quads"))
        inner = replace(inner, layout=layout, unpacked=unpacked, epilogue=epilogue)
        return replace(self, inner=inner), (x, weights, ABSENT, terms)

    def lower(self, b: Builder, y: Node, x: Node, w: Node, _: Node, terms: Node) -> None:
        self.inner.lower(b, y, x, w, terms, ABSENT)


@dataclass(frozen=True)
class CodeMean(Op):
    """The mean of codes, as float32: over a window that counts no padding, or else over the whole image."""

    window: Window | None

    keeps_axes = reads_image = True

    def _pool(self, sizes: Shape) -> Pool:
        return Pool("mean", self.window or Window(sizes, (1,) * len(sizes), (1,) * len(sizes)))

    def dtype(self, *inputs: Node) -> DType:
        return FLOAT32

    def shape(self, x: Node) -> Shape:
        return Pool("mean", self.window).shape(x) if self.window else (*x.shape[:2], *[1] * (x.rank - 2))

    def simplify(self, x: Node) -> Node | None:
        if self.window or all(0 < size <= MAX_WINDOW for size in x.shape[2:]):
            return None
        return reduce_over("mean", cast(x, FLOAT32), range(2, x.rank))

    def compute(self, x: Array) -> Any:
        return self._pool(x.shape[2:]).compute(x)

    def lower(self, b: Builder, y: Node, x: Node) -> None:
        self._pool(x.shape[2:]).lower(b, y, x)


def centered(w: Node, zeros: Node) -> Node:
    """Weights [outputs, …] as int32, less their zero points."""
    return sub(cast(w, INT32), reshape(zeros, (-1, *[1] * (w.rank - 1)))) if zeros else cast(w, INT32)


def channel_sums(w: Node) -> Node:
    return reshape(reduce_over("add", w, range(1, w.rank)), (-1,))


def signed_weights(w: Node, zeros: Node, by_channel: Shape) -> tuple[Node, Node]:
    """As int8, and their zero points, or ABSENT if they can do without. `by_channel` lays those along the weights."""
    channels = math.prod(by_channel)
    if zeros.size != 1:
        agree(zeros.size, channels, "the numbers of zero points and of channels")
    zeros = expand(reshape(sub(cast(zeros, INT32), 128 * (w.dtype == UINT8)), (-1,)), (channels,))
    w = shifted_to(w, INT8)
    if zeros.data is not None and not zeros.data.any():
        return w, ABSENT
    if w.data is not None and zeros.data is not None:
        moved = w.data - zeros.data.astype(np.int16).reshape(by_channel)
        if moved.min() >= -128 and moved.max() <= 127:
            return constant(moved.astype(INT8)), ABSENT
    return w, zeros


def channel_shape(inner: Conv | MatMul, w: Node) -> Shape:
    """That of one value for each output channel, laid along the weights."""
    return (1, w.shape[1]) if isinstance(inner, MatMul) else (w.shape[0], *[1] * (w.rank - 1))


def integer_sums(inner: Conv | MatMul, x: Node, w: Node, x_zero: Node, w_zero: Node) -> Node:
    """A zero point that arrives at run time pads the input beforehand, and is taken off through the bias."""
    x, x_zero = shifted_to(x, UINT8), shifted_to(reshape(x_zero, ()), UINT8)
    by_channel = channel_shape(inner, w)
    w, zeros = signed_weights(w, w_zero, by_channel)
    if x_zero.data is not None:
        bias = constant(np.zeros(math.prod(by_channel), INT32))
        return apply(IntegerFilter(inner, Coding(x_zero.item())), x, w, zeros, bias)
    if isinstance(inner, Conv):
        x = pad(x, [(0, 0), (0, 0), *inner.window.pads(x.shape_of_rank(w.rank)[2:])], x_zero)
        inner = replace(inner, window=replace(inner.window, padding="VALID"))
    totals = channel_sums(centered(transpose(w, (1, 0)) if isinstance(inner, MatMul) else w, zeros))
    return apply(IntegerFilter(inner, Coding(0)), x, w, zeros, mul(unary("neg", totals), cast(x_zero, INT32)))


def with_zero_point(x: Node, zero: Node) -> Node:
    """The zero point of codes, which is 0 if left out."""
    if not is_codes(x.dtype):
        raise UnsupportedError(f"type {x.dtype}")
    need_same_type(x, zero)
    return zero or constant(0, x.dtype)


@reads("ConvInteger")
def read_conv_integer(call: Call, x: Node, w: Node, x_zero: Node = ABSENT, w_zero: Node = ABSENT) -> Node:
    """Up to two spatial dimensions."""
    window = read_window(call)
    if (groups := call.get("group", 1)) < 1:
        raise ModelError(f"group is {groups}")

    def sums(x: Node, w: Node, x_zero: Node, w_zero: Node) -> Node:
        if len(kernel_of(w)) > 2:
            raise UnsupportedError(f"{w.rank - 2} spatial dimensions")
        return integer_sums(Conv(window(kernel_of(w)), groups), x, w, x_zero, w_zero)

    return compose(sums, x, w, with_zero_point(x, x_zero), with_zero_point(w, w_zero), result_type=INT32)


@reads("MatMulInteger")
def read_matmul_integer(call: Call, x: Node, w: Node, x_zero: Node = ABSENT, w_zero: Node = ABSENT) -> Node:
    """It is slow with a batch of right-hand matrices, or with a zero point for each row."""

    def sums(x: Node, w: Node, x_zero: Node, w_zero: Node) -> Node:
        if x.rank > 1 and w.rank == 2 and w.size and x_zero.size == 1:
            return integer_sums(MatMul(), x, w, x_zero, w_zero)
        x_zero = unsqueeze(x_zero, 1) if x_zero.rank == 1 < x.rank else x_zero
        return matmul(sub(cast(x, INT32), cast(x_zero, INT32)), sub(cast(w, INT32), cast(w_zero, INT32)))

    return compose(sums, x, w, with_zero_point(x, x_zero), with_zero_point(w, w_zero), result_type=INT32)
