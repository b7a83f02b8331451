"""How a node of a model file becomes nodes of the graph. Each operator registers a reader; opsets end there."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from micrort.dtypes import BOOL, DType, is_floating
from micrort.errors import ModelError, UnsupportedError
from micrort.graph import ABSENT, Node, integers

T = TypeVar("T")


@dataclass
class Call:
    """One node of the file. An attribute that its reader never asks for makes it unsupported."""

    operator: str
    opset: int
    unread: dict[str, Any]
    output_count: int
    element_type: Callable[[int], DType] = field(repr=False)

    def get(self, name: str, default: T) -> T:
        value = self.unread.pop(name, default)
        if isinstance(default, bool) and isinstance(value, int):
            value = bool(value)
        if default is not None and type(value) is not type(default):
            raise ModelError(f'attribute "{name}" should be {type(default).__name__}, not {value!r:.40}')
        return value  # type: ignore[no-any-return]

    def optional(self, name: str, kind: type[T]) -> T | None:
        return self.require(name, kind) if name in self.unread else None

    def require(self, name: str, kind: type[T]) -> T:
        if name not in self.unread:
            raise ModelError(f'attribute "{name}" is missing')
        value = self.unread.pop(name)
        if not isinstance(value, kind):
            raise ModelError(f'attribute "{name}" should be {kind.__name__}, not {value!r:.40}')
        return value

    def ints(self, name: str, default: Sequence[int] = ()) -> tuple[int, ...]:
        values = self.get(name, tuple(default))
        if not all(isinstance(value, int) for value in values):
            raise ModelError(f'attribute "{name}" should be integers, not {values!r:.40}')
        return values

    def floats(self, name: str) -> tuple[float, ...]:
        values: tuple[Any, ...] = self.get(name, ())
        if not all(isinstance(value, float) for value in values):
            raise ModelError(f'attribute "{name}" should be floats, not {values!r:.40}')
        return values

    def choice(self, name: str, *allowed: T) -> T:
        """The first is the default."""
        value = self.get(name, allowed[0])
        if value not in allowed:
            raise UnsupportedError(f"{name}={value!r}")
        return value

    def ints_or(self, name: str, node: Node) -> Node:
        """A list that older opsets give as an attribute, and newer ones as an input."""
        if name in self.unread and node:
            raise ModelError(f'"{name}" is given both as an attribute and as an input')
        need_integers(node)
        return integers(self.ints(name)) if name in self.unread else node

    def refuse(self, *inputs: Node) -> None:
        """For inputs that this operator has only in other opsets, or not at all."""
        if any(inputs):
            raise ModelError(f"it has more inputs than {self.operator} takes in opset {self.opset}")

    def ignore(self, *names: str) -> None:
        """For attributes that have no bearing on inference."""
        for name in names:
            self.unread.pop(name, None)


@dataclass(frozen=True)
class Reader:
    """The function takes the call, then the inputs. Its docstring, if any, states the operator's limits."""

    function: Callable[..., Node | Sequence[Node]]
    since: int

    def read(self, call: Call, inputs: Sequence[Node]) -> Sequence[Node]:
        code = self.function.__code__
        most = code.co_argcount - 1
        least = most - len(self.function.__defaults__ or ())
        if len(inputs) < least or ABSENT in inputs[:least]:
            raise ModelError(f"it needs {least} input{'s' * (least != 1)}")
        if len(inputs) > most and not code.co_flags & inspect.CO_VARARGS:
            raise ModelError(f"it takes at most {most} input{'s' * (most != 1)}, not {len(inputs)}")
        if call.opset < self.since:
            raise UnsupportedError(f"opset {call.opset} (it is supported from {self.since})")
        results = self.function(call, *inputs)
        if call.unread:
            raise UnsupportedError("attribute " + ", ".join(f'"{name}"' for name in call.unread))
        return [results] if isinstance(results, Node) else results


READERS: dict[tuple[str, str], Reader] = {}

F = TypeVar("F", bound=Callable[..., Any])


def reads(*operators: str, domain: str = "", since: int = 1) -> Callable[[F], F]:
    def register(function: F) -> F:
        READERS.update({(domain, operator): Reader(function, since) for operator in operators})
        return function

    return register


def need_floats(*nodes: Node) -> None:
    for node in nodes:
        if node and not is_floating(node.dtype):
            raise UnsupportedError(f"type {node.dtype}")


def need_numbers(*nodes: Node) -> None:
    if any(node and node.dtype == BOOL for node in nodes):
        raise ModelError("expected numbers, not bool")


def need_bools(*nodes: Node) -> None:
    for node in nodes:
        if node and node.dtype != BOOL:
            raise ModelError(f"expected bool, not {node.dtype}")


def need_all(*nodes: Node) -> None:
    if not all(nodes):
        raise ModelError("one of its inputs is left out")


def need_integers(*nodes: Node) -> None:
    for node in nodes:
        if node and node.dtype.kind not in "iu":
            raise ModelError(f"expected integers, not {node.dtype}")


def need_same_type(*nodes: Node) -> None:
    types = {node.dtype for node in nodes if node}
    if len(types) > 1:
        raise ModelError(f"its inputs differ in type: {', '.join(sorted(map(str, types)))}")
