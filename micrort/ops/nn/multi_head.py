"""Attention as ONNX defines it, and as ONNX Runtime's optimiser writes it for models like BERT and GPT-2."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from micrort.errors import ModelError
from micrort.ir.dim import Shape, ShapeError, Undecided, agree, is_fixed, is_same
from micrort.ir.dtypes import BOOL, INT64, DType
from micrort.ir.frozen import frozen
from micrort.ir.graph import ABSENT, Value, constant, integers
from micrort.ir.op import Composite, apply, apply_all, failure
from micrort.ops.math.elementwise import add, binary, cast, mul, sub, where
from micrort.ops.nn.heads import (
    FitToScores,
    Scoring,
    bias_where,
    join_heads,
    key_places,
    per_sample,
    query_places,
    split_heads,
    sum_of,
    within_reach,
)
from micrort.ops.tensor.axes import length_along, merge_axes, places_along, without_wrapping
from micrort.ops.tensor.indexing import gather, gather_elements
from micrort.ops.tensor.movement import concat
from micrort.ops.tensor.placement import TensorScatter
from micrort.ops.tensor.reshaping import reshape, squeeze, unsqueeze
from micrort.ops.tensor.views import Split, expand, slice_axis, transpose

LOWEST = float(np.finfo(np.float32).min)  # the bias that ONNX Runtime gives the keys in a query's future


@frozen
class AnyAttention(Composite):
    """ONNX's attention. It gives the result, the keys and values with their past, and one stage of the scores."""

    scoring: Scoring
    heads: tuple[int, int]  # of the queries and of the keys, if those have no axis for them
    reach: tuple[int, int]  # how many places before and after its own a query sees, or −1 for any number
    stage: int  # by its place in `Stages`

    def dtypes(self, *inputs: Value) -> Sequence[DType]:
        q, k, v = (x.dtype for x in inputs[:3])
        return q, k, v, q

    def decompose(
        self, q: Value, k: Value, v: Value, mask: Value, past_k: Value, past_v: Value, lengths: Value
    ) -> Sequence[Value]:
        if is_flat := q.rank == 3:
            if min(self.heads) < 1:
                raise ShapeError("inputs of 3 dimensions need the numbers of heads")
            q, k, v = split_heads(q, self.heads[0]), split_heads(k, self.heads[1]), split_heads(v, self.heads[1])
        for x in (q, k, v):
            x.shape_of_rank(4)  # which checks the rank
        first = constant(0, INT64)
        if past_k:
            k, v, first = concat([past_k, k], 2), concat([past_v, v], 2), length_along(past_k, 2)
        conditions = []
        if lengths:
            lengths = per_sample(lengths, q)
            first = sub(lengths, length_along(q, 2))
            conditions.append(binary("less", key_places(k), lengths))
        conditions += within_reach(query_places(q, first), key_places(k), *self.reach)
        if mask:
            mask = bias_where([mask], ABSENT, -math.inf, q.dtype) if mask.dtype == BOOL else cast(mask, q.dtype)
            mask = apply(FitToScores(-math.inf), mask, q, k)
        bias = bias_where(conditions, mask, -math.inf, q.dtype)
        may_mask_all = bool(mask or lengths or self.reach[0] >= 0)
        stages = self.scoring.attend(q, k, cast(v, q.dtype), bias, may_mask_all=may_mask_all)
        return join_heads(stages.result) if is_flat else stages.result, k, v, stages[self.stage]


