"""A choice between two lists of values."""

from __future__ import annotations

from collections.abc import Sequence

from micrort.errors import ModelError
from micrort.ir.dim import Shape, ShapeError, free, is_fixed
from micrort.ir.dtypes import DType
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value
from micrort.ir.op import Failure, Op


@frozen
class If(Op):
    """Its inputs are a condition, the results of the first branch, and then as many of the second.

    Both branches are in the graph. Only the one that is taken is ever run.
    """

    is_branch = True
    static_inputs = (0,)

    def dtypes(self, *inputs: Value) -> Sequence[DType]:
        return [_possible(*pair)[0].dtype for pair in zip(*_halves(inputs[1:]))]

    def infer_all(self, condition: Value, *results: Value) -> Sequence[Shape | None]:
        if is_fixed(condition.known_shape) and condition.size != 1:
            raise ShapeError(f"expected a single number, not shape {condition.shape}")
        shapes = []
        for pair in zip(*_halves(results)):
            possible = _possible(*pair)
            first, last = possible[0], possible[-1]
            if first.dtype != last.dtype:
                raise ModelError(f"its branches give {first.dtype} and {last.dtype}")
            shapes.append(either_shape(first.known_shape, last.known_shape))
        return shapes

    def simplify(self, condition: Value, *results: Value) -> Sequence[Value]:
        then, otherwise = _halves(results)
        return then if condition.item() else otherwise


def either_shape(a: Shape | None, b: Shape | None) -> Shape | None:
    """Return what is known of a shape that is one of two."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(own if own is other or _are_same_number(own, other) else free() for own, other in zip(a, b))


def _are_same_number(a: int, b: int) -> bool:
    return type(a) is type(b) is int and a == b


def _halves(results: Sequence[Value]) -> tuple[Sequence[Value], Sequence[Value]]:
    return results[: len(results) // 2], results[len(results) // 2 :]


def _possible(then: Value, otherwise: Value) -> list[Value]:
    """Leave out a branch that fails, unless both do. What has no known shape may follow from a failure."""
    sound = [value for value in (then, otherwise) if not isinstance(value.op, Failure)]
    if then.dtype != otherwise.dtype:
        sound = [value for value in sound if value.known_shape is not None] or sound[:1]
    return sound or [then]
