"""The product with weights that ONNX Runtime's quantizer has packed in blocks."""

from __future__ import annotations

import numpy as np

from micrort.errors import UnsupportedError
from micrort.ir.dim import Shape, ShapeError, ceil_div
from micrort.ir.dtypes import FLOAT32, UINT8, Array
from micrort.ir.frozen import frozen
from micrort.ir.graph import ABSENT, Value, constant
from micrort.ir.limits import count_folded
from micrort.ir.op import Composite, apply
from micrort.ops.nn.matmul import AnyMatMul, MatMul
from micrort.ops.placeholder import Placeholder
from micrort.ops.quantized.dynamic_range import product_shape
from micrort.ops.quantized.narrow import NarrowWeights, split_fields
from micrort.ops.tensor.reshaping import squeeze, unsqueeze


@frozen
class MatMulNBits(Placeholder):
    """The product of floats and constant weights [channels, blocks, bytes], with a scale and zero point for each block.

    Zero points of type uint8 are packed as the weights are. Absent ones are in the middle of the range.
    """

    depth: int
    channels: int
    bits: int
    block: int

    def infer(self, x: Value, w: Value, scales: Value, zeros: Value) -> Shape:
        blocks = ceil_div(self.depth, self.block)
        zero_count = ceil_div(blocks * self.bits, 8) if zeros.dtype == UINT8 else blocks
        sizes = {"weights": (w, blocks * self.block * self.bits // 8), "scales": (scales, blocks)}
        for name, (value, count) in (sizes | {"zero points": (zeros, zero_count)}).items():
            if value.data is None:
                raise UnsupportedError(f"{name} that are not constant")
            if value and value.size != self.channels * count:
                raise ShapeError(f"{name} of shape {value.shape} are not {count} for each of {self.channels} channels")
        return product_shape(x, self.depth, self.channels)

    def spelled(self, x: Value, w: Value, scales: Value, zeros: Value) -> Value:
        weights = self._weights(w.array, scales.array, zeros.array if zeros else None)
        if x.data is not None or not weights.suits_the_engine:
            count_folded(self.depth * self.channels * FLOAT32.itemsize)
            return apply(AnyMatMul(), x, constant(weights.dequantized().T))
        op, packed = weights.packed_for(MatMul(), (self.depth, self.channels))
        return apply(OfAnyRank(op), x, packed)

    def _weights(self, w: Array, scales: Array, zeros: Array | None) -> NarrowWeights:
        rows, scales = w.reshape(self.channels, -1), scales.reshape(self.channels, -1)
        if zeros is None:
            zeros = np.broadcast_to(np.uint8(1 << (self.bits - 1)), scales.shape)
        elif zeros.dtype == UINT8:
            zeros = split_fields(zeros.reshape(self.channels, -1), self.bits)[:, : scales.shape[1]]
        if self.bits == 2:  # The engine has no narrower layout than 4 bits.
            values = split_fields(rows, 2)
            rows = values[:, 0::2] | values[:, 1::2] << 4
        return NarrowWeights(rows, max(self.bits, 4), self.depth, self.block, scales, zeros.reshape(scales.shape))


@frozen
class OfAnyRank(Composite):
    """A product with packed weights, whose other operand may be a vector."""

    product: MatMul

    def decompose(self, x: Value, packed: Value) -> Value:
        if x.rank == 1:
            return squeeze(self.decompose(unsqueeze(x, 0), packed), 0)
        return apply(self.product, x, packed, ABSENT, ABSENT)
