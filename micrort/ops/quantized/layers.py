"""Convolutions, matrix products and means that run on 8-bit integers."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from micrort.engine import MAX_INTEGER_TAPS, PANEL
from micrort.ir.dim import Shape, Undecided, agree
from micrort.ir.dtypes import FLOAT32, INT8, INT8_SHIFT, INT32, INT64, UINT8, Array, DType
from micrort.ir.frozen import frozen
from micrort.ir.graph import ABSENT, Value, constant
from micrort.ir.limits import MAX_WINDOW
from micrort.ir.op import Op, apply
from micrort.ir.quantization import QuantParams
from micrort.ir.window import Window
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.convolutions import Epilogue
from micrort.ops.lowering.steps import Requantization
from micrort.ops.math.elementwise import cast, sub
from micrort.ops.math.reduce import reduce_over
from micrort.ops.nn.conv import Conv
from micrort.ops.nn.linear import AroundConvOrGemm
from micrort.ops.nn.matmul import MatMul
from micrort.ops.nn.packing import pack, pack_quads
from micrort.ops.nn.pool import Pool
from micrort.ops.quantized.bytewise import shift_of, shifted_to
from micrort.ops.tensor.movement import concat
from micrort.ops.tensor.reshaping import reshape, unsqueeze
from micrort.ops.tensor.views import expand, transpose


@frozen
class QuantizedConvOrGemm(AroundConvOrGemm):
    """`inner` on uint8 inputs and int8 weights, which for a MatMul are one matrix.

    The other inputs are int32 by channel: the weights' zero points, if they have any, and the bias. Packing puts both
    in the place of the bias. The result is uint8 within `bounds` if it has `y_quant`, and otherwise the int32 sums.
    """

    inner: Conv | MatMul
    x_quant: QuantParams
    sum_quant: QuantParams | None = None  # with a scale for each channel
    y_quant: QuantParams | None = None
    bounds: tuple[int, int] = (0, 0)
    has_weight_zeros: bool = False  # and so, once packed, a last panel that sums each window

    keeps_axes = reads_image = property(lambda self: self.inner.reads_image)

    def dtype(self, *inputs: Value) -> DType:
        return UINT8 if self.y_quant else INT32

    def result_quant(self) -> QuantParams | None:
        return self.y_quant or self.sum_quant

    def infer(self, x: Value, w: Value, zeros: Value, bias: Value) -> Shape:
        return self.inner.infer(x, w, ABSENT, ABSENT)

    def multipliers(self) -> Array | None:
        """Return what takes each channel's sums to the result's scale, if there is one."""
        if not (self.sum_quant and self.y_quant):
            return None
        return np.array(self.sum_quant.scale, FLOAT32) / np.array(self.y_quant.scale, FLOAT32)

    def compute(self, x: Array, w: Array, zeros: Array | None, bias: Array) -> Array:
        if self.y_quant or self.inner.unpacked:
            raise Undecided
        weights = w.astype(np.float64)
        if zeros is not None:
            weights -= zeros if isinstance(self.inner, MatMul) else zeros.reshape(-1, *[1] * (w.ndim - 1))
        return self.inner.compute(x - np.float64(self.x_quant.zero_point[0]), weights, bias, None).astype(INT64)

    def packed(self, x: Value, w: Value, zeros: Value, bias: Value) -> Value:
        """Return the same result from packed weights."""
        inner, unpacked = self.inner, w.shape
        if isinstance(inner, MatMul):
            w, groups = unsqueeze(transpose(w, (1, 0)), 2), 1
        else:
            groups = inner.groups
        is_depthwise = w.shape[1] == 1 and groups > 1
        if is_depthwise and math.prod(w.shape[2:]) <= MAX_INTEGER_TAPS:
            layout, weights = "depthwise", pack(cast(centered(w, zeros), FLOAT32), "depthwise", groups)
        else:
            by_rows = isinstance(inner, Conv) and w.rank == 4 and groups == inner.window.dilations[1] == 1
            panels = [pack_quads(w, groups, by_rows)]
            if zeros:
                panels.append(pack_quads(constant(np.ones((PANEL, *w.shape[1:]), INT8)), 1, by_rows))
            layout, weights = "quads", concat(panels, 0)
            weights = weights if isinstance(inner, MatMul) else reshape(weights, (1, -1))
        rows = concat([bias, channel_sums(cast(w, INT32)), zeros or expand(constant(0, INT32), bias.shape)], 0)
        inner = replace(inner, layout=layout, unpacked=unpacked)
        op = replace(self, inner=inner, has_weight_zeros=bool(zeros) and layout == "quads")
        return apply(op, x, weights, ABSENT, rows)

    def lower(self, b: Builder, y: Value, x: Value, w: Value, _: Value, rows: Value) -> None:
        y_zero = self.y_quant.zero_point[0] if self.y_quant else 0
        requantization = Requantization(self.x_quant.zero_point[0], y_zero, *self.bounds, self.has_weight_zeros)
        epilogue = Epilogue(requantization=requantization, multipliers=self.multipliers())
        replace(self.inner, epilogue=epilogue).lower(b, y, x, w, rows, ABSENT)


@frozen
class QuantizedMean(Op):
    """The mean of uint8 values: over a window that counts no padding, or else over the whole image."""

    window: Window | None
    to: DType = FLOAT32  # or, with a window, uint8
    zero_point: int = 0  # from which its ties then go to even

    keeps_axes = reads_image = True

    def _pool(self, sizes: Shape) -> Pool:
        return Pool("mean", self.window or Window(sizes, (1,) * len(sizes), (1,) * len(sizes)))

    def dtype(self, *inputs: Value) -> DType:
        return self.to

    def infer(self, x: Value) -> Shape:
        return Pool("mean", self.window).infer(x) if self.window else (*x.shape[:2], *[1] * (x.rank - 2))

    def simplify(self, x: Value) -> Value | None:
        if self.window or all(0 < size <= MAX_WINDOW for size in x.shape[2:]):
            return None
        return reduce_over("mean", cast(x, FLOAT32), range(2, x.rank))

    def compute(self, x: Array) -> Any:
        means = self._pool(x.shape[2:]).compute(x)
        return means if self.to == FLOAT32 else np.rint(means - self.zero_point) + self.zero_point

    def lower(self, b: Builder, y: Value, x: Value) -> None:
        self._pool(x.shape[2:]).lower(b, y, x, self.zero_point)


def centered(w: Value, zeros: Value) -> Value:
    """Return weights [outputs, …] as int32, less their zero points."""
    return sub(cast(w, INT32), reshape(zeros, (-1, *[1] * (w.rank - 1)))) if zeros else cast(w, INT32)


def channel_sums(w: Value) -> Value:
    """Sum the weights [outputs, …] of each output channel."""
    return reshape(reduce_over("add", w, range(1, w.rank)), (-1,))


def signed_weights(w: Value, zeros: Value, by_channel: Shape) -> tuple[Value, Value]:
    """Return the weights as int8, and their zero points or ABSENT. `by_channel` lays those along the weights."""
    channels = math.prod(by_channel)
    if zeros.size != 1:
        agree(zeros.size, channels, "the numbers of zero points and of channels")
    zeros = sub(cast(zeros, INT32), INT8_SHIFT - shift_of(w.dtype))
    zeros = expand(reshape(zeros, (-1,)), (channels,))
    w = shifted_to(w, INT8)
    if zeros.data is not None and not zeros.data.any():
        return w, ABSENT
    if w.data is not None and zeros.data is not None:
        moved = w.data - zeros.data.astype(np.int16).reshape(by_channel)
        if moved.min() >= np.iinfo(INT8).min and moved.max() <= np.iinfo(INT8).max:
            return constant(moved.astype(INT8)), ABSENT
    return w, zeros


def channel_shape(inner: Conv | MatMul, w: Value) -> Shape:
    """Return the shape of one number for each output channel, laid along the weights."""
    return (1, w.shape[1]) if isinstance(inner, MatMul) else (w.shape[0], *[1] * (w.rank - 1))
