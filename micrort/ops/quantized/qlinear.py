"""The operators that take integers with their scales. Each is its float operator between conversions.

That is how the QDQ form spells them, so the pass `fuse_qdq` finds the integer kernels for both.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from micrort.host.tuples import NamedTuple
from micrort.ir.dtypes import FLOAT32, DType
from micrort.ir.frozen import frozen
from micrort.ir.graph import ABSENT, Value, constant
from micrort.ir.op import Composite, Op, apply
from micrort.ops.math.elementwise import cast, mul
from micrort.ops.nn.gemm import Gemm
from micrort.ops.nn.matmul import AnyMatMul
from micrort.ops.quantized.conversion import DequantizeLinear, QuantizeLinear
from micrort.ops.tensor.movement import concat
from micrort.ops.tensor.reshaping import reshape
from micrort.ops.tensor.views import MoveAxis, transpose


class Operand(NamedTuple):
    """A quantized tensor."""

    values: Value
    scale: Value
    zero: Value

    def real(self, axis: int = 1) -> Value:
        """Dequantize it, along this axis if it has several scales."""
        return apply(DequantizeLinear(axis), *self)


class QLinear(Composite):
    """Its inputs are the result's scale and zero point, a bias, and then the three values of each operand.

    If the result has no scale, it stays in floats.
    """

    result_axis: ClassVar[int] = 1  # along which the result may have several scales

    def dtype(self, *inputs: Value) -> DType:
        scale, zero = inputs[:2]
        return zero.dtype if scale else FLOAT32

    def real_result(self, operands: Sequence[Operand], bias: Value) -> Value:
        """Return the result in floats."""
        raise NotImplementedError

    def decompose(self, scale: Value, zero: Value, bias: Value, *parts: Value) -> Value:
        operands = list(map(Operand, parts[0::3], parts[1::3], parts[2::3]))
        y = self.real_result(operands, bias)
        return apply(QuantizeLinear(self.result_axis), y, scale, zero) if scale else y


@frozen
class QLinearOp(QLinear):
    """Any operator that takes its operands as they are. With `channels_last`, their last axis is its second."""

    inner: Op
    channels_last: bool = False

    def real_result(self, operands: Sequence[Operand], bias: Value) -> Value:
        inputs = [operand.real() for operand in operands]
        if not self.channels_last:
            return apply(self.inner, *inputs)
        y = apply(self.inner, *(apply(MoveAxis(-1, 1), x) for x in inputs))
        return apply(MoveAxis(1, -1), y)


@frozen
class QLinearConcat(QLinear):
    """Joins quantized tensors along one axis."""

    axis: int

    def real_result(self, operands: Sequence[Operand], bias: Value) -> Value:
        return concat([operand.real() for operand in operands], self.axis)


@frozen
class QLinearConv(QLinear):
    """A convolution, whose weights may have a scale for each output channel."""

    conv: Op

    def real_result(self, operands: Sequence[Operand], bias: Value) -> Value:
        x, w = operands
        return apply(self.conv, x.real(), w.real(axis=0), _real_bias(bias, x, w))


@frozen
class QLinearMatMul(QLinear):
    """A matrix product, which may have a scale for each row of `x` and of the result, and for each column of `w`."""

    result_axis = -2

    def real_result(self, operands: Sequence[Operand], bias: Value) -> Value:
        x, w = operands
        return apply(AnyMatMul(), x.real(axis=-2), w.real(axis=-1))


@frozen
class QLinearGemm(QLinear):
    """alpha · (x w + bias), perhaps with `x` or `w` transposed. It may have a scale for each column."""

    alpha: float
    transposes_x: bool
    transposes_w: bool

    def real_result(self, operands: Sequence[Operand], bias: Value) -> Value:
        x, w = operands
        x = x._replace(scale=mul(x.scale, self.alpha))  # which scales the bias as well
        if self.transposes_w:
            w = w._replace(values=transpose(w.values, (1, 0)))
        return apply(Gemm(transposes_x=self.transposes_x), x.real(), w.real(), _real_bias(bias, x, w))


def _real_bias(bias: Value, x: Operand, w: Operand) -> Value:
    """Dequantize a bias, whose scale is the product of those of the input and the weights."""
    if not bias:
        return ABSENT
    x_scale, w_scale = (reshape(cast(operand.scale, FLOAT32), (-1,)) for operand in (x, w))
    return Operand(bias, mul(x_scale, w_scale), constant(0, bias.dtype)).real(axis=-1)
