"""What every operator of attention is spelled in: heads, masks, and the products around a Softmax."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import reduce

from micrort.host.tuples import NamedTuple
from micrort.ir.dim import Shape, ShapeError, Undecided, agree, broadcast_to, is_fixed, is_one, is_same, is_symbolic
from micrort.ir.dtypes import INT64, DType
from micrort.ir.frozen import frozen
from micrort.ir.graph import ABSENT, Value, constant
from micrort.ir.op import Composite, ShapePreserving, apply
from micrort.ops.math.elementwise import add, binary, cast, div, mul, unary, where
from micrort.ops.math.reduce import reduce_over
from micrort.ops.nn.matmul import matmul
from micrort.ops.nn.softmax import Softmax
from micrort.ops.tensor.axes import along_axis, divide_axis, matching, merge_axes, places_along
from micrort.ops.tensor.movement import concat
from micrort.ops.tensor.pad import pad
from micrort.ops.tensor.reshaping import reshape, unsqueeze
from micrort.ops.tensor.views import FAR, expand, slice_axis, transpose


class Stages(NamedTuple):
    """The scores [batch, heads, queries, keys] at each stage, and then the result [batch, heads, queries, size]."""

    scaled: Value
    capped: Value
    biased: Value
    weights: Value
    result: Value


@frozen
class Scoring:
    """How the product of a query and a key becomes a score."""

    scale: float | None = None  # by default, the inverse of the root of a head's size
    softcap: float = 0.0

    def attend(
        self, q: Value, k: Value, v: Value, bias: Value, *, sinks: Value = ABSENT, may_mask_all: bool = False
    ) -> Stages:
        """Attend with tensors [batch, heads, time, size], where a group of query heads may share a key head.

        The bias has four axes. A sink is a further score for each head, which takes its share of the weight.
        With `may_mask_all`, a query whose bias is −∞ for every key gives zeros.
        """
        groups = _count_groups(q, k, v)
        q = matching(q, k, 1, "the batches of the queries and of the keys")
        v = matching(v, k, 3, "the sizes of the values and of the keys")
        if is_grouped := not (is_one(groups) or is_same(groups, q.shape[1])):
            q, bias, sinks = (value and _grouped(value, groups) for value in (q, bias, sinks))
            k, v = unsqueeze(k, 2), unsqueeze(v, 2)
        last = q.rank - 1
        scaled = mul(matmul(q, transpose(k, (*range(last - 1), last, last - 1))), self._factor(q))
        capped = mul(unary("tanh", div(scaled, self.softcap)), self.softcap) if self.softcap > 0 else scaled
        biased = add(capped, bias) if bias else capped
        weights = apply(SoftmaxWithSink(), biased, sinks) if sinks else apply(Softmax(last, False), biased)
        result = matmul(weights, v)
        if bias and may_mask_all:
            is_blind = binary("equal", reduce_over("max", bias, [last]), -math.inf)
            if is_blind.data is None or is_blind.data.any():
                weights, result = (where(is_blind, constant(0, x.dtype), x) for x in (weights, result))
        stages = (scaled, capped, biased, weights, result)
        return Stages(*(merge_axes(x, 1, 3) if is_grouped else x for x in stages))

    def _factor(self, q: Value) -> Value | float:
        if self.scale is not None:
            return self.scale
        if is_symbolic(size := q.shape[-1]):
            return div(1, unary("sqrt", constant(size, q.dtype)))
        return 1 / math.sqrt(max(size, 1))


def _count_groups(q: Value, k: Value, v: Value) -> int:
    """Check the ranks and the heads of queries, keys and values, and count the heads of the keys."""
    (_, heads, _, size), keys, _ = (x.shape_of_rank(4) for x in (q, k, v))
    agree(size, keys[3], "the sizes of a query and of a key")
    if not is_fixed((heads, keys[1])):
        raise Undecided
    if not is_same(heads, keys[1]) and (not keys[1] or heads % keys[1]):
        raise ShapeError(f"{heads} heads of queries cannot share {keys[1]} heads of keys")
    return keys[1]


def _grouped(x: Value, groups: int) -> Value:
    """Give the heads two axes, of which the first counts the groups."""
    return unsqueeze(x, 2) if x.shape[1] == 1 else divide_axis(x, 1, groups, "groups")


@frozen
class SoftmaxWithSink(ShapePreserving):
    """Softmax along the last axis, with one more score in each row, whose weight is dropped."""

    def decompose(self, x: Value, sinks: Value) -> Value:
        if not is_fixed(x.shape):
            raise Undecided
        last = x.rank - 1
        scores = concat([x, expand(sinks, (*x.shape[:last], 1))], last)
        return slice_axis(apply(Softmax(last, False), scores), last, 0, x.shape[last])


@frozen
class FitToScores(Composite):
    """Checks a bias against the scores of queries and keys, and gives it their four axes.

    With a `filler`, it may have fewer columns than there are keys, and is padded with that.
    """

    filler: float | None = None

    def infer(self, bias: Value, q: Value, k: Value) -> Shape:
        if not 0 < bias.rank <= 4:
            return (*[1] * (4 - bias.rank), *bias.shape)[:4]
        return *[1] * (4 - bias.rank), *bias.shape[:-1], k.shape[2] if self.filler is not None else bias.shape[-1]

    def decompose(self, bias: Value, q: Value, k: Value) -> Value:
        if not is_fixed((*bias.shape, *q.shape, *k.shape)):
            raise Undecided
        keys = k.shape[2]
        if self.filler is not None and bias.rank and not is_same(bias.shape[-1], keys) and bias.shape[-1] <= keys:
            pads = [*[(0, 0)] * (bias.rank - 1), (0, keys - bias.shape[-1])]
            bias = pad(bias, pads, constant(self.filler, bias.dtype))
        broadcast_to(bias.shape, (*q.shape[:3], keys), "the mask")
        if bias.rank:
            agree(bias.shape[-1], keys, "the numbers of the mask's columns and of the keys")
        return unsqueeze(bias, *range(4 - bias.rank))


def split_heads(x: Value, heads: int) -> Value:
    """View [batch, time, heads · size] as [batch, heads, time, size]."""
    x.shape_of_rank(3)  # which checks the rank
    return transpose(divide_axis(x, 2, heads, "heads"), (0, 2, 1, 3))


def join_heads(x: Value) -> Value:
    """Make [batch, time, heads · size] of [batch, heads, time, size]."""
    return merge_axes(transpose(x, (0, 2, 1, 3)), 2, 4)


def per_sample(numbers: Value, q: Value) -> Value:
    """Shape a number for each sample to broadcast over the scores, as int64."""
    numbers = matching(reshape(numbers, [-1]), q, 1, "the numbers of lengths and of samples")
    return along_axis(cast(numbers, INT64), 0, 4)


def key_places(k: Value) -> Value:
    """Number the keys, along the last axis of the scores."""
    return unsqueeze(places_along(k, 2), 0, 1, 2)


def query_places(q: Value, first: Value) -> Value:
    """Number the queries from `first` on, along their axis of the scores."""
    return add(unsqueeze(places_along(q, 2), 0, 1, 3), first)


def within_reach(queries: Value, keys: Value, before: int, after: int) -> list[Value]:
    """List the conditions for a key to be at most so many places before and after a query. −1 sets no bound."""
    conditions = []
    if 0 <= before < FAR:
        conditions.append(binary("less_equal", add(queries, -before), keys))
    if 0 <= after < FAR:
        conditions.append(binary("less_equal", keys, add(queries, after)))
    return conditions


def bias_where(conditions: Iterable[Value], bias: Value, filler: float, dtype: DType) -> Value:
    """Keep a bias, which is zero if it is absent, where all the conditions hold, and give the filler elsewhere."""
    for condition in conditions:
        bias = where(condition, bias or constant(0, dtype), filler)
    return bias


def sum_of(*biases: Value) -> Value:
    """Add the biases that are not absent."""
    return reduce(add, filter(None, biases)) if any(biases) else ABSENT
