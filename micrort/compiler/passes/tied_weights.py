"""Holds a table once that is both gathered from and multiplied by, as a language model's embedding often is."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from micrort.engine import PANEL, QUAD
from micrort.ir.dtypes import INT32, Array
from micrort.ir.graph import Value, constant
from micrort.ir.op import apply, apply_like
from micrort.ir.rewrite import Rewriter
from micrort.ops.nn.matmul import MatMul
from micrort.ops.quantized.narrow import NarrowWeights
from micrort.ops.quantized.panel_rows import PanelRows
from micrort.ops.tensor.indexing import Gather, gather
from micrort.ops.tensor.reshaping import squeeze

COMPARED_ROWS = 1024  # at a time, so that tables which differ cost little


def share_tied_weights(rewriter: Rewriter) -> None:
    """Let a product of floats read such a table as it lies, in place of its packed transpose."""
    tables = dict.fromkeys(y.inputs[0] for y in rewriter.values(Gather) if is_table_lookup(y))
    for y in rewriter.values(MatMul) if tables else ():
        op, (x, w, *others) = y.op, y.inputs
        assert isinstance(op, MatMul)
        if w.data is None or not op.is_plain or not w.size:
            continue
        if table := next((table for table in tables if _are_equal(table.array, w.array.T)), None):
            op = replace(op, layout="strided", unpacked=w.shape, transposes_weights=True)
            rewriter.replace(y, apply_like(y, op, x, table, *others))


def read_from_panels(rewriter: Rewriter, weights: NarrowWeights, packed: Value) -> None:
    """Let each Gather from a table of these same bytes read them where they are packed."""
    if weights.bits != 8 or weights.depth % QUAD:
        return
    places = None
    for y in rewriter.values(Gather):
        if is_table_lookup(y) and _are_equal(y.inputs[0].array, weights.rows):
            panels, lanes = np.divmod(np.arange(len(weights.rows)), PANEL)
            panel_words = packed.size // (panels[-1] + 1)
            places = places or constant(panels * panel_words + weights.parameter_words + lanes, INT32)
            rewriter.replace(y, apply(PanelRows(weights.depth), packed, gather(places, squeeze(y.inputs[1], -1), 0)))


def is_table_lookup(y: Value) -> bool:
    """Tell whether a value is whole rows of a constant matrix."""
    if not isinstance(y.op, Gather) or y.inputs[0].data is None or y.inputs[0].rank != 2:
        return False
    *by_index, last = y.op.addressing.data_axes or (None,)
    return last == 1 and all(axis is None for axis in by_index) and y.op.addressing.index_axes[-1] is None


def _are_equal(a: Array, b: Array) -> bool:
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    if (a.ctypes.data, a.strides) == (b.ctypes.data, b.strides):
        return True
    parts = (slice(first, first + COMPARED_ROWS) for first in range(0, len(a), COMPARED_ROWS))
    return all(np.array_equal(a[part], b[part]) for part in parts)
