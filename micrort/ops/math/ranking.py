"""The greatest and least along an axis, and where they are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from micrort.ir.dim import Shape, ShapeError, axis_of, is_free, with_size
from micrort.ir.dtypes import INT64, Array, DType, widened
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value
from micrort.ir.op import Composite, Op, apply
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.steps import TopKStep
from micrort.ops.tensor.indexing import gather_elements
from micrort.ops.tensor.reshaping import squeeze


@frozen
class ArgTopK(Op):
    """The positions of the best `count`, in order. NaN is greatest."""

    axis: int
    count: int
    function: str
    last_wins: bool = False

    def dtype(self, *inputs: Value) -> DType:
        return INT64

    def axes_from(self, position: int, source: Value) -> Sequence[int | None]:
        return range(source.rank)

    def infer(self, x: Value) -> Shape:
        size = x.shape[self.axis]
        if self.count < 0 or (not is_free(size) and self.count > size):
            raise ShapeError(f"{self.count} cannot be picked from {size} elements")
        return with_size(x.shape, self.axis, self.count)

    def compute(self, x: Array) -> Any:
        rows, greatest = np.moveaxis(widened(x), self.axis, -1), self.function == "max"
        if greatest != self.last_wins:  # Equal elements must be sorted last first.
            rising = rows.shape[-1] - 1 - np.argsort(rows[..., ::-1], kind="stable")
        else:
            rising = np.argsort(rows, kind="stable")
        best_first = rising[..., ::-1] if greatest else rising
        return np.moveaxis(best_first[..., : self.count], -1, self.axis)

    def lower(self, b: Builder, y: Value, x: Value) -> None:
        b.emit_along(self.axis, TopKStep(y=b.output(y), x=b.view(x), function=self.function, last_wins=self.last_wins))


@frozen
class ArgExtreme(Composite):
    """The position of the greatest or least element."""

    function: str
    axis: int
    keep_axis: bool
    last_wins: bool

    def dtype(self, *inputs: Value) -> DType:
        return INT64

    def decompose(self, x: Value) -> Value:
        axis = axis_of(self.axis, x.rank)
        y = apply(ArgTopK(axis, 1, self.function, self.last_wins), x)
        return y if self.keep_axis else squeeze(y, axis)


@frozen
class TopK(Composite):
    """The greatest or least `k` elements in order, and their positions."""

    function: str
    axis: int

    static_inputs = (1,)

    def dtypes(self, *inputs: Value) -> Sequence[DType]:
        return inputs[0].dtype, INT64

    def decompose(self, x: Value, k: Value) -> Sequence[Value]:
        positions = apply(ArgTopK(axis_of(self.axis, x.rank), k.integer(), self.function), x)
        return gather_elements(x, positions, self.axis), positions
