"""The distinct elements or slices of a tensor."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from micrort.ir.dim import Shape, axis_of, free
from micrort.ir.dtypes import BOOL, INT64, Array, DType, widened
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value
from micrort.ir.op import Composite, Op, apply
from micrort.ops.control.selection import true_positions
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.steps import SortStep
from micrort.ops.math.elementwise import cast, sub
from micrort.ops.math.reduce import running_sum
from micrort.ops.tensor.indexing import GatherAlongAxis, ScatterUpdates
from micrort.ops.tensor.reshaping import reshape, squeeze, unsqueeze
from micrort.ops.tensor.views import FillLike, MoveAxis, slice_axis


@frozen
class SortRows(Op):
    """Gives [2, rows]: the numbers of a matrix's rows in rising order, then 1 for each that differs from the last."""

    def dtype(self, *inputs: Value) -> DType:
        return INT64

    def infer(self, x: Value) -> Shape:
        return 2, x.shape_of_rank(2)[0]

    def compute(self, x: Array) -> Array:
        rows = widened(x)
        order = np.lexsort([np.arange(len(rows)), *rows.T[::-1]])
        later, earlier = rows[order[1:]], rows[order[:-1]]
        differs = (later != earlier) & ((later == later) | (earlier == earlier))
        return np.stack([order, np.concatenate([[True], differs.any(1)])])

    def lower(self, b: Builder, y: Value, x: Value) -> None:
        b.emit(SortStep(y=b.output(y), x=b.dense_along(b.view(x), 1)))


@frozen
class AsRows(Composite):
    """Makes a matrix with a row for each slice along an axis."""

    axis: int

    def infer(self, x: Value) -> Shape:
        return x.shape[axis_of(self.axis, x.rank)], free()

    def decompose(self, x: Value) -> Value:
        slices = apply(MoveAxis(axis_of(self.axis, x.rank), 0), x)
        return reshape(slices, (slices.shape[0], math.prod(slices.shape[1:])))


@frozen
class Unique(Composite):
    """Gives the distinct slices along an axis, or else elements.

    With them come the place where each is first, the one that each slice of the input is, and how often each occurs.
    """

    axis: int | None
    is_sorted: bool  # or else they are in the order in which they are first

    def dtypes(self, *inputs: Value) -> Sequence[DType]:
        return inputs[0].dtype, INT64, INT64, INT64

    def decompose(self, x: Value) -> Sequence[Value]:
        x, axis = (reshape(x, (-1,)), 0) if self.axis is None else (x, self.axis)
        order, is_new = _sorted(apply(AsRows(axis), x))
        firsts = _take(order, true_positions(cast(is_new, BOOL)))
        inverse = _put(order, order, sub(running_sum(is_new, 0), 1))
        if not self.is_sorted:
            by_first, all_new = _sorted(unsqueeze(firsts, 1))
            firsts = _take(firsts, by_first)
            inverse = _take(_put(by_first, by_first, sub(running_sum(all_new, 0), 1)), inverse)
        counts = _put(apply(FillLike(0, INT64), firsts), inverse, apply(FillLike(1, INT64), inverse), "add")
        return apply(GatherAlongAxis(axis), x, firsts), firsts, inverse, counts


def _sorted(rows: Value) -> list[Value]:
    both = apply(SortRows(), rows)
    return [squeeze(slice_axis(both, 0, index, 1), 0) for index in range(2)]


def _take(x: Value, indices: Value) -> Value:
    return apply(GatherAlongAxis(0), x, indices)


def _put(x: Value, indices: Value, updates: Value, function: str = "identity") -> Value:
    return apply(ScatterUpdates(0, function), x, indices, updates)
