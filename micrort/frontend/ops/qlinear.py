"""Readers of the operators that take integers with their scales. Each is its float operator between conversions.

That is how the QDQ form spells them, so the pass `fuse_qdq` finds the integer kernels for both.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from micrort.errors import ModelError
from micrort.frontend.ops.products import read_gemm
from micrort.frontend.ops.quantization import dequantize, quantize
from micrort.frontend.reader import MICROSOFT, READERS, Call, Tensor, need_all, reads
from micrort.ir.dtypes import FLOAT32
from micrort.ir.graph import ABSENT, Value, constant
from micrort.ir.op import apply
from micrort.ops.math.elementwise import cast, mul
from micrort.ops.nn.matmul import AnyMatMul
from micrort.ops.tensor.reshaping import reshape
from micrort.ops.tensor.views import MoveAxis, transpose


def read_standard(call: Call, inputs: Sequence[Value], opset: int = 13) -> Value:
    """Read the standard operator that this one is named after."""
    operator = call.operator.removeprefix("QLinear")
    standard = replace(call, operator=operator, opset=opset, inputs=list(map(Tensor.of, inputs)))
    return READERS["", operator].read(standard)[0].value


def quantize_like(x: Value, y: Value, scale: Value, zero: Value) -> Value:
    """Quantize `y`, to the type of `x` if there is no zero point to tell."""
    return quantize(y, scale, zero or constant(0, x.dtype))


def real_bias(bias: Value, x_scale: Value, w_scale: Value) -> Value:
    """Dequantize an int32 bias, whose scale is the product of those of the input and the weights."""
    scale = mul(reshape(cast(x_scale, FLOAT32), (-1,)), reshape(cast(w_scale, FLOAT32), (-1,)))
    return dequantize(bias, scale, axis=-1) if bias else ABSENT


@reads("QLinearConv")
def read_qlinear_conv(
    call: Call,
    x: Value,
    x_scale: Value,
    x_zero: Value,
    w: Value,
    w_scale: Value,
    w_zero: Value,
    y_scale: Value,
    y_zero: Value,
    bias: Value = ABSENT,
) -> Value:
    """It runs in float32 unless all but the first input are constants."""
    inputs = [dequantize(x, x_scale, x_zero), dequantize(w, w_scale, w_zero, 0), real_bias(bias, x_scale, w_scale)]
    return quantize(read_standard(call, inputs), y_scale, y_zero)


@reads("QLinearMatMul")
def read_qlinear_matmul(
    call: Call,
    x: Value,
    x_scale: Value,
    x_zero: Value,
    w: Value,
    w_scale: Value,
    w_zero: Value,
    y_scale: Value,
    y_zero: Value,
) -> Value:
    """It runs in float32 unless all but the first input are constants. Scales are single, or one per row or column."""
    product = apply(AnyMatMul(), dequantize(x, x_scale, x_zero, -2), dequantize(w, w_scale, w_zero, -1))
    return quantize(product, y_scale, y_zero, -2)


@reads("QGemm", domain=MICROSOFT)
def read_qgemm(
    call: Call,
    x: Value,
    x_scale: Value,
    x_zero: Value,
    w: Value,
    w_scale: Value,
    w_zero: Value,
    bias: Value = ABSENT,
    y_scale: Value = ABSENT,
    y_zero: Value = ABSENT,
) -> Value:
    w = transpose(w, (1, 0)) if call.get("transB", False) else w
    x_scale = mul(x_scale, call.get("alpha", 1.0))  # which applies to the bias as well
    real = dequantize(x, x_scale, x_zero), dequantize(w, w_scale, w_zero, 1), real_bias(bias, x_scale, w_scale)
    y = read_gemm(call, *real)
    return quantize_like(x, y, y_scale, y_zero) if y_scale else y


@reads("QLinearAdd", "QLinearMul", domain=MICROSOFT)
def read_qlinear_binary(
    call: Call,
    a: Value,
    a_scale: Value,
    a_zero: Value = ABSENT,
    b: Value = ABSENT,
    b_scale: Value = ABSENT,
    b_zero: Value = ABSENT,
    y_scale: Value = ABSENT,
    y_zero: Value = ABSENT,
) -> Value:
    need_all(b, b_scale, y_scale)
    y = read_standard(call, [dequantize(a, a_scale, a_zero), dequantize(b, b_scale, b_zero)])
    return quantize_like(a, y, y_scale, y_zero)


@reads("QLinearConcat", domain=MICROSOFT)
def read_qlinear_concat(call: Call, y_scale: Value, y_zero: Value, *parts: Value) -> Value:
    if len(parts) % 3:
        raise ModelError("each tensor needs a scale and a zero point")
    inputs = list(map(dequantize, parts[0::3], parts[1::3], parts[2::3]))
    return quantize(read_standard(call, inputs), y_scale, y_zero)


@reads(
    "QLinearSigmoid",
    "QLinearLeakyRelu",
    "QLinearSoftmax",
    "QLinearAveragePool",
    "QLinearGlobalAveragePool",
    domain=MICROSOFT,
)
def read_qlinear_unary(
    call: Call, x: Value, x_scale: Value, x_zero: Value = ABSENT, y_scale: Value = ABSENT, y_zero: Value = ABSENT
) -> Value:
    need_all(y_scale)
    real, channels_last = dequantize(x, x_scale, x_zero), call.get("channels_last", False)
    if call.operator == "QLinearSoftmax":
        call.unread.setdefault("axis", -1)
    real = apply(MoveAxis(-1, 1), real) if channels_last else real
    y = read_standard(call, [real], call.get("opset", 13))
    return quantize_like(x, apply(MoveAxis(1, -1), y) if channels_last else y, y_scale, y_zero)
