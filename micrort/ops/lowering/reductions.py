"""Reduces any axes of a view, in stages that each work along one."""

from __future__ import annotations

import math

from micrort.ir.dim import generic, is_general, is_one, is_same
from micrort.ir.dtypes import FLOAT32
from micrort.ir.graph import constant
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.expressions import binary_expression, emit_map
from micrort.ops.lowering.steps import ReduceStep, ScanStep
from micrort.ops.lowering.views import View

# A longer strided axis is reduced in two stages: threads can share the first, and it reads memory in order.
MAX_STRIDED_LENGTH = 1024
MAX_DIVISOR = 2**22  # that the engine can tell from its reciprocal, which is what a record holds


def emit_reduce(b: Builder, y: View, x: View, function: str, center: View | None = None) -> None:
    """Reduce the axes where `y` has one element and `x` more. With a center, reduce the squared deviations from it.

    A "mean" divides once, in the last stage, and so is exact for whole numbers. A "staged_mean" divides in each, and
    so is exact for a constant.
    """
    count = math.prod(size for size, kept in zip(x.shape, y.shape) if not is_same(size, kept))
    while True:
        axes = [axis for axis in x.order if not is_same(x.shape[axis], y.shape[axis])]
        merged, run = _merge_longest_run(x, axes)
        is_last = len(run) == len(axes)
        result = y if is_last else b.temporary(merged.shape[:-1], x.dtype, x.order)
        if function == "mean":
            _emit_stage(b, result, merged, "add", count if is_last else 1, center)
        elif function == "staged_mean":
            _emit_stage(b, result, merged, "add", merged.shape[-1], center)
        else:
            _emit_stage(b, result, merged, function, 1, center)
        if is_last:
            return
        x, center = result, None


def _emit_stage(b: Builder, y: View, x: View, function: str, divisor: int, center: View | None) -> None:
    """Reduce the last axis of `x`, which `y` lacks."""
    totals = y.unsqueeze(y.rank)
    center = center and center.expand(y.shape).unsqueeze(y.rank)
    if x.dtype != FLOAT32:
        b.emit_walk(ScanStep(y=totals, x=_squared_deviations(b, x, center) if center else x, function=function))
        is_divided = is_one(divisor)
    else:
        is_divided = not is_general(divisor) and divisor <= MAX_DIVISOR
        b.emit_walk(ReduceStep(y=totals, x=x, center=center, function=function, divisor=divisor if is_divided else 1))
    if not is_divided:
        emit_map(b, y, binary_expression("div", y, b.view(constant(divisor, x.dtype))))


def _squared_deviations(b: Builder, x: View, center: View) -> View:
    squares, deviation = b.temporary(x.shape, x.dtype, x.order), binary_expression("sub", x, center)
    emit_map(b, squares, binary_expression("mul", deviation, deviation))
    return squares


def _merge_longest_run(x: View, axes: list[int]) -> tuple[View, list[int]]:
    """Return `x` with a run of the axes merged into a new last one, and that run."""
    runs: list[list[int]] = [[]]
    for axis in reversed(axes):
        run = runs[-1]
        length = math.prod(x.shape[inner] for inner in run) * x.shape[axis]
        follows = run and is_same(x.strides[axis], x.strides[run[-1]] * x.shape[run[-1]])
        if follows and (is_one(x.strides[run[0]]) or generic(length) <= MAX_STRIDED_LENGTH):
            run.append(axis)
        else:
            runs.append([axis])
    run = max(runs, key=lambda run: (bool(run), math.prod(generic(x.shape[axis]) for axis in run)))
    kept = [1 if axis in run else size for axis, size in enumerate(x.shape)]
    stride = x.strides[run[0]] if run else 1
    return x.laid((*kept, math.prod(x.shape[axis] for axis in run)), (*x.strides, stride)), run
