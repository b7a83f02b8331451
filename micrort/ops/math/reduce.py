"""Reductions and running sums."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from micrort.ir.dim import Shape, Undecided, axes_of, axis_of
from micrort.ir.dtypes import BOOL, INT64, Array, DType, is_floating, widened
from micrort.ir.frozen import frozen
from micrort.ir.graph import ABSENT, Value, constant
from micrort.ir.op import Composite, Op, apply
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.reductions import emit_reduce
from micrort.ops.lowering.steps import ScanStep
from micrort.ops.lowering.views import order_for
from micrort.ops.math.elementwise import add, binary, cast, div, in_floats, mul, sub, unary, where
from micrort.ops.math.sizes import ON_SIZES
from micrort.ops.tensor.reshaping import squeeze

UFUNCS: dict[str, np.ufunc] = {"add": np.add, "mean": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def neutral(function: str, dtype: DType) -> Any:
    """Return the result over no elements."""
    if function not in ("max", "min"):
        return {"add": 0, "mul": 1, "mean": math.nan}[function]
    if is_floating(dtype):
        return -math.inf if function == "max" else math.inf
    low, high = (False, True) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return low if function == "max" else high


@frozen
class Reduce(Op):
    """A reduction that keeps its axes. Given a center, it reduces the squared deviations from that."""

    function: str
    axes: tuple[int, ...]
    centers: bool = False  # a mean that will be taken off its elements, and so must be exact for a constant

    keeps_axes = True

    def infer(self, x: Value, center: Value) -> Shape:
        return tuple(1 if axis in self.axes else size for axis, size in enumerate(x.shape))

    def compute(self, x: Array, center: Array | None) -> Any:
        values = widened(x) if center is None else (widened(x) - center) ** 2
        initial = neutral("add" if self.function == "mean" else self.function, x.dtype)
        total = UFUNCS[self.function].reduce(values, self.axes, keepdims=True, initial=initial)
        if self.function == "mean":
            return total / np.float64(math.prod(x.shape[axis] for axis in self.axes))
        return total

    def compute_sizes(self, x: Array, center: Array | None) -> Any:
        if self.function not in ("add", "mul", "min", "max") or center is not None:
            raise Undecided
        for axis in self.axes:
            x = np.frompyfunc(ON_SIZES[self.function], 2, 1).reduce(x, axis, keepdims=True)
        return x

    def lower(self, b: Builder, y: Value, x: Value, center: Value) -> None:
        source = b.view(x)
        target = b.output(y, order_for(x.shape, [source]))
        if not x.size:
            b.fill(target, neutral(self.function, x.dtype))
            return
        function = "staged_mean" if self.centers else self.function
        emit_reduce(b, target, source, function, b.view(center) if center else None)


@frozen
class CumSum(Op):
    """A running sum or product, along the axis that its second input names."""

    exclusive: bool
    reverse: bool
    function: str = "add"

    keeps_axes = True
    static_inputs = (1,)

    def infer(self, x: Value, axis: Value) -> Shape:
        if axis.data is not None:
            axis_of(axis.integer(), x.rank)
        return x.shape

    def compute(self, x: Array, axis: Array) -> Array:
        direction = -1 if self.reverse else 1
        sums = UFUNCS[self.function].accumulate(np.moveaxis(widened(x), axis.item(), 0)[::direction], 0)
        if self.exclusive:
            sums = np.concatenate([np.full_like(sums[:1], neutral(self.function, x.dtype)), sums[:-1]])
        return np.moveaxis(sums[::direction], 0, axis.item())

    def lower(self, b: Builder, y: Value, x: Value, given_axis: Value) -> None:
        source, axis = b.view(x), axis_of(given_axis.integer(), x.rank)
        target = b.output(y, order_for(x.shape, [source]))
        if self.reverse:
            source, target = source.flip(axis), target.flip(axis)
        if self.exclusive:
            b.fill(target.slice(axis, 0, 1), neutral(self.function, x.dtype))
            source, target = source.slice(axis, 0, x.shape[axis] - 1), target.slice(axis, 1, x.shape[axis] - 1)
        b.emit_along(axis, ScanStep(y=target, x=source, function=self.function))


@frozen
class Reduction(Composite):
    """Any of the REDUCTIONS, over the axes that its second input lists."""

    function: str
    keep_axes: bool
    empty_means_all: bool

    static_inputs = (1,)

    def decompose(self, x: Value, axes: Value) -> Value:
        chosen = axes_of(axes.ints() if axes else (), x.rank)
        if not chosen and self.empty_means_all:
            chosen = tuple(range(x.rank))
        y = REDUCTIONS[self.function](x, chosen)
        return y if self.keep_axes else squeeze(y, *chosen)


def reduce_over(function: str, x: Value, axes: Iterable[int], *, keep: bool = True, center: Value = ABSENT) -> Value:
    """Reduce along some axes. A mean of integers is summed in 64 bits, and is 0 if there are none."""
    chosen = axes_of(axes, x.rank)
    if function == "mean" and not is_floating(x.dtype):
        total = reduce_over("add", cast(x, INT64) if x.dtype.itemsize < INT64.itemsize else x, chosen, keep=keep)
        count = math.prod(x.shape[axis] for axis in chosen)
        return cast(div(total, count or 1), x.dtype)
    y = apply(Reduce(function, chosen), x, center)
    return y if keep else squeeze(y, *chosen)


def running_sum(x: Value, axis: int) -> Value:
    return apply(CumSum(exclusive=False, reverse=False), x, constant(axis, INT64))


def log_sum_exp(x: Value, axes: tuple[int, ...]) -> Value:
    """Return the logarithm of a sum of exponentials, which are shifted so that none overflows."""
    greatest = reduce_over("max", x, axes)
    shift = where(binary("less", unary("abs", greatest), math.inf), greatest, 0)
    return add(unary("log", reduce_over("add", unary("exp", sub(x, shift)), axes)), shift)


REDUCTIONS: dict[str, Callable[[Value, tuple[int, ...]], Value]] = {
    "sum": lambda x, axes: reduce_over("add", x, axes),
    "mean": lambda x, axes: reduce_over("mean", x, axes),
    "product": lambda x, axes: reduce_over("mul", x, axes),
    "max": lambda x, axes: reduce_over("max", x, axes),
    "min": lambda x, axes: reduce_over("min", x, axes),
    "l1": lambda x, axes: reduce_over("add", unary("abs", x), axes),
    "sum_square": lambda x, axes: reduce_over("add", mul(x, x), axes),
    "l2": lambda x, axes: in_floats(lambda x: unary("sqrt", reduce_over("add", mul(x, x), axes)), x),
    "log_sum": lambda x, axes: in_floats(lambda x: unary("log", reduce_over("add", x, axes)), x),
    "log_sum_exp": lambda x, axes: in_floats(lambda x: log_sum_exp(x, axes), x),
}


def p_norm(x: Value, p: float, total: Callable[[Value], Value]) -> Value:
    """Return the p-th root of the sums that `total` makes of the p-th powers of the magnitudes."""
    return in_floats(lambda x: binary("pow", total(binary("pow", unary("abs", x), p)), 1 / p), x)
