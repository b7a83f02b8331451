"""Readers of Shrink, the gated activations, and those that ONNX Runtime's optimiser writes."""

from __future__ import annotations

from micrort.frontend.reader import MICROSOFT, Call, need_floats, need_numbers, reads
from micrort.ir.graph import ABSENT, Value
from micrort.ir.op import apply
from micrort.ops.math.elementwise import Unary, unary
from micrort.ops.nn.gates import BiasedActivation, GatedLinearUnit, Shrink


@reads("Shrink")
def read_shrink(call: Call, x: Value) -> Value:
    need_numbers(x)
    return apply(Shrink(call.get("lambd", 0.5), call.get("bias", 0.0)), x)


@reads("SwiGLU", "GeGLU")
def read_gated_linear_unit(call: Call, gate: Value, x: Value) -> Value:
    need_floats(gate)
    call.need_same_type(gate, x)
    if call.operator == "SwiGLU":
        activation = Unary("swish", call.get("alpha", 1.0))
    else:
        activation = Unary("gelu" if call.choice("approximate", "none", "tanh") == "none" else "gelu_tanh")
    return apply(GatedLinearUnit(activation), gate, x)


@reads("Gelu", domain=MICROSOFT)
def read_exact_gelu(call: Call, x: Value) -> Value:
    need_floats(x)
    return unary("gelu", x)


@reads("BiasGelu", domain=MICROSOFT)
def read_bias_gelu(call: Call, x: Value, bias: Value) -> Value:
    need_floats(x)
    call.need_same_type(x, bias)
    return apply(BiasedActivation(Unary("gelu")), x, bias)


@reads("FastGelu", domain=MICROSOFT)
def read_fast_gelu(call: Call, x: Value, bias: Value = ABSENT) -> Value:
    need_floats(x)
    call.need_same_type(x, bias)
    return apply(BiasedActivation(Unary("gelu_tanh")), x, bias)


@reads("QuickGelu", domain=MICROSOFT)
def read_quick_gelu(call: Call, x: Value) -> Value:
    need_floats(x)
    return unary("swish", x, call.get("alpha", 1.702))
