"""Normalisations that are spelled as sums and a LayerNorm, or as moments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from micrort.ir.dim import Shape, agree, axes_of, axis_of, broadcast_to
from micrort.ir.dtypes import INT32, DType
from micrort.ir.graph import ABSENT, Value, constant
from micrort.ir.op import Composite, ShapePreserving, apply
from micrort.ops.math.elementwise import add, binary, cast, div, mul, sub, unary
from micrort.ops.math.reduce import Reduce, reduce_over
from micrort.ops.nn.normalization import LayerNorm, moments
from micrort.ops.tensor.axes import matching, places_along, without_wrapping
from micrort.ops.tensor.indexing import gather
from micrort.ops.tensor.views import FillLike, expand


@dataclass(frozen=True)
class MeanVarianceNorm(ShapePreserving):
    """Takes off the mean over some axes, and divides by the standard deviation."""

    axes: tuple[int, ...]  # all of them, if it is empty
    epsilon: float  # which is added to the deviation

    def decompose(self, x: Value) -> Value:
        axes = axes_of(self.axes or range(x.rank), x.rank)
        mean = apply(Reduce("mean", axes, centers=True), x, ABSENT)
        deviation = unary("sqrt", reduce_over("mean", x, axes, center=mean))
        return div(sub(x, mean), add(deviation, self.epsilon))


@dataclass(frozen=True)
class InverseRms(Composite):
    """The inverse of the root of the mean square, over all the axes from one on."""

    axis: int
    epsilon: float

    def decompose(self, x: Value) -> Value:
        mean_square = reduce_over("mean", mul(x, x), range(axis_of(self.axis, x.rank), x.rank))
        return div(1, unary("sqrt", add(mean_square, self.epsilon)))


@dataclass(frozen=True)
class SkipLayerNorm(Composite):
    """Adds a bias and a skip connection, and normalises. It also gives the two statistics, and the sum."""

    norm: LayerNorm

    def dtypes(self, *inputs: Value) -> Sequence[DType]:
        return [inputs[0].dtype] * 4

    def decompose(self, x: Value, skip: Value, scale: Value, shift: Value, bias: Value) -> Sequence[Value]:
        broadcast_to(skip.shape, x.shape, "the skip connection")
        broadcast_to(bias.shape, x.shape, "the bias")
        total = add(add(x, bias) if bias else x, skip)
        y = apply(self.norm, total, scale, shift)
        mean, inverse_deviation = moments(total, range(x.rank - 1, x.rank), self.norm.epsilon)
        if not self.norm.centered:
            inverse_deviation = apply(InverseRms(-1, self.norm.epsilon), total)
            mean = apply(FillLike(0, x.dtype), inverse_deviation)
        return y, mean, inverse_deviation, total


@dataclass(frozen=True)
class SumOfEmbeddings(Composite):
    """Adds the embeddings of each token's word, position and, if it has one, segment."""

    def dtype(self, *inputs: Value) -> DType:
        return inputs[1].dtype

    def decompose(
        self, ids: Value, words: Value, position_ids: Value, positions: Value, segment_ids: Value, segments: Value
    ) -> Value:
        ids.shape_of_rank(2)  # which checks the rank
        segment_ids = segment_ids and matching(segment_ids, ids, 2, "the sizes of the segments and of the tokens")
        total = _rows(words, ids)
        for table, own in ((positions, position_ids or places_along(ids, 1)), (segments, segment_ids)):
            if table:
                broadcast_to(own.shape, ids.shape, "a list of positions or segments")
                agree(table.shape_of_rank(2)[1], words.shape[1], "the sizes of the embeddings")
                total = add(total, _rows(table, own))
        return total


def _rows(table: Value, ids: Value) -> Value:
    table.shape_of_rank(2)  # which checks the rank
    return gather(table, without_wrapping(ids), 0)


@dataclass(frozen=True)
class MaskLengths(Composite):
    """Counts the ones in each row of a mask for some tokens. Without a mask, it gives zeros."""

    def dtype(self, *inputs: Value) -> DType:
        return INT32

    def infer(self, ids: Value, mask: Value) -> Shape:
        return ids.shape_of_rank(2)[:1]

    def decompose(self, ids: Value, mask: Value) -> Value:
        if not mask:
            return expand(constant(0, INT32), self.infer(ids, mask))
        mask.shape_of_rank(2)  # which checks the rank
        mask = matching(mask, ids, 2, "the sizes of the mask and of the tokens")
        return reduce_over("add", cast(binary("equal", mask, 1), INT32), [1], keep=False)
