"""Functions of each element that are spelled in the engine's own."""

from __future__ import annotations

import math
from functools import partial, reduce

from micrort.ir.dtypes import BOOL, FLOAT32, FLOAT64, INT64, DType, is_floating
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value
from micrort.ir.op import Composite
from micrort.ops.math.elementwise import add, binary, cast, div, mul, sub, unary

MAX_EXACT_INTEGER = 2**24  # in float32


@frozen
class Variadic(Composite):
    """The minimum, maximum, sum or mean of any number of tensors."""

    function: str

    def decompose(self, *inputs: Value) -> Value:
        if self.function == "mean":
            return div(reduce(add, inputs), len(inputs))
        return reduce(partial(binary, self.function), inputs)


@frozen
class Pow(Composite):
    """A power whose exponent may be of another type than its base."""

    def decompose(self, x: Value, exponent: Value) -> Value:
        if not is_floating(x.dtype) and exponent.data is not None:
            whole = cast(exponent, INT64)
            exponent = whole if (whole.array == exponent.array).all() else exponent
        if is_floating(x.dtype) and not is_floating(exponent.dtype) and not _fits_float32(exponent):
            # As a float, a large exponent is even, so the odd factor that gives the sign is taken apart.
            odd = binary("fmod", exponent, 2)
            return mul(binary("pow", x, sub(exponent, odd)), binary("pow", x, odd))
        if not is_floating(x.dtype) and is_floating(exponent.dtype):
            return cast(binary("pow", cast(x, FLOAT64), exponent), x.dtype)
        return binary("pow", x, exponent)


def _fits_float32(integers: Value) -> bool:
    """Tell whether float32 is sure to hold each of the integers exactly."""
    if integers.data is None:
        return integers.dtype.itemsize < FLOAT32.itemsize
    lowest, highest = int(integers.data.min(initial=0)), int(integers.data.max(initial=0))
    return max(-lowest, highest) <= MAX_EXACT_INTEGER


@frozen
class IsInf(Composite):
    """Tells which elements are infinite, with the signs that it asks for."""

    negative: bool
    positive: bool

    def dtype(self, *inputs: Value) -> DType:
        return BOOL

    def decompose(self, x: Value) -> Value:
        if self.negative and self.positive:
            return binary("equal", unary("abs", x), math.inf)
        if self.negative or self.positive:
            return binary("equal", x, math.inf if self.positive else -math.inf)
        return binary("equal", x, math.nan)  # which nothing is