@frozen
class PaddingMask(Composite):
    """Tells which keys are no padding, along the axes of the scores, from any of ONNX Runtime's forms of mask.

    A list holds the end of each sample's keys and, if it is twice as long as the batch, then their starts.
    Any other mask is positive for the keys that count. With four axes, it has a row for every position.
    """

    def dtype(self, *inputs: Value) -> DType:
        return BOOL

    def infer(self, mask: Value, q: Value, k: Value, first: Value) -> Shape:
        return q.shape[0], 1, 1 if mask.rank < 3 else q.shape[2], k.shape[2]

    def decompose(self, mask: Value, q: Value, k: Value, first: Value) -> Value:
        if not is_fixed((*mask.shape, *q.shape, *k.shape)):
            raise Undecided
        if mask.rank == 1:
            return self._between_bounds(mask, q, k)
        if mask.rank not in (2, 3, 4):
            raise ShapeError(f"a mask cannot have shape {mask.shape}")
        agree(mask.shape[0], q.shape[0], "the batches of the mask and of the queries")
        if mask.rank == 3:
            agree(mask.shape[1], q.shape[2], "the numbers of the mask's rows and of the queries")
        if mask.rank == 4:
            if mask.shape[3] < k.shape[2]:
                raise ShapeError(f"a mask of shape {mask.shape} is too small for {k.shape[2]} keys")
            rows = gather(mask, add(places_along(q, 2), first), 2)
            return binary("less", 0, slice_axis(rows, 3, 0, k.shape[2]))
        return unsqueeze(binary("less", 0, mask), *range(1, 5 - mask.rank))

    def _between_bounds(self, bounds: Value, q: Value, k: Value) -> Value:
        batch, count = q.shape[0], bounds.size
        if count != batch and count != 2 * batch and count != 3 * batch + 2:
            raise ShapeError(f"a list of {count} bounds is no mask for {batch} samples")
        is_kept = binary("less", key_places(k), per_sample(slice_axis(bounds, 0, 0, batch), q))
        if count != 2 * batch:
            return is_kept
        return mul(is_kept, binary("less_equal", per_sample(slice_axis(bounds, 0, batch, batch), q), key_places(k)))


@frozen
class FollowBeams(Composite):
    """Takes each past time of a cache from the beam that [samples, beams, time] names for it."""

    def infer(self, cache: Value, beams: Value, first: Value) -> Shape:
        return cache.shape

    def decompose(self, cache: Value, beams: Value, first: Value) -> Value:
        samples, width, time = beams.shape_of_rank(3)
        if not is_fixed((*cache.shape, samples, width, time)):
            raise Undecided
        agree(samples * width, cache.shape[0], "the numbers of beams and of cached sequences")
        agree(time, cache.shape[2], "the lengths of the beams and of the cache")
        is_past = binary("less", places_along(beams, 2), first)
        sources = where(is_past, without_wrapping(beams), unsqueeze(places_along(beams, 1), 1))
        by_beam = reshape(cache, (samples, width, *cache.shape[1:]))
        return merge_axes(gather_elements(by_beam, expand(unsqueeze(sources, 2, 4), by_beam.shape), 1), 0, 2)


