"""The NumPy reference of each of the engine's elementwise functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from micrort.ir.dtypes import Array, is_floating


def _sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def _erf(x: Array) -> Any:
    return np.vectorize(math.erf, otypes=[np.float64])(x)


def _divide(x: Array, y: Array) -> Any:
    """Divide, and round a quotient of integers towards zero."""
    return x / y if is_floating(x.dtype) else (x - np.fmod(x, y)) // y


def _power(x: Array, y: Array) -> Any:
    if is_floating(x.dtype) or is_floating(y.dtype):
        # NumPy may take a square root for an exponent of a half, which is wrong at -0 and at -infinity.
        base = np.where((y == 0.5) & ((x == 0) | np.isinf(x)), np.abs(x), x)
        return np.power(base.astype(np.float64), y)
    exponent = np.where(y < 0, y & 1, y).astype(np.uint64)  # A negative one leaves only the powers of 1 and -1.
    return np.where((y < 0) & (np.abs(x) != 1), 0, np.power(x.astype(np.uint64), exponent).view(np.int64))


def _shift(x: Array, count: Array, shift: np.ufunc) -> Any:
    """Shift in two halves, so that a count outside the type's width moves all the bits out."""
    width = 8 * x.itemsize
    count = np.where((count < 0) | (count > width), width, count).astype(x.dtype)
    return shift(shift(x, count // 2), count - count // 2)


# These also take alpha and beta.
UNARY: dict[str, Callable[[Array, float, float], Any]] = {
    "identity": lambda x, a, b: x,
    "clip": lambda x, a, b: np.minimum(np.maximum(x, a), b),
    "leaky_relu": lambda x, a, b: np.where(x < 0, a * x, x),
    "sigmoid": lambda x, a, b: _sigmoid(x),
    "hard_sigmoid": lambda x, a, b: np.clip(a * x + b, 0, 1),
    "swish": lambda x, a, b: x * _sigmoid(a * x),
    "hard_swish": lambda x, a, b: x * np.clip(a * x + b, 0, 1),
    "tanh": lambda x, a, b: np.tanh(x),
    "gelu": lambda x, a, b: x / 2 * (1 + _erf(x / math.sqrt(2))),
    "gelu_tanh": lambda x, a, b: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    "mish": lambda x, a, b: x * np.tanh(np.logaddexp(0, x)),
    "elu": lambda x, a, b: np.where(x > 0, x, a * np.expm1(b * x)),
    "softplus": lambda x, a, b: np.logaddexp(0, x),
    "softsign": lambda x, a, b: x / (1 + np.abs(x)),
    "affine": lambda x, a, b: a * x + b,
    "abs": lambda x, a, b: np.abs(x),
    "neg": lambda x, a, b: -x,
    "sign": lambda x, a, b: np.sign(x),
    "sqrt": lambda x, a, b: np.sqrt(x),
    "exp": lambda x, a, b: np.exp(x),
    "log": lambda x, a, b: np.log(x),
    "erf": lambda x, a, b: _erf(x),
    "sin": lambda x, a, b: np.sin(x),
    "cos": lambda x, a, b: np.cos(x),
    "atan": lambda x, a, b: np.arctan(x),
    "tan": lambda x, a, b: np.tan(x),
    "asin": lambda x, a, b: np.arcsin(x),
    "acos": lambda x, a, b: np.arccos(x),
    "sinh": lambda x, a, b: np.sinh(x),
    "cosh": lambda x, a, b: np.cosh(x),
    "asinh": lambda x, a, b: np.arcsinh(x),
    "acosh": lambda x, a, b: np.arccosh(x),
    "atanh": lambda x, a, b: np.arctanh(x),
    "expm1": lambda x, a, b: np.expm1(x),
    "log1p": lambda x, a, b: np.log1p(x),
    "floor": lambda x, a, b: np.floor(x),
    "ceil": lambda x, a, b: np.ceil(x),
    "round": lambda x, a, b: np.rint(x),
}
BINARY: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "pow": _power,
    "mod": np.mod,
    "fmod": np.fmod,
    "min": np.minimum,
    "max": np.maximum,
    "prelu": lambda x, slope: np.where(x < 0, x * slope, x),
    "equal": np.equal,
    "less": np.less,
    "less_equal": np.less_equal,
    "shift_left": lambda x, count: _shift(x, count, np.left_shift),
    "shift_right": lambda x, count: _shift(x, count, np.right_shift),
    "bitwise_and": np.bitwise_and,
    "bitwise_or": np.bitwise_or,
    "bitwise_xor": np.bitwise_xor,
}
COMPARISONS = ("equal", "less", "less_equal")
DIVISIONS = ("div", "mod", "fmod")
