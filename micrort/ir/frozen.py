"""`@frozen` is `@dataclass(frozen=True)` at a fraction of the cost, and the other decorators stand for its other forms.

The library's decorator compiles six methods for each class. With a class for each operator, that was half of the time
that a process's first load spent on imports. Here they are closures. The classes are dataclasses all the same, so
`replace`, `fields` and `asdict` take them.
"""

from __future__ import annotations

from dataclasses import MISSING, Field, FrozenInstanceError, dataclass, field, fields
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**_: Any) -> Any:
        return lambda function: function


T = TypeVar("T")


@dataclass(frozen=True, init=False, repr=False, eq=False)
class _Frozen:
    """Shows how the library marks a frozen class, and a field."""

    own: int


@dataclass(init=False, repr=False, eq=False)
class _Mutable:
    """Shows how it marks any other class."""


_FIELD_MARK = fields(_Frozen)[0]._field_type  # type: ignore[attr-defined]


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(kind: type[T]) -> type[T]:
    """Make a class a frozen dataclass."""
    made = _dataclass_like(_Frozen, kind)
    key = attrgetter("__class__", *(own.name for own in fields(made) if own.compare))

    def equals(self: Any, other: Any) -> Any:
        return key(self) == key(other) if type(self) is type(other) else NotImplemented

    made.__setattr__ = made.__delattr__ = _refuse
    for name, method in (("__eq__", equals), ("__hash__", lambda self: hash(key(self)))):
        if vars(made).get(name) is None:
            setattr(made, name, method)
    return kind


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def frozen_by_identity(kind: type[T]) -> type[T]:
    """Make a frozen dataclass whose objects equal only themselves, as suits one that holds arrays."""
    made: Any = frozen(kind)
    made.__eq__, made.__hash__ = object.__eq__, object.__hash__
    return kind


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def mutable(kind: type[T]) -> type[T]:
    """Do as `@dataclass(eq=False)` does."""
    _dataclass_like(_Mutable, kind)
    return kind


@dataclass_transform(eq_default=False, kw_only_default=True, field_specifiers=(field,))
def by_keywords(kind: type[T]) -> type[T]:
    """Do as `@dataclass(eq=False, kw_only=True)` does."""
    _dataclass_like(_Mutable, kind, kw_only=True)
    return kind


def _dataclass_like(example: Any, kind: Any, kw_only: bool = False) -> Any:
    found: dict[str, Field[Any]] = {}
    for base in reversed(kind.__mro__[1:]):
        found |= getattr(base, "__dataclass_fields__", {})
    for name, annotation in kind.__annotations__.items():
        if "KW_ONLY" in str(annotation):
            kw_only = True
        elif "ClassVar" not in str(annotation):
            found[name] = _take_field(kind, name, annotation, kw_only)
    kind.__dataclass_fields__, kind.__dataclass_params__ = found, example.__dataclass_params__
    kind.__match_args__ = tuple(name for name, own in found.items() if not own.kw_only)  # type: ignore[misc]
    kind.__init__ = _init_of(kind)
    if "__repr__" not in vars(kind):
        kind.__repr__ = _shown
    return kind


def _take_field(kind: type, name: str, annotation: Any, kw_only: bool) -> Any:
    """Return a field that the class declares, and leave the class only its default."""
    stated = getattr(kind, name, MISSING)
    own: Any = stated if isinstance(stated, Field) else field(default=stated)
    assert own.init, "every field is a parameter"
    own.name, own.type, own._field_type = name, annotation, _FIELD_MARK
    own.kw_only = kw_only if own.kw_only is MISSING else own.kw_only
    if own.default is not MISSING:
        setattr(kind, name, own.default)
    elif stated is own:
        delattr(kind, name)
    return own


def _init_of(kind: Any) -> Any:
    by_position, names = kind.__match_args__, kind.__dataclass_fields__.keys()
    defaults = {own.name: own.default for own in fields(kind) if own.default is not MISSING}
    factories = [(own.name, own.default_factory) for own in fields(kind) if own.default_factory is not MISSING]
    has_check = hasattr(kind, "__post_init__")

    def init(self: Any, /, *arguments: Any, **named: Any) -> None:
        count = len(arguments) + len(named)
        named.update(zip(by_position, arguments))
        held = self.__dict__
        held |= defaults
        held |= named
        for name, factory in factories:
            if name not in named:
                held[name] = factory()
        if len(named) < count or held.keys() != names:
            raise TypeError(f"{kind.__qualname__}.__init__() takes {', '.join(names)}, but {_misfit(kind, held)}")
        if has_check:
            self.__post_init__()

    return init


def _misfit(kind: Any, given: dict[str, Any]) -> str:
    if unknown := [name for name in given if name not in kind.__dataclass_fields__]:
        return f"not {unknown[0]}"
    missing = [name for name in kind.__dataclass_fields__ if name not in given]
    return f"{missing[0]} is missing" if missing else "it got too many positional arguments"


def _refuse(self: Any, name: str, *_: Any) -> None:
    raise FrozenInstanceError(f"cannot change field {name!r}")


def _shown(self: Any) -> str:
    shown = ", ".join(f"{own.name}={getattr(self, own.name)!r}" for own in fields(self) if own.repr)
    return f"{type(self).__qualname__}({shown})"
