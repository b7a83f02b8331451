"""Normalisations that are spelled as sums and a LayerNorm, or as moments."""

from __future__ import annotations

from collections.abc import Sequence

from micrort.ir.dim import Shape, axes_of, axis_of, broadcast_to
from micrort.ir.dtypes import INT32, DType
from micrort.ir.frozen import frozen
from micrort.ir.graph import ABSENT, Value, constant
from micrort.ir.op import Composite, ShapePreserving, apply
from micrort.ops.math.elementwise import add, binary, cast, div, mul, sub, unary
from micrort.ops.math.reduce import Reduce, reduce_over
from micrort.ops.nn.normalization import LayerNorm, moments
from micrort.ops.tensor.axes import matching, places_along, without_wrapping
from micrort.ops.tensor.indexing import gather
from micrort.ops.tensor.views import FillLike, expand


@frozen
class MeanVarianceNorm(ShapePreserving):
    """Takes off the mean over some axes, and divides by the standard deviation."""

    axes: tuple[int, ...]  # all of them, if it is empty
    epsilon: float  # which is added to the deviation

    def decompose(self, x: Value) -> Value:
        axes = axes_of(self.axes or range(x.rank), x.rank)
        mean = apply(Reduce("mean", axes, centers=True), x, ABSENT)
        deviation = unary("sqrt", reduce_over("mean", x, axes, center=mean))
        return div(sub(x, mean), add(deviation, self.epsilon))


@frozen
class InverseRms(Composite):
    """The inverse of the root of the mean square, over all the axes from one on."""

    axis: int
    epsilon: float

    def decompose(self, x: Value) -> Value:
        mean_square = reduce_over("mean", mul(x, x), range(axis_of(self.axis, x.rank), x.rank))
        return div(1, unary("sqrt", add(mean_square, self.epsilon)))


@frozen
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


@frozen
class Embedding(Composite):
    """Takes a table's row for each of some tokens [batch, time], by its id or, without ids, by its place in time."""

    def decompose(self, table: Value, tokens: Value, ids: Value) -> Value:
        table.shape_of_rank(2)  # which checks the rank
        broadcast_to(ids.shape, tokens.shape_of_rank(2), "a list of ids")
        return gather(table, without_wrapping(ids) if ids else places_along(tokens, 1), 0)


@frozen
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
