"""Conversion between floats and integers, by scales and zero points that are inputs."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from micrort.ir.dim import ShapeError, agree, axis_of, broadcast_to, ceil_div, with_size
from micrort.ir.dtypes import FLOAT32, INT32, UINT8, Array, DType, is_8_bit, is_half
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value, constant
from micrort.ir.limits import count_folded
from micrort.ir.op import ShapePreserving, apply
from micrort.ir.quantization import QuantParams
from micrort.ops.math.elementwise import add, binary, cast, div, mul, rounded_to, sub, unary, where
from micrort.ops.quantized.bytewise import Dequantize, Quantize, shift_of, shifted_to
from micrort.ops.quantized.narrow import BlockedParams
from micrort.ops.tensor.indexing import gather
from micrort.ops.tensor.reshaping import reshape


@frozen
class Conversion(ShapePreserving):
    """A conversion with one scale and zero point, or one for each index along an axis, or for each block of those."""

    axis: int = 1
    block: int = 0

    def spread(self, parameters: Value, x: Value) -> Value:
        """Shape scales or zero points to broadcast over `x`."""
        if parameters.size == 1:
            return reshape(parameters, ())
        if not self.block and parameters.rank > 1:  # one for each row or column of a batch of matrices
            broadcast_to(parameters.shape, x.shape, "a scale or zero point")
            return parameters
        axis = axis_of(self.axis, x.rank)
        if not self.block:
            agree(parameters.shape_of_rank(1)[0], x.shape[axis], "the numbers of scales and of channels")
            return reshape(parameters, (-1, *[1] * (x.rank - 1 - axis)))
        self.check_blocks(parameters, x)
        return gather(parameters, constant(np.arange(int(x.shape[axis])) // self.block), axis)

    def check_blocks(self, parameters: Value, x: Value) -> int:
        """Check that there is a scale or zero point for each block of `x`, and return the axis of the blocks."""
        axis = axis_of(self.axis, x.rank)
        if parameters.shape != with_size(x.shape, axis, ceil_div(int(x.shape[axis]), self.block)):
            raise ShapeError(f"scales of shape {parameters.shape} are not for blocks of {self.block} in {x.shape}")
        return axis


@frozen
class DequantizeLinear(Conversion):
    """Gives the float32 numbers that integers stand for."""

    def dtype(self, *inputs: Value) -> DType:
        return FLOAT32

    def decompose(self, x: Value, scale: Value, zero: Value) -> Value:
        if x.data is None and (quant := _per_tensor(scale, zero)):
            return apply(Dequantize(quant), shifted_to(x, UINT8))
        is_constant = all(value.data is not None for value in (x, scale, zero)) and x.dtype.itemsize <= INT32.itemsize
        if is_constant and self.block and scale.size > 1:
            axis = self.check_blocks(scale, x)
            zeros = zero.array.reshape(()) if zero.size == 1 else zero.array
            self.check_blocks(zero if zeros.ndim else scale, x)
            scales, zeros = np.broadcast_arrays(cast(scale, FLOAT32).array, zeros)
            return _dequantized_blocks(
                x.array, BlockedParams((), (), axis, block=self.block, scales=scales, zero_points=zeros)
            )
        scale, zero = self.spread(cast(scale, FLOAT32), x), self.spread(zero, x)
        if is_constant:
            return _dequantized_constant(x.array, scale.array, zero.array)
        return mul(sub(cast(x, FLOAT32), cast(zero, FLOAT32)), scale)


@frozen
class QuantizeLinear(Conversion):
    """Gives the nearest integers, in the type of the zero point."""

    precision: DType = FLOAT32  # of the division
    bits: int | None = None  # if the integers have fewer than the type that holds them

    def dtype(self, *inputs: Value) -> DType:
        return inputs[2].dtype

    def decompose(self, x: Value, scale: Value, zero: Value) -> Value:
        x, dtype = cast(x, FLOAT32), zero.dtype
        if is_half(self.precision):
            x, scale = rounded_to(x, self.precision), rounded_to(scale, self.precision)
            # The product of two 16-bit floats is exact in float32, so quantizing it gives the rounded quotient back.
            divisor = self.spread(scale, x)
            x = mul(rounded_to(div(x, divisor), self.precision), divisor)
        if not self.bits and (quant := _per_tensor(scale, zero)):
            return shifted_to(apply(Quantize(quant), x), dtype)
        scale, zero = self.spread(cast(scale, FLOAT32), x), self.spread(cast(zero, FLOAT32), x)
        y = add(unary("round", div(x, scale)), zero)
        if is_8_bit(dtype) and not self.bits:
            return shifted_to(saturated(y, shift_of(dtype)), dtype)
        spare_bits = 8 * dtype.itemsize - self.bits if self.bits else 0
        low, high = np.iinfo(dtype).min >> spare_bits, np.iinfo(dtype).max >> spare_bits
        y = where(binary("equal", y, y), unary("clip", y, low, high), low)
        return shifted_to(saturated(y, shift_of(dtype)), dtype) if is_8_bit(dtype) else cast(y, dtype)


def saturated(x: Value, shift: int) -> Value:
    """Round, shift and clip to uint8."""
    return apply(Quantize(QuantParams.per_tensor(1.0, shift)), x)


def _per_tensor(scale: Value, zero: Value) -> QuantParams | None:
    """Return the parameters for uint8, if one known pair holds for a whole 8-bit tensor."""
    if not is_8_bit(zero.dtype) or any(value.data is None or value.size != 1 for value in (scale, zero)):
        return None
    if not 0 < scale.item() < np.inf:
        return None
    return QuantParams.per_tensor(float(scale.item()), int(zero.item()) + shift_of(zero.dtype))


def _dequantized_constant(stored: Array, scale: Array, zero: Array) -> Value:
    """Fold the conversion. Unless its parameters vary along several axes, the result remembers its integers."""
    count_folded(stored.size * FLOAT32.itemsize)
    scale, zero = np.array(scale, ndmin=stored.ndim), np.array(zero, INT32, ndmin=stored.ndim)
    if scale.shape != zero.shape:
        scale, zero = np.broadcast_arrays(scale, zero)
    elements = np.asarray((stored - zero if zero.any() else stored).astype(FLOAT32))
    elements *= scale
    result = constant(elements)
    axes = [axis for axis, size in enumerate(scale.shape) if size != 1]
    if len(axes) <= 1:
        quant = QuantParams(tuple(scale.ravel().tolist()), tuple(zero.ravel().tolist()), *axes)
        result.dequantized_from = replace(constant(stored), quant=quant)
    return result


def _dequantized_blocks(stored: Array, quant: BlockedParams) -> Value:
    """Fold a conversion in blocks. The result remembers its integers."""
    count_folded(stored.size * FLOAT32.itemsize)
    assert quant.axis is not None
    blocks = np.arange(stored.shape[quant.axis]) // quant.block
    elements = stored.astype(FLOAT32)
    if quant.zero_points.any():
        elements -= quant.zero_points.take(blocks, quant.axis)
    elements *= quant.scales.take(blocks, quant.axis)
    result = constant(elements)
    result.dequantized_from = replace(constant(stored), quant=quant)
    return result
