"""Sizes as expressions of a model's free dimensions.

An `Expr` is a polynomial with whole coefficients, over atoms: free dimensions, and the quotients, minima and maxima
that no polynomial can give. It is kept in a normal form, so sizes that are equal by algebra are one object.

It stands in for an int, so that shape rules and lowerings are written once. Arithmetic gives another expression. A
comparison gives the answer for the trace's example and, unless the bounds decide it, records a guard. Taking it as an
int, as `range` does, records that it must keep the example's value.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from micrort.host.tuples import NamedTuple

if TYPE_CHECKING:
    from micrort.ir.trace import Trace

Monomial = tuple[int, ...]  # the numbers of the atoms that are multiplied, in order
Terms = dict[Monomial, int]  # with their coefficients, none of which is zero


class Points(NamedTuple):
    """An expression's value at three sets of input sizes."""

    example: int  # those that are being traced
    generic: int  # far larger and all different, but with the same remainders, so that nothing is equal by chance
    typical: int  # the example's, but never tiny


class Atom(NamedTuple):
    operation: Literal["symbol", "floor_div", "min", "max"]
    arguments: tuple[Dim, ...]
    name: str = ""  # of a symbol


class Expr:
    """Only a `Trace` makes one. The bounds hold wherever the guards so far do, and so they may narrow."""

    __slots__ = ("high", "low", "points", "terms", "trace")
    __array_ufunc__ = None  # so that NumPy's numbers leave the arithmetic to it
    __hash__ = object.__hash__

    def __init__(self, trace: Trace, terms: Terms, points: Points, low: int, high: int) -> None:
        self.trace, self.terms, self.points, self.low, self.high = trace, terms, points, low, high

    def __repr__(self) -> str:
        return str(self.points.example)  # Messages are about the input at hand.

    def __format__(self, specification: str) -> str:
        return format(self.points.example, specification)

    @property
    def atom(self) -> Atom | None:
        """The atom that it is, if it is no more than one."""
        (monomial, coefficient), *others = self.terms.items()
        return self.trace.atoms[monomial[0]] if not others and coefficient == len(monomial) == 1 else None

    def __add__(self, other: Any) -> Any:
        if not is_dim(other):
            return int(self) + other
        if type(other) is int and not other and self.low < self.high:
            return self
        return self._remembered(Expr._plus, other)

    def _plus(self, other: Dim) -> Dim:
        terms = dict(terms_of(self))
        for monomial, coefficient in terms_of(other).items():
            terms[monomial] = terms.get(monomial, 0) + coefficient
        low, high = bounds_of(other)
        return self.trace.polynomial(terms, self.low + low, self.high + high)

    def __mul__(self, other: Any) -> Any:
        if not is_dim(other):
            return int(self) * other
        if type(other) is int and other == 1:
            return self
        return self._remembered(Expr._times, other)

    def _times(self, other: Dim) -> Dim:
        corners = [a * b for a in (self.low, self.high) for b in bounds_of(other)]
        return self.trace.polynomial(_product(terms_of(self), terms_of(other)), min(corners), max(corners))

    def _over(self, other: Dim) -> Dim:
        return _quotient(self.trace, self, other)

    def _remembered(self, operation: Callable[[Expr, Dim], Dim], other: Dim) -> Dim:
        """Apply an operation, or recall its result, since the layers of a network ask for the same few sizes."""
        operand = (id(other), other.low, other.high) if isinstance(other, Expr) else other
        key = operation, id(self), self.low, self.high, operand
        if (result := self.trace.results.get(key)) is None:
            result = self.trace.results[key] = operation(self, other)
        return result.low if isinstance(result, Expr) and result.low == result.high else result

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> Any:
        return self if self >= 0 else -self

    def __sub__(self, other: Any) -> Any:
        return self._remembered(Expr._minus, other) if isinstance(other, Expr) else self + -other

    def _minus(self, other: Dim) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __pow__(self, exponent: int) -> Any:
        return math.prod([self] * exponent)

    def __floordiv__(self, other: Any) -> Any:
        return self._remembered(Expr._over, other) if is_dim(other) else int(self) // other

    def __rfloordiv__(self, other: Any) -> Any:
        return _quotient(self.trace, other, self) if is_dim(other) else other // int(self)

    def __mod__(self, other: Any) -> Any:
        return _remainder(self, other)

    def __rmod__(self, other: Any) -> Any:
        return _remainder(other, self)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __truediv__(self, other: Any) -> Any:
        return int(self) / other

    def __rtruediv__(self, other: Any) -> Any:
        return other / int(self)

    def __index__(self) -> int:
        return self.trace.pin(self)

    __int__ = __index__

    def __eq__(self, other: object) -> bool:
        return self.trace.is_equal(self, other) if is_dim(other) else isinstance(other, float) and int(self) == other

    def __bool__(self) -> bool:
        return self != 0

    def __ge__(self, other: Any) -> bool:
        return self.trace.is_at_least(self, other) if is_dim(other) else bool(int(self) >= other)

    def __le__(self, other: Any) -> bool:
        return self.trace.is_at_least(other, self) if is_dim(other) else bool(int(self) <= other)

    def __gt__(self, other: Any) -> bool:
        return not self <= other

    def __lt__(self, other: Any) -> bool:
        return not self >= other


