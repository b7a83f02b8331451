"""Layers that a file has fused already. They are taken apart, and the pass `fuse_epilogues` fuses them its own way."""

from __future__ import annotations

from micrort.ir.frozen import frozen
from micrort.ir.graph import Value
from micrort.ir.op import Composite, Op, apply
from micrort.ops.math.elementwise import Unary, add


@frozen
class FusedLayer(Composite):
    """A convolution or matrix product, then perhaps the sum with a residual, and then perhaps an activation."""

    layer: Op
    activation: Unary | None

    def decompose(self, x: Value, w: Value, bias: Value, residual: Value) -> Value:
        y = apply(self.layer, x, w, bias)
        y = add(y, residual) if residual else y
        return apply(self.activation, y) if self.activation else y
