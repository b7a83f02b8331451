"""The matrix product of the types that the convolution's step doesn't take."""

from __future__ import annotations

import math

from micrort.ir.dim import Shape, agree, broadcast, is_same
from micrort.ir.dtypes import Array
from micrort.ir.frozen import by_keywords, frozen
from micrort.ir.graph import Value, constant
from micrort.ir.limits import count_work
from micrort.ir.op import Op
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.steps import ScanStep
from micrort.ops.lowering.views import View


@by_keywords
class ProductScanStep(ScanStep):
    """Running totals of the products of two operands."""

    operand_names = ("y", "x", "factors")

    factors: View


@frozen
class ScannedMatMul(Op):
    """The product of float64, or of integers of 32 or 64 bits, with at least two axes each."""

    def infer(self, x: Value, w: Value) -> Shape:
        agree(x.shape[-1], w.shape[-2], f"the inner sizes of {x.shape} and {w.shape}")
        return *broadcast(x.shape[:-2], w.shape[:-2]), x.shape[-2], w.shape[-1]

    def compute(self, x: Array, w: Array) -> Array:
        count_work(math.prod(self.infer(constant(x), constant(w))) * x.shape[-1])
        return x @ w

    def lower(self, b: Builder, y: Value, x: Value, w: Value) -> None:
        target, terms = b.output(y), (*y.shape, x.shape[-1])
        if is_same(x.shape[-1], 0):
            b.fill(target, 0)
            return
        rows = b.view(x).unsqueeze(x.rank - 1).expand(terms)
        columns = b.view(w).move_last(w.rank - 2).unsqueeze(w.rank - 2).expand(terms)
        b.emit_walk(ProductScanStep(y=target.unsqueeze(y.rank), x=rows, factors=columns, function="add"))
