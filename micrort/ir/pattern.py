"""A small language of patterns over a graph. `compiler/passes/arithmetic.py` adds +, × and the like to it.

    x = Any("x")
    twice = Apply(Transpose, Apply(Transpose, x, name="inner"))
    if found := match(twice, value, rewriter):
        found["x"], found["inner"].op

A name that stands twice must be the same value both times. Matching backtracks, so a pattern yields every way in
which it fits.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import field

from micrort.ir.frozen import frozen
from micrort.ir.graph import Value
from micrort.ir.op import Op
from micrort.ir.rewrite import Rewriter


@frozen
class Match:
    """What a pattern has found so far."""

    rewriter: Rewriter
    values: dict[str, Value] = field(default_factory=dict)
    numbers: dict[str, float] = field(default_factory=dict)
    parts: tuple[Value, ...] = ()  # the outputs of the nodes that were matched, each after those that it is made from

    def __getitem__(self, name: str) -> Value:
        return self.values[name]

    def bind(self, name: str, value: Value) -> Iterator[Match]:
        """Yield the match with this name bound, unless it is bound to another value."""
        if not name or self.values.get(name) is value:
            yield self
        elif name not in self.values:
            yield Match(self.rewriter, {**self.values, name: value}, self.numbers, self.parts)

    def with_number(self, name: str, number: float) -> Match:
        return Match(self.rewriter, self.values, {**self.numbers, name: number}, self.parts)

    def with_parts(self, *parts: Value) -> Match:
        return Match(self.rewriter, self.values, self.numbers, (*self.parts, *parts))


class Pattern:
    def matches(self, value: Value, found: Match) -> Iterator[Match]:
        """Yield each way in which the value fits, given what has been found."""
        raise NotImplementedError

    def __or__(self, other: Pattern) -> Pattern:
        return Either(self, other)


@frozen
class Any(Pattern):
    """Any value."""

    name: str = ""

    def matches(self, value: Value, found: Match) -> Iterator[Match]:
        return found.bind(self.name, value)


@frozen
class Constant(Pattern):
    """Any constant that is not absent."""

    name: str = ""

    def matches(self, value: Value, found: Match) -> Iterator[Match]:
        if value and value.data is not None:
            yield from found.bind(self.name, value)


@frozen
class Absent(Pattern):
    """An optional input that is left out."""

    def matches(self, value: Value, found: Match) -> Iterator[Match]:
        if not value:
            yield found


@frozen
class Either(Pattern):
    first: Pattern
    second: Pattern

    def matches(self, value: Value, found: Match) -> Iterator[Match]:
        yield from self.first.matches(value, found)
        yield from self.second.matches(value, found)


@frozen
class Unshared(Pattern):
    """A value that nothing else reads, so that fusing it saves computing it."""

    inner: Pattern

    def matches(self, value: Value, found: Match) -> Iterator[Match]:
        if found.rewriter.uses(value) == 1:
            yield from self.inner.matches(value, found)


class Apply(Pattern):
    """The output of an operator of this type and with these fields, whose first inputs fit the patterns."""

    def __init__(
        self, op_type: type[Op], *inputs: Pattern, name: str = "", commutes: bool = False, **fields: object
    ) -> None:
        self.op_type, self.name, self.fields = op_type, name, fields
        self.orders = [inputs, inputs[::-1]] if commutes else [inputs]

    def matches(self, value: Value, found: Match) -> Iterator[Match]:
        op = value.op
        if not isinstance(op, self.op_type) or any(getattr(op, name) != held for name, held in self.fields.items()):
            return
        for patterns in self.orders:
            for inner in match_each(patterns, value.inputs, found):
                yield from inner.with_parts(value).bind(self.name, value)


def match_each(patterns: Sequence[Pattern], values: Sequence[Value], found: Match) -> Iterator[Match]:
    """Yield each way in which the first values fit the patterns, in order."""
    if not patterns:
        yield found
    elif values:
        for first in patterns[0].matches(values[0], found):
            yield from match_each(patterns[1:], values[1:], first)


def match(pattern: Pattern, value: Value, rewriter: Rewriter) -> Match | None:
    """Return the first way in which the value fits the pattern."""
    return next(pattern.matches(value, Match(rewriter)), None)
