"""A loop, which owns the graph of its body."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count

import numpy as np

from micrort.errors import ModelError
from micrort.host.tuples import NamedTuple
from micrort.ir.dim import Shape, ShapeError, Undecided, agree, axis_of, free, is_free
from micrort.ir.dtypes import BOOL, INT64, Array, DType
from micrort.ir.frozen import frozen, frozen_by_identity
from micrort.ir.graph import Graph, Value, constant
from micrort.ir.limits import check_rank
from micrort.ir.op import Composite, Failure, Op, apply_all
from micrort.ir.specialise import evaluation, specialise, with_failures
from micrort.ops.control.branches import either_shape
from micrort.ops.math.elementwise import add, binary, cast, where
from micrort.ops.tensor.reshaping import reshape


class Turn(NamedTuple):
    """One turn of a loop: what it gives, from the values that it was carried."""

    given: Sequence[Value]
    going: Value  # whether another follows
    carried: Sequence[Value]
    scanned: Sequence[Value]


@frozen_by_identity
class Loop(Op):
    """Runs its body for as long as a condition holds.

    Its inputs are the first condition, the first carried values, and then the outer values that the body captures. The
    body takes the last two kinds. It gives the next condition, the next carried values, and then those that are
    scanned. The outputs are the last carried values, and then the scanned ones, each stacked along a new first axis.
    """

    body: Graph
    carried_count: int

    is_loop = True

    def dtypes(self, *inputs: Value) -> Sequence[DType]:
        scanned = list(self.body.outputs.values())[1 + self.carried_count :]
        return [value.dtype for value in (*inputs[1 : 1 + self.carried_count], *scanned)]

    def infer_all(self, going: Value, *inputs: Value) -> Sequence[Shape | None]:
        turn = self.any_turn(*inputs)
        stacks = [None if value.known_shape is None else (free(), *value.shape) for value in turn.scanned]
        lasting = {size for value in inputs for size in value.known_shape or () if is_free(size)}
        shapes = [*(value.known_shape for value in turn.given), *stacks]
        return [shape and tuple(free() if is_free(n) and n not in lasting else n for n in shape) for shape in shapes]

    def any_turn(self, *inputs: Value) -> Turn:
        """Apply the body to carried values of which only that is known which holds in every turn."""
        first, captured = inputs[: self.carried_count], inputs[self.carried_count :]
        shapes = [value.known_shape for value in first]
        while True:
            given = [Value(value.dtype, shape, name=value.name) for value, shape in zip(first, shapes)]
            turn = self._turn(given, with_failures(self.body, self._bindings(given, captured)))
            shapes = list(map(_shape_in_any_turn, first, given, turn.carried))
            if all(shape is value.known_shape for shape, value in zip(shapes, given)):
                return turn

    def compute(self, going: Array, *arrays: Array) -> Array | tuple[Array, ...]:
        if evaluation.get() is None:
            raise Undecided  # It is not run at load, since it may never end.
        inputs = list(map(constant, arrays))
        carried, captured = inputs[: self.carried_count], inputs[self.carried_count :]
        turns: list[Sequence[Value]] = []
        while constant(going).item():
            turn = self._turn(carried, specialise(self.body, self._bindings(carried, captured)))
            going, carried = turn.going.array, list(turn.carried)
            turns.append(turn.scanned)
        if turns:
            stacks = [_stacked(items) for items in zip(*turns)]
        else:
            stacks = [_empty_stack(item) for item in self.any_turn(*_unknown(inputs)).scanned]
        results = (*(value.array for value in carried), *stacks)
        return results if len(results) > 1 else results[0]

    def _bindings(self, carried: Sequence[Value], captured: Sequence[Value]) -> dict[Value, Value]:
        return dict(zip(self.body.inputs.values(), (*carried, *captured), strict=True))

    def _turn(self, given: Sequence[Value], outputs: dict[str, Value]) -> Turn:
        going, *results = outputs.values()
        return Turn(given, going, results[: self.carried_count], results[self.carried_count :])


def _shape_in_any_turn(first: Value, given: Value, result: Value) -> Shape | None:
    """Return the shape that a carried value was given, or else one that also allows for the turn's result."""
    either = either_shape(given.known_shape, result.known_shape)
    if given.known_shape is None or isinstance(result.op, Failure):
        return given.known_shape
    if either is None:
        return None
    has_varied = [size is not original for size, original in zip(given.shape, first.shape)]
    varies = [size is not kept for size, kept in zip(given.shape, either)]
    if all(before or not now for before, now in zip(has_varied, varies)):
        return given.shape
    return tuple(size if before else kept for size, before, kept in zip(given.shape, has_varied, either))


