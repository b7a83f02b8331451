"""Readers of the conversions between floats and integers, and of the products of integers."""

from __future__ import annotations

from collections.abc import Sequence

from micrort.errors import ModelError, UnsupportedError
from micrort.frontend.ops.windows import read_groups, read_window
from micrort.frontend.reader import MICROSOFT, Call, Tensor, need_floats, reads
from micrort.frontend.tensors import FOUR_BIT_TYPES, element_type
from micrort.ir.dtypes import FLOAT32, INT8, INT32, UINT8, DType, is_8_bit, is_floating, is_half, name_of
from micrort.ir.graph import ABSENT, Value, constant
from micrort.ir.op import apply, apply_all
from micrort.ops.math.elementwise import cast
from micrort.ops.quantized.conversion import DequantizeLinear, QuantizeLinear
from micrort.ops.quantized.dynamic_range import DynamicQuantize
from micrort.ops.quantized.integer import ConvInteger, MatMulInteger
from micrort.ops.tensor.indexing import Gather, GatherAlongAxis


def dequantize(x: Value, scale: Value, zero: Value = ABSENT, axis: int = 1, block: int = 0) -> Value:
    """Check the types of a conversion to float32, and apply it."""
    need_floats(scale)
    if is_floating(x.dtype):
        raise UnsupportedError(f"type {x.dtype}")
    x = in_bytes(x)
    return apply(DequantizeLinear(axis, block), x, scale, _zero_point(x, in_bytes(zero)))


def in_bytes(x: Value) -> Value:
    """Return a constant of 4-bit integers, or what is gathered from one, in 8 bits. Any other stays as it is."""
    if name_of(x.dtype) not in FOUR_BIT_TYPES:
        return x
    if isinstance(x.op, Gather | GatherAlongAxis) and x.inputs[0].data is not None:
        return apply(x.op, in_bytes(x.inputs[0]), *x.inputs[1:])
    return cast(x, UINT8 if name_of(x.dtype) == "uint4" else INT8)


def dequantized_tensor(y: Value, declared: DType) -> Tensor:
    """Declare a conversion's type. Weights are not rounded to 16 bits, since their integers could then not be kept."""
    return (
        Tensor(y, declared) if y.dequantized_from and y.rank > 1 and is_half(declared) else Tensor.of(cast(y, declared))
    )


def quantize(x: Value, scale: Value, zero: Value, axis: int = 1, block: int = 0, precision: DType = FLOAT32) -> Value:
    """Check the types of a conversion to the zero point's type, and apply it."""
    need_floats(scale)
    bits, zero = 4 if name_of(zero.dtype) in FOUR_BIT_TYPES else None, in_bytes(zero)
    if zero.dtype.kind not in "iu":
        raise UnsupportedError(f"type {zero.dtype}")
    return apply(QuantizeLinear(axis, block, precision, bits), x, scale, zero)


@reads("DequantizeLinear")
@reads("DequantizeLinear", domain=MICROSOFT)
def read_dequantize(call: Call, x: Value, scale: Value, zero: Value = ABSENT) -> Tensor:
    """It takes integers of 4, 8, 16 and 32 bits. A model's inputs cannot have 4."""
    wanted = call.get("output_dtype", 0)
    y = dequantize(x, scale, zero, *_read_axis_and_block(call))
    return dequantized_tensor(y, element_type(wanted) if wanted else call.declared(1))


@reads("QuantizeLinear")
@reads("QuantizeLinear", domain=MICROSOFT)
def read_quantize(call: Call, x: Value, scale: Value, zero: Value = ABSENT) -> Tensor:
    """It gives integers of 4, 8 or 16 bits. A model's outputs cannot have 4. NaN becomes the lowest value."""
    if x.dtype != INT32:
        need_floats(x)
    call.ignore("saturate")  # It concerns 8-bit floats alone.
    chosen = call.choice("precision", 0, 1, 10, 16)  # the scale's type, float32, float16, bfloat16
    wanted = call.get("output_dtype", 0)
    zero = zero or constant(0, element_type(wanted) if wanted else UINT8)
    if wanted and element_type(wanted) != zero.dtype:
        raise ModelError(f"output_dtype is {element_type(wanted)}, but the zero point is {zero.dtype}")
    axis, block = _read_axis_and_block(call)
    precision = element_type(chosen) if chosen else call.declared(1)
    return Tensor(quantize(x, scale, zero, axis, block, precision), zero.dtype)


@reads("DynamicQuantizeLinear")
def read_dynamic_quantize(call: Call, x: Value) -> Sequence[Value]:
    """As in ONNX Runtime, a tensor of zeros gets a scale of 1."""
    need_floats(x)
    return apply_all(DynamicQuantize(), x)


@reads("ConvInteger")
def read_conv_integer(call: Call, x: Value, w: Value, x_zero: Value = ABSENT, w_zero: Value = ABSENT) -> Value:
    """It takes up to two spatial dimensions."""
    _need_8_bits(x, w)
    op = ConvInteger(read_window(call), read_groups(call))
    return apply(op, x, w, _zero_point(x, x_zero), _zero_point(w, w_zero))


@reads("MatMulInteger")
def read_matmul_integer(call: Call, x: Value, w: Value, x_zero: Value = ABSENT, w_zero: Value = ABSENT) -> Value:
    """It is slow with a batch of right-hand matrices, or with a zero point for each row."""
    _need_8_bits(x, w)
    return apply(MatMulInteger(), x, w, _zero_point(x, x_zero), _zero_point(w, w_zero))


def _read_axis_and_block(call: Call) -> tuple[int, int]:
    if (block := call.get("block_size", 0)) < 0:
        raise ModelError(f"block_size is {block}")
    return call.get("axis", 1), block


def _need_8_bits(*values: Value) -> None:
    for value in values:
        if not is_8_bit(value.dtype):
            raise UnsupportedError(f"type {value.dtype}")


def _zero_point(x: Value, zero: Value) -> Value:
    """Check a zero point against its tensor. One that is left out is 0."""
    if zero and zero.dtype != x.dtype:
        raise ModelError(f"its inputs differ in type: {x.dtype}, {zero.dtype}")
    return zero or constant(0, x.dtype)
