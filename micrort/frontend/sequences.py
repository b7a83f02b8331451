"""Sequences, which exist only while a model is read. Each is a list of tensors whose length is known by then.

A sequence travels as a value that is a failure, so that using one as a tensor is an error which says so.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from micrort.errors import ModelError, UnsupportedError
from micrort.frontend.reader import Tensor
from micrort.ir.dtypes import DType
from micrort.ir.frozen import frozen
from micrort.ir.graph import Node, Value
from micrort.ir.op import Failure

MAX_SEQUENCE = 4096  # tensors that a split or a loop may make
UNKNOWN_LENGTH = "a sequence whose length is not known at load"


@frozen
class Listed(Failure):
    """Stands for a sequence of its inputs."""


@frozen
class Unbound(Failure):
    """Stands for the sequence of its input's slices along an axis, whose length is free."""

    axis: int
    keeps_axis: bool


def sequence_of(items: Sequence[Value], declared: DType) -> Tensor:
    error = UnsupportedError("a sequence is an output of the model, or is read by an operator that takes tensors")
    return Tensor(Value(items[0].dtype if items else declared, producer=Node(Listed(error), list(items))), declared)


def unbound(x: Tensor, axis: int, keeps_axis: bool) -> Tensor:
    op = Unbound(UnsupportedError(UNKNOWN_LENGTH), axis, keeps_axis)
    return Tensor(Value(x.value.dtype, producer=Node(op, [x.value])), x.declared)


def is_sequence(value: Value) -> bool:
    return isinstance(value.op, Listed | Unbound)


def items_of(sequence: Value) -> list[Value]:
    if isinstance(sequence.op, Listed):
        return list(sequence.inputs)
    if isinstance(sequence.op, Unbound):
        raise UnsupportedError(UNKNOWN_LENGTH)
    raise sequence.op.error.within(None) if isinstance(sequence.op, Failure) else ModelError("expected a sequence")


def with_each(change: Callable[[Value], Value], tensor: Tensor) -> Tensor:
    """Change a tensor's value, or each of those that a sequence is made from."""
    value = tensor.value
    if value.op is None or not is_sequence(value):
        return tensor._replace(value=change(value))
    return tensor._replace(value=Value(value.dtype, producer=Node(value.op, list(map(change, value.inputs)))))
