"""Operators whose results' sizes depend on the data.

Each is spelled with one operator that counts, and one that takes the count as a size. The compiler ends a block between
the two.
"""

from __future__ import annotations

import numpy as np

from micrort.ir.dim import Shape, ShapeError, free, is_fixed
from micrort.ir.dtypes import BOOL, INT64, Array, DType
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value, integers
from micrort.ir.op import Composite, Op, apply
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.steps import NonZeroStep
from micrort.ops.lowering.views import View
from micrort.ops.math.elementwise import cast
from micrort.ops.tensor.indexing import GatherAlongAxis
from micrort.ops.tensor.reshaping import reshape


@frozen
class CountTrue(Op):
    """Counts the true elements."""

    def dtype(self, *inputs: Value) -> DType:
        return INT64

    def infer(self, flags: Value) -> Shape:
        return ()

    def compute(self, flags: Array) -> int:
        return int(np.count_nonzero(flags))

    def lower(self, b: Builder, y: Value, flags: Value) -> None:
        b.emit(NonZeroStep(y=b.output(y).reshaped((1,)), x=_flat(b, flags), method="count"))


@frozen
class TrueCoordinates(Op):
    """Gives the coordinates [axes, count] of the true elements, which its second input has counted."""

    static_inputs = (1,)

    def dtype(self, *inputs: Value) -> DType:
        return INT64

    def infer(self, flags: Value, count: Value) -> Shape:
        if not count.is_known:
            return flags.rank, free()
        if is_fixed(flags.shape) and not 0 <= count.integer() <= flags.size:
            raise ShapeError(f"shape {flags.shape} has no {count.integer()} elements")
        return flags.rank, count.integer()

    def compute(self, flags: Array, count: Array) -> Array:
        return np.argwhere(flags).T

    def lower(self, b: Builder, y: Value, flags: Value, count: Value) -> None:
        extents = b.view(integers(flags.shape))
        b.emit(NonZeroStep(y=b.output(y), x=_flat(b, flags), extents=b.dense_along(extents, 0), method="list"))


def _flat(b: Builder, x: Value) -> View:
    return b.dense_along(b.reshaped(b.view(x), (x.size,)), 0)


def true_coordinates(flags: Value) -> Value:
    return apply(TrueCoordinates(), flags, apply(CountTrue(), flags))


def true_positions(flags: Value) -> Value:
    """List the positions of the true elements, counted through all axes."""
    return reshape(true_coordinates(reshape(flags, (-1,))), (-1,))


@frozen
class NonZero(Composite):
    """Gives the coordinates [axes, count] of the elements that are not zero."""

    def dtype(self, *inputs: Value) -> DType:
        return INT64

    def decompose(self, x: Value) -> Value:
        return true_coordinates(cast(x, BOOL))


@frozen
class Compress(Composite):
    """Keeps the slices along an axis, or else the elements, for which a condition holds. It may end early."""

    axis: int | None

    def decompose(self, x: Value, condition: Value) -> Value:
        condition.shape_of_rank(1)
        if self.axis is None:
            return apply(GatherAlongAxis(0), reshape(x, (-1,)), true_positions(condition))
        return apply(GatherAlongAxis(self.axis), x, true_positions(condition))
