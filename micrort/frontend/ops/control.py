"""Readers of the operators that hold graphs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice

from micrort.errors import ModelError, UnsupportedError
from micrort.frontend.reader import Call, Capture, Subgraph, Tensor, need_all, need_bools, need_integers, reads
from micrort.frontend.sequences import MAX_SEQUENCE, UNKNOWN_LENGTH, is_sequence, items_of, sequence_of
from micrort.host.tuples import NamedTuple
from micrort.ir.dtypes import INT64
from micrort.ir.graph import ABSENT, Value, constant
from micrort.ir.op import apply, apply_all
from micrort.ops.control.branches import If
from micrort.ops.control.loops import LoopBuilder, SharedLength
from micrort.ops.math.elementwise import sub
from micrort.ops.tensor.indexing import GatherAlongAxis
from micrort.ops.tensor.movement import stack
from micrort.ops.tensor.reshaping import reshape
from micrort.ops.tensor.views import MoveAxis, flip

MAX_UNROLLED_TURNS = 8  # of a loop that carries no sequence
MAX_UNROLLED_NODES = 256  # in all those turns


class Body(NamedTuple):
    """One turn's results."""

    going: Value
    carried: Sequence[Tensor]
    scanned: Sequence[Tensor]


ReadTurn = Callable[[Value, Sequence[Tensor], Capture], Body]  # from the turn's number and what it is carried


@reads("If")
def read_if(call: Call, condition: Value) -> Sequence[Tensor]:
    """Only the branch that is taken is run. The two may give different shapes and ranks."""
    graphs = [call.require(name, Subgraph) for name in ("then_branch", "else_branch")]
    need_bools(condition)
    if condition.data is not None:
        return graphs[0 if condition.item() else 1].read([], call.output_count)
    then, otherwise = (graph.read([], call.output_count) for graph in graphs)
    if list(map(_length, then)) != list(map(_length, otherwise)):
        raise UnsupportedError(UNKNOWN_LENGTH)
    results = [value for tensor in (*then, *otherwise) for value in _parts(tensor)]
    chosen = iter(apply_all(If(), condition, *results) if results else ())
    outputs = []
    for first, second in zip(then, otherwise):
        if is_sequence(first.value):
            outputs.append(sequence_of(list(islice(chosen, _length(first))), first.declared))
        else:
            value = next(chosen)
            outputs.append(Tensor(value, (first if first.value.dtype == value.dtype else second).declared))
    return outputs


def _length(tensor: Tensor) -> int | None:
    return len(items_of(tensor.value)) if is_sequence(tensor.value) else None


def _parts(tensor: Tensor) -> list[Value]:
    return items_of(tensor.value) if is_sequence(tensor.value) else [tensor.value]


@reads("Loop")
def read_loop(call: Call, trips: Value = ABSENT, going: Value = ABSENT, *first: Value) -> Sequence[Tensor]:
    """As in ONNX Runtime, the body's condition can end it even without a first one.

    To carry a sequence, it needs a constant number of turns.
    """
    graph = call.require("body", Subgraph)
    need_integers(trips)
    need_bools(going)
    need_all(*first)

    def read_turn(number: Value, carried: Sequence[Tensor], capture: Capture) -> Body:
        controls = [reshape(value, (1,) * rank) for value, rank in zip((number, constant(True)), graph.input_ranks)]
        count = 1 + max(call.output_count, len(first))
        going, *results = graph.read([*map(Tensor.of, controls), *carried], count, capture, [number])
        return Body(going.value, results[: len(first)], results[len(first) :])

    return _repeat(trips, going, call.inputs[2:], read_turn, graph.node_count)


@reads("SequenceMap")
def read_sequence_map(call: Call, sequence: Value, *others: Value) -> Sequence[Tensor]:
    graph, length = call.require("body", Subgraph), len(items_of(sequence))
    need_all(*others)
    if any(_length(tensor) not in (None, length) for tensor in call.inputs):
        raise ModelError("its sequences have different lengths")
    if not length:
        raise UnsupportedError("an empty sequence")
    columns = [_parts(tensor) if is_sequence(tensor.value) else [tensor.value] * length for tensor in call.inputs]
    types = [tensor.declared for tensor in call.inputs]
    turns = [graph.read(list(map(Tensor, values, types)), call.output_count) for values in zip(*columns)]
    return [sequence_of([item.value for item in items], items[0].declared) for items in zip(*turns)]


