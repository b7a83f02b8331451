"""Patterns of float32 arithmetic, which are written as the formulas that they match.

    gain * x * function("sigmoid", slope * x)

A sum matches either way round. A product matches however its multiplications are grouped, and with all its numbers
taken together, so `0.5 * x * y` also matches `(y / 2) * x`. A number that is missing is 1.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import permutations

from micrort.host.tuples import NamedTuple
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value
from micrort.ir.pattern import Any, Match, Pattern, Unshared, match_each
from micrort.ir.rewrite import Rewriter
from micrort.ops.math.elementwise import function_of, is_scalar_for

MAX_MULTIPLICATIONS = 4  # that are flattened into one product
MAX_COEFFICIENT = 1e30  # so that float32 holds it and its inverse


class ArithmeticPattern(Pattern):
    """A pattern that takes + and ×."""

    def __add__(self, other: Pattern | float) -> ArithmeticPattern:
        return function("add", self, other)

    def __mul__(self, other: ArithmeticPattern | float) -> ArithmeticPattern:
        return ProductPattern((*_factors(self), *_factors(other)))

    __radd__, __rmul__ = __add__, __mul__


@frozen
class OperandPattern(ArithmeticPattern):
    """Any pattern, as a part of an expression."""

    pattern: Pattern

    def matches(self, value: Value, found: Match) -> Iterator[Match]:
        return self.pattern.matches(value, found)


@frozen
class Number(ArithmeticPattern):
    """A finite constant of one element: this number, or any that is then known by this name."""

    expected: float | str

    def matches(self, value: Value, found: Match) -> Iterator[Match]:
        if value.data is not None and value.data.size == 1 and math.isfinite(value.item()):
            yield from self.accepts(float(value.item()), found)

    def accepts(self, number: float, found: Match) -> Iterator[Match]:
        if isinstance(self.expected, str):
            yield found.with_number(self.expected, number)
        elif near(number, self.expected):
            yield found


@frozen
class FunctionPattern(ArithmeticPattern):
    """The result of one of the engine's functions, in float32."""

    function: str
    arguments: tuple[Pattern, ...]
    name: str

    def matches(self, value: Value, found: Match) -> Iterator[Match]:
        if function_of(value) != self.function:
            return
        for inputs in _orders(value):
            if all(is_scalar_for(x, inputs[0]) for x, own in zip(inputs, self.arguments) if isinstance(own, Number)):
                for inner in match_each(self.arguments, inputs, found):
                    yield from inner.with_parts(value).bind(self.name, value)


@frozen
class ProductPattern(ArithmeticPattern):
    factors: tuple[ArithmeticPattern, ...]

    def matches(self, value: Value, found: Match) -> Iterator[Match]:
        number = next((factor for factor in self.factors if isinstance(factor, Number)), Number(1))
        patterns = [factor for factor in self.factors if factor is not number]
        readings = [flattened(value, found.rewriter), Factors(1.0, [value], [])]
        for coefficient, factors, parts in readings:
            if len(factors) == len(patterns):
                for scaled in number.accepts(coefficient, found):
                    for order in dict.fromkeys(permutations(factors)):
                        yield from (inner.with_parts(*parts) for inner in match_each(patterns, order, scaled))


def variable(name: str) -> ArithmeticPattern:
    return OperandPattern(Any(name))


def unshared(pattern: Pattern) -> ArithmeticPattern:
    return OperandPattern(Unshared(pattern))


def function(function: str, *arguments: Pattern | float, name: str = "") -> ArithmeticPattern:
    """Match one of the engine's functions. A Number must not be its first argument."""
    return FunctionPattern(function, tuple(own if isinstance(own, Pattern) else Number(own) for own in arguments), name)


def near(a: float, b: float) -> bool:
    """Tell whether two numbers are equal, as far as a constant written out in an exporter's source can be."""
    return math.isclose(a, b, rel_tol=2e-7)


def with_number(value: Value, function: str) -> tuple[Value, float] | None:
    """Return (x, c) if the value is function(x, c) for a finite number c, either way round where that is the same."""
    for x, number in _orders(value) if function_of(value) == function else ():
        if is_scalar_for(number, x) and math.isfinite(number.item()):
            return x, float(number.item())
    return None


class Factors(NamedTuple):
    coefficient: float
    values: list[Value]
    parts: list[Value]  # the multiplications and divisions that they were read from


def flattened(root: Value, rewriter: Rewriter) -> Factors:
    """Read a value as a product, through a few multiplications whose results nothing else needs."""
    coefficient, stack = 1.0, [root]
    values: list[Value] = []
    parts: list[Value] = []
    while stack:
        value = stack.pop()
        is_inner = len(parts) < MAX_MULTIPLICATIONS and (value is root or rewriter.uses(value) == 1)
        if not is_inner or function_of(value) not in ("mul", "div"):
            values.append(value)
            continue
        if (scaled := with_number(value, "mul")) and is_moderate(coefficient * scaled[1]):
            coefficient *= scaled[1]
            stack.append(scaled[0])
        elif (divided := with_number(value, "div")) and is_moderate(divided[1] / coefficient):
            coefficient /= divided[1]
            stack.append(divided[0])
        elif function_of(value) == "mul":
            stack.extend(value.inputs)
        else:
            values.append(value)
            continue
        parts.append(value)
    return Factors(coefficient, values, parts)


def is_moderate(coefficient: float) -> bool:
    """Tell whether float32 holds a number and its inverse."""
    return 1 / MAX_COEFFICIENT < abs(coefficient) < MAX_COEFFICIENT


def _orders(value: Value) -> list[Sequence[Value]]:
    return [value.inputs, value.inputs[::-1]] if function_of(value) in ("add", "mul") else [value.inputs]


def _factors(factor: ArithmeticPattern | float) -> tuple[ArithmeticPattern, ...]:
    if isinstance(factor, ProductPattern):
        return factor.factors
    return (factor if isinstance(factor, ArithmeticPattern) else Number(factor),)
