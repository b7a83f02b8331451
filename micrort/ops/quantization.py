"""Conversion between floats and 8-bit codes."""

from __future__ import annotations

import numpy as np

from micrort.dtypes import FLOAT32, is_floating
from micrort.errors import UnsupportedError
from micrort.graph import ABSENT, Node
from micrort.ops.base import compose
from micrort.ops.elementwise import add, cast, div, mul, sub, unary
from micrort.ops.reading import Call, reads
from micrort.ops.views import reshape
from micrort.shapes import agree, axis_of


def along(values: Node, x: Node, axis: int) -> Node:
    """A scale or zero point, as float32 that broadcasts over `x`."""
    values = cast(values, FLOAT32)
    if values.size == 1:
        return reshape(values, ())
    axis = axis_of(axis, x.rank)
    agree(values.shape_of_rank(1)[0], x.shape[axis], "the numbers of scales and of channels")
    return reshape(values, (-1, *[1] * (x.rank - 1 - axis)))


@reads("DequantizeLinear")
def read_dequantize(call: Call, x: Node, scale: Node, zero_point: Node = ABSENT) -> Node:
    """By tensor or by axis, not by block."""
    call.choice("block_size", 0)
    axis, wanted = call.get("axis", 1), call.get("output_dtype", 0)
    if is_floating(x.dtype):
        raise UnsupportedError(f"type {x.dtype}")

    def expand(x: Node, scale: Node, zero_point: Node) -> Node:
        return mul(sub(x, along(zero_point, x, axis)) if zero_point else x, along(scale, x, axis))

    y = compose(expand, cast(x, FLOAT32), scale, zero_point, keeps_shape=True)
    return cast(y, call.element_type(wanted) if wanted else scale.dtype)


@reads("QuantizeLinear")
def read_quantize(call: Call, x: Node, scale: Node, zero_point: Node = ABSENT) -> Node:
    """By tensor or by axis, not by block."""
    call.choice("block_size", 0)
    call.choice("precision", 0, 1)
    call.ignore("saturate")  # It concerns 8-bit floats alone.
    axis, wanted = call.get("axis", 1), call.get("output_dtype", 0)
    dtype = zero_point.dtype if zero_point else call.element_type(wanted) if wanted else np.dtype(np.uint8)
    if dtype.kind not in "iu":
        raise UnsupportedError(f"type {dtype}")

    def expand(x: Node, scale: Node, zero_point: Node) -> Node:
        y = unary("round", div(x, along(scale, x, axis)))
        return add(y, along(zero_point, x, axis)) if zero_point else y

    y = compose(expand, cast(x, FLOAT32), scale, zero_point, keeps_shape=True)
    return cast(unary("clip", y, np.iinfo(dtype).min, np.iinfo(dtype).max), dtype)