@frozen
class MultiHeadAttention(Composite):
    """Attention with padding masks. It gives the result, the keys and values with their past, and the scores.

    Keys and values may have an axis for the heads already, and then take no bias. They may also be packed together, or
    with the queries, as [batch, time, heads, 2 or 3, size]. Given `past_length`, the past has room to spare.
    """

    scoring: Scoring
    heads: int
    is_causal: bool
    filler: float  # the bias of padding

    def dtypes(self, *inputs: Value) -> Sequence[DType]:
        return [inputs[0].dtype] * 4

    def decompose(self, q: Value, k: Value, v: Value, *optional: Value) -> Sequence[Value]:
        bias, mask, score_bias, past_k, past_v, past_length, beams = optional
        q, k, v = self._heads(q, k, v, bias)
        first, conditions = constant(0, INT64), []
        if past_length:
            first = reshape(cast(past_length, INT64), ())
            starts = add(mul(places_along(q, 0), 0), first)
            end = add(first, length_along(k, 2))
            k, v = (apply(TensorScatter(2, False), past, x, starts) for past, x in ((past_k, k), (past_v, v)))
            conditions.append(binary("less", key_places(k), end))
        elif past_k:
            k, v, first = concat([past_k, k], 2), concat([past_v, v], 2), length_along(past_k, 2)

        fit = FitToScores(0.0 if past_length else None)
        padding = ABSENT
        if mask:
            padding = bias_where([apply(PaddingMask(), mask, q, k, first)], ABSENT, self.filler, q.dtype)
            padding = apply(fit, padding, q, k)
        if self.is_causal:
            # As in ONNX Runtime, a single query sees every key.
            ahead = cast(binary("equal", length_along(q, 2), 1), INT64)
            queries = query_places(q, add(first, mul(ahead, length_along(k, 2))))
            padding = bias_where(within_reach(queries, key_places(k), -1, 0), padding, LOWEST, q.dtype)
        total = sum_of(padding, score_bias and apply(fit, score_bias, q, k))

        keys, values = (apply(FollowBeams(), x, beams, first) if beams else x for x in (k, v))
        if past_length:  # The spare room may hold anything, and even a weight of zero would not hide a NaN.
            is_filled = transpose(conditions[0], (0, 1, 3, 2))
            keys, values = where(is_filled, keys, 0), where(is_filled, values, 0)
        stages = self.scoring.attend(q, keys, values, bias_where(conditions, total, -math.inf, q.dtype))
        return join_heads(stages.result), k, v, stages.biased

    def _heads(self, q: Value, k: Value, v: Value, bias: Value) -> list[Value]:
        """Return queries, keys and values as [batch, heads, time, size], with their parts of the bias added."""
        if not v:
            q, k, v = (q, *_unpacked(k, 2)) if k else _unpacked(q, 3)
        has_heads = k.rank == 4
        if bias:
            size = q.shape_of_rank(3)[2]
            sizes = (size, size, v.shape_of_rank(4)[3] * self.heads if has_heads else v.shape_of_rank(3)[2])
            q_bias, k_bias, v_bias = split_last(reshape(bias, [-1]), sizes)
            q, k, v = (add(q, q_bias), k, v) if has_heads else (add(q, q_bias), add(k, k_bias), add(v, v_bias))
        if has_heads:
            agree(k.shape[1], self.heads, "the numbers of heads")
            return [split_heads(q, self.heads), k, v]
        return [split_heads(x, self.heads) for x in (q, k, v)]


@frozen
class PackedAttention(Composite):
    """Attention on queries, keys and values that lie side by side. Its past, and the next, stack keys on values."""

    attention: MultiHeadAttention
    sizes: tuple[int, ...]  # of the three, unless they are equal

    def dtypes(self, *inputs: Value) -> Sequence[DType]:
        return [inputs[0].dtype] * 2

    def decompose(self, x: Value, mask: Value, past: Value, score_bias: Value, past_length: Value) -> Sequence[Value]:
        q, k, v = split_last(x, self.sizes or [x.shape_of_rank(3)[2] // 3] * 3)
        pasts = [ABSENT, ABSENT]
        if past:
            agree(int(past.shape_of_rank(5)[0]), 2, "the parts of the past and of a pair")
            pasts = [squeeze(slice_axis(past, 0, part, 1), 0) for part in (0, 1)]
        y, k, v, _ = apply_all(self.attention, q, k, v, ABSENT, mask, score_bias, *pasts, past_length, ABSENT)
        if not is_same(k.shape[3], v.shape[3]):
            return y, failure(ModelError("keys and values of different sizes cannot be stacked"), x.dtype)
        return y, concat([unsqueeze(k, 0), unsqueeze(v, 0)], 0)


def split_last(x: Value, sizes: Sequence[int]) -> Sequence[Value]:
    """Split the last axis into parts of these sizes."""
    return apply_all(Split(-1, len(sizes), uneven=False), x, integers(sizes))


def _unpacked(x: Value, count: int) -> list[Value]:
    """Take [batch, time, heads, count, size] apart, into tensors [batch, time, heads · size]."""
    agree(int(x.shape_of_rank(5)[3]), count, "the numbers of packed tensors and of those that are left out")
    return [merge_axes(slice_axis(x, 3, part, 1), 2, 5) for part in range(count)]
