"""ONNX Runtime's attention for decoders, whose cache holds a different number of tokens for each sample."""

from __future__ import annotations

import math
from collections.abc import Sequence

from micrort.host.tuples import NamedTuple
from micrort.ir.dim import Shape, ShapeError, Undecided, agree, free, is_fixed, maximum
from micrort.ir.dtypes import INT64, DType
from micrort.ir.frozen import frozen
from micrort.ir.graph import ABSENT, Value, constant, integers
from micrort.ir.op import Composite, apply
from micrort.ops.math.elementwise import add, binary, cast, div, mul, sub, where
from micrort.ops.math.reduce import reduce_over
from micrort.ops.nn.heads import FitToScores, Scoring, bias_where, join_heads, per_sample, split_heads, within_reach
from micrort.ops.nn.multi_head import split_last
from micrort.ops.nn.normalization import LayerNorm
from micrort.ops.nn.rotary import rotated, rows_at
from micrort.ops.tensor.axes import length_along, matching, places_along, without_wrapping
from micrort.ops.tensor.constants import count_up
from micrort.ops.tensor.movement import concat
from micrort.ops.tensor.pad import pad
from micrort.ops.tensor.placement import gather_by_sample
from micrort.ops.tensor.reshaping import reshape, squeeze, unsqueeze
from micrort.ops.tensor.views import FAR, Slice, expand, slice_axis


class Extras(NamedTuple):
    """The inputs of GroupQueryAttention that few models have, in their order."""

    cos: Value
    sin: Value
    positions: Value
    bias: Value
    sinks: Value
    q_norm: Value
    k_norm: Value
    counts: Value  # of each sample's new tokens that are no padding


class Span(NamedTuple):
    """The positions, as [batch, 1], at which each sample's past rows start, and its new tokens start and end."""

    oldest: Value
    start: Value
    end: Value


@frozen
class CacheRows(Composite):
    """Numbers the rows of the next cache, which has room for the past's rows and for a total of tokens."""

    static_inputs = (1,)

    def dtype(self, *inputs: Value) -> DType:
        return INT64

    def infer(self, past: Value, total: Value) -> Shape:
        return (free(),)

    def decompose(self, past: Value, total: Value) -> Value:
        if (count := total.integer()) < 1:
            raise ShapeError(f"the total length of the sequences is {count}")
        if not is_fixed(past.shape_of_rank(4)):
            raise Undecided
        return count_up(0, maximum(past.shape[2], count))


