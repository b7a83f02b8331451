"""A matrix product that transposes its operands first."""

from __future__ import annotations

from micrort.ir.dim import ShapeError
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value
from micrort.ir.op import Composite
from micrort.ops.tensor.views import transpose


@frozen
class AsMatrices(Composite):
    """Views a tensor as the operand of a matrix product. A vector stays as it is."""

    rows_first: bool  # whether the axis of the rows comes before those of the batch
    transposed: bool

    def decompose(self, x: Value) -> Value:
        axes = list(range(x.rank))
        if self.rows_first:
            if x.rank < 3:
                raise ShapeError(f"shape {x.shape} has no batch to transpose")
            axes.insert(-1, axes.pop(0))
        if self.transposed:
            axes[-2:] = reversed(axes[-2:])
        return transpose(x, axes)
