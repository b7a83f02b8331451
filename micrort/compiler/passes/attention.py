"""Finds attention: a product, perhaps scaled, capped and masked, its softmax, and the product of that with the values.

Exporters reshape the heads between any two of those, to [batch · heads, …] or to repeat the keys of grouped queries.
The step takes the finest division of the heads that any operand has, in which all are views.
"""

from __future__ import annotations

import math
from dataclasses import replace

from micrort.compiler.passes.arithmetic import is_moderate, with_number
from micrort.engine import MAX_HEAD_SIZES, MAX_MASKS
from micrort.ir.dim import Shape, is_fixed, is_one, is_same, surely_same
from micrort.ir.dtypes import BOOL, FLOAT32
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value
from micrort.ir.op import apply, apply_like
from micrort.ir.rewrite import Rewriter
from micrort.ops.lowering.steps import Fill
from micrort.ops.lowering.views import without_repeats
from micrort.ops.math.elementwise import Binary, Where, add, binary, function_of, mul, unary
from micrort.ops.nn.attention import FusedAttention
from micrort.ops.nn.matmul import MatMul, WaitingMatMul
from micrort.ops.nn.softmax import Softmax
from micrort.ops.tensor.reshaping import Reshaping, reshape
from micrort.ops.tensor.views import Transpose, expand, transpose

MAX_LOOK_BACK = 10  # in operators


@frozen
class Scores:
    """What a tensor of scores is made of. The operands broadcast to its shape, each but for its own matrix."""

    queries: Value
    keys: Value  # [..., keys, depth]
    scale: float
    parts: tuple[Value, ...]
    cap: float = 0.0
    masks: tuple[tuple[Value, Fill], ...] = ()

    def scaled(self, factor: float) -> Scores | None:
        if not is_moderate(factor * (self.cap or self.scale)) or (self.masks and factor < 0):
            return None
        masks = tuple(
            (mask, fill._replace(number=fill.number * factor)) if mask.dtype == BOOL else (mul(mask, factor), fill)
            for mask, fill in self.masks
        )
        if self.cap:
            return replace(self, cap=self.cap * factor, masks=masks)
        return replace(self, scale=self.scale * factor, masks=masks)

    def masked(self, mask: Value, fill: Fill) -> Scores | None:
        """Apply one more mask. Where the step has no room for it, it is added to the one before if it can be."""
        if len(self.masks) < MAX_MASKS:
            return replace(self, masks=(*self.masks, (mask, fill)))
        last, _ = self.masks[-1]
        return (
            None
            if BOOL in (last.dtype, mask.dtype)
            else replace(self, masks=(*self.masks[:-1], (add(last, mask), fill)))
        )

    def regrouped(self, old: Shape, new: Shape) -> Scores:
        """Return the same scores, reshaped from one shape to another that differs in its heads."""
        queries, keys = (_regrouped(x, old[:-2], new[:-2]) for x in (self.queries, self.keys))
        masks = tuple((_regrouped(mask, old[:-2], new[:-2]), fill) for mask, fill in self.masks)
        return replace(self, queries=queries, keys=keys, masks=masks)


def fuse_attention(rewriter: Rewriter) -> None:
    """It needs all sizes. Until then the products of two inputs wait, so that no other pass takes a part of them."""
    products = [y for y in rewriter.values(MatMul) if _is_product_of_inputs(y)]
    if products and not all(is_fixed(value.known_shape) for value in rewriter.values()):
        for y in products:
            rewriter.replace(y, apply_like(y, WaitingMatMul(), *y.inputs[:2]))
        return
    for y in products:
        if rewriter.uses(y):
            _fuse(rewriter, y)


def _is_product_of_inputs(y: Value) -> bool:
    if not isinstance(y.op, MatMul) or not y.op.is_plain or y.dtype != FLOAT32:
        return False
    _, w, bias, residual = y.inputs
    return w.data is None and not bias and not residual


def _fuse(rewriter: Rewriter, y: Value) -> None:
    weights, values = y.inputs[:2]
    if not (path := _softmax_behind(rewriter, weights)):
        return
    softmax = path[0]
    if not (scores := _read_scores(rewriter, softmax.inputs[0], MAX_LOOK_BACK)):
        return
    depth, (rows, keys) = scores.queries.shape[-1], softmax.shape[-2:]
    if any(is_same(size, 0) for size in (depth, keys, *y.shape)) or depth + y.shape[-1] > MAX_HEAD_SIZES:
        return
    scores = scores.regrouped(softmax.shape, weights.shape)
    operands = [_with_rows(scores.queries, rows), _with_rows(scores.keys, keys), values]
    operands += [mask for mask, _ in scores.masks]
    heads = _finest_heads(y.shape[:-2], operands)
    operands = [_regrouped(x, y.shape[:-2], heads) for x in operands]
    operands[0] = expand(operands[0], (*heads, rows, depth))
    zeroes_nan = any(isinstance(value.op, Where) for value in path)
    op = FusedAttention(scores.scale, scores.cap, tuple(fill for _, fill in scores.masks), zeroes_nan)
    result = reshape(apply(op, *operands), y.shape)
    rewriter.replace(y, result, absorbing=[*scores.parts, *path])
    rewriter.simplify_consumers(result)


def _softmax_behind(rewriter: Rewriter, weights: Value) -> list[Value] | None:
    """Return the values from a softmax along the last axis to these weights, if nothing else reads them."""
    path, reads = [weights], 1
    while rewriter.uses(first := path[0]) == reads and len(path) < MAX_LOOK_BACK:
        if isinstance(first.op, Softmax):
            return path if not first.op.logarithm and first.op.axis % first.rank == first.rank - 1 else None
        if source := _without_nan(rewriter, first):
            path, reads = [source, *path], 3
        elif _regroups(first):
            path, reads = [first.inputs[0], *path], 1
        else:
            break
    return None