Dim = int | Expr
_DIM_TYPES = int, Expr, np.integer


def is_dim(thing: Any) -> bool:
    return isinstance(thing, _DIM_TYPES)


def terms_of(size: Dim) -> Terms:
    if isinstance(size, Expr) and size.low < size.high:
        return size.terms
    return {(): number} if (number := bounds_of(size)[0]) else {}


def bounds_of(size: Dim) -> tuple[int, int]:
    return (size.low, size.high) if isinstance(size, Expr) else (int(size), int(size))


def points_of(size: Dim) -> Points:
    return size.points if isinstance(size, Expr) else Points(int(size), int(size), int(size))


def extremum(trace: Trace, operation: Literal["min", "max"], sizes: Iterable[Dim]) -> Dim:
    """Return the least or the greatest, leaving out each size that another surely beats."""
    candidates: list[Dim] = []
    for size in sizes:
        atom = size.atom if isinstance(size, Expr) else None
        candidates += atom.arguments if atom and atom.operation == operation else [size]

    def beats(a: Dim, b: Dim) -> bool:
        return bounds_of(a - b if operation == "max" else b - a)[0] >= 0

    kept: list[Dim] = []
    for size in candidates:
        if not any(beats(other, size) for other in kept):
            kept = [*(other for other in kept if not beats(size, other)), size]
    if len(kept) == 1:
        return kept[0]
    kept.sort(key=lambda size: sorted(terms_of(size).items()))
    pick = max if operation == "max" else min
    points = Points(*map(pick, zip(*map(points_of, kept))))
    low, high = map(pick, zip(*map(bounds_of, kept)))
    return trace.atom(Atom(operation, tuple(kept)), points, low, high)


def _product(first: Terms, second: Terms) -> Terms:
    terms: Terms = {}
    for left, a in first.items():
        for right, b in second.items():
            monomial = tuple(sorted(left + right))
            terms[monomial] = terms.get(monomial, 0) + a * b
    return terms


def _remainder(a: Any, b: Any) -> Any:
    rest = a - a // b * b
    if isinstance(rest, Expr) and b > 0:
        return rest.trace.polynomial(rest.terms, 0, bounds_of(b)[1] - 1)
    return rest


def _quotient(trace: Trace, a: Dim, b: Dim) -> Dim:
    if not b:
        raise ZeroDivisionError
    if b < 0:
        a, b = -a, -b
    corners = [numerator // max(divisor, 1) for numerator in bounds_of(a) for divisor in bounds_of(b)]
    divisor = terms_of(b)
    if list(divisor) == [()]:
        quotient = _over_number(trace, terms_of(a), divisor[()])
    elif (exact := _exact_quotient(terms_of(a), divisor)) is not None:
        quotient = trace.polynomial(exact)
    else:
        quotient = _quotient_atom(trace, a, b)
    return trace.polynomial(terms_of(quotient), min(corners), max(corners))


def _over_number(trace: Trace, terms: Terms, divisor: int) -> Dim:
    """Take out the whole multiples of the divisor, so that (h − 1) // 2 + 1 and (h + 1) // 2 are the same."""
    whole = trace.polynomial({monomial: coefficient // divisor for monomial, coefficient in terms.items()})
    rest = {monomial: coefficient % divisor for monomial, coefficient in terms.items()}
    constant = rest.pop((), 0)
    common = math.gcd(divisor, *rest.values())
    constant, divisor = constant // common, divisor // common
    varying = trace.polynomial({monomial: coefficient // common for monomial, coefficient in rest.items()})
    if not isinstance(varying, Expr):
        return whole + (varying + constant) // divisor
    if (atom := varying.atom) and atom.operation == "floor_div" and isinstance(inner := atom.arguments[1], int):
        return whole + (atom.arguments[0] + constant * inner) // (inner * divisor)
    return whole + _quotient_atom(trace, varying + constant, divisor)


def _quotient_atom(trace: Trace, a: Dim, b: Dim) -> Dim:
    points = Points(*(numerator // max(divisor, 1) for numerator, divisor in zip(points_of(a), points_of(b))))
    corners = [numerator // max(divisor, 1) for numerator in bounds_of(a) for divisor in bounds_of(b)]
    return trace.atom(Atom("floor_div", (a, b)), points, min(corners), max(corners))


def _exact_quotient(terms: Terms, divisor: Terms) -> Terms | None:
    """Divide by long division, or return None if anything would be left over."""

    def leading(polynomial: Terms) -> Monomial:
        return max(polynomial, key=lambda monomial: (len(monomial), monomial))

    quotient: Terms = {}
    rest, first = dict(terms), leading(divisor)
    while rest:
        highest = leading(rest)
        factors = Counter(highest)
        factors.subtract(first)
        if rest[highest] % divisor[first] or min(factors.values(), default=0) < 0:
            return None
        term = {tuple(sorted(factors.elements())): rest[highest] // divisor[first]}
        quotient |= term
        for monomial, coefficient in _product(term, divisor).items():
            rest[monomial] = rest.get(monomial, 0) - coefficient
        rest = {monomial: coefficient for monomial, coefficient in rest.items() if coefficient}
    return quotient
