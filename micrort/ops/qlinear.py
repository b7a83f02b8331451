"""Operators that take codes with their scales. Each is read as its float operator between conversions.

That is how the QDQ form spells them, so passes/integers.py finds the integer kernels for both.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from micrort.dtypes import FLOAT32
from micrort.errors import ModelError
from micrort.graph import ABSENT, Node, constant
from micrort.ops.base import compose
from micrort.ops.elementwise import cast, mul
from micrort.ops.matmul import matmul, read_gemm
from micrort.ops.quantization import dequantize, quantize
from micrort.ops.reading import READERS, Call, need_all, reads
from micrort.ops.reshaping import reshape
from micrort.ops.views import transpose

MICROSOFT = "com.microsoft"


def read_standard(call: Call, inputs: Sequence[Node], opset: int = 13) -> Node:
    """The standard operator that this one is named after."""
    operator = call.operator.removeprefix("QLinear")
    return READERS["", operator].read(replace(call, operator=operator, opset=opset), inputs)[0]


def quantize_like(x: Node, y: Node, scale: Node, zero: Node) -> Node:
    """`y` as codes, of the type of `x` if there is no zero point to tell."""
    return quantize(y, scale, zero or constant(0, x.dtype))


def real_bias(bias: Node, x_scale: Node, w_scale: Node) -> Node:
    scale = mul(reshape(cast(x_scale, FLOAT32), (-1,)), reshape(cast(w_scale, FLOAT32), (-1,)))
    return dequantize(bias, scale, axis=-1) if bias else ABSENT


@reads("QLinearConv")
def read_qlinear_conv(
    call: Call,
    x: Node,
    x_scale: Node,
    x_zero: Node,
    w: Node,
    w_scale: Node,
    w_zero: Node,
    y_scale: Node,
    y_zero: Node,
    bias: Node = ABSENT,
) -> Node:
    """It runs in float32 unless all but the first input are constants."""
    inputs = [dequantize(x, x_scale, x_zero), dequantize(w, w_scale, w_zero, 0), real_bias(bias, x_scale, w_scale)]
    return quantize(read_standard(call, inputs), y_scale, y_zero)


@reads("QLinearMatMul")
def read_qlinear_matmul(
    call: Call, x: Node, x_scale: Node, x_zero: Node, w: Node, w_scale: Node, w_zero: Node, y_scale: Node, y_zero: Node
) -> Node:
    """It runs in float32 unless all but the first input are constants. Scales are single, or one per row or column."""
    product = compose(matmul, dequantize(x, x_scale, x_zero, -2), dequantize(w, w_scale, w_zero, -1))
    return quantize(product, y_scale, y_zero, -2)


@reads("QGemm", domain=MICROSOFT)
def read_qgemm(
    call: Call,
    x: Node,
    x_scale: Node,
    x_zero: Node,
    w: Node,
    w_scale: Node,
    w_zero: Node,
    bias: Node = ABSENT,
    y_scale: Node = ABSENT,
    y_zero: Node = ABSENT,
) -> Node:
    w = transpose(w, (1, 0)) if call.get("transB", False) else w
    x_scale = mul(x_scale, call.get("alpha", 1.0))  # which applies to the bias as well
    real = dequantize(x, x_scale, x_zero), dequantize(w, w_scale, w_zero, 1), real_bias(bias, x_scale, w_scale)
    y = read_gemm(call, *real)
    return quantize_like(x, y, y_scale, y_zero) if y_scale else y


@reads("QLinearAdd", "QLinearMul", domain=MICROSOFT)
def read_qlinear_binary(
    call: Call,
    a: Node,
    a_scale: Node,
    a_zero: Node = ABSENT,
    b: Node = ABSENT,
    b_scale: Node = ABSENT,
    b_zero: Node = ABSENT,
    y_scale: Node = ABSENT,
    y_zero: Node = ABSENT,
) -> Node:
    need_all(b, b_scale, y_scale)
    return quantize_like(
        a, read_standard(call, [dequantize(a, a_scale, a_zero), dequantize(b, b_scale, b_zero)]), y_scale, y_zero
    )


@reads("QLinearConcat", domain=MICROSOFT)
def read_qlinear_concat(call: Call, y_scale: Node, y_zero: Node, *parts: Node) -> Node:
    if len(parts) % 3:
        raise ModelError("each tensor needs a scale and a zero point")
    inputs = list(map(dequantize, parts[0::3], parts[1::3], parts[2::3]))
    return quantize(read_standard(call, inputs), y_scale, y_zero)


@reads(
    *("QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax", "QLinearAveragePool", "QLinearGlobalAveragePool"),
    domain=MICROSOFT,
)
def read_qlinear_unary(
    call: Call, x: Node, x_scale: Node, x_zero: Node = ABSENT, y_scale: Node = ABSENT, y_zero: Node = ABSENT
) -> Node:
    need_all(y_scale)
    real, channels_last = dequantize(x, x_scale, x_zero), call.get("channels_last", False)
    if call.operator == "QLinearSoftmax":
        call.unread.setdefault("axis", -1)
    real = turned(real, lambda rank: (0, rank - 1, *range(1, rank - 1))) if channels_last else real
    y = read_standard(call, [real], call.get("opset", 13))
    return quantize_like(x, turned(y, lambda rank: (0, *range(2, rank), 1)) if channels_last else y, y_scale, y_zero)


def turned(x: Node, axes: Callable[[int], Sequence[int]]) -> Node:
    return compose(lambda x: transpose(x, axes(x.rank)), x)
