"""Readers of the operators on sequences, which they spell in plain values."""

from __future__ import annotations

from micrort.errors import ModelError, UnsupportedError
from micrort.frontend.reader import Call, Tensor, need_all, need_integers, reads
from micrort.frontend.sequences import MAX_SEQUENCE, UNKNOWN_LENGTH, Unbound, items_of, sequence_of, unbound
from micrort.frontend.tensors import element_type
from micrort.ir.dim import ShapeError, Undecided, axis_of, ceil_div, is_free, may_be_same
from micrort.ir.dtypes import INT64
from micrort.ir.graph import ABSENT, Value, constant, integers
from micrort.ir.op import apply, apply_all
from micrort.ops.control.loops import SharedLength
from micrort.ops.tensor.indexing import GatherAlongAxis
from micrort.ops.tensor.movement import concat, stack
from micrort.ops.tensor.reshaping import reshape, squeeze
from micrort.ops.tensor.views import Split


@reads("SequenceEmpty")
def read_sequence_empty(call: Call) -> Tensor:
    return sequence_of([], element_type(call.get("dtype", 1)))


@reads("SequenceConstruct")
def read_sequence_construct(call: Call, first: Value, *rest: Value) -> Tensor:
    need_all(*rest)
    call.need_same_type(first, *rest)
    return sequence_of([first, *rest], call.declared(0))


@reads("SequenceInsert")
def read_sequence_insert(call: Call, sequence: Value, item: Value, position: Value = ABSENT) -> Tensor:
    """The position must be a constant."""
    items = items_of(sequence)
    if items and call.declared(0) != call.declared(1):
        raise ModelError(f"a sequence of {call.declared(0)} cannot hold {call.declared(1)}")
    items.insert(_place(position, len(items), len(items)) if position else len(items), item)
    return sequence_of(items, call.declared(1))


@reads("SequenceErase")
def read_sequence_erase(call: Call, sequence: Value, position: Value = ABSENT) -> Tensor:
    """The position must be a constant."""
    items = items_of(sequence)
    del items[_place(position or constant(-1, INT64), len(items), len(items) - 1)]
    return sequence_of(items, call.declared(0))


@reads("SequenceAt")
def read_sequence_at(call: Call, sequence: Value, position: Value) -> Tensor:
    """Unless the position is a constant, the tensors must have one shape."""
    need_integers(position)
    if isinstance(op := sequence.op, Unbound):
        item = apply(GatherAlongAxis(op.axis), sequence.inputs[0], reshape(position, (1,) if op.keeps_axis else ()))
    elif position.data is not None or not (items := items_of(sequence)):
        items = items_of(sequence)
        item = items[_place(position, len(items), len(items) - 1)]
    elif all(may_be_same(own.known_shape, items[0].known_shape) for own in items):
        item = apply(GatherAlongAxis(0), stack(items, 0), reshape(position, ()))
    else:
        raise UnsupportedError("a computed position among tensors of different shapes")
    return Tensor(item, call.declared(0))


@reads("SequenceLength")
def read_sequence_length(call: Call, sequence: Value) -> Value:
    if isinstance(sequence.op, Unbound):
        return apply(SharedLength((sequence.op.axis,)), sequence.inputs[0])
    return constant(len(items_of(sequence)), INT64)


@reads("ConcatFromSequence")
def read_concat_from_sequence(call: Call, sequence: Value) -> Tensor:
    if not (items := items_of(sequence)):
        raise ShapeError("its sequence is empty")
    join = stack if call.get("new_axis", False) else concat
    return Tensor(join(items, call.require("axis", int)), call.declared(0))


@reads("SplitToSequence")
def read_split_to_sequence(call: Call, x: Value, sizes: Value = ABSENT) -> Tensor:
    """Along a free axis, it needs a list of sizes, or else only SequenceAt and SequenceLength may read it."""
    need_integers(sizes)
    axis, keeps_axis = call.get("axis", 0), call.get("keepdims", True) or bool(sizes)
    try:
        sizes = sizes if sizes and sizes.rank else _even_sizes(x, axis, sizes.integer() if sizes else 1)
        count = int(sizes.size)
    except Undecided:
        if sizes and (sizes.data is None or sizes.item() != 1):
            raise UnsupportedError(UNKNOWN_LENGTH) from None
        return unbound(call.inputs[0], axis, keeps_axis)
    parts = apply_all(Split(axis, count, uneven=False), x, sizes) if count else []
    return sequence_of([part if keeps_axis else squeeze(part, axis) for part in parts], call.declared(0))


def _even_sizes(x: Value, axis: int, each: int) -> Value:
    if each < 1:
        raise ModelError(f"it cannot make parts of {each} elements")
    total = x.shape[axis_of(axis, x.rank)]
    if is_free(total) or ceil_div(total, each) > MAX_SEQUENCE:
        raise Undecided
    return integers(min(each, total - start) for start in range(0, total, each))


def _place(position: Value, length: int, last: int) -> int:
    need_integers(position)
    if position.data is None:
        raise UnsupportedError("a position that is not a constant") if length else ShapeError("its sequence is empty")
    if not -length <= (index := position.integer()) <= last:
        raise ShapeError(f"position {index} is out of range for a sequence of {length}")
    return index + length if index < 0 else index
