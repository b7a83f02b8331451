"""Products of floats with quantized weights, as ONNX Runtime's dynamic quantization writes them."""

from __future__ import annotations

from micrort.ir.dim import ShapeError, broadcast_to
from micrort.ir.dtypes import FLOAT32, DType
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value
from micrort.ir.op import Composite, ShapePreserving, apply, apply_all
from micrort.ops.math.elementwise import add, cast, mul
from micrort.ops.quantized.conversion import DequantizeLinear
from micrort.ops.quantized.dynamic_range import DynamicQuantize
from micrort.ops.quantized.integer import MatMulInteger
from micrort.ops.tensor.reshaping import reshape, unsqueeze
from micrort.ops.tensor.views import transpose


@frozen
class ScaledIntegerMatMul(Composite):
    """Multiplies 8-bit integers less their zero points, scales the sums to floats, and adds a bias if there is one."""

    def dtype(self, *inputs: Value) -> DType:
        return FLOAT32

    def decompose(
        self, x: Value, w: Value, x_scale: Value, w_scale: Value, x_zero: Value, w_zero: Value, bias: Value
    ) -> Value:
        sums = apply(MatMulInteger(), x, w, x_zero, w_zero)
        scale = mul(*(reshape(own, ()) if own.size == 1 else own for own in (x_scale, w_scale)))
        broadcast_to(scale.shape, sums.shape, "the scale")
        broadcast_to(bias.shape, sums.shape, "the bias")
        y = mul(cast(sums, FLOAT32), scale)
        return add(y, bias) if bias else y


@frozen
class RoundToDynamicRange(ShapePreserving):
    """Rounds to the 256 levels that dynamic quantization would give its input."""

    def decompose(self, x: Value) -> Value:
        return apply(DequantizeLinear(), *apply_all(DynamicQuantize(), x))


@frozen
class RecurrentWeights(Composite):
    """Gives float weights [directions, gates, depth] for integers [directions, depth, gates].

    Each direction has one scale and zero point, or one for each of its gates' units.
    """

    def dtype(self, *inputs: Value) -> DType:
        return FLOAT32

    def decompose(self, w: Value, scale: Value, zero: Value) -> Value:
        if scale.shape != zero.shape or scale.shape not in (w.shape_of_rank(3)[:1], w.shape[::2]):
            raise ShapeError(f"scales {scale.shape} and zero points {zero.shape} don't fit weights {w.shape}")
        scale, zero = (unsqueeze(own, *range(own.rank, 3)) for own in (scale, zero))
        return apply(DequantizeLinear(), transpose(w, (0, 2, 1)), scale, zero)
