"""Every error that micrort raises on purpose."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple, TypeVar

AnyError = TypeVar("AnyError", bound="MicrortError")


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
    """Make one error that lists all the problems."""
    counts = Counter(problems)
    lines = [f"{problem} (×{count})" if count > 1 else str(problem) for problem, count in counts.items()]
    error = UnsupportedError("\n  ".join([f"{heading}:", *lines]))
    error.problems = tuple(counts)
    error.node = next((problem.node for problem in counts if problem.node), None)
    return error
