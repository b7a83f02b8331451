"""Shapes, whole or with dimensions that are not known yet.

A shape rule is written once, for integers. A free dimension passes through its arithmetic as another free
dimension, and raises `Undecided` where the rule would need its value. The result's shape is then simply
unknown until the real sizes arrive.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NoReturn, cast

from micrort.errors import ModelError

Shape = tuple[int, ...]
DeclaredDim = int | str | None  # as a file states it: a name or None is a free dimension
DeclaredShape = tuple[DeclaredDim, ...] | None  # None if not even its rank is stated


class Undecided(Exception):
    """The answer depends on something that is known only later."""


class ShapeError(ModelError):
    """Operands don't fit together. If a free dimension made it so, the caller's input is to blame."""


class _Free:
    def _unknown(self, _: object = None) -> _Free:
        return _Free()

    def _undecided(self, *_: object) -> NoReturn:
        raise Undecided

    def __eq__(self, other: object) -> bool:
        return other is self or self._undecided()

    def __repr__(self) -> str:
        return "?"

    __hash__ = object.__hash__
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = _unknown
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _unknown
    __lt__ = __le__ = __gt__ = __ge__ = __bool__ = __index__ = __int__ = __float__ = _undecided
    __truediv__ = __rtruediv__ = _undecided


def free() -> int:
    return cast(int, _Free())


def shape_from(declared: DeclaredShape) -> Shape | None:
    """Return a declared shape with a new free dimension for each that is not a number."""
    return None if declared is None else tuple(size if isinstance(size, int) else free() for size in declared)


def is_free(size: Any) -> bool:
    return isinstance(size, _Free)


def is_fixed(shape: Shape | None) -> bool:
    return shape is not None and _Free not in map(type, shape)


def surely_same(a: Shape | None, b: Shape | None) -> bool:
    try:
        return a is not None and a == b
    except Undecided:
        return False


def may_be_same(a: Shape | None, b: Shape | None) -> bool:
    """Tell whether nothing that is known of two shapes sets them apart."""
    if a is None or b is None or a is b:
        return True
    return len(a) == len(b) and all(is_free(x) or is_free(y) or x == y for x, y in zip(a, b))


def agree(a: int, b: int, what: str) -> int:
    """Return the size that two dimensions must share."""
    if is_free(a) or is_free(b):
        return b if is_free(a) else a
    if a != b:
        raise ShapeError(f"{what} differ: {a} and {b}")
    return a


def broadcast(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    result = [1] * rank
    for shape in shapes:
        for axis, size in enumerate(shape, rank - len(shape)):
            held = result[axis]
            if size is held or (not is_free(size) and size == 1):
                continue
            if is_free(held):
                result[axis] = free() if is_free(size) else size
            elif held == 1:
                result[axis] = size
            elif not is_free(size) and size != held:
                raise ShapeError(f"shapes {' and '.join(map(str, shapes))} don't broadcast")
    return tuple(result)


def broadcast_to(shape: Shape, target: Shape, what: str) -> None:
    """Check that a shape stretches to the target, which itself stays as it is."""
    pairs = zip(reversed(shape), reversed(target))
    if len(shape) > len(target) or any(is_fixed(pair) and pair[0] not in (1, pair[1]) for pair in pairs):
        raise ShapeError(f"{what} has shape {shape}, which doesn't broadcast to {target}")


def axis_of(axis: int, rank: int) -> int:
    """Check an axis, which may count from the end."""
    if not -rank <= axis < rank:
        raise ShapeError(f"axis {axis} is out of range for {rank} dimensions")
    return axis % rank


def axes_of(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    found = tuple(axis_of(axis, rank) for axis in axes)
    if len(set(found)) < len(found):
        raise ShapeError(f"axes {list(found)} name one axis twice")
    return found


def with_size(shape: Sequence[int], axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, b: int) -> int:
    return ceil_div(a, b) * b
