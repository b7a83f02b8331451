"""Readers of the operators that take integers with their scales."""

from __future__ import annotations

from itertools import chain

from micrort.errors import ModelError, UnsupportedError
from micrort.frontend.ops.activations import activation_of
from micrort.frontend.ops.normalization import softmax_of
from micrort.frontend.ops.pooling import average_pool_of
from micrort.frontend.ops.products import conv_of
from micrort.frontend.reader import MICROSOFT, Call, need_all, need_floats, need_integers, reads
from micrort.ir.dtypes import is_floating
from micrort.ir.graph import ABSENT, Value, constant
from micrort.ir.op import Op, apply
from micrort.ops.math.elementwise import Binary
from micrort.ops.nn.pool import GlobalPool
from micrort.ops.quantized.qlinear import Operand, QLinearConcat, QLinearConv, QLinearGemm, QLinearMatMul, QLinearOp


def _operand(x: Value, scale: Value, zero: Value) -> Operand:
    """Check the types of a quantized input. A zero point that is left out is 0."""
    need_all(x, scale)
    need_floats(scale)
    if is_floating(x.dtype):
        raise UnsupportedError(f"type {x.dtype}")
    if zero and zero.dtype != x.dtype:
        raise ModelError(f"its inputs differ in type: {x.dtype}, {zero.dtype}")
    return Operand(x, scale, zero or constant(0, x.dtype))


def _result(scale: Value, zero: Value, x: Value) -> tuple[Value, Value]:
    """Check the types of the result's scale and zero point. Without a zero point, it has the type of `x`."""
    need_floats(scale)
    zero = zero or constant(0, x.dtype)
    if zero.dtype.kind not in "iu":
        raise UnsupportedError(f"type {zero.dtype}")
    return scale, zero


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
    need_integers(bias)
    operands = *_operand(x, x_scale, x_zero), *_operand(w, w_scale, w_zero)
    return apply(QLinearConv(conv_of(call)), *_result(y_scale, y_zero, x), bias, *operands)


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
    operands = *_operand(x, x_scale, x_zero), *_operand(w, w_scale, w_zero)
    return apply(QLinearMatMul(), *_result(y_scale, y_zero, x), ABSENT, *operands)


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
    need_integers(bias)
    op = QLinearGemm(call.get("alpha", 1.0), call.get("transA", False), call.get("transB", False))
    operands = *_operand(x, x_scale, x_zero), *_operand(w, w_scale, w_zero)
    return apply(op, *_result(y_scale, y_zero, x), bias, *operands)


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
    need_all(y_scale)
    op = QLinearOp(Binary("add" if call.operator == "QLinearAdd" else "mul"))
    operands = *_operand(a, a_scale, a_zero), *_operand(b, b_scale, b_zero)
    return apply(op, *_result(y_scale, y_zero, a), ABSENT, *operands)


@reads("QLinearConcat", domain=MICROSOFT)
def read_qlinear_concat(call: Call, y_scale: Value, y_zero: Value, *parts: Value) -> Value:
    if not parts or len(parts) % 3:
        raise ModelError("each tensor needs a scale and a zero point")
    operands = map(_operand, parts[0::3], parts[1::3], parts[2::3])
    op = QLinearConcat(call.require("axis", int))
    return apply(op, *_result(y_scale, y_zero, parts[0]), ABSENT, *chain.from_iterable(operands))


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
    op = QLinearOp(_float_operator(call), call.get("channels_last", False))
    return apply(op, *_result(y_scale, y_zero, x), ABSENT, *_operand(x, x_scale, x_zero))


def _float_operator(call: Call) -> Op:
    """Read the attributes of the standard operator that this one is named after."""
    name = call.operator.removeprefix("QLinear")
    if name == "Softmax":
        return softmax_of(call, call.get("opset", 13), default_axis=-1)
    if name == "AveragePool":
        return average_pool_of(call)
    return GlobalPool("mean") if name == "GlobalAveragePool" else activation_of(call, name)
