"""How a node of a model file becomes values of the graph. Each operator registers a reader."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from micrort.errors import ModelError, UnsupportedError
from micrort.host.tuples import NamedTuple
from micrort.ir.dtypes import BOOL, FLOAT32, DType, is_floating, is_half
from micrort.ir.frozen import frozen, mutable
from micrort.ir.graph import ABSENT, Value, integers
from micrort.ops.math.elementwise import cast

T = TypeVar("T")


class Tensor(NamedTuple):
    """A value, with the type that the file gives it. A 16-bit float is declared so, but its value is float32."""

    value: Value
    declared: DType

    @classmethod
    def of(cls, value: Value) -> Tensor:
        """Take a value in the file's own type, and widen it if need be."""
        return cls(cast(value, FLOAT32) if is_half(value.dtype) else value, value.dtype)


NO_TENSOR = Tensor(ABSENT, ABSENT.dtype)
Result = Value | Tensor  # A plain float32 value is declared as the node's first float input is.


Capture = Callable[[Value], Value]  # gives what stands for an outer value inside a graph


class Subgraph:
    """A graph that an attribute holds."""

    input_ranks: Sequence[int]  # as they are declared, or 0
    node_count: int
    output_count: int

    def read(
        self, inputs: Sequence[Tensor], output_count: int, capture: Capture | None = None, turns: Sequence[Value] = ()
    ) -> list[Tensor]:
        """Translate it for these inputs, and return its first outputs. It may be read again for others.

        `turns` are the counters of the loops that its node makes around it.
        """
        raise NotImplementedError


class Draw(NamedTuple):
    """What tells one draw of random numbers from the others in a run."""

    numbers: Sequence[int]
    turns: Sequence[Value]  # the counters of all the loops around it


@mutable
class Call:
    """One node of the file. An attribute that its reader never asks for makes it unsupported."""

    operator: str
    opset: int
    unread: dict[str, Any]
    output_count: int
    inputs: Sequence[Tensor]
    next_draw: Callable[[], Draw]

    def get(self, name: str, default: T) -> T:
        """Read an attribute, which must be of the type of its default."""
        value = self.unread.pop(name, default)
        if isinstance(default, bool) and isinstance(value, int):
            value = bool(value)
        if default is not None and type(value) is not type(default):
            raise ModelError(f'attribute "{name}" should be {type(default).__name__}, not {value!r:.40}')
        return value  # type: ignore[no-any-return]

    def optional(self, name: str, kind: type[T]) -> T | None:
        """Read an attribute of this type, or return None if the node lacks it."""
        return self.require(name, kind) if name in self.unread else None

    def require(self, name: str, kind: type[T]) -> T:
        """Read an attribute of this type, which the node must have."""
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
        """Read an attribute that must be one of these. The first is the default."""
        value = self.get(name, allowed[0])
        if value not in allowed:
            raise UnsupportedError(f"{name}={value!r}")
        return value

    def ints_or(self, name: str, value: Value) -> Value:
        """Read a list that older opsets give as an attribute, and newer ones as an input."""
        if name in self.unread and value:
            raise ModelError(f'"{name}" is given both as an attribute and as an input')
        need_integers(value)
        return integers(self.ints(name)) if name in self.unread else value

    def refuse(self, *inputs: Value) -> None:
        """Refuse inputs that this operator has only in other opsets, or not at all."""
        if any(inputs):
            raise ModelError(f"it has more inputs than {self.operator} takes in opset {self.opset}")

    def ignore(self, *names: str) -> None:
        """Pass over attributes that have no bearing on inference."""
        for name in names:
            self.unread.pop(name, None)

    def declared(self, position: int) -> DType:
        """Return the type that the file gives an input."""
        return self.inputs[position].declared

    def need_same_type(self, *values: Value) -> None:
        """Check that these inputs are declared alike. One value may be two inputs, as a 16-bit one and its cast."""
        declared: dict[Value, set[DType]] = {value: set() for value in values if value}
        for value, dtype in self.inputs:
            declared.get(value, set()).add(dtype)
        choices = [dtypes or {value.dtype} for value, dtypes in declared.items()]
        if choices and not set.intersection(*choices):
            names = sorted(map(str, set.union(*choices)))
            raise ModelError(f"its inputs differ in type: {', '.join(names)}")

    def tensor(self, result: Result) -> Tensor:
        """Give a reader's result its declared type."""
        if isinstance(result, Tensor):
            return result
        if result.dtype != FLOAT32:
            return Tensor.of(result)
        return Tensor(result, next((dtype for value, dtype in self.inputs if value.dtype == FLOAT32), FLOAT32))


@frozen
class Reader:
    """Reads one operator, by a function of the call and its inputs. That function's docstring states the limits."""

    function: Callable[..., Result | Sequence[Result]]
    since: int

    def read(self, call: Call) -> list[Tensor]:
        """Return the outputs of a node, having checked its inputs, opset and attributes."""
        inputs = [tensor.value for tensor in call.inputs]
        self._check_count(inputs)
        if call.opset < self.since:
            raise UnsupportedError(f"opset {call.opset} (it is supported from {self.since})")
        results = self.function(call, *inputs)
        if call.unread:
            raise UnsupportedError("attribute " + ", ".join(f'"{name}"' for name in call.unread))
        if isinstance(results, Value | Tensor):
            return [call.tensor(results)]
        return [call.tensor(result) for result in results]

    def _check_count(self, inputs: Sequence[Value]) -> None:
        """Check the number of inputs against the parameters of the function."""
        code = self.function.__code__
        max_count = code.co_argcount - 1
        min_count = max_count - len(self.function.__defaults__ or ())
        if len(inputs) < min_count or ABSENT in inputs[:min_count]:
            raise ModelError(f"it needs {_inputs(min_count)}")
        if len(inputs) > max_count and not code.co_flags & inspect.CO_VARARGS:
            raise ModelError(f"it takes at most {_inputs(max_count)}, not {len(inputs)}")


def _inputs(count: int) -> str:
    return "1 input" if count == 1 else f"{count} inputs"


MICROSOFT = "com.microsoft"
READERS: dict[tuple[str, str], Reader] = {}
F = TypeVar("F", bound=Callable[..., Any])


def reads(*operators: str, domain: str = "", since: int = 1) -> Callable[[F], F]:
    """Register a reader for these operators, from an opset on."""

    def register(function: F) -> F:
        READERS.update({(domain, operator): Reader(function, since) for operator in operators})
        return function

    return register


def need_floats(*values: Value) -> None:
    for value in values:
        if value and not is_floating(value.dtype):
            raise UnsupportedError(f"type {value.dtype}")


def need_numbers(*values: Value) -> None:
    if any(value and value.dtype == BOOL for value in values):
        raise ModelError("expected numbers, not bool")


def need_bools(*values: Value) -> None:
    for value in values:
        if value and value.dtype != BOOL:
            raise ModelError(f"expected bool, not {value.dtype}")


def need_all(*values: Value) -> None:
    if not all(values):
        raise ModelError("one of its inputs is left out")


def need_integers(*values: Value) -> None:
    for value in values:
        if value and value.dtype.kind not in "iu":
            raise ModelError(f"expected integers, not {value.dtype}")