@reads("Scan", since=8)
def read_scan(call: Call, *inputs: Value) -> Sequence[Tensor]:
    """`sequence_lens`, which only opset 8 has, is not supported."""
    graph, count = call.require("body", Subgraph), call.require("num_scan_inputs", int)
    tensors = call.inputs if call.opset > 8 else call.inputs[1:]
    if call.opset == 8 and inputs and inputs[0]:
        raise UnsupportedError("sequence_lens")
    if not 1 <= count <= len(tensors):
        raise ModelError(f"num_scan_inputs is {count}, but it has {len(tensors)} inputs")
    need_all(*(tensor.value for tensor in tensors))
    state_count = len(tensors) - count
    output_count = max(graph.output_count - state_count, 0)

    def listed(name: str, length: int) -> tuple[int, ...]:
        if len(numbers := call.ints(name, [0] * length)) != length:
            raise ModelError(f'attribute "{name}" should have {length} numbers')
        return numbers

    backward = listed("scan_input_directions" if call.opset > 8 else "directions", count)
    ways = listed("scan_input_axes", count), backward
    output_ways = listed("scan_output_axes", output_count), listed("scan_output_directions", output_count)
    scan = Scan(graph, state_count, *ways, *output_ways)
    if call.opset > 8:
        return scan.read(tensors, _uncaptured)
    return _repeat(_length_of(tensors, [0] * len(tensors)), ABSENT, [], partial(scan.read_sample, tensors), 0)


class Scan(NamedTuple):
    graph: Subgraph
    state_count: int
    input_axes: Sequence[int]
    input_directions: Sequence[int]
    output_axes: Sequence[int]
    output_directions: Sequence[int]

    def read(self, tensors: Sequence[Tensor], outer: Capture, outer_turns: Sequence[Value] = ()) -> Sequence[Tensor]:
        """Scan over the last of these tensors, from the states that the first are."""
        states, scanned = tensors[: self.state_count], tensors[self.state_count :]
        length = _length_of(scanned, self.input_axes)

        def read_turn(number: Value, carried: Sequence[Tensor], capture: Capture) -> Body:
            slices = []
            for (x, declared), axis, is_backward in zip(scanned, self.input_axes, self.input_directions):
                index = sub(-1, number) if is_backward else number
                slices.append(Tensor(apply(GatherAlongAxis(axis), capture(x), index), declared))
            count = max(self.graph.output_count, self.state_count)
            turns = [*map(capture, outer_turns), number]
            results = self.graph.read([*carried, *slices], count, lambda value: capture(outer(value)), turns)
            return Body(constant(True), results[: self.state_count], results[self.state_count :])

        results = _repeat(length, ABSENT, states, read_turn, self.graph.node_count)
        stacks = [
            Tensor(apply(MoveAxis(0, axis), flip(y, 0) if is_backward else y), declared)
            for (y, declared), axis, is_backward in zip(
                results[self.state_count :], self.output_axes, self.output_directions
            )
        ]
        return [*results[: self.state_count], *stacks]

    def read_sample(self, tensors: Sequence[Tensor], number: Value, _: Sequence[Tensor], capture: Capture) -> Body:
        """Scan one sample of a batch, as opset 8 has it."""
        sample = [Tensor(apply(GatherAlongAxis(0), capture(x), number), declared) for x, declared in tensors]
        return Body(constant(True), [], self.read(sample, capture, [number]))


def _length_of(tensors: Sequence[Tensor], axes: Sequence[int]) -> Value:
    return apply(SharedLength(tuple(axes)), *(tensor.value for tensor in tensors))


def _uncaptured(value: Value) -> Value:
    return value


def _repeat(trips: Value, going: Value, first: Sequence[Tensor], read_turn: ReadTurn, nodes: int) -> Sequence[Tensor]:
    """Return the outputs of a loop whose body has so many nodes. A short one is unrolled."""
    has_sequence = any(is_sequence(tensor.value) for tensor in first)
    most = MAX_SEQUENCE if has_sequence else min(MAX_UNROLLED_TURNS, MAX_UNROLLED_NODES // (nodes or 1))
    is_short = trips and trips.data is not None and trips.integer() <= most
    if is_short and (results := _unrolled(trips.integer(), going, first, read_turn)) is not None:
        return results
    if has_sequence:
        raise UnsupportedError(UNKNOWN_LENGTH)
    loop = LoopBuilder(trips, going, [tensor.value for tensor in first])
    given = [Tensor(value, tensor.declared) for value, tensor in zip(loop.carried, first)]
    body = read_turn(loop.number, given, loop.capture)
    values = loop.finish(body.going, *([tensor.value for tensor in side] for side in (body.carried, body.scanned)))
    return [Tensor(value, like.declared) for value, like in zip(values, (*first, *body.scanned))]


def _unrolled(trips: int, going: Value, carried: Sequence[Tensor], read_turn: ReadTurn) -> Sequence[Tensor] | None:
    """Read the body for each turn. Return None if a condition is no constant, or if there is no turn."""
    turns, going = [], going or constant(True)
    for number in range(trips):
        if going.data is None:
            return None
        if not going.item():
            break
        going, carried, scanned = read_turn(constant(number, INT64), carried, _uncaptured)
        turns.append(scanned)
    if not turns and not any(is_sequence(tensor.value) for tensor in carried):
        return None
    stacks = [Tensor(stack([item.value for item in items], 0), items[0].declared) for items in zip(*turns)]
    return [*carried, *stacks]
