"""Elementwise arithmetic on tensors that hold sizes, so that it is done while planning and leaves no step."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from micrort.ir.dim import ShapeError, Undecided, ceil_div, example, is_same, maximum, minimum
from micrort.ir.dtypes import Array, DType
from micrort.ir.graph import Value
from micrort.ir.op import MAX_EXACT_FLOAT, MAX_SYMBOLIC_SIZE, whole_numbers

if TYPE_CHECKING:
    from fractions import Fraction

MAX_DENOMINATOR = 1000
MAX_PRODUCT = 2**50


def _check_divisor(b: int) -> None:
    if not b:
        raise ShapeError("an integer is divided by zero")


def _truncated_quotient(a: int, b: int) -> int:
    _check_divisor(b)
    quotient = abs(a) // abs(b)
    return quotient if (a >= 0) == (b > 0) else -quotient


def _remainder(a: int, b: int) -> int:
    _check_divisor(b)
    return a % b


def _exact_quotient(a: int, b: int) -> int:
    """Divide floats, if the quotient is the same whole number for all sizes."""
    if not example(b) or not is_same(a, (quotient := example(a) // example(b)) * b):
        raise Undecided
    return quotient


# These hold for integers and for whole floats alike.
ON_SIZES: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "min": minimum,
    "max": maximum,
    "equal": operator.eq,
    "less": operator.lt,
    "less_equal": operator.le,
    "neg": operator.neg,
    "abs": abs,
    **dict.fromkeys(["identity", "floor", "ceil", "round"], lambda size: size),
}
ON_INTEGERS = ON_SIZES | {
    "div": _truncated_quotient,
    "mod": _remainder,
    "fmod": lambda a, b: a - _truncated_quotient(a, b) * b,
}
ON_FLOATS = ON_SIZES | {"div": _exact_quotient}
ROUNDINGS: dict[str, Callable[[int, int], int]] = {
    "floor": operator.floordiv,
    "ceil": ceil_div,
    "truncate": _truncated_quotient,
}


def on_sizes(functions: dict[str, Callable[..., Any]], name: str, *arrays: Array) -> Any:
    if name not in functions:
        raise Undecided
    return np.frompyfunc(functions[name], len(arrays), 1)(*(array.astype(object) for array in arrays))


def rounded_ratio(rounding: str, function: str, sizes: Value, factors: Value) -> Any:
    """Round a float product or quotient of sizes and constants to whole numbers, as in ceil(h / 32)."""
    if function == "mul" and sizes.symbolic is None:
        sizes, factors = factors, sizes
    if sizes.symbolic is None or factors.data is None or max(sizes.size, factors.size) > MAX_SYMBOLIC_SIZE:
        raise Undecided

    from fractions import Fraction

    def rounded(size: int, factor: float) -> int:
        if not 0 < factor < MAX_EXACT_FLOAT:
            raise Undecided
        return scaled(size, Fraction(factor) if function == "mul" else 1 / Fraction(factor), rounding, sizes.dtype)

    return np.frompyfunc(rounded, 2, 1)(whole_numbers(sizes), factors.data.astype(object))


def scaled(size: int, factor: Fraction, rounding: str, dtype: DType) -> int:
    """Multiply in a float type and round to a whole number, if a ratio of small numbers is sure to give the same.

    Where the ratio's product is whole, the float's must not fall on the wrong side of it. It doesn't if the factor errs
    to the other side, or by so little that the product is rounded back. Other products are too far from whole to cross.
    """
    ratio, epsilon = factor.limit_denominator(MAX_DENOMINATOR), float(np.finfo(dtype).eps)
    excess = (factor / ratio - 1) * (-1 if rounding == "ceil" else 1) if ratio else math.inf
    limit = min(int(1 / epsilon) // (2 if excess else 1), MAX_PRODUCT)
    if not (-epsilon / 4 < excess <= epsilon / 2 and 0 <= size * ratio.numerator < limit):
        raise Undecided
    return ROUNDINGS[rounding](size * ratio.numerator, ratio.denominator)