@frozen
class GroupQueryAttention(Composite):
    """Appends new keys and values to a cache and attends to it. It gives the result, the cache, and the scores.

    `last` holds the position of each sample's last token. The lengths stay data, and reach only masks and gathers.
    """

    scoring: Scoring
    heads: int
    kv_heads: int
    is_causal: bool
    window: int  # how many tokens a query sees, with its own, or −1 for all
    evicts: bool  # whether the cache holds only the latest tokens
    interleaved: bool
    is_smooth: bool  # whether there are sinks of zero, if none are given
    norms: tuple[LayerNorm, LayerNorm]  # of the queries and of the keys
    gives_weights: bool  # or else the scores before the Softmax

    static_inputs = (6,)

    def dtypes(self, *inputs: Value) -> Sequence[DType]:
        return [inputs[0].dtype] * 4

    def decompose(
        self, q: Value, k: Value, v: Value, past_k: Value, past_v: Value, last: Value, total: Value, *others: Value
    ) -> Sequence[Value]:
        extras = Extras(*others)
        q, k, v = self._heads(q, k, v, extras)
        past_v = past_v and matching(past_v, past_k, 3, "the sizes of the past values and keys")
        end = add(squeeze(per_sample(last, q), 2, 3), 1)
        end = where(binary("less", 0, end), end, FAR)  # which no cache holds, so it is refused
        counts = extras.counts and squeeze(per_sample(extras.counts, q), 2, 3)
        first_query, start = (binary("max", sub(end, counts or length_along(x, 2)), 0) for x in (q, k))
        queries = add(first_query, places_along(q, 2))
        if extras.cos:
            q, k = self._rotated(q, k, _rotary_positions(queries, first_query, extras), extras)

        # A first prompt's padding enters the cache too, as in ONNX Runtime.
        span = Span(self._oldest(start, past_k), start, add(start, counts or length_along(k, 2)))
        if self.evicts:
            keys = add(span.oldest, places_along(concat([past_k, k], 2), 2))
            kept = add(self._oldest(end, past_k), places_along(past_k, 2))
        else:
            rows = apply(CacheRows(), past_k, total) if past_k else places_along(k, 2)
            keys = kept = add(span.oldest, rows)
        present = [_cached(past, new, kept, span) for past, new in ((past_k, k), (past_v, v))]
        k, v = [_cached(past, new, keys, span) for past, new in ((past_k, k), (past_v, v))] if self.evicts else present

        bias = extras.bias and self._bias_for(extras.bias, keys, q, k)
        queries, keys = unsqueeze(queries, 1, 3), unsqueeze(keys, 1, 2)
        conditions = [binary("less", keys, unsqueeze(end, 2, 3))]
        if self.is_causal:
            conditions += within_reach(queries, keys, self.window - 1 if self.window > 0 else -1, 0)
        bias = bias_where(conditions, bias, -math.inf, q.dtype)
        stages = self.scoring.attend(q, k, v, bias, sinks=self._sinks(extras.sinks, q), may_mask_all=self.window > 0)
        scores = stages.weights if self.gives_weights else bias_where(conditions, stages.biased, 0, q.dtype)
        if total:
            scores = apply(Slice(), scores, integers([0]), reshape(total, [1]), integers([3]), ABSENT)
        return join_heads(stages.result), *present, scores

    def _heads(self, q: Value, k: Value, v: Value, extras: Extras) -> tuple[Value, Value, Value]:
        """Return queries, keys and values as [batch, heads, time, size], normalised if there are scales for that."""
        counts = (self.heads, self.kv_heads, self.kv_heads)
        if not k:
            size = q.shape_of_rank(3)[2] // sum(counts)
            q, k, v = split_last(q, [count * size for count in counts])
        q, k, v = (split_heads(x, count) for x, count in zip((q, k, v), counts))
        k = matching(k, q, 1, "the batches of the keys and of the queries")
        v = matching(v, k, 3, "the sizes of the values and of the keys")
        if extras.q_norm:
            q, k = apply(self.norms[0], q, extras.q_norm, ABSENT), apply(self.norms[1], k, extras.k_norm, ABSENT)
        return q, k, v

    def _rotated(self, q: Value, k: Value, positions: Value, extras: Extras) -> list[Value]:
        cos, sin = rows_at(extras.cos, positions), rows_at(extras.sin, positions)
        return [rotated(x, cos, sin, 2 * cos.shape[-1], self.interleaved) for x in (q, k)]

    def _oldest(self, total: Value, past: Value) -> Value:
        """Return the position in the first row of the cache, after so many tokens. A full one evicts many at once."""
        if not self.evicts:
            return mul(total, 0)
        capacity = past.shape_of_rank(4)[2]
        if capacity < self.window:
            raise ShapeError(f"a cache of {capacity} tokens cannot hold a window of {self.window}")
        evicted = capacity - self.window + 1
        excess = binary("max", sub(total, capacity), 0)
        return mul(div(add(excess, evicted - 1), evicted), evicted)

    def _bias_for(self, bias: Value, keys: Value, q: Value, k: Value) -> Value:
        """Take the columns of a bias for the keys at these positions. Those beyond its own are masked anyway."""
        bias.shape_of_rank(4)  # which checks the rank
        columns = binary("min", keys, sub(length_along(bias, 3), 1))
        return apply(FitToScores(), gather_by_sample(expand(bias, (q.shape[0], 1, 1, 1)), columns, 3), q, k)

    def _sinks(self, sinks: Value, q: Value) -> Value:
        if sinks:
            agree(sinks.shape_of_rank(1)[0], self.heads, "the numbers of sinks and of heads")
            return reshape(sinks, (1, self.heads, 1, 1))
        return constant([[[[0]]]], q.dtype) if self.is_smooth else ABSENT


def _rotary_positions(queries: Value, first_query: Value, extras: Extras) -> Value:
    """Choose the positions to rotate by. Of those that are given for a first prompt, only the very first counts."""
    if not extras.positions:
        return queries
    given = cast(extras.positions, INT64)
    if extras.counts:
        return given
    is_first_prompt = binary("equal", reduce_over("max", first_query, [0]), 0)
    first = slice_axis(reshape(given, [-1]), 0, 0, 1)
    return where(is_first_prompt, add(first, queries), given)


def _cached(past: Value, new: Value, positions: Value, span: Span) -> Value:
    """Gather the keys or values at positions [batch, rows], with zeros after the last one.

    The rows of the past that hold no token are never read, since they may hold anything.
    """
    rows = concat([pad(new, [(0, 0), (0, 0), (1, 0), (0, 0)]), *filter(None, [past])], 2)  # A row of zeros leads.
    from_past = add(sub(positions, span.oldest), add(length_along(new, 2), 1))
    from_new = add(sub(positions, span.start), 1)
    sources = where(binary("less", positions, span.start), from_past, from_new)
    sources = where(binary("less", positions, span.end), sources, 0)
    # If a sample ends outside the positions, its sources are put out of range, and the gather refuses them.
    is_inside = binary("less_equal", span.end, add(reduce_over("max", positions, [1]), 1))
    return gather_by_sample(rows, without_wrapping(where(is_inside, sources, -1)), 2)
