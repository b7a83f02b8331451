"""Shapes, whole or with dimensions that are not known yet.

A shape rule is written once, for integers, and two things stand in for those. At load, a free dimension passes through
its arithmetic as another free dimension, and raises `Undecided` where the rule would need its value. When a template is
made, the dimension is an `Expr`, whose every comparison is right but may cost a guard. So a choice that bears only on
speed uses `is_same`, `is_one`, `generic` or `typical`, which leave the sizes free.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NoReturn, cast

from micrort.errors import ModelError
from micrort.ir.expr import Expr, extremum

Shape = tuple[int, ...]
DeclaredDim = int | str | None  # as a file states it: a name or None is a free dimension
DeclaredShape = tuple[DeclaredDim, ...] | None  # None if not even its rank is stated

_ONLY_INT = frozenset([int])


class Undecided(Exception):
    """The answer depends on something that is known only later."""


class ShapeError(ModelError):
    """Operands don't fit together. If a free dimension made it so, the caller's input is to blame."""


class _Free:
    def _unknown(self, _: object = None) -> _Free:
        return _Free()

    def __mul__(self, other: object) -> _Free:
        return self if type(other) is int and other == 1 else _Free()

    def _undecided(self, *_: object) -> NoReturn:
        raise Undecided

    def __eq__(self, other: object) -> bool:
        return other is self or self._undecided()

    def __repr__(self) -> str:
        return "?"

    __hash__ = object.__hash__
    __add__ = __radd__ = __sub__ = __rsub__ = __neg__ = _unknown
    __rmul__ = __mul__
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


def are_numbers(sizes: Iterable[Any]) -> bool:
    """Tell whether sizes are all plain integers."""
    return _ONLY_INT.issuperset(map(type, sizes))


def is_symbolic(size: Any) -> bool:
    """Tell whether a size is an expression that can take more than one value."""
    return isinstance(size, Expr) and size.low < size.high


def is_general(*sizes: Any) -> bool:
    """Tell whether sizes belong to a trace that prefers a slower step to a guard."""
    return any(isinstance(size, Expr) and size.trace.is_general for size in sizes)


def example(size: int | Expr) -> int:
    """Return a size's value for the input that is being traced."""
    return size.points.example if isinstance(size, Expr) else size


def generic(size: int | Expr) -> int:
    """Return a size's value for very large inputs. A choice that can change a result's last bits goes by this."""
    return max(size.low, min(size.points.generic, size.high)) if isinstance(size, Expr) else size


def typical(size: int | Expr) -> int:
    """Return a size's value for inputs like the one that is being traced, to estimate costs with."""
    return max(size.low, min(size.points.typical, size.high)) if isinstance(size, Expr) else size


def is_same(a: Any, b: Any) -> bool:
    """Tell whether two sizes are sure to be equal. False is no proof that they differ.

    Two expressions that agree both in the example and at generic sizes are taken to be equal, under a guard.
    """
    if type(a) is int and type(b) is int:
        return a == b
    if a is b or type(a) is _Free or type(b) is _Free:
        return a is b
    if type(a) is Expr and type(b) is int and a.points.example != b:  # as most often
        return False
    if not isinstance(expr := a if isinstance(a, Expr) else b, Expr):
        return bool(a == b)
    if example(a) != example(b):
        return False
    is_no_chance = isinstance(a, Expr) and isinstance(b, Expr) and a.points.generic == b.points.generic
    return bool(a == b if is_no_chance else expr.trace.known_equality(a, b))


def is_one(size: Any) -> bool:
    """Tell whether a size is sure to be 1."""
    return size == 1 if type(size) is int else is_same(size, 1)


def is_surely_positive(size: Any) -> bool:
    return bool((size.low if isinstance(size, Expr) else size) > 0)


def minimum(*sizes: Any) -> int:
    """Return the least of some sizes, with no guard on which one that is."""
    expr = next((size for size in sizes if isinstance(size, Expr)), None)
    return cast(int, min(sizes) if expr is None else extremum(expr.trace, "min", sizes))


def maximum(*sizes: Any) -> int:
    """Return the greatest of some sizes, with no guard on which one that is."""
    expr = next((size for size in sizes if isinstance(size, Expr)), None)
    return cast(int, max(sizes) if expr is None else extremum(expr.trace, "max", sizes))


def clamp(size: int, low: int, high: int) -> int:
    """Limit a size, the upper bound last. Guards keep the result simple, unless the trace must be general."""
    if is_general(size, low, high):
        return minimum(maximum(size, low), high)
    size = size if size >= low else low
    return size if size <= high else high


def surely_same(a: Shape | None, b: Shape | None) -> bool:
    if a is None or b is None or len(a) != len(b):
        return False
    return a == b if are_numbers(a) and are_numbers(b) else all(map(is_same, a, b))


def may_be_same(a: Shape | None, b: Shape | None) -> bool:
    """Tell whether nothing that is known of two shapes sets them apart."""
    if a is None or b is None or a is b:
        return True
    if are_numbers(a) and are_numbers(b):
        return a == b
    return len(a) == len(b) and all(is_free(x) or is_free(y) or example(x) == example(y) for x, y in zip(a, b))


def agree(a: int, b: int, what: str) -> int:
    """Return the size that two dimensions must share."""
    if is_free(a) or is_free(b):
        return b if is_free(a) else a
    if a != b:
        raise ShapeError(f"{what} differ: {a} and {b}")
    return b if isinstance(a, Expr) and not isinstance(b, Expr) else a


def broadcast(*shapes: Shape) -> Shape:
    longest = max(shapes, key=len)
    result = list(longest)
    for shape in shapes:
        for axis, size in enumerate(shape, len(longest) - len(shape)) if shape is not longest else ():
            if (joined := _broadcast_sizes(result[axis], size)) is None:
                raise ShapeError(f"shapes {' and '.join(map(str, shapes))} don't broadcast")
            result[axis] = joined
    return tuple(result)


def _broadcast_sizes(a: int, b: int) -> int | None:
    if a is b or (type(a) is type(b) is int and a == b) or is_one(b):
        return a
    if is_one(a):
        return b
    if is_free(a) or is_free(b):
        return a if not is_free(a) else b if not is_free(b) else free()
    if is_general(a, b) and a and b:
        if (a - b) * (minimum(a, b) - 1):  # It is zero if they are equal, or if either is 1.
            return None
        return next((size for size in (a, b) if not isinstance(size, Expr)), maximum(a, b))
    if example(a) == example(b):
        return agree(a, b, "sizes")
    if example(a) == 1 or example(b) == 1:
        one, other = (a, b) if example(a) == 1 else (b, a)
        return other if one == 1 else None
    return None if a != b and a != 1 and b != 1 else a  # The guards say why it fails.


def broadcast_to(shape: Shape, target: Shape, what: str) -> None:
    """Check that a shape stretches to the target, which itself stays as it is."""
    pairs = [pair for pair in zip(reversed(shape), reversed(target)) if is_fixed(pair)]
    if len(shape) > len(target) or any(_broadcast_sizes(wanted, size) != wanted for size, wanted in pairs):
        raise ShapeError(f"{what} has shape {shape}, which doesn't broadcast to {target}")


def axis_of(axis: int, rank: int) -> int:
    """Check an axis, which may count from the end. One that is an expression becomes a number, since axes are keys."""
    if not -rank <= (axis := int(axis)) < rank:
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
    """Divide by a positive number, rounding up."""
    return (a + b - 1) // b


def round_up(a: int, b: int) -> int:
    return ceil_div(a, b) * b
