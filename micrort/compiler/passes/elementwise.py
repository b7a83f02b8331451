"""Runs of elementwise operators become one pass over the data."""

from __future__ import annotations

from collections import Counter

from micrort.engine import MAX_INSTRUCTIONS, MAX_OPERANDS
from micrort.ir.dim import surely_same
from micrort.ir.dtypes import BOOL, FLOAT32, FLOAT64
from micrort.ir.graph import Value
from micrort.ir.op import apply
from micrort.ir.rewrite import Rewriter
from micrort.ops.math.elementwise import Binary, Elementwise, FusedElementwise, is_number


def fuse_elementwise(rewriter: Rewriter) -> None:
    """From the end, a run takes in each operator that nothing outside it reads, while its program has room."""
    position = {value: index for index, value in enumerate(rewriter.values())}
    for root in rewriter.values(Elementwise, backwards=True):
        if not _runs_in_floats(root):
            continue
        members = [root]
        while candidate := _next_member(members, rewriter):
            members.append(candidate)
        if len(members) > 1:
            members.sort(key=position.__getitem__)
            rewriter.replace(root, _fused(members), absorbing=members)


def _runs_in_floats(value: Value) -> bool:
    """Tell whether float32 registers give the result that the value's own step would."""
    if not isinstance(value.op, Elementwise) or isinstance(value.op, FusedElementwise):
        return False
    if any(operand.dtype == FLOAT64 for operand in (value, *value.inputs)):
        return False
    return value.dtype == FLOAT32 or all(source.dtype == FLOAT32 for source in value.inputs)


def _outside(members: list[Value]) -> list[Value]:
    return list(dict.fromkeys(source for value in members for source in value.inputs if source not in members))


def _next_member(members: list[Value], rewriter: Rewriter) -> Value | None:
    reads = Counter(source for value in members for source in value.inputs)
    for value in _outside(members):
        if not _runs_in_floats(value) or reads[value] != rewriter.uses(value):
            continue
        if not surely_same(value.shape, members[0].shape):
            continue  # It is cheaper to compute before it is broadcast.
        if value.dtype != FLOAT32 and not (value.dtype == BOOL and isinstance(value.op, Binary)):
            continue  # It rounds as it is stored.
        if _fits_a_program([*members, value]):
            return value
    return None


def _fits_a_program(members: list[Value]) -> bool:
    inputs = _outside(members)
    numbers = sum(map(is_number, inputs))
    return 0 < len(inputs) - numbers < MAX_OPERANDS and len(members) + numbers <= MAX_INSTRUCTIONS


def _fused(members: list[Value]) -> Value:
    inputs = _outside(members)
    numbers = {value: number for number, value in enumerate([*inputs, *members])}
    parts = [(op, tuple(numbers[x] for x in y.inputs)) for y in members if isinstance(op := y.op, Elementwise)]
    return apply(FusedElementwise(tuple(parts), members[-1].dtype), *inputs)
