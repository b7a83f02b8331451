"""Products of floats with quantized weights, as ONNX Runtime's dynamic quantization writes them."""

from __future__ import annotations

from micrort.ir.dim import broadcast_to
from micrort.ir.dtypes import FLOAT32, DType
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value
from micrort.ir.op import Composite, apply
from micrort.ops.math.elementwise import add, cast, mul
from micrort.ops.quantized.integer import MatMulInteger
from micrort.ops.tensor.reshaping import reshape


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
