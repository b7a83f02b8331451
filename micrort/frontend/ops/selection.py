"""Readers of the operators that select by the data."""

from __future__ import annotations

from collections.abc import Sequence

from micrort.frontend.reader import Call, need_bools, need_floats, need_integers, reads
from micrort.ir.graph import ABSENT, Value
from micrort.ir.op import apply, apply_all
from micrort.ops.control.selection import Compress, NonZero
from micrort.ops.control.suppression import NonMaxSuppression
from micrort.ops.control.unique import Unique


@reads("NonZero")
def read_non_zero(call: Call, x: Value) -> Value:
    return apply(NonZero(), x)


@reads("Compress")
def read_compress(call: Call, x: Value, condition: Value) -> Value:
    """A condition that holds beyond the end of the input is an error."""
    need_bools(condition)
    return apply(Compress(call.optional("axis", int)), x, condition)


@reads("Unique")
def read_unique(call: Call, x: Value) -> Sequence[Value]:
    """NaN is the greatest, and all count as one."""
    return apply_all(Unique(call.optional("axis", int), call.get("sorted", True)), x)


@reads("NonMaxSuppression")
def read_non_max_suppression(
    call: Call,
    boxes: Value,
    scores: Value,
    max_count: Value = ABSENT,
    max_overlap: Value = ABSENT,
    min_score: Value = ABSENT,
) -> Value:
    """Of boxes with equal scores, the first is taken first."""
    need_floats(boxes, scores, max_overlap, min_score)
    need_integers(max_count)
    op = NonMaxSuppression(call.get("center_point_box", False))
    return apply(op, boxes, scores, max_count, max_overlap, min_score)
