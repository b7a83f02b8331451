"""Readers of gathers and scatters."""

from __future__ import annotations

from micrort.frontend.reader import Call, need_integers, need_numbers, reads
from micrort.ir.graph import Value
from micrort.ir.op import apply
from micrort.ops.tensor.indexing import GatherAlongAxis, GatherCoordinates, GatherElements, ScatterUpdates


@reads("Gather", "GatherElements")
def read_gather(call: Call, data: Value, indices: Value) -> Value:
    """An index out of range is an error."""
    need_integers(indices)
    op_type = GatherAlongAxis if call.operator == "Gather" else GatherElements
    return apply(op_type(call.get("axis", 0)), data, indices)


@reads("GatherND")
def read_gather_nd(call: Call, data: Value, indices: Value) -> Value:
    """An index out of range is an error. An index has at most six coordinates."""
    need_integers(indices)
    return apply(GatherCoordinates(call.get("batch_dims", 0)), data, indices)


@reads("ScatterElements", "Scatter", "ScatterND")
def read_scatter(call: Call, data: Value, indices: Value, updates: Value) -> Value:
    """An index out of range is an error. An index has at most six coordinates."""
    need_integers(indices)
    call.need_same_type(data, updates)
    reduction = call.choice("reduction", "none", "add", "mul", "max", "min", "mean")
    if reduction == "mean":
        need_numbers(data)
    axis = None if call.operator == "ScatterND" else call.get("axis", 0)
    return apply(ScatterUpdates(axis, "identity" if reduction == "none" else reduction), data, indices, updates)
