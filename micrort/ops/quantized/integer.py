"""Convolutions and matrix products that give their int32 sums. Their zero points are inputs."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from micrort.engine import MAX_DYNAMIC_DEPTH
from micrort.errors import UnsupportedError
from micrort.ir.dim import Shape
from micrort.ir.dtypes import INT32, UINT8, DType
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value, constant
from micrort.ir.op import Composite, apply
from micrort.ir.quantization import QuantParams
from micrort.ir.window import WindowOptions
from micrort.ops.math.elementwise import cast, mul, sub, unary
from micrort.ops.nn.conv import Conv, kernel_of
from micrort.ops.nn.matmul import MatMul, matmul
from micrort.ops.placeholder import Placeholder
from micrort.ops.quantized.bytewise import shifted_to
from micrort.ops.quantized.dynamic_range import DynamicValues, product_shape
from micrort.ops.quantized.layers import QuantizedConvOrGemm, centered, channel_shape, channel_sums, signed_weights
from micrort.ops.tensor.pad import pad
from micrort.ops.tensor.reshaping import reshape, unsqueeze
from micrort.ops.tensor.views import transpose


class IntegerProduct(Composite):
    """A product of 8-bit integers, less their zero points, that gives int32."""

    def dtype(self, *inputs: Value) -> DType:
        return INT32


@frozen
class ConvInteger(IntegerProduct):
    window: WindowOptions
    groups: int

    def decompose(self, x: Value, w: Value, x_zero: Value, w_zero: Value) -> Value:
        if len(kernel_of(w)) > 2:
            raise UnsupportedError(f"{w.rank - 2} spatial dimensions")
        return integer_sums(Conv(self.window.for_kernel(kernel_of(w)), self.groups), x, w, x_zero, w_zero)


@frozen
class MatMulInteger(IntegerProduct):
    def decompose(self, x: Value, w: Value, x_zero: Value, w_zero: Value) -> Value:
        is_dynamic = isinstance(x.op, DynamicValues) and x.inputs[2] is x_zero
        is_matrix = w.data is not None and w.rank == 2 and w.size > 0 and w.shape[0] <= MAX_DYNAMIC_DEPTH
        if is_dynamic and is_matrix and w_zero.data is not None and w_zero.shape in ((), (1,), w.shape[1:]):
            return apply(DynamicSums(), x, x_zero, w, w_zero)
        return apply(GeneralMatMulInteger(), x, w, x_zero, w_zero)


@frozen
class DynamicSums(Placeholder):
    """The int32 product of a dynamically quantized tensor and a constant matrix."""

    def dtype(self, *inputs: Value) -> DType:
        return INT32

    def infer(self, x: Value, x_zero: Value, w: Value, w_zero: Value) -> Shape:
        return product_shape(x, *w.shape)

    def spelled(self, x: Value, x_zero: Value, w: Value, w_zero: Value) -> Value:
        return apply(GeneralMatMulInteger(), x, w, x_zero, w_zero)


@frozen
class GeneralMatMulInteger(IntegerProduct):
    """The product of integers, wherever they come from."""

    def decompose(self, x: Value, w: Value, x_zero: Value, w_zero: Value) -> Value:
        if x.rank > 1 and w.rank == 2 and w.size and x_zero.size == 1:
            return integer_sums(MatMul(), x, w, x_zero, w_zero)
        if x_zero.rank == 1 and x.rank > 1:  # There is one for each row.
            x_zero = unsqueeze(x_zero, 1)
        return matmul(sub(cast(x, INT32), cast(x_zero, INT32)), sub(cast(w, INT32), cast(w_zero, INT32)))


def integer_sums(inner: Conv | MatMul, x: Value, w: Value, x_zero: Value, w_zero: Value) -> Value:
    """Build the sums. A zero point that arrives at run time pads the input first, and is taken off by the bias."""
    x, x_zero = shifted_to(x, UINT8), shifted_to(reshape(x_zero, ()), UINT8)
    by_channel = channel_shape(inner, w)
    w, zeros = signed_weights(w, w_zero, by_channel)
    if x_zero.data is not None:
        bias = constant(np.zeros(math.prod(by_channel), INT32))
        return apply(QuantizedConvOrGemm(inner, QuantParams.per_tensor(1.0, x_zero.item())), x, w, zeros, bias)
    if isinstance(inner, Conv):
        x = pad(x, [(0, 0), (0, 0), *inner.window.pads(x.shape_of_rank(w.rank)[2:])], x_zero)
        inner = replace(inner, window=replace(inner.window, padding="VALID"))
    totals = channel_sums(centered(transpose(w, (1, 0)) if isinstance(inner, MatMul) else w, zeros))
    correction = mul(unary("neg", totals), cast(x_zero, INT32))
    return apply(QuantizedConvOrGemm(inner, QuantParams.per_tensor(1.0, 0)), x, w, zeros, correction)
