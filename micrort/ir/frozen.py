"""`@frozen` is `@dataclass(frozen=True)` at a fraction of the cost.

That decorator compiles six methods for each class. With a class for each operator, it was half of the time that a
process's first load spent on imports. Here five are closures, and `__init__` is compiled when it is first called.
"""

from __future__ import annotations

from dataclasses import MISSING, Field, FrozenInstanceError, dataclass, field, fields, is_dataclass
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**_: Any) -> Any:
        return lambda function: function


T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(kind: type[T]) -> type[T]:
    """Make a class a frozen dataclass."""
    # The library insists that a frozen class's heirs be declared so, and for that it compiles two of the methods.
    made: Any = dataclass(kind, init=False, repr=False, eq=False, frozen=is_dataclass(kind))
    made.__dataclass_params__.frozen = True
    key = attrgetter("__class__", *(own.name for own in fields(made) if own.compare))

    def equals(self: Any, other: Any) -> Any:
        return key(self) == key(other) if type(self) is type(other) else NotImplemented

    made.__init__, made.__setattr__, made.__delattr__ = _first_init(made), _refuse, _refuse
    for name, method in (("__eq__", equals), ("__hash__", lambda self: hash(key(self))), ("__repr__", _shown)):
        if vars(made).get(name) is None:
            setattr(made, name, method)
    return kind


@dataclass_transform(eq_default=False, kw_only_default=True, field_specifiers=(field,))
def by_keywords(kind: type[T]) -> type[T]:
    """Do as `@dataclass(eq=False, kw_only=True)` does, with the same saving."""
    made: Any = dataclass(kind, init=False, repr=False, eq=False, kw_only=True)
    made.__init__, made.__repr__ = _first_init(made), _shown
    return kind


def _first_init(kind: Any) -> Any:
    def first_init(self: Any, *arguments: Any, **named: Any) -> None:
        kind.__init__ = _compiled_init(kind)
        kind.__init__(self, *arguments, **named)

    return first_init


def _refuse(self: Any, name: str, *_: Any) -> None:
    raise FrozenInstanceError(f"cannot change field {name!r}")


def _shown(self: Any) -> str:
    shown = ", ".join(f"{own.name}={getattr(self, own.name)!r}" for own in fields(self) if own.repr)
    return f"{type(self).__qualname__}({shown})"


def _compiled_init(kind: Any) -> Any:
    by_position = [_parameter(own) for own in fields(kind) if not own.kw_only]
    by_name = [_parameter(own) for own in fields(kind) if own.kw_only]
    lines = [f"def __init__({', '.join(['self', *by_position, *(['*', *by_name] if by_name else [])])}):"]
    lines.append("_held = self.__dict__")
    for own in fields(kind):
        if own.default_factory is not MISSING:
            lines.append(f"if {own.name} is _MISSING: {own.name} = _fields[{own.name!r}].default_factory()")
        lines.append(f"_held[{own.name!r}] = {own.name}")
    if hasattr(kind, "__post_init__"):
        lines.append("self.__post_init__()")
    names: dict[str, Any] = {"_fields": kind.__dataclass_fields__, "_MISSING": MISSING}
    exec("\n    ".join(lines), names)
    names["__init__"].__qualname__ = f"{kind.__qualname__}.__init__"
    return names["__init__"]


def _parameter(own: Field[Any]) -> str:
    assert own.init, "every field is a parameter"
    is_required = own.default is MISSING and own.default_factory is MISSING
    return own.name if is_required else f"{own.name}=_fields[{own.name!r}].default"
