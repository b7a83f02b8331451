"""Rotary position embeddings."""

from __future__ import annotations

from micrort.ir.dim import ShapeError, Undecided, agree, broadcast_to, is_free
from micrort.ir.dtypes import INT64
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value
from micrort.ir.op import ShapePreserving
from micrort.ops.math.elementwise import add, cast, mul, sub
from micrort.ops.nn.heads import join_heads, split_heads
from micrort.ops.tensor.axes import merge_axes, places_along, without_wrapping
from micrort.ops.tensor.indexing import gather
from micrort.ops.tensor.movement import concat
from micrort.ops.tensor.reshaping import reshape, unsqueeze
from micrort.ops.tensor.views import slice_axis


@frozen
class RotaryEmbedding(ShapePreserving):
    """Rotates pairs of features of [batch, heads, time, size] or [batch, time, heads · size].

    The cosines and sines are tables with a row for each position or, without positions, have one for each token.
    """

    heads: int  # or 0, if the input has an axis for them or a head is as wide as the tables rotate
    width: int  # of the part of a head that is rotated, or 0 for all of it
    interleaved: bool
    counts_on: bool = False  # whether a single position is that of the first token, and the others follow it

    def decompose(self, x: Value, cos: Value, sin: Value, positions: Value) -> Value:
        if x.rank not in (3, 4):
            raise ShapeError(f"expected 3 or 4 dimensions, not shape {x.shape}")
        heads = x if x.rank == 4 else split_heads(x, self._count_heads(x, cos))
        if positions and self.counts_on and positions.rank < 2:
            positions = unsqueeze(add(reshape(cast(positions, INT64), ()), places_along(heads, 2)), 0)
        if positions:
            cos, sin = (rows_at(table, positions) for table in (cos, sin))
        y = rotated(heads, cos, sin, self.width or heads.shape[3], self.interleaved)
        return y if x.rank == 4 else join_heads(y)

    def _count_heads(self, x: Value, cos: Value) -> int:
        if self.heads:
            return self.heads
        if self.width or not cos.rank or not 0 < 2 * cos.shape[-1] <= x.shape[2]:
            raise ShapeError(f"it needs the number of heads in shape {x.shape}")
        return x.shape[2] // (2 * cos.shape[-1])


def rows_at(table: Value, positions: Value) -> Value:
    """Look up the cosines or sines for positions [batch, time]."""
    table.shape_of_rank(2)  # which checks the rank
    return gather(table, without_wrapping(positions), 0)


def rotated(x: Value, cos: Value, sin: Value, width: int, interleaved: bool) -> Value:
    """Rotate the first `width` features of [batch, heads, time, size], by angles [batch, time, width / 2]."""
    batch, _, time, size = x.shape
    if is_free(size):
        raise Undecided
    if width % 2 or not 0 <= width <= size:
        raise ShapeError(f"{width} of a head's {size} features cannot be rotated in pairs")
    half = width // 2
    for table in (cos, sin):
        agree(table.shape_of_rank(3)[2], half, "the numbers of angles and of pairs")
        broadcast_to(table.shape[:2], (batch, time), "the list of positions")
    cos, sin = unsqueeze(cos, 1), unsqueeze(sin, 1)
    step, second = (2, 1) if interleaved else (1, half)
    real, imaginary = slice_axis(x, 3, 0, half, step), slice_axis(x, 3, second, half, step)
    parts = [sub(mul(real, cos), mul(imaginary, sin)), add(mul(real, sin), mul(imaginary, cos))]
    if interleaved:
        parts = [merge_axes(concat([unsqueeze(part, 4) for part in parts], 4), 3, 5)]
    return concat(parts if width == size else [*parts, slice_axis(x, 3, width, size - width)], 3)
