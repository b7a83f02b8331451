"""Operators whose results are known while planning, and so never become steps."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from micrort.dtypes import FLOAT32, INT64, Array, DType, is_floating
from micrort.errors import ModelError, UnsupportedError
from micrort.graph import Node, constant, integers
from micrort.ops.base import Op, apply
from micrort.ops.reading import Call, need_integers, need_numbers, need_same_type, reads
from micrort.ops.views import Expand
from micrort.shapes import Shape, ShapeError, ceil_div, free


@dataclass(frozen=True)
class ShapeOf(Op):
    start: int = 0
    stop: int | None = None

    reads_data = False

    def dtype(self, *inputs: Node) -> DType:
        return INT64

    def shape(self, x: Node) -> Shape:
        return (len(x.shape[self.start : self.stop]),)

    def simplify(self, x: Node) -> Node:
        return integers(x.shape[self.start : self.stop])


@dataclass(frozen=True)
class SizeOf(Op):
    reads_data = False

    def dtype(self, *inputs: Node) -> DType:
        return INT64

    def shape(self, x: Node) -> Shape:
        return ()

    def simplify(self, x: Node) -> Node:
        return constant(int(x.size), INT64)


@dataclass(frozen=True)
class Range(Op):
    static_inputs = (0, 1, 2)

    def shape(self, start: Node, limit: Node, step: Node) -> Shape:
        if any(node.data is None for node in (start, limit, step)):
            return (free(),)
        if not step.item() or not math.isfinite(count := (limit.item() - start.item()) / step.item()):
            raise ShapeError(f"there is no range from {start.item()} to {limit.item()} by {step.item()}")
        if not is_floating(start.dtype):
            count = ceil_div(limit.item() - start.item(), step.item())
        return (max(math.ceil(count), 0),)

    def compute(self, start: Array, limit: Array, step: Array) -> Array:
        (count,) = self.shape(constant(start), constant(limit), constant(step))
        return start.item() + np.arange(count, dtype=np.float64 if is_floating(start.dtype) else np.int64) * step.item()  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Select(Op):
    """One result of an If. Both branches are in the graph, and only the one that is taken is ever planned."""

    static_inputs = (0,)

    def dtype(self, *inputs: Node) -> DType:
        branches = inputs[1:]
        return next((node for node in branches if node.known_shape is not None), branches[0]).dtype

    def shape(self, condition: Node, then: Node, otherwise: Node) -> Shape:
        if then.dtype != otherwise.dtype and then.known_shape is not None and otherwise.known_shape is not None:
            raise ModelError(f"its branches give {then.dtype} and {otherwise.dtype}")
        return (then if condition.item() else otherwise).shape

    def simplify(self, condition: Node, then: Node, otherwise: Node) -> Node:
        return then if condition.item() else otherwise


def count_up(start: int, stop: int) -> Node:
    return apply(Range(), *(constant(number, INT64) for number in (start, stop, 1)))


@reads("Constant")
def read_constant(call: Call) -> Node:
    """Not strings."""
    forms: dict[str, Callable[[str], Node]] = {
        "value": lambda name: constant(call.require(name, np.ndarray)),
        "sparse_value": lambda name: constant(call.require(name, np.ndarray)),
        "value_float": lambda name: constant(call.require(name, float), FLOAT32),
        "value_floats": lambda name: constant(call.floats(name), FLOAT32),
        "value_int": lambda name: constant(call.require(name, int), INT64),
        "value_ints": lambda name: integers(call.ints(name)),
    }
    for name, read in forms.items():
        if name in call.unread:
            return read(name)
    if not call.unread:
        raise ModelError("it has no value")
    raise UnsupportedError(f'attribute "{next(iter(call.unread))}"')


@reads("ConstantOfShape")
def read_constant_of_shape(call: Call, shape: Node) -> Node:
    need_integers(shape)
    value = constant(call.get("value", np.zeros(1, np.float32)))
    return apply(Expand(), constant(value.item(), value.dtype), shape)


@reads("Shape")
def read_shape(call: Call, x: Node) -> Node:
    return apply(ShapeOf(call.get("start", 0), call.optional("end", int)), x)


@reads("Size")
def read_size(call: Call, x: Node) -> Node:
    return apply(SizeOf(), x)


@reads("Range")
def read_range(call: Call, start: Node, limit: Node, step: Node) -> Node:
    """Its inputs must be known while planning."""
    call.ignore("stash_type")
    need_numbers(start)
    need_same_type(start, limit, step)
    return apply(Range(), start, limit, step)
