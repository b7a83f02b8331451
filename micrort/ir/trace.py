"""One compilation with symbolic sizes, and the conditions under which its result holds.

The compiler runs on an example of the input sizes, with an `Expr` in place of each free one. Every decision that it
takes from a size leaves a guard here. So what it makes is right for all the sizes that pass the guards.
"""

from __future__ import annotations

import math
from typing import Any, Literal

from micrort.errors import Origin
from micrort.host.tuples import NamedTuple
from micrort.ir.expr import Atom, Dim, Expr, Monomial, Points, Terms, bounds_of, points_of, terms_of

MAX_SYMBOL = 2**31 - 1  # the longest axis that a step can have
GENERIC_SPACING = 64 * 9 * 5 * 7  # which all usual strides and block sizes divide

Relation = Literal["zero", "nonzero", "nonnegative"]


class Guard(NamedTuple):
    size: Expr
    relation: Relation
    node: Origin | None  # that first needed it


class Trace:
    def __init__(self, is_general: bool = False) -> None:
        self.is_general = is_general  # whether to prefer a slower step to a guard, in broadcasts and slices
        self.node: Origin | None = None  # that is being compiled
        self.pinned_by: Origin | None = None  # the first that took a size as a plain number
        self.atoms: list[Atom] = []
        self.guards: list[Guard] = []
        self.results: dict[Any, Dim] = {}  # of arithmetic, by its operands and their bounds
        self._atom_exprs: list[Expr] = []
        self._atoms_by_key: dict[Any, Expr] = {}
        self._exprs: dict[frozenset[tuple[Monomial, int]], Expr] = {}
        self._nonzero: set[Expr] = set()

    def symbol(self, name: str, example: int, typical: int, least: int = 1) -> Expr:
        """Make a free dimension, or a number that data gives."""
        generic = example + (len(self.atoms) + 1) * GENERIC_SPACING * (-1 if example < 0 else 1)
        return self._new_atom(Atom("symbol", (), name), Points(example, generic, typical), least, MAX_SYMBOL)

    def atom(self, atom: Atom, points: Points, low: int, high: int) -> Dim:
        key = (atom.operation, *(frozenset(terms_of(size).items()) for size in atom.arguments))
        if key not in self._atoms_by_key:
            self._atoms_by_key[key] = self._new_atom(atom, points, low, high)
        return _narrowed(self._atoms_by_key[key], low, high)

    def polynomial(self, terms: Terms, low: float = -math.inf, high: float = math.inf) -> Dim:
        """Return the one expression with these terms, which is known to lie within these bounds."""
        terms = {monomial: coefficient for monomial, coefficient in terms.items() if coefficient}
        if not any(terms):
            return terms.get((), 0)
        key = frozenset(terms.items())
        if (expr := self._exprs.get(key)) is None:
            expr = self._exprs[key] = self._new_polynomial(terms)
        return _narrowed(expr, low, high)

    def is_equal(self, a: Any, b: Any) -> bool:
        """Tell whether two sizes are equal in the example, and guard that."""
        if (known := self.known_equality(a, b)) is not None:
            return known
        difference = self._primitive(a - b)
        assert isinstance(difference, Expr)
        if difference.points.example:
            self._guard(difference, "nonzero")
            self._nonzero.add(difference)
            return False
        self._guard(difference, "zero")
        _narrowed(difference, 0, 0)
        for size, other in ((a, b), (b, a)):
            if isinstance(size, Expr):
                _narrowed(size, *bounds_of(other))
        return True

    def pin(self, size: Expr) -> int:
        """Return a size's value in the example, and guard that it keeps it."""
        if size.low < size.high:
            self.pinned_by = self.pinned_by or self.node
            self.is_equal(size, size.points.example)
        return size.points.example

    def known_equality(self, a: Dim, b: Dim) -> bool | None:
        """Tell whether two sizes are equal, if that needs no new guard."""
        (a_low, a_high), (b_low, b_high) = bounds_of(a), bounds_of(b)
        if a is b or a_low > b_high or b_low > a_high:
            return a is b
        difference = self._primitive(a - b)
        if not isinstance(difference, Expr):
            return not difference
        return False if difference.low > 0 or difference.high < 0 or difference in self._nonzero else None

    def is_at_least(self, a: Dim, b: Dim) -> bool:
        """Tell whether a ≥ b in the example, and guard that."""
        holds = points_of(a).example >= points_of(b).example
        greater, lesser = (a, b) if holds else (b, a + 1)
        if bounds_of(greater)[0] < bounds_of(lesser)[1]:
            margin = greater - lesser
            if isinstance(margin, Expr) and margin.low < 0:
                self._guard(margin, "nonnegative")
                _narrowed(margin, 0, math.inf)
            for size, low, high in _implied_bounds(a, b, holds):
                if isinstance(size, Expr):
                    _narrowed(size, low, high)
        return holds

    def _guard(self, size: Expr, relation: Relation) -> None:
        self.guards.append(Guard(size, relation, self.node))

    def _primitive(self, size: Dim) -> Dim:
        """Divide by the common factor and the sign, neither of which bears on being zero."""
        if not isinstance(size, Expr):
            return size
        factor = math.gcd(*size.terms.values()) * (1 if size.terms[max(size.terms)] > 0 else -1)
        return size if factor == 1 else size // factor

    def _new_atom(self, atom: Atom, points: Points, low: int, high: int) -> Expr:
        terms: Terms = {(len(self.atoms),): 1}
        expr = self._exprs[frozenset(terms.items())] = Expr(self, terms, points, low, high)
        self.atoms.append(atom)
        self._atom_exprs.append(expr)
        return expr

    def _new_polynomial(self, terms: Terms) -> Expr:
        points, low, high = [0, 0, 0], 0, 0
        for monomial, coefficient in terms.items():
            values, ends = [coefficient] * len(points), [coefficient]
            for factor in map(self._atom_exprs.__getitem__, monomial):
                values = [value * own for value, own in zip(values, factor.points)]
                ends = [end * own for end in (min(ends), max(ends)) for own in (factor.low, factor.high)]
            points = [point + value for point, value in zip(points, values)]
            low, high = low + min(ends), high + max(ends)
        return Expr(self, terms, Points(*points), low, high)


