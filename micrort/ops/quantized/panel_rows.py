"""Rows of a table of bytes, read back from the panels in which it is packed for a product."""

from __future__ import annotations

from micrort.engine import PANEL, QUAD
from micrort.ir.dim import Shape
from micrort.ir.dtypes import UINT8, DType
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value
from micrort.ir.op import Op
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.steps import GatherStep, Indexing
from micrort.ops.lowering.views import View


@frozen
class PanelRows(Op):
    """Gives a row of so many bytes for each place, which is the number of the row's first word."""

    columns: int

    def dtype(self, *inputs: Value) -> DType:
        return UINT8

    def infer(self, packed: Value, places: Value) -> Shape:
        return *places.shape, self.columns

    def lower(self, b: Builder, y: Value, packed: Value, places: Value) -> None:
        words, count = b.view(packed), self.columns // QUAD
        shape = (*places.shape, count, QUAD)
        row = View(words.buffer, UINT8, (count, QUAD), (PANEL * QUAD, 1), words.offset * QUAD)
        indices = b.view(places).unsqueeze(places.rank).unsqueeze(places.rank)
        indexing = Indexing([QUAD], [packed.size - (count - 1) * PANEL], 0)
        target = b.output(y).reshaped(shape)
        b.emit_walk(GatherStep(y=target, x=row.expand(shape), indices=indices.expand(shape), indexing=indexing))
