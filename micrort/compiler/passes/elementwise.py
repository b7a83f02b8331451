"""Runs of elementwise operators become one pass over the data."""

from __future__ import annotations

from collections import Counter

from micrort.engine import MAX_INSTRUCTIONS, MAX_OPERANDS
from micrort.ir.dim import surely_same
from micrort.ir.dtypes import BOOL, FLOAT32, FLOAT64, INT64, UINT64, DType, is_floating
from micrort.ir.graph import Value
from micrort.ir.op import apply
from micrort.ir.rewrite import Rewriter
from micrort.ops.math.elementwise import Binary, Elementwise, FusedElementwise, Unary, is_number
from micrort.ops.math.functions import COMPARISONS

# Any other function of integers would make the whole program take one element at a time.
ON_INTEGER_VECTORS = (
    "add",
    "sub",
    "mul",
    "neg",
    "abs",
    "min",
    "max",
    *COMPARISONS,
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
)


def fuse_elementwise(rewriter: Rewriter) -> None:
    """Fuse runs of operators. From its end, a run takes in each that nothing outside it reads, while it has room."""
    position = {value: index for index, value in enumerate(rewriter.values())}
    for root in rewriter.values(Elementwise, backwards=True):
        if (registers := _register_type(root)) is None:
            continue
        members = [root]
        while candidate := _next_member(members, registers, rewriter):
            members.append(candidate)
        if len(members) > 1:
            members.sort(key=position.__getitem__)
            rewriter.replace(root, _fused(members, registers), absorbing=members)


def _register_type(value: Value) -> DType | None:
    """Return the type of the registers in which a fused step would give what the value's own step does, if any."""
    op, types = value.op, {operand.dtype for operand in (value, *value.inputs)}
    if not isinstance(op, Elementwise) or isinstance(op, FusedElementwise) or FLOAT64 in types:
        return None
    if value.dtype == FLOAT32 or all(source.dtype == FLOAT32 for source in value.inputs):
        return FLOAT32
    if UINT64 in types or any(map(is_floating, types)):
        return None
    return None if isinstance(op, Unary | Binary) and op.function not in ON_INTEGER_VECTORS else INT64


def _outside(members: list[Value]) -> list[Value]:
    return list(dict.fromkeys(source for value in members for source in value.inputs if source not in members))


def _next_member(members: list[Value], registers: DType, rewriter: Rewriter) -> Value | None:
    reads = Counter(source for value in members for source in value.inputs)
    for value in _outside(members):
        if _register_type(value) is not registers or reads[value] != rewriter.uses(value):
            continue
        if not surely_same(value.shape, members[0].shape):
            continue  # It is cheaper to compute before it is broadcast.
        if value.dtype != registers and not (value.dtype == BOOL and isinstance(value.op, Binary)):
            continue  # It rounds or wraps as it is stored.
        if _fits_a_program([*members, value]):
            return value
    return None


def _fits_a_program(members: list[Value]) -> bool:
    inputs = _outside(members)
    numbers = sum(map(is_number, inputs))
    return 0 < len(inputs) - numbers < MAX_OPERANDS and len(members) + numbers <= MAX_INSTRUCTIONS


def _fused(members: list[Value], registers: DType) -> Value:
    inputs = _outside(members)
    numbers = {value: number for number, value in enumerate([*inputs, *members])}
    parts = [(op, tuple(numbers[x] for x in y.inputs)) for y in members if isinstance(op := y.op, Elementwise)]
    return apply(FusedElementwise(tuple(parts), members[-1].dtype, in_floats=registers == FLOAT32), *inputs)
