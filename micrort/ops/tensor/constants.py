"""Operators whose results are known while planning, and so never become steps."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from micrort.ir.dim import Shape, ShapeError, ceil_div, free
from micrort.ir.dtypes import INT64, Array, DType, is_floating
from micrort.ir.graph import Value, constant, integers
from micrort.ir.op import Op, apply


@dataclass(frozen=True)
class ShapeOf(Op):
    """Gives a slice of its input's shape."""

    start: int = 0
    stop: int | None = None

    reads_data = False

    def dtype(self, *inputs: Value) -> DType:
        return INT64

    def infer(self, x: Value) -> Shape:
        return (len(x.shape[self.start : self.stop]),)

    def simplify(self, x: Value) -> Value:
        return integers(x.shape[self.start : self.stop])


@dataclass(frozen=True)
class SizeOf(Op):
    """Gives the number of its input's elements."""

    reads_data = False

    def dtype(self, *inputs: Value) -> DType:
        return INT64

    def infer(self, x: Value) -> Shape:
        return ()

    def simplify(self, x: Value) -> Value:
        return constant(int(x.size), INT64)


@dataclass(frozen=True)
class Range(Op):
    """Counts from a start towards a limit, by a step."""

    static_inputs = (0, 1, 2)

    def infer(self, start: Value, limit: Value, step: Value) -> Shape:
        if any(value.data is None for value in (start, limit, step)):
            return (free(),)
        distance, stride = limit.item() - start.item(), step.item()
        if not stride or not math.isfinite(distance / stride):
            raise ShapeError(f"there is no range from {start.item()} to {limit.item()} by {stride}")
        count = math.ceil(distance / stride) if is_floating(start.dtype) else ceil_div(distance, stride)
        return (max(count, 0),)

    def compute(self, start: Array, limit: Array, step: Array) -> Array:
        (count,) = self.infer(constant(start), constant(limit), constant(step))
        steps = np.arange(count, dtype=np.float64 if is_floating(start.dtype) else np.int64)
        return np.asarray(start.item() + steps * step.item())


def count_up(start: int, stop: int) -> Value:
    """Make a list of the int64 numbers from `start` up to, but not including, `stop`."""
    return apply(Range(), *(constant(number, INT64) for number in (start, stop, 1)))
