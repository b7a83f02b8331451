"""Conversion between floats and integers, by scales and zero points that are inputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from micrort.ir.dim import ShapeError, agree, axis_of, broadcast_to, ceil_div, with_size
from micrort.ir.dtypes import FLOAT32, INT32, UINT8, Array, DType, is_half
from micrort.ir.graph import ABSENT, Value, constant
from micrort.ir.limits import count_folded
from micrort.ir.op import Composite, ShapePreserving, apply
from micrort.ir.quantization import QuantParams
from micrort.ops.math.elementwise import add, binary, cast, div, mul, rounded_to, sub, unary, where
from micrort.ops.math.reduce import Reduction
from micrort.ops.quantized.bytewise import MAX_UINT8, Dequantize, Quantize, is_8_bit, shift_of, shifted_to
from micrort.ops.tensor.indexing import gather
from micrort.ops.tensor.reshaping import reshape


@dataclass(frozen=True)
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
        length = int(x.shape[axis])
        if parameters.shape != with_size(x.shape, axis, ceil_div(length, self.block)):
            raise ShapeError(f"scales of shape {parameters.shape} are not for blocks of {self.block} in {x.shape}")
        return gather(parameters, constant(np.arange(length) // self.block), axis)


@dataclass(frozen=True)
class DequantizeLinear(Conversion):
    """Gives the float32 numbers that integers stand for."""

    def dtype(self, *inputs: Value) -> DType:
        return FLOAT32

    def decompose(self, x: Value, scale: Value, zero: Value) -> Value:
        if x.data is None and (quant := _per_tensor(scale, zero)):
            return apply(Dequantize(quant), shifted_to(x, UINT8))
        scale, zero = self.spread(cast(scale, FLOAT32), x), self.spread(zero, x)
        if all(value.data is not None for value in (x, scale, zero)) and x.dtype.itemsize <= INT32.itemsize:
            return _dequantized_constant(x.array, scale.array, zero.array)
        return mul(sub(cast(x, FLOAT32), cast(zero, FLOAT32)), scale)


@dataclass(frozen=True)
class QuantizeLinear(Conversion):
    """Gives the nearest integers, in the type of the zero point."""

    precision: DType = FLOAT32  # of the division

    def dtype(self, *inputs: Value) -> DType:
        return inputs[2].dtype

    def decompose(self, x: Value, scale: Value, zero: Value) -> Value:
        x, dtype = cast(x, FLOAT32), zero.dtype
        if is_half(self.precision):
            x, scale = rounded_to(x, self.precision), rounded_to(scale, self.precision)
            # The product of two 16-bit floats is exact in float32, so quantizing it gives the rounded quotient back.
            divisor = self.spread(scale, x)
            x = mul(rounded_to(div(x, divisor), self.precision), divisor)
        if quant := _per_tensor(scale, zero):
            return shifted_to(apply(Quantize(quant), x), dtype)
        scale, zero = self.spread(cast(scale, FLOAT32), x), self.spread(cast(zero, FLOAT32), x)
        y = add(unary("round", div(x, scale)), zero)
        if is_8_bit(dtype):
            return shifted_to(_saturated(y, shift_of(dtype)), dtype)
        return cast(unary("clip", y, np.iinfo(dtype).min, np.iinfo(dtype).max), dtype)


@dataclass(frozen=True)
class DynamicQuantize(Composite):
    """Gives uint8 values that span its input and zero, with their scale and their zero point."""

    def dtypes(self, *inputs: Value) -> Sequence[DType]:
        return UINT8, inputs[0].dtype, UINT8

    def decompose(self, x: Value) -> Sequence[Value]:
        low, high = (self._extreme(function, x) for function in ("min", "max"))
        scale = where(binary("less", low, high), div(sub(high, low), MAX_UINT8), 1)
        zero = _saturated(div(unary("neg", low), scale), 0)
        return apply(QuantizeLinear(), x, scale, zero), scale, zero

    def _extreme(self, function: str, x: Value) -> Value:
        """Return the least or the greatest of all the elements and zero."""
        found = apply(Reduction(function, keep_axes=True, empty_means_all=True), x, ABSENT)
        return binary(function, reshape(found, ()), 0)


def _saturated(x: Value, shift: int) -> Value:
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
    scale, zero = np.broadcast_arrays(np.array(scale, ndmin=stored.ndim), np.array(zero, INT32, ndmin=stored.ndim))
    elements = np.asarray((stored - zero if zero.any() else stored).astype(FLOAT32))
    elements *= scale
    result = constant(elements)
    axes = [axis for axis, size in enumerate(scale.shape) if size != 1]
    if len(axes) <= 1:
        quant = QuantParams(tuple(scale.ravel().tolist()), tuple(zero.ravel().tolist()), *axes)
        result.dequantized_from = replace(constant(stored), quant=quant)
    return result