def _implied_bounds(a: Dim, b: Dim, is_at_least: bool) -> list[tuple[Dim, float, float]]:
    (a_low, a_high), (b_low, b_high) = bounds_of(a), bounds_of(b)
    if is_at_least:
        return [(a, b_low, math.inf), (b, -math.inf, a_high)]
    return [(a, -math.inf, b_high - 1), (b, a_low + 1, math.inf)]


def _narrowed(expr: Expr, low: float, high: float) -> Dim:
    """Narrow an expression's bounds. Return it, or the one number that it can then be."""
    if low > expr.low:
        expr.low = int(low)
    if high < expr.high:
        expr.high = int(high)
    return expr.low if expr.low == expr.high else expr


def format_size(size: Dim) -> str:
    """Write a size as a formula of the free dimensions."""
    if not isinstance(size, Expr):
        return str(size)
    return _format_terms(size.trace, size.terms)


def format_guard(guard: Guard) -> str:
    """Write a guard as a comparison, with each term on the side where it is added."""
    trace, terms = guard.size.trace, guard.size.terms
    left = {monomial: coefficient for monomial, coefficient in terms.items() if coefficient > 0}
    right = {monomial: -coefficient for monomial, coefficient in terms.items() if coefficient < 0}
    relation = {"zero": "==", "nonzero": "!=", "nonnegative": ">="}[guard.relation]
    return f"{_format_terms(trace, left)} {relation} {_format_terms(trace, right)}"


def _format_terms(trace: Trace, terms: Terms) -> str:
    parts = []
    for monomial, coefficient in sorted(terms.items(), key=lambda term: (-len(term[0]), term[0])):
        factors = [_format_atom(trace.atoms[number], len(monomial) > 1 or coefficient != 1) for number in monomial]
        if abs(coefficient) != 1 or not factors:
            factors.insert(0, str(abs(coefficient)))
        parts.append(("- " if coefficient < 0 else "+ ") + " * ".join(factors))
    return " ".join(parts).removeprefix("+ ") or "0"


def _format_atom(atom: Atom, is_factor: bool) -> str:
    arguments = list(map(format_size, atom.arguments))
    if atom.operation != "floor_div":
        return atom.name or f"{atom.operation}({', '.join(arguments)})"
    quotient = " // ".join(f"({text})" if " " in text else text for text in arguments)
    return f"({quotient})" if is_factor else quotient
