"""Readers of the operators that select by the data."""

from __future__ import annotations

from micrort.frontend.reader import Call, need_floats, need_integers, reads
from micrort.ir.graph import ABSENT, Value
from micrort.ir.op import apply
from micrort.ops.control.selection import NonMaxSuppression, NonZero


@reads("NonZero")
def read_non_zero(call: Call, x: Value) -> Value:
    """It runs in NumPy, as does all that follows it."""
    return apply(NonZero(), x)


@reads("NonMaxSuppression")
def read_non_max_suppression(
    call: Call,
    boxes: Value,
    scores: Value,
    max_count: Value = ABSENT,
    max_overlap: Value = ABSENT,
    min_score: Value = ABSENT,
) -> Value:
    """It runs in NumPy, as does all that follows it."""
    need_floats(boxes, scores, max_overlap, min_score)
    need_integers(max_count)
    op = NonMaxSuppression(call.get("center_point_box", False))
    return apply(op, boxes, scores, max_count, max_overlap, min_score)
