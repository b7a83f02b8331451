"""Reads a float convolution of dequantized operands as the sums of an integer one, for `fuse_qdq`."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from micrort.ir.dtypes import FLOAT32, INT32, UINT8, Array, is_8_bit
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value, constant
from micrort.ir.op import apply
from micrort.ir.quantization import QuantParams
from micrort.ops.math.elementwise import add, cast, mul
from micrort.ops.nn.conv import Conv
from micrort.ops.nn.matmul import MatMul
from micrort.ops.quantized.bytewise import Dequantize
from micrort.ops.quantized.layers import QuantizedConvOrGemm, channel_shape, signed_weights
from micrort.ops.quantized.narrow import BlockedParams

MAX_PRODUCT = 255 * 255
MAX_BIAS_ROUNDING = 0.25  # in steps of the result: how far a bias may move to become a whole number
INT32_LIMIT = 2**31


@frozen
class IntegerSums:
    """A float tensor that is (the sums of an integer convolution + bias) · scale, each by channel."""

    op: QuantizedConvOrGemm
    inputs: tuple[Value, Value, Value]  # x, the int8 weights and their zero points
    scale: Array
    bias: Array

    @property
    def channels(self) -> tuple[int, int]:
        return self.op.inner.channels(self.inputs[1])

    def with_bias(self, bias: Value, numbers: Array) -> IntegerSums:
        """Add a bias. One that was quantized with the sums' own scale has its exact integers."""
        whole = numbers.astype(np.float64) / self.scale
        if (stored := bias.dequantized_from) and stored.quant:
            scale, zero_point = stored.quant.arrays(stored.rank)
            if (np.abs(scale.ravel() - self.scale) <= 1e-6 * np.abs(self.scale)).all():
                whole = (stored.array - zero_point).ravel()
        return replace(self, bias=self.bias + whole)

    def _reach(self) -> Array:
        """Return a bound on the size of each channel's sums, without its bias."""
        _, w, zeros = self.inputs
        by_channel = w.array.reshape(len(self.bias), -1) if isinstance(self.op.inner, Conv) else w.array.T
        magnitudes = np.abs(by_channel - (zeros.array[:, None] if zeros else np.zeros(1, INT32))).sum(1, np.int64)
        return np.asarray(255.0 * magnitudes)

    def fits_int32(self) -> bool:
        bias = np.abs(self.bias)
        if bias.max() + MAX_PRODUCT * (self.inputs[1].size // len(bias)) < INT32_LIMIT:
            return True
        return bool((bias + self._reach() < INT32_LIMIT).all())

    def _with_room_for_sums(self, op: QuantizedConvOrGemm) -> IntegerSums:
        """Shrink biases until the sums fit, if that changes no result. A dead channel's bias may fill its int32."""
        multipliers = op.multipliers()
        assert op.y_quant and multipliers is not None
        reach, (low, high), zero_point = self._reach(), op.bounds, op.y_quant.zero_point[0]
        room = np.maximum(INT32_LIMIT - 2 - reach, 0)
        bias = np.clip(self.bias, -room, room)
        ends = np.stack([np.minimum(bias, self.bias) - reach, np.maximum(bias, self.bias) + reach]).astype(FLOAT32)
        least, greatest = np.clip(np.rint(ends * multipliers) + zero_point, low, high)
        return replace(self, bias=np.where(least == greatest, bias, self.bias))

    def as_floats(self) -> Value:
        shape = (-1, *[1] * self.channels[1])
        sums = apply(self.op, *self.inputs, constant(np.zeros(len(self.bias), INT32)))
        y = mul(cast(sums, FLOAT32), constant(self.scale.reshape(shape)))
        return add(y, constant((self.bias * self.scale).reshape(shape), FLOAT32)) if self.bias.any() else y

    def requantized(self, quant: QuantParams, low: int, high: int) -> Value | None:
        """Return the tensor quantized, within these bounds, unless its bias can't be made whole."""
        op = replace(self.op, y_quant=quant, bounds=(low, high))
        sums = self if self.fits_int32() else self._with_room_for_sums(op)
        bias = np.rint(sums.bias)
        if not (sums.fits_int32() and (np.abs(bias - sums.bias) * op.multipliers() <= MAX_BIAS_ROUNDING).all()):
            return None
        return apply(op, *self.inputs, constant(bias.astype(INT32)))


def integers_behind(x: Value) -> Value | None:
    """Return the uint8 value that `x` is dequantized from, if it is."""
    return x.inputs[0] if isinstance(x.op, Dequantize) and x.inputs[0].dtype == UINT8 else None


def integer_sums_of(op: Conv | MatMul, x: Value, w: Value, bias: Value, residual: Value) -> IntegerSums | None:
    source, stored = integers_behind(x), w.dequantized_from
    if not (source and stored and stored.quant and is_8_bit(stored.dtype)):
        return None
    if residual or bias.data is None or not op.is_plain or not w.size or (isinstance(op, MatMul) and w.rank != 2):
        return None
    channel_axis = 1 if isinstance(op, MatMul) else 0
    if stored.quant.axis not in (None, channel_axis) or isinstance(stored.quant, BlockedParams):
        return None
    assert isinstance(x.op, Dequantize)
    shape = channel_shape(op, w)
    w_scale, w_zero = stored.quant.arrays(w.rank)
    scale = np.float32(x.op.quant.scale[0]) * np.broadcast_to(w_scale, shape).ravel()
    if not ((scale > 0) & (scale < np.inf)).all():
        return None
    result_axis = 1 if isinstance(op, Conv) else -1
    sum_quant = QuantParams(tuple(scale.tolist()), (0,) * len(scale), result_axis)
    inputs = source, *signed_weights(constant(stored.array), constant(w_zero), shape)
    sums = IntegerSums(QuantizedConvOrGemm(op, x.op.quant, sum_quant), inputs, scale, np.zeros(len(scale)))
    if not sums.fits_int32():
        return None
    return sums.with_bias(bias, bias.data) if bias else sums
