"""Reductions and running sums."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from micrort.dtypes import BOOL, INT64, Array, DType, is_floating, widened
from micrort.graph import ABSENT, Node
from micrort.lowering.builder import Builder
from micrort.lowering.lines import emit_lines, emit_reduce
from micrort.lowering.terms import order_for
from micrort.ops.base import Op, apply, compose
from micrort.ops.elementwise import add, binary, cast, div, in_floats, mul, sub, unary, where
from micrort.ops.reading import Call, need_numbers, reads
from micrort.ops.reshaping import squeeze
from micrort.shapes import Shape, axes_of, axis_of

UFUNCS: dict[str, np.ufunc] = {"add": np.add, "mean": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def neutral(function: str, dtype: DType) -> Any:
    """The result over no elements."""
    if function not in ("max", "min"):
        return {"add": 0, "mul": 1, "mean": math.nan}[function]
    if is_floating(dtype):
        return -math.inf if function == "max" else math.inf
    low, high = (False, True) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return low if function == "max" else high


@dataclass(frozen=True)
class Reduce(Op):
    """Keeps the axes. Given a center, it reduces the squared deviations from that."""

    function: str
    axes: tuple[int, ...]
    centers: bool = False  # a mean that will be taken off its elements, and so must be exact for a constant

    keeps_axes = True

    def shape(self, x: Node, center: Node) -> Shape:
        return tuple(1 if axis in self.axes else size for axis, size in enumerate(x.shape))

    def compute(self, x: Array, center: Array | None) -> Any:
        values = widened(x) if center is None else (widened(x) - center) ** 2
        initial = neutral("add" if self.function == "mean" else self.function, x.dtype)
        total = UFUNCS[self.function].reduce(values, self.axes, keepdims=True, initial=initial)
        return total / np.float64(math.prod(x.shape[axis] for axis in self.axes)) if self.function == "mean" else total

    def lower(self, b: Builder, y: Node, x: Node, center: Node) -> None:
        source = b.view(x)
        target = b.output(y, order_for(x.shape, [source]))
        if not x.size:
            b.fill(target, neutral(self.function, x.dtype))
            return
        emit_reduce(
            b, target, source, "staged_mean" if self.centers else self.function, b.view(center) if center else None
        )


@dataclass(frozen=True)
class CumSum(Op):
    axis: int
    exclusive: bool
    reverse: bool

    keeps_axes = True

    def shape(self, x: Node) -> Shape:
        return x.shape

    def compute(self, x: Array) -> Array:
        lines = np.moveaxis(widened(x), self.axis, 0)[:: -1 if self.reverse else 1]
        sums = np.cumsum(lines, 0)
        if self.exclusive:
            sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
        return np.moveaxis(sums[:: -1 if self.reverse else 1], 0, self.axis)

    def lower(self, b: Builder, y: Node, x: Node) -> None:
        source, axis, length = b.view(x), self.axis, x.shape[self.axis]
        target = b.output(y, order_for(x.shape, [source]))
        if self.reverse:
            source, target = source.flip(axis), target.flip(axis)
        if self.exclusive:
            b.fill(target.narrow(axis, 0, 1), 0)
            source, target = source.narrow(axis, 0, length - 1), target.narrow(axis, 1, length - 1)
        emit_lines(b, "scan", [target, source], axis, "add")


def reduce_over(function: str, x: Node, axes: Iterable[int], *, keep: bool = True, center: Node = ABSENT) -> Node:
    chosen = axes_of(axes, x.rank)
    if function == "mean" and not is_floating(x.dtype):
        total = reduce_over("add", cast(x, INT64) if x.dtype.itemsize < 8 else x, chosen, keep=keep)
        return cast(div(total, int(math.prod(x.shape[axis] for axis in chosen))), x.dtype)
    y = apply(Reduce(function, chosen), x, center)
    return y if keep else squeeze(y, *chosen)


def log_sum_exp(x: Node, axes: tuple[int, ...]) -> Node:
    greatest = reduce_over("max", x, axes)
    shift = where(binary("less", unary("abs", greatest), math.inf), greatest, 0)
    return add(unary("log", reduce_over("add", unary("exp", sub(x, shift)), axes)), shift)


REDUCTIONS: dict[str, Callable[[Node, tuple[int, ...]], Node]] = {
    "ReduceSum": lambda x, axes: reduce_over("add", x, axes),
    "ReduceMean": lambda x, axes: reduce_over("mean", x, axes),
    "ReduceProd": lambda x, axes: reduce_over("mul", x, axes),
    "ReduceMax": lambda x, axes: reduce_over("max", x, axes),
    "ReduceMin": lambda x, axes: reduce_over("min", x, axes),
    "ReduceL1": lambda x, axes: reduce_over("add", unary("abs", x), axes),
    "ReduceSumSquare": lambda x, axes: reduce_over("add", mul(x, x), axes),
    "ReduceL2": lambda x, axes: in_floats(lambda x: unary("sqrt", reduce_over("add", mul(x, x), axes)), x),
    "ReduceLogSum": lambda x, axes: in_floats(lambda x: unary("log", reduce_over("add", x, axes)), x),
    "ReduceLogSumExp": lambda x, axes: in_floats(lambda x: log_sum_exp(x, axes), x),
}


@reads(*REDUCTIONS)
def read_reduction(call: Call, x: Node, axes: Node = ABSENT) -> Node:
    """Roots and logarithms of integers are computed in float32."""
    if call.operator not in ("ReduceMax", "ReduceMin"):
        need_numbers(x)
    keep, none_means_none = call.get("keepdims", True), call.get("noop_with_empty_axes", False)

    def expand(x: Node, axes: Node) -> Node:
        chosen = axes_of(axes.ints() if axes else (), x.rank) or tuple(range(0 if none_means_none else x.rank))
        y = REDUCTIONS[call.operator](x, chosen)
        return y if keep else squeeze(y, *chosen)

    return compose(expand, x, call.ints_or("axes", axes), static=[1])


def p_norm(x: Node, p: float, total: Callable[[Node], Node]) -> Node:
    return in_floats(lambda x: binary("pow", total(binary("pow", unary("abs", x), p)), 1 / p), x)


@reads("CumSum")
def read_cum_sum(call: Call, x: Node, axis: Node) -> Node:
    need_numbers(x)
    exclusive, reverse = call.get("exclusive", False), call.get("reverse", False)

    def expand(x: Node, axis: Node) -> Node:
        return apply(CumSum(axis_of(axis.integer(), x.rank), exclusive, reverse), x)

    return compose(expand, x, axis, static=[1], keeps_shape=True)
