"""Readers of arithmetic, comparisons, logic and casts."""

from __future__ import annotations

from functools import partial

import numpy as np

from micrort.errors import ModelError
from micrort.frontend.reader import Call, Tensor, need_all, need_bools, need_floats, need_integers, need_numbers, reads
from micrort.frontend.tensors import element_type
from micrort.ir.dtypes import DType
from micrort.ir.graph import Value, constant
from micrort.ir.op import apply
from micrort.ops.math.arithmetic import IsInf, Pow, Variadic
from micrort.ops.math.elementwise import binary, cast, div, in_floats, logical_not, unary, where
from micrort.ops.math.reduce import CumSum

# By ONNX's name: the function, and whether it takes the operands in the opposite order.
COMPARISONS = {
    "Equal": ("equal", False),
    "Less": ("less", False),
    "LessOrEqual": ("less_equal", False),
    "Greater": ("less", True),
    "GreaterOrEqual": ("less_equal", True),
}


@reads("Add", "Sub", "Mul", "Div")
def read_binary(call: Call, x: Value, y: Value) -> Value:
    """Integers wrap on overflow, and dividing one by zero is an error."""
    need_numbers(x)
    call.need_same_type(x, y)
    return binary(call.operator.lower(), x, y)


@reads(*COMPARISONS)
def read_comparison(call: Call, x: Value, y: Value) -> Value:
    call.need_same_type(x, y)
    function, is_swapped = COMPARISONS[call.operator]
    return binary(function, y, x) if is_swapped else binary(function, x, y)


@reads("Min", "Max", "Sum", "Mean")
def read_variadic(call: Call, first: Value, *rest: Value) -> Value:
    need_all(*rest)
    need_numbers(first)
    call.need_same_type(first, *rest)
    return apply(Variadic("add" if call.operator == "Sum" else call.operator.lower()), first, *rest)


@reads("Pow")
def read_pow(call: Call, x: Value, exponent: Value) -> Value:
    """An integer with a float is computed in float64, unless the exponent is a constant whole number."""
    need_numbers(x, exponent)
    return apply(Pow(), x, exponent)


@reads("Mod")
def read_mod(call: Call, x: Value, y: Value) -> Value:
    """Dividing an integer by zero is an error."""
    need_numbers(x)
    call.need_same_type(x, y)
    return binary("fmod" if call.get("fmod", False) else "mod", x, y)


@reads("Abs", "Neg", "Sign")
def read_signed(call: Call, x: Value) -> Value:
    need_numbers(x)
    return unary(call.operator.lower(), x)


@reads("Sqrt", "Exp", "Log", "Sin", "Cos", "Atan", "Floor", "Ceil", "Round", "Erf")
def read_real(call: Call, x: Value) -> Value:
    need_numbers(x)
    return in_floats(partial(unary, call.operator.lower()), x)


@reads("Tan", "Asin", "Acos", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh", "Expm1", "Log1p")
def read_real_of_floats(call: Call, x: Value) -> Value:
    need_floats(x)
    return unary(call.operator.lower(), x)


@reads("CumProd")
def read_cum_prod(call: Call, x: Value, axis: Value) -> Value:
    need_numbers(x)
    need_integers(axis)
    return apply(CumSum(call.get("exclusive", False), call.get("reverse", False), "mul"), x, axis)


@reads("Reciprocal")
def read_reciprocal(call: Call, x: Value) -> Value:
    need_floats(x)
    return div(1, x)


@reads("Not")
def read_not(call: Call, x: Value) -> Value:
    need_bools(x)
    return logical_not(x)


@reads("And", "Or", "Xor")
def read_logic(call: Call, x: Value, y: Value) -> Value:
    need_bools(x, y)
    if call.operator == "Xor":
        return logical_not(binary("equal", x, y))
    return binary("min" if call.operator == "And" else "max", x, y)


@reads("BitwiseAnd", "BitwiseOr", "BitwiseXor")
def read_bitwise(call: Call, x: Value, y: Value) -> Value:
    need_integers(x)
    call.need_same_type(x, y)
    return binary("bitwise_" + call.operator.removeprefix("Bitwise").lower(), x, y)


@reads("BitwiseNot")
def read_bitwise_not(call: Call, x: Value) -> Value:
    need_integers(x)
    return binary("bitwise_xor", x, constant(~np.zeros((), x.dtype)))


@reads("BitShift")
def read_bit_shift(call: Call, x: Value, count: Value) -> Value:
    """A count that is negative, or as large as the type's width, moves all the bits out."""
    need_integers(x)
    call.need_same_type(x, count)
    if (direction := call.require("direction", str)) not in ("LEFT", "RIGHT"):
        raise ModelError(f"direction is {direction!r:.40}, not LEFT or RIGHT")
    return binary(f"shift_{direction.lower()}", x, count)


@reads("Where")
def read_where(call: Call, condition: Value, x: Value, y: Value) -> Value:
    call.need_same_type(x, y)
    need_bools(condition)
    return where(condition, x, y)


@reads("IsNaN")
def read_is_nan(call: Call, x: Value) -> Value:
    return logical_not(binary("equal", x, x))


@reads("IsInf")
def read_is_inf(call: Call, x: Value) -> Value:
    need_floats(x)
    return apply(IsInf(call.get("detect_negative", True), call.get("detect_positive", True)), x)


@reads("Cast", since=6)
def read_cast(call: Call, x: Value) -> Tensor:
    """A float that is NaN, or out of an integer type's range, gives some value of that type."""
    return _cast(call, x, element_type(call.require("to", int)))


@reads("CastLike")
def read_cast_like(call: Call, x: Value, like: Value) -> Tensor:
    return _cast(call, x, call.declared(1))


def _cast(call: Call, x: Value, dtype: DType) -> Tensor:
    """Convert to a type. A cast to 16 bits rounds, though its result is widened again."""
    call.ignore("saturate", "round_mode")  # They concern 8-bit floats alone.
    return call.inputs[0] if call.declared(0) == dtype else Tensor.of(cast(x, dtype))
