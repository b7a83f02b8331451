"""Where a Concat has parts that already lie side by side, it takes the whole, which can then be made in place."""

from __future__ import annotations

from micrort.ir.dim import is_same
from micrort.ir.graph import Value
from micrort.ir.rewrite import Rewriter
from micrort.ops.tensor.movement import Concat, concat
from micrort.ops.tensor.views import AxisSlice, slice_axis


def extend_concats(rewriter: Rewriter) -> None:
    """Make each Concat of a dense block, which joins all earlier results, from the one before and the new part."""
    latest: dict[tuple[Value, int], tuple[Value, list[Value]]] = {}  # by first part and axis, with all its parts
    for y in rewriter.values(Concat):
        axis, parts = _axis_of(y), list(y.inputs)
        earlier, shared = latest.get((parts[0], axis), (y, parts))
        joined = y
        if len(shared) < len(parts) and parts[: len(shared)] == shared:
            joined = concat([earlier, *parts[len(shared) :]], axis)
            rewriter.replace(y, joined)
        latest[parts[0], axis] = joined, parts


def rejoin_splits(rewriter: Rewriter) -> None:
    """Replace neighbouring slices of one tensor in a Concat by one slice."""
    for y in rewriter.values(Concat):
        parts: list[Value] = []
        for part in y.inputs:
            if parts and (whole := _joined(parts[-1], part, _axis_of(y))):
                parts[-1] = whole
            else:
                parts.append(part)
        if len(parts) < len(y.inputs):
            rewriter.replace(y, concat(parts, _axis_of(y)))


def _axis_of(y: Value) -> int:
    assert isinstance(y.op, Concat)
    return y.op.axis % y.rank


def _joined(first: Value, second: Value, axis: int) -> Value | None:
    a, b = first.op, second.op
    if not (isinstance(a, AxisSlice) and isinstance(b, AxisSlice) and first.inputs == second.inputs):
        return None
    if (a.axis, b.axis, a.step, b.step) != (axis, axis, 1, 1) or not is_same(b.start, a.start + a.count):
        return None
    return slice_axis(first.inputs[0], axis, a.start, a.count + b.count)
