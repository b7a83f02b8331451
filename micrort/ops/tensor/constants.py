"""Operators whose results follow from shapes and constants."""

from __future__ import annotations

import math

import numpy as np

from micrort.ir.dim import Shape, ShapeError, ceil_div, free, maximum
from micrort.ir.dtypes import FLOAT64, INT64, Array, DType, is_floating
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value, constant, integers
from micrort.ir.op import Composite, Op, apply, whole_numbers
from micrort.ops.math.elementwise import add, binary, cast, div, mul, sub, unary, where
from micrort.ops.math.reduce import running_sum
from micrort.ops.tensor.reshaping import reshape
from micrort.ops.tensor.views import expand

MAX_COUNT = 2.0**62


@frozen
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


@frozen
class SizeOf(Op):
    """Gives the number of its input's elements."""

    reads_data = False

    def dtype(self, *inputs: Value) -> DType:
        return INT64

    def infer(self, x: Value) -> Shape:
        return ()

    def simplify(self, x: Value) -> Value:
        return constant(x.size, INT64)


@frozen
class Range(Op):
    """Counts from a start towards a limit, by a step."""

    static_inputs = (0, 1, 2)

    def infer(self, start: Value, limit: Value, step: Value) -> Shape:
        if not (start.is_known and limit.is_known and step.is_known):
            return (free(),)
        if start.data is None or limit.data is None or step.data is None:
            return (_symbolic_count(start, limit, step),)
        distance, stride = limit.item() - start.item(), step.item()
        if not stride or not math.isfinite(distance / stride):
            raise ShapeError(f"there is no range from {start.item()} to {limit.item()} by {stride}")
        count = math.ceil(distance / stride) if is_floating(start.dtype) else -(-distance // stride)
        return (max(count, 0),)

    def simplify(self, start: Value, limit: Value, step: Value) -> Value | None:
        """Make a range whose bounds are sizes as a running sum, and one of floats from data as a count."""
        if is_floating(start.dtype) and _depend_on_data(start, limit, step):
            return _counted(start, limit, step)
        if start.symbolic is None and limit.symbolic is None and step.symbolic is None:
            return None
        steps = expand(reshape(step, ()), [_symbolic_count(start, limit, step)])
        sums = running_sum(steps, 0)
        return add(sums, reshape(sub(start, step), ()))

    def compute(self, start: Array, limit: Array, step: Array) -> Array:
        (count,) = self.infer(constant(start), constant(limit), constant(step))
        steps: Array = np.arange(count, dtype=np.float64 if is_floating(start.dtype) else np.uint64)
        return np.asarray(start.astype(steps.dtype).ravel() + steps * step.astype(steps.dtype).ravel())


@frozen
class Numbers(Composite):
    """Lists the whole numbers below a range's count, which is negative if there is no such range."""

    static_inputs = (0,)

    def infer(self, count: Value) -> Shape:
        return (free(),)

    def decompose(self, count: Value) -> Value:
        if count.integer() < 0:
            raise ShapeError("its bounds and its step make no range")
        return count_up(0, count.integer())


def _counted(start: Value, limit: Value, step: Value) -> Value:
    """Spell a range in float64, so that its size follows from a whole number."""
    dtype = start.dtype
    start, limit, step = (cast(reshape(value, ()), FLOAT64) for value in (start, limit, step))
    ratio = div(cast(cast(sub(limit, start), dtype), FLOAT64), step)
    count = where(binary("less", unary("abs", ratio), MAX_COUNT), binary("max", unary("ceil", ratio), 0), -1)
    return cast(add(mul(cast(apply(Numbers(), cast(count, INT64)), FLOAT64), step), start), dtype)


def _depend_on_data(*values: Value) -> bool:
    stack, seen = list(values), set(values)
    while stack:
        value = stack.pop()
        if not value.is_known and (value.op is None or value.op.is_random):
            return True
        if value.op is not None and value.op.reads_data:
            stack += set(value.inputs) - seen
            seen.update(value.inputs)
    return False


def _symbolic_count(start: Value, limit: Value, step: Value) -> int:
    for value in (start, limit, step):
        value.item()  # which refuses any other number of elements
    first, last, stride = (whole_numbers(value).item() for value in (start, limit, step))
    if not stride:
        raise ShapeError(f"there is no range from {first} to {last} by 0")
    return maximum(ceil_div(last - first, stride) if stride > 0 else ceil_div(first - last, -stride), 0)


def count_up(start: int, stop: int) -> Value:
    """Make a list of the int64 numbers from `start` up to, but not including, `stop`."""
    return apply(Range(), *(constant(number, INT64) for number in (start, stop, 1)))
