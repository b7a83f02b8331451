"""Activations that shrink their input, or that gate another."""

from __future__ import annotations

from micrort.ir.dim import broadcast_to
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value
from micrort.ir.op import ShapePreserving, apply
from micrort.ops.math.elementwise import Unary, add, binary, in_floats, mul, sub, where
from micrort.ops.tensor.axes import matching


@frozen
class Shrink(ShapePreserving):
    """Makes the elements within a threshold of zero zero, and moves the others towards it by a bias."""

    threshold: float
    bias: float

    def decompose(self, x: Value) -> Value:
        return in_floats(self._shrunk, x)

    def _shrunk(self, x: Value) -> Value:
        upper = where(binary("less", self.threshold, x), sub(x, self.bias), 0)
        return where(binary("less", x, -self.threshold), add(x, self.bias), upper)


@frozen
class GatedLinearUnit(ShapePreserving):
    """Multiplies the activation of its first input by its second, which has the same shape."""

    activation: Unary

    def decompose(self, gate: Value, x: Value) -> Value:
        x = matching(x, gate, max(x.rank, gate.rank), "the sizes of the gate and of what it gates")
        return mul(apply(self.activation, gate), x)


@frozen
class BiasedActivation(ShapePreserving):
    """Adds a bias along the last axis, if there is one, and applies an activation."""

    activation: Unary

    def decompose(self, x: Value, bias: Value) -> Value:
        if bias:
            broadcast_to(bias.shape_of_rank(1), x.shape, "the bias")
        return apply(self.activation, add(x, bias) if bias else x)
