"""Readers of Einsum, and of the products that transpose their operands or keep a state."""

from __future__ import annotations

from collections.abc import Sequence

from micrort.frontend.reader import MICROSOFT, Call, need_all, need_floats, need_numbers, reads
from micrort.ir.graph import ABSENT, Value
from micrort.ir.op import apply, apply_all
from micrort.ops.math.elementwise import Unary, mul
from micrort.ops.nn.causal_conv import CausalConvWithState
from micrort.ops.nn.einsum import Einsum
from micrort.ops.nn.matmul import AnyMatMul
from micrort.ops.nn.transposed_matmul import AsMatrices


@reads("Einsum")
def read_einsum(call: Call, first: Value, *others: Value) -> Value:
    """Integers are multiplied elementwise and summed, which suits only small matrices."""
    need_all(*others)
    need_numbers(first)
    call.need_same_type(first, *others)
    return apply(Einsum.parse(call.require("equation", str)), first, *others)


@reads("FusedMatMul", domain=MICROSOFT)
def read_fused_matmul(call: Call, x: Value, w: Value) -> Value:
    need_floats(x)
    call.need_same_type(x, w)
    x = apply(AsMatrices(call.get("transBatchA", False), call.get("transA", False)), x)
    w = apply(AsMatrices(call.get("transBatchB", False), call.get("transB", False)), w)
    y, alpha = apply(AnyMatMul(), x, w), call.get("alpha", 1.0)
    return y if alpha == 1 else mul(y, alpha)


@reads("CausalConvWithState")
def read_causal_conv(call: Call, x: Value, w: Value, bias: Value = ABSENT, past: Value = ABSENT) -> Sequence[Value]:
    need_floats(x)
    call.need_same_type(x, w, bias, past)
    activation = None if call.choice("activation", "none", "silu", "swish") == "none" else Unary("swish", 1.0)
    return apply_all(CausalConvWithState(call.get("dilation", 1), activation), x, w, bias, past)