def _without_nan(rewriter: Rewriter, y: Value) -> Value | None:
    """Return x if `y` is Where(IsNaN(x), 0, x), which is Where(x == x, x, 0) too."""
    if not isinstance(y.op, Where):
        return None
    condition, x, zero = y.inputs
    if condition.op == Binary("equal") and _number_in(condition.inputs[1]) == 0 and rewriter.uses(condition) == 1:
        condition, x, zero = condition.inputs[0], zero, x
    is_self_test = condition.op == Binary("equal") and all(source is x for source in condition.inputs)
    is_whole = is_self_test and rewriter.uses(condition) == 1 and surely_same(x.shape, y.shape)
    return x if is_whole and _number_in(zero) == 0 else None


def _read_scores(rewriter: Rewriter, y: Value, reach: int) -> Scores | None:
    if rewriter.uses(y) != 1 or not reach or y.dtype != FLOAT32 or y.rank < 2:
        return None
    if _is_product_of_inputs(y):
        (queries, query_scale), (keys, key_scale) = _unscaled(y.inputs[0]), _unscaled(y.inputs[1])
        return Scores(queries, _swapped(keys), 1.0, (y,)).scaled(query_scale * key_scale)
    if not (function_of(y) or isinstance(y.op, Where) or _regroups(y)):
        return None
    for position, x in enumerate(y.inputs):
        if (inner := _read_scores(rewriter, x, reach - 1)) and (scores := _followed_by(inner, y, position)):
            return replace(scores, parts=(*inner.parts, y))
    return None


def _followed_by(scores: Scores, y: Value, position: int) -> Scores | None:
    """Take in the operator that makes `y`, of which the scores are the input at this position."""
    function, other = function_of(y), y.inputs[position - 1]
    is_bare = not scores.masks and not scores.cap
    if _regroups(y):
        return scores.regrouped(y.inputs[0].shape, y.shape)
    if isinstance(y.op, Where):
        fill = _number_in(y.inputs[3 - position])
        return None if fill is None else scores.masked(y.inputs[0], Fill(fill, where_true=position == 2))
    if scaling := _scaling(y):
        return scores.scaled(scaling[1])
    if function == "add":
        return scores.masked(other, Fill())
    if function == "sub" and position == 0:
        return scores.masked(unary("neg", other), Fill())
    if function == "tanh" and is_bare:
        return replace(scores, cap=1.0)
    if is_bare and (function == "mul" or (function == "div" and position == 0)) and all(map(is_one, other.shape[-1:])):
        return replace(scores, queries=binary(function, scores.queries, other))
    return None


def _number_in(value: Value) -> float | None:
    """Return the one number that a constant repeats, if it is such."""
    if value.data is None or (distinct := without_repeats(value.data)).size != 1:
        return None
    return float(distinct.item())


def _scaling(y: Value) -> tuple[Value, float] | None:
    """Return (x, c) if the value is x times a moderate number c."""
    if (divided := with_number(y, "div")) and is_moderate(divided[1]):
        return divided[0], 1 / divided[1]
    return scaled if (scaled := with_number(y, "mul")) and is_moderate(scaled[1]) else None


def _unscaled(x: Value, reach: int = MAX_LOOK_BACK) -> tuple[Value, float]:
    """Return what a value is a multiple of, and by how much. It looks through transposes and changes of shape."""
    if reach and (scaling := _scaling(x)):
        source, factor = _unscaled(scaling[0], reach - 1)
        return source, factor * scaling[1]
    if reach and isinstance(x.op, Transpose | Reshaping):
        source, factor = _unscaled(x.inputs[0], reach - 1)
        if source is not x.inputs[0]:
            return apply(x.op, source, *x.inputs[1:]), factor
    return x, 1.0


def _swapped(x: Value) -> Value:
    """Transpose each matrix. A reshaping of the heads stays last, where the next one can replace it."""
    if _regroups(x):
        return reshape(_swapped(x.inputs[0]), (*x.shape[:-2], x.shape[-1], x.shape[-2]))
    return transpose(x, (*range(x.rank - 2), x.rank - 1, x.rank - 2))


def _regroups(y: Value) -> bool:
    """Tell whether a value is another, with the same matrices under other axes."""
    return isinstance(y.op, Reshaping) and y.rank >= 2 and surely_same(y.shape[-2:], y.inputs[0].shape[-2:])


def _regrouped(x: Value, old: Shape, new: Shape) -> Value:
    """Take matrices that broadcast to the old heads, and return them as matrices that broadcast to the new."""
    matrix = (1, 1, *x.shape)[-2:]
    if all(map(is_one, x.shape[:-2])):
        return reshape(x, matrix)
    return x if surely_same(old, new) else reshape(expand(x, (*old, *matrix)), (*new, *matrix))


def _with_rows(x: Value, rows: int) -> Value:
    return expand(x, (*x.shape[:-2], rows, x.shape[-1]))


def _finest_heads(heads: Shape, operands: list[Value]) -> Shape:
    earlier = [x.inputs[0].shape[:-2] for x in operands if _regroups(x)]
    choices = [heads, *(shape for shape in earlier if is_same(math.prod(shape), math.prod(heads)))]
    return max(choices, key=lambda shape: sum(not is_one(size) for size in shape))
