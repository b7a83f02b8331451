"""Every error that micrort raises on purpose."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

AnyError = TypeVar("AnyError", bound="MicrortError")

MAX_NAMES = 3  # of the nodes on one line of a refusal


class Origin(NamedTuple):
    """A node of the model file."""

    operator: str
    name: str

    def __str__(self) -> str:
        return f'{self.operator} "{self.name}"'


class Problem(NamedTuple):
    """One of the things that stand in a model's way. It has no node if an input, output or constant is to blame."""

    reason: str
    node: Origin | None = None

    def __str__(self) -> str:
        return f"{self.node}: {self.reason}" if self.node else self.reason


class MicrortError(Exception):
    """The base of them all."""

    node: Origin | None = None  # the one to blame, if there is one
    problems: tuple[Problem, ...] = ()  # everything that stands in the way, if a model is refused

    def at(self: AnyError, node: Origin | None) -> AnyError:
        """Return a new error that blames this node. One that is blamed already, inside a function, stays named."""
        return self._copy(type(self), str(Problem(str(self), node)), node or self.node)

    def within(self, context: str | None, kind: type[MicrortError] | None = None) -> MicrortError:
        """Return a new error, perhaps of another kind, whose message first says what was being done."""
        return self._copy(kind or type(self), f"{context}: {self}" if context else str(self), self.node)

    def _copy(self, kind: type[AnyError], message: str, node: Origin | None) -> AnyError:
        error = kind(message)
        error.node, error.problems = node, self.problems
        return error


class ModelError(MicrortError):
    """The model file is wrong."""


class UnsupportedError(MicrortError):
    """The model is valid, but needs something that micrort does not do."""


class LimitError(MicrortError):
    """The model or its input is too large."""


class InputError(MicrortError, ValueError):
    """An input or an argument is not what the model takes."""


def refusal(problems: Iterable[Problem], heading: str = "micrort cannot run this model") -> UnsupportedError:
    """Make one error for all the problems. Its message groups them, and its fields keep each one."""
    distinct = tuple(dict.fromkeys(problems))
    error = UnsupportedError("\n  ".join([f"{heading}:", *summarise(distinct)]))
    error.problems = distinct
    error.node = next((problem.node for problem in distinct if problem.node), None)
    return error


def summarise(problems: Iterable[Problem]) -> list[str]:
    """Return a line for each operator and reason, with the lines of one operator together."""
    by_operator: dict[str | None, dict[str, list[Origin]]] = {}
    for reason, node in problems:
        nodes = by_operator.setdefault(node.operator if node else None, {}).setdefault(reason, [])
        if node:
            nodes.append(node)
    return [_line(reason, nodes) for reasons in by_operator.values() for reason, nodes in reasons.items()]


def _line(reason: str, nodes: Sequence[Origin]) -> str:
    """Say what is wrong with some nodes of one operator, how many they are, and what the first few are called."""
    if len(nodes) <= 1:
        return str(Problem(reason, *nodes))
    names = ", ".join(f'"{node.name}"' for node in nodes[:MAX_NAMES])
    more = ", …" if len(nodes) > MAX_NAMES else ""
    return f"{nodes[0].operator}, {len(nodes)} nodes ({names}{more}): {reason}"
