"""Recognises an embedding that is spelled as a product with one-hot rows, as JAX and TensorFlow often write it."""

from __future__ import annotations

import numpy as np

from micrort.ir.dim import is_one
from micrort.ir.dtypes import INT32, INT64
from micrort.ir.graph import Value, constant
from micrort.ir.pattern import Absent, Any, Apply, Constant, Match, match
from micrort.ir.rewrite import Rewriter
from micrort.ops.math.elementwise import Binary, Cast, Where, binary
from micrort.ops.nn.matmul import MatMul
from micrort.ops.tensor.indexing import gather
from micrort.ops.tensor.reshaping import squeeze
from micrort.ops.tensor.views import Expand, slice_axis

IS_HOT = Apply(Binary, Any("indices"), Constant("places"), function="equal") | Apply(
    Binary, Constant("places"), Any("indices"), function="equal"
)
ONE_HOT = Apply(Cast, IS_HOT) | Apply(Where, IS_HOT, Constant("on"), Constant("off"))
PRODUCT = Apply(MatMul, ONE_HOT, Constant("table"), Absent(), Absent())


def look_up_one_hot_rows(rewriter: Rewriter) -> None:
    """Gather the table's rows. An index that is none of the places gets a row of zeros, which is added at the end."""
    for y in rewriter.values(MatMul):
        assert isinstance(y.op, MatMul)
        if not (y.op.is_plain and (found := match(PRODUCT, y, rewriter)) and _is_lookup(y, found)):
            continue
        indices, table = found["indices"], found["table"].array
        indices = squeeze(slice_axis(indices, indices.rank - 1, 0, 1), -1)
        rows = binary("min", binary("max", indices, -1), len(table))
        padded = np.pad(table, [(0, 1), (0, 0)]) + 0  # As a sum, it has no negative zero.
        rewriter.replace(y, gather(constant(padded), rows, 0), absorbing=found.parts)


def _is_lookup(y: Value, found: Match) -> bool:
    """Tell whether each row has one 1 at most, at its index. Zero times an infinite weight would be NaN."""
    one_hot, indices, places, table = y.inputs[0], found["indices"], found["places"], found["table"]
    if indices.dtype not in (INT32, INT64) or not _is_constant_along_rows(indices) or indices.rank < places.rank:
        return False
    if isinstance(one_hot.op, Where) and [(x.rank, x.array.sum()) for x in one_hot.inputs[1:]] != [(0, 1), (0, 0)]:
        return False
    if table.rank != 2 or table.dequantized_from or places.shape[-1:] != table.shape[:1]:
        return False
    return np.array_equal(places.array.ravel(), np.arange(table.shape[0])) and bool(np.isfinite(table.array).all())


def _is_constant_along_rows(indices: Value) -> bool:
    source = indices.inputs[0] if isinstance(indices.op, Expand) else indices
    return bool(indices.known_shape and source.known_shape and is_one(source.shape[-1]))
