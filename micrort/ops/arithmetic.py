"""Arithmetic, comparisons, logic and casts."""

from __future__ import annotations

import math
from functools import reduce

from micrort.dtypes import BOOL, FLOAT32, is_floating
from micrort.errors import ModelError
from micrort.graph import Node, constant
from micrort.ops.elementwise import binary, cast, div, unary, where
from micrort.ops.reading import Call, need_floats, need_same_type, reads

FUNCTIONS = {"And": "mul", "Or": "max", "Sum": "add", "Mean": "add", "LessOrEqual": "less_equal"}


def logical_not(x: Node) -> Node:
    return binary("equal", x, False)


@reads("Add", "Sub", "Mul", "Div", "And", "Or", "Equal", "Less", "LessOrEqual")
def read_binary(call: Call, x: Node, y: Node) -> Node:
    """Integers wrap on overflow, and give 0 when divided by zero."""
    need_same_type(x, y)
    return binary(FUNCTIONS.get(call.operator, call.operator.lower()), x, y)


@reads("Greater", "GreaterOrEqual")
def read_greater(call: Call, x: Node, y: Node) -> Node:
    need_same_type(x, y)
    return binary("less" if call.operator == "Greater" else "less_equal", y, x)


@reads("Min", "Max", "Sum", "Mean")
def read_variadic(call: Call, first: Node, *rest: Node) -> Node:
    need_same_type(first, *rest)
    function = FUNCTIONS.get(call.operator, call.operator.lower())
    total = reduce(lambda x, y: binary(function, x, y), rest, first)
    return div(total, 1 + len(rest)) if call.operator == "Mean" else total


@reads("Pow")
def read_pow(call: Call, x: Node, exponent: Node) -> Node:
    """An integer to a float's power is computed in float32."""
    return binary("pow", x, exponent)


@reads("Mod")
def read_mod(call: Call, x: Node, y: Node) -> Node:
    need_same_type(x, y)
    return binary("fmod" if call.get("fmod", False) else "mod", x, y)


@reads("Abs", "Neg", "Sign")
def read_signed(call: Call, x: Node) -> Node:
    return unary(call.operator.lower(), x)


@reads("Sqrt", "Exp", "Log", "Sin", "Cos", "Atan", "Floor", "Ceil", "Round", "Erf")
def read_real(call: Call, x: Node) -> Node:
    if is_floating(x.dtype):
        return unary(call.operator.lower(), x)
    return cast(unary(call.operator.lower(), cast(x, FLOAT32)), x.dtype)


@reads("Reciprocal")
def read_reciprocal(call: Call, x: Node) -> Node:
    need_floats(x)
    return div(1, x)


@reads("Not")
def read_not(call: Call, x: Node) -> Node:
    return logical_not(x)


@reads("Xor")
def read_xor(call: Call, x: Node, y: Node) -> Node:
    need_same_type(x, y)
    return logical_not(binary("equal", x, y))


@reads("Where")
def read_where(call: Call, condition: Node, x: Node, y: Node) -> Node:
    need_same_type(x, y)
    if condition.dtype != BOOL:
        raise ModelError(f"its condition is {condition.dtype}, not bool")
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
    call.ignore("saturate", "round_mode")  # They concern 8-bit floats alone.
    return cast(x, call.element_type(call.require("to", int)))


@reads("CastLike")
def read_cast_like(call: Call, x: Node, like: Node) -> Node:
    call.ignore("saturate", "round_mode")
    return cast(x, like.dtype)
