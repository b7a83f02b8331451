"""Readers of reductions, running sums and rankings."""

from __future__ import annotations

from collections.abc import Sequence

from micrort.frontend.reader import Call, need_integers, need_numbers, reads
from micrort.ir.graph import ABSENT, Value, constant
from micrort.ir.op import apply, apply_all
from micrort.ops.math.ranking import ArgExtreme, TopK
from micrort.ops.math.reduce import CumSum, Reduction

FUNCTIONS = {
    "ReduceSum": "sum",
    "ReduceMean": "mean",
    "ReduceProd": "product",
    "ReduceMax": "max",
    "ReduceMin": "min",
    "ReduceL1": "l1",
    "ReduceL2": "l2",
    "ReduceSumSquare": "sum_square",
    "ReduceLogSum": "log_sum",
    "ReduceLogSumExp": "log_sum_exp",
}


@reads(*FUNCTIONS)
def read_reduction(call: Call, x: Value, axes: Value = ABSENT) -> Value:
    """Roots and logarithms of integers are computed in float32."""
    if call.operator not in ("ReduceMax", "ReduceMin"):
        need_numbers(x)
    op = Reduction(FUNCTIONS[call.operator], call.get("keepdims", True), not call.get("noop_with_empty_axes", False))
    return apply(op, x, call.ints_or("axes", axes))


@reads("CumSum")
def read_cum_sum(call: Call, x: Value, axis: Value) -> Value:
    need_numbers(x)
    need_integers(axis)
    return apply(CumSum(call.get("exclusive", False), call.get("reverse", False)), x, axis)


@reads("ArgMax", "ArgMin")
def read_arg_extreme(call: Call, x: Value) -> Value:
    """NaN counts as the greatest value."""
    function = "max" if call.operator == "ArgMax" else "min"
    op = ArgExtreme(function, call.get("axis", 0), call.get("keepdims", True), call.get("select_last_index", False))
    return apply(op, x)


@reads("TopK")
def read_top_k(call: Call, x: Value, k: Value = ABSENT) -> Sequence[Value]:
    """The result is always sorted. NaN counts as the greatest value."""
    call.ignore("sorted")
    op = TopK("max" if call.get("largest", True) else "min", call.get("axis", -1))
    return apply_all(op, x, k or constant(call.require("k", int)))
