"""Conversion between floats and integer codes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from micrort.dtypes import FLOAT32, INT8, INT32, UINT8, DType, is_floating, is_half
from micrort.errors import ModelError, UnsupportedError
from micrort.graph import ABSENT, Node, constant
from micrort.ops.base import Op, apply, compose
from micrort.ops.codes import Dequantize, Dequantized, Quantize, is_codes, shifted_to
from micrort.ops.elementwise import add, binary, cast, div, mul, precise, sub, unary, where
from micrort.ops.indexing import gather
from micrort.ops.reading import Call, need_floats, need_same_type, reads
from micrort.ops.reduce import reduce_over
from micrort.ops.reshaping import reshape
from micrort.shapes import Shape, ShapeError, agree, axis_of, broadcast_to, ceil_div, with_size


def spread(values: Node, x: Node, axis: int, block: int = 0) -> Node:
    """A scale or zero point in a shape that broadcasts over `x`."""
    if values.size == 1:
        return reshape(values, ())
    if not block and values.rank > 1:  # one for each row or column of a batch of matrices
        broadcast_to(values.shape, x.shape, "a scale or zero point")
        return values
    axis = axis_of(axis, x.rank)
    if not block:
        agree(values.shape_of_rank(1)[0], x.shape[axis], "the numbers of scales and of channels")
        return reshape(values, (-1, *[1] * (x.rank - 1 - axis)))
    length = int(x.shape[axis])
    if values.shape != with_size(x.shape, axis, ceil_div(length, block)):
        raise ShapeError(f"scales of shape {values.shape} are not for blocks of {block} in {x.shape}")
    return gather(values, constant(np.arange(length) // block), axis)


def plain_coding(scale: Node, zero: Node, dtype: DType) -> tuple[float, int] | None:
    """The scale and the zero point as uint8, if one known pair holds for a whole tensor of 8-bit codes."""
    if not is_codes(dtype) or any(node.data is None or node.size != 1 for node in (scale, zero)):
        return None
    return (float(scale.item()), int(zero.item()) + 128 * (dtype == INT8)) if 0 < scale.item() < np.inf else None


def dequantize(x: Node, scale: Node, zero: Node = ABSENT, axis: int = 1, block: int = 0) -> Node:
    need_floats(scale)
    need_same_type(x, zero)
    if is_floating(x.dtype):
        raise UnsupportedError(f"type {x.dtype}")
    if x.data is None and (coding := plain_coding(scale, zero, x.dtype)):
        return apply(Dequantize(*coding), shifted_to(x, UINT8))

    def expand(x: Node, scale: Node, zero: Node) -> Node:
        scale, zero = spread(cast(scale, FLOAT32), x, axis, block), spread(zero, x, axis, block)
        if x.data is not None and scale.data is not None and zero.data is not None and x.dtype.itemsize <= 4:
            return Dequantized.of(x.data, scale.data, zero.data)
        return mul(sub(cast(x, FLOAT32), cast(zero, FLOAT32)), scale)

    return compose(expand, x, scale, zero or constant(0, x.dtype), result_type=FLOAT32, keeps_shape=True)


def quantize(x: Node, scale: Node, zero: Node, axis: int = 1, block: int = 0) -> Node:
    """To the type of the zero point."""
    need_floats(scale)
    dtype = zero.dtype
    if dtype.kind not in "iu":
        raise UnsupportedError(f"type {dtype}")
    if coding := plain_coding(scale, zero, dtype):
        return shifted_to(apply(Quantize(*coding), cast(x, FLOAT32)), dtype)

    def expand(x: Node, scale: Node, zero: Node) -> Node:
        y = add(unary("round", div(x, spread(scale, x, axis, block))), spread(zero, x, axis, block))
        if is_codes(dtype):
            return shifted_to(apply(Quantize(1.0, 128 * (dtype == INT8)), y), dtype)
        return cast(unary("clip", y, np.iinfo(dtype).min, np.iinfo(dtype).max), dtype)

    return compose(expand, *(cast(node, FLOAT32) for node in (x, scale, zero)), result_type=dtype, keeps_shape=True)


@dataclass(frozen=True)
class RoundQuotient(Op):
    """Adjusts x so that its quotient by the scale is the one that a 16-bit division gives.

    The product of two 16-bit floats is exact in float32, so quantizing the result gets that quotient back.
    """

    precision: DType
    axis: int
    block: int

    keeps_axes = True

    def shape(self, x: Node, scale: Node) -> Shape:
        return x.shape

    def simplify(self, x: Node, scale: Node) -> Node:
        scale = spread(scale, x, self.axis, self.block)
        return mul(precise(cast(div(x, scale), self.precision)), scale)


def read_axis_and_block(call: Call) -> tuple[int, int]:
    if (block := call.get("block_size", 0)) < 0:
        raise ModelError(f"block_size is {block}")
    return call.get("axis", 1), block


@reads("DequantizeLinear")
@reads("DequantizeLinear", domain="com.microsoft")
def read_dequantize(call: Call, x: Node, scale: Node, zero: Node = ABSENT) -> Node:
    """From int8, uint8 and int32; constants may also have 16 bits."""
    wanted = call.get("output_dtype", 0)
    y = dequantize(x, scale, zero, *read_axis_and_block(call))
    return cast(y, call.element_type(wanted) if wanted else scale.dtype)


@reads("QuantizeLinear")
@reads("QuantizeLinear", domain="com.microsoft")
def read_quantize(call: Call, x: Node, scale: Node, zero: Node = ABSENT) -> Node:
    """To int8 and uint8. NaN becomes the lowest code."""
    if x.dtype != INT32:
        need_floats(x)
    chosen = call.choice("precision", 0, 1, 10, 16)  # the scale's type, float32, float16, bfloat16
    precision = call.element_type(chosen) if chosen else scale.dtype
    call.ignore("saturate")  # It concerns 8-bit floats alone.
    wanted = call.get("output_dtype", 0)
    zero = zero or constant(0, call.element_type(wanted) if wanted else UINT8)
    if wanted and call.element_type(wanted) != zero.dtype:
        raise ModelError(f"output_dtype is {call.element_type(wanted)}, but the zero point is {zero.dtype}")
    axis, block = read_axis_and_block(call)
    if is_half(precision):
        need_floats(scale)
        x, scale = precise(cast(x, precision)), precise(cast(scale, precision))
        x = apply(RoundQuotient(precision, axis, block), x, scale)
    return quantize(x, scale, zero, axis, block)


@reads("DynamicQuantizeLinear")
def read_dynamic_quantize(call: Call, x: Node) -> list[Node]:
    """As in ONNX Runtime, a tensor of zeros gets a scale of 1."""
    need_floats(x)

    def extreme(function: str) -> Node:
        found = compose(lambda x: reduce_over(function, x, range(x.rank)), x)
        return binary(function, reshape(found, ()), 0)

    low, high = extreme("min"), extreme("max")
    scale = where(binary("less", low, high), div(sub(high, low), 255), 1)
    zero = apply(Quantize(1.0, 0), div(unary("neg", low), scale))
    return [quantize(x, scale, zero), scale, zero]