def _unknown(values: Sequence[Value]) -> list[Value]:
    return [Value(value.dtype, value.known_shape) for value in values]


def _stacked(items: Sequence[Value]) -> Array:
    if any(item.shape != items[0].shape for item in items):
        raise ShapeError("a scan output changes its shape from one turn to the next")
    check_rank(1 + items[0].rank)
    return np.stack([item.array for item in items])


def _empty_stack(item: Value) -> Array:
    return np.empty((0, *(0 if is_free(size) else size for size in item.known_shape or ())), item.dtype)


class LoopBuilder:
    """Makes a loop with a counter. The body is built on `number`, `carried` and what `capture` gives."""

    def __init__(self, trips: Value, going: Value, first: Sequence[Value]) -> None:
        """Either of `trips` and `going` may be absent."""
        self._trips, self._first = trips and cast(reshape(trips, ()), INT64), first
        self._going = reshape(going, ()) if going else constant(True)
        self._captured: dict[Value, Value] = {}
        self.number = Value(INT64, ())
        self.carried = [Value(value.dtype) for value in first]

    def capture(self, value: Value) -> Value:
        """Return what stands for an outer value inside the body."""
        if value.data is not None:
            return value
        return self._captured.setdefault(value, Value(value.dtype, value.known_shape, name=value.name))

    def finish(self, going: Value, carried: Sequence[Value], scanned: Sequence[Value]) -> Sequence[Value]:
        """Return the loop's outputs, given those of its body."""
        for before, after in zip(self.carried, carried, strict=True):
            if before.dtype != after.dtype:
                raise ModelError(f"a value that it carries changes from {before.dtype} to {after.dtype}")
        number = add(self.number, 1)
        going = _while_below(reshape(going, ()), number, self.capture(self._trips))
        inputs = [self.number, *self.carried, *self._captured.values()]
        outputs = [going, number, *carried, *scanned]
        body = Graph(*(dict(zip(map(str, count()), values)) for values in (inputs, outputs)))
        zero = constant(0, INT64)
        starts = _while_below(self._going, zero, self._trips)
        return apply_all(Loop(body, 1 + len(carried)), starts, zero, *self._first, *self._captured)[1:]


def _while_below(going: Value, number: Value, trips: Value) -> Value:
    if going.dtype != BOOL:
        raise ModelError(f"its condition must be bool, not {going.dtype}")
    if not trips:
        return going
    is_below = binary("less", number, trips)
    return is_below if going.data is not None and going.item() else where(going, is_below, False)


@frozen
class SharedLength(Composite):
    """Gives the length that its inputs must share, each along its own axis."""

    axes: tuple[int, ...]

    reads_data = False

    def dtype(self, *inputs: Value) -> DType:
        return INT64

    def infer(self, *inputs: Value) -> Shape:
        return ()

    def decompose(self, *inputs: Value) -> Value:
        length, *others = (x.shape[axis_of(axis, x.rank)] for x, axis in zip(inputs, self.axes))
        for other in others:
            if is_free(length) or is_free(other):
                raise Undecided
            length = agree(length, other, "the lengths of its scan inputs")
        return constant(length, INT64)
