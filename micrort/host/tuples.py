"""`typing.NamedTuple` at a sixth of the cost of defining one.

The library compiles a constructor for each class, and each of its annotations. That took a tenth of a process's first
load. Here all classes share one constructor, and annotations stay text.
"""

from __future__ import annotations

import collections
from typing import TYPE_CHECKING, Any, ClassVar

MAX_FIELDS = 16

# The library's accessors are quicker than properties, and take any tuple.
_NUMBERED = vars(collections.namedtuple("Numbered", ["_"] * MAX_FIELDS, rename=True))
_ACCESSORS = [_NUMBERED[name] for name in _NUMBERED["_fields"]]


class _Named(tuple[Any, ...]):
    __slots__ = ()
    _fields: ClassVar[tuple[str, ...]]
    _field_defaults: ClassVar[dict[str, Any]]

    def __new__(cls, /, *values: Any, **named: Any) -> Any:
        if named or len(values) != len(cls._fields):
            rest, given = cls._fields[len(values) :], cls._field_defaults | named
            values = (*values, *[given[name] for name in rest if name in given])
            if len(values) != len(cls._fields) or named.keys() - rest:
                raise TypeError(f"{cls.__name__} takes {', '.join(cls._fields)}, each once")
        return tuple.__new__(cls, values)

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self))

    def _replace(self, /, **changes: Any) -> Any:
        changed = tuple.__new__(type(self), map(changes.pop, self._fields, self))
        if changes:
            raise TypeError(f"{type(self).__name__} has no field {min(changes)}")
        return changed

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self._asdict().items())})"


class _Maker(type):
    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> Any:
        if not bases:
            return super().__new__(cls, name, bases, body)
        fields = tuple(body["__annotations__"])
        defaults = {field: body[field] for field in fields if field in body}
        body |= zip(fields, _ACCESSORS[: len(fields)], strict=True)
        body |= {"__slots__": (), "__match_args__": fields, "_fields": fields, "_field_defaults": defaults}
        return type(name, (_Named,), body)


if TYPE_CHECKING:
    from typing import NamedTuple as NamedTuple
else:
    NamedTuple = _Maker("NamedTuple", (), {})
