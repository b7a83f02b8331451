"""Arithmetic, comparisons, logic and casts."""

from __future__ import annotations

import math
from functools import partial, reduce

from micrort.dtypes import INT64, is_floating
from micrort.graph import Node, constant
from micrort.ops.elementwise import binary, cast, div, in_floats, mul, sub, unary, where
from micrort.ops.reading import Call, need_all, need_bools, need_floats, need_numbers, need_same_type, reads


def logical_not(x: Node) -> Node:
    return binary("equal", x, False)


@reads("Add", "Sub", "Mul", "Div")
def read_binary(call: Call, x: Node, y: Node) -> Node:
    """Integers wrap on overflow, and dividing one by zero is an error."""
    need_numbers(x)
    need_same_type(x, y)
    return binary(call.operator.lower(), x, y)


@reads("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
def read_comparison(call: Call, x: Node, y: Node) -> Node:
    need_same_type(x, y)
    function = "equal" if call.operator == "Equal" else "less_equal" if "Equal" in call.operator else "less"
    return binary(function, y, x) if "Greater" in call.operator else binary(function, x, y)


@reads("Min", "Max", "Sum", "Mean")
def read_variadic(call: Call, first: Node, *rest: Node) -> Node:
    need_all(*rest)
    need_numbers(first)
    need_same_type(first, *rest)
    function = {"Min": "min", "Max": "max"}.get(call.operator, "add")
    total = reduce(lambda x, y: binary(function, x, y), rest, first)
    return div(total, 1 + len(rest)) if call.operator == "Mean" else total


@reads("Pow")
def read_pow(call: Call, x: Node, exponent: Node) -> Node:
    """An integer with a float is computed in float32, unless the exponent is a constant whole number."""
    need_numbers(x, exponent)
    if not is_floating(x.dtype) and exponent.data is not None:
        whole = cast(exponent, INT64)
        exponent = whole if (whole.value == exponent.value).all() else exponent
    if is_floating(x.dtype) and not is_floating(exponent.dtype) and not _fits_float32(exponent):
        # As a float, a large exponent is even, so the odd factor that gives the sign is taken apart.
        odd = binary("fmod", exponent, 2)
        return in_floats(lambda x: mul(binary("pow", x, sub(exponent, odd)), binary("pow", x, odd)), x)
    return binary("pow", x, exponent)


def _fits_float32(integers: Node) -> bool:
    """Tell whether float32 is sure to hold each of the integers exactly."""
    if integers.data is None:
        return integers.dtype.itemsize < 4
    return max(-int(integers.data.min(initial=0)), int(integers.data.max(initial=0))) <= 2**24


@reads("Mod")
def read_mod(call: Call, x: Node, y: Node) -> Node:
    """Dividing an integer by zero is an error."""
    need_numbers(x)
    need_same_type(x, y)
    return binary("fmod" if call.get("fmod", False) else "mod", x, y)


@reads("Abs", "Neg", "Sign")
def read_signed(call: Call, x: Node) -> Node:
    need_numbers(x)
    return unary(call.operator.lower(), x)


@reads("Sqrt", "Exp", "Log", "Sin", "Cos", "Atan", "Floor", "Ceil", "Round", "Erf")
def read_real(call: Call, x: Node) -> Node:
    need_numbers(x)
    return in_floats(partial(unary, call.operator.lower()), x)


@reads("Reciprocal")
def read_reciprocal(call: Call, x: Node) -> Node:
    need_floats(x)
    return div(1, x)


@reads("Not")
def read_not(call: Call, x: Node) -> Node:
    need_bools(x)
    return logical_not(x)


@reads("And", "Or", "Xor")
def read_logic(call: Call, x: Node, y: Node) -> Node:
    need_bools(x, y)
    if call.operator == "Xor":
        return logical_not(binary("equal", x, y))
    return binary("mul" if call.operator == "And" else "max", x, y)


@reads("Where")
def read_where(call: Call, condition: Node, x: Node, y: Node) -> Node:
    need_same_type(x, y)
    need_bools(condition)
    return where(condition, x, y)


@reads("IsNaN")
def read_is_nan(call: Call, x: Node) -> Node:
    return logical_not(binary("equal", x, x))


@reads("IsInf")
def read_is_inf(call: Call, x: Node) -> Node:
    need_floats(x)
    negative, positive = call.get("detect_negative", True), call.get("detect_positive", True)
    if negative and positive:
        return binary("equal", unary("abs", x), math.inf)
    return binary("equal", x, constant(math.inf if positive else -math.inf if negative else math.nan, x.dtype))


@reads("Cast", since=6)
def read_cast(call: Call, x: Node) -> Node:
    """A float that is NaN, or out of an integer type's range, gives some value of that type."""
    call.ignore("saturate", "round_mode")  # They concern 8-bit floats alone.
    return cast(x, call.element_type(call.require("to", int)))


@reads("CastLike")
def read_cast_like(call: Call, x: Node, like: Node) -> Node:
    call.ignore("saturate", "round_mode")
    return cast(x, like.dtype)
