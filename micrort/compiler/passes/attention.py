"""Finds attention: a product, perhaps scaled, capped and masked, its softmax, and the product of that with the values.

Exporters reshape the heads between any two of those, to [batch · heads, …] or to repeat the keys of grouped queries.
The step takes the finest division of the heads that any operand has, in which all are views. They also transpose the
scores or the weights, so that the softmax runs down the columns or the values come first.
"""

from __future__ import annotations

import math
from dataclasses import replace

from micrort.compiler.passes.arithmetic import is_moderate, with_number
from micrort.engine import MAX_HEAD_SIZES, MAX_MASKS
from micrort.ir.dim import Shape, is_fixed, is_one, is_same, surely_same
from micrort.ir.dtypes import BOOL, FLOAT32
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value, constant
from micrort.ir.op import apply, apply_like
from micrort.ir.rewrite import Rewriter
from micrort.ops.lowering.steps import Fill
from micrort.ops.lowering.views import without_repeats
from micrort.ops.math.elementwise import Binary, Where, add, binary, function_of, is_scalar_for, mul, unary, where
from micrort.ops.math.reduce import reduce_over
from micrort.ops.nn.attention import FusedAttention
from micrort.ops.nn.matmul import MatMul, WaitingMatMul
from micrort.ops.nn.softmax import Softmax
from micrort.ops.tensor.reshaping import Reshaping, reshape
from micrort.ops.tensor.views import Transpose, expand, transpose

MAX_LOOK_BACK = 10  # in operators
HIDING_FILL = -1e30  # a score below this has no weight beside any that a product gives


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

    def clamped(self, least: float) -> Scores | None:
        """Keep masked scores from falling below a huge negative number. Only the mask can take them there."""
        if len(self.masks) != 1 or least > HIDING_FILL:
            return None
        ((mask, fill),) = self.masks
        if mask.dtype == BOOL:
            return replace(self, masks=((mask, fill._replace(number=max(fill.number, least))),))
        return replace(self, masks=((binary("max", mask, least), fill),))

    def transposed(self) -> Scores:
        masks = tuple((_swapped(_as_matrices(mask)), fill) for mask, fill in self.masks)
        return replace(self, queries=self.keys, keys=self.queries, masks=masks)

    def hides(self, condition: Value, where_true: bool) -> bool:
        """Tell whether the last mask is this condition, and leaves no weight where it applies."""
        return any(
            mask is condition and fill.where_true == where_true and fill.number <= HIDING_FILL
            for mask, fill in self.masks[-1:]
        )

    def regrouped(self, old: Shape, new: Shape) -> Scores:
        """Return the same scores, reshaped from one shape to another that differs in its heads."""
        queries, keys = (_regrouped(x, old[:-2], new[:-2]) for x in (self.queries, self.keys))
        masks = tuple((_regrouped(mask, old[:-2], new[:-2]), fill) for mask, fill in self.masks)
        return replace(self, queries=queries, keys=keys, masks=masks)


@frozen
class Weights:
    """What is done to a softmax before it is multiplied with the values."""

    path: tuple[Value, ...]  # from the softmax on
    is_by_columns: bool  # whether it is the columns of the last that add up to 1, and not its rows
    zeroes_nan: bool = False
    cleared: tuple[Value, bool] | None = None  # a condition that sets weights to zero, and whether where it is true


def fuse_attention(rewriter: Rewriter) -> None:
    """Make attention one step. Until all sizes are known its products wait, so that no other pass takes a part."""
    products = [y for y in rewriter.values(MatMul) if _is_product_of_inputs(y)]
    if products and not _has_all_sizes(rewriter):
        for y in products:
            rewriter.replace(y, apply_like(y, WaitingMatMul(), *y.inputs[:2]))
        return
    for y in products:
        for position in (0, 1):
            weights = _read_weights(rewriter, y.inputs[position], MAX_LOOK_BACK) if rewriter.uses(y) else None
            if weights and weights.is_by_columns == (position == 1):
                _fuse(rewriter, y, weights)


def _has_all_sizes(rewriter: Rewriter) -> bool:
    return all(is_fixed(value.known_shape) for value in (*rewriter.graph.inputs.values(), *rewriter.values()))


def _is_product_of_inputs(y: Value) -> bool:
    if not isinstance(y.op, MatMul) or not y.op.is_plain or y.dtype != FLOAT32:
        return False
    _, w, bias, residual = y.inputs
    return w.data is None and not bias and not residual


def _fuse(rewriter: Rewriter, y: Value, weights: Weights) -> None:
    softmax = weights.path[0]
    scores = _read_scores(rewriter, softmax.inputs[0], MAX_LOOK_BACK)
    if not scores or (weights.cleared and not scores.hides(*weights.cleared)):
        return
    rows, keys = softmax.shape[-2:]
    if _softmax_axis(softmax) == -2:
        scores, rows, keys = scores.transposed(), keys, rows
    values = _swapped(y.inputs[0]) if weights.is_by_columns else y.inputs[1]
    depth, width = scores.queries.shape[-1], values.shape[-1]
    if any(is_same(size, 0) for size in (depth, keys, *y.shape)) or depth + width > MAX_HEAD_SIZES:
        return
    scores = scores.regrouped(softmax.shape, weights.path[-1].shape)
    operands = [_with_rows(scores.queries, rows), _with_rows(scores.keys, keys), values]
    operands += [mask for mask, _ in scores.masks]
    heads = _finest_heads(y.shape[:-2], operands)
    operands = [_regrouped(x, y.shape[:-2], heads) for x in operands]
    operands[0] = expand(operands[0], (*heads, rows, depth))
    op = FusedAttention(scores.scale, scores.cap, tuple(fill for _, fill in scores.masks), weights.zeroes_nan)
    result = apply(op, *operands)
    if weights.cleared:
        result = _without_hidden_rows(result, operands[-1], op.fills[-1])
    result = reshape(result, (*y.shape[:-2], rows, width))
    result = _swapped(result) if weights.is_by_columns else result
    rewriter.replace(y, result, absorbing=[*scores.parts, *weights.path])
    rewriter.simplify_consumers(result)


def _without_hidden_rows(result: Value, mask: Value, fill: Fill) -> Value:
    """Give zeros for each query from which the mask hides every key."""
    if fill.where_true:
        return where(reduce_over("min", mask, [-1]), constant(0, FLOAT32), result)
    return where(reduce_over("max", mask, [-1]), result, 0)


def _read_weights(rewriter: Rewriter, y: Value, reach: int, reads: int = 1) -> Weights | None:
    """Follow a value back to a softmax along one axis of its matrices, if nothing else reads what lies between."""
    if rewriter.uses(y) != reads or not reach or y.rank < 2:
        return None
    if isinstance(y.op, Softmax):
        axis = _softmax_axis(y)
        return Weights((y,), is_by_columns=axis == -2) if axis >= -2 and not y.op.logarithm else None

    def after(source: Value, reads: int = 1) -> Weights | None:
        inner = _read_weights(rewriter, source, reach - 1, reads)
        return inner and replace(inner, path=(*inner.path, y))

    if _regroups(y):
        return after(y.inputs[0])
    if _swaps(y) and (weights := after(y.inputs[0])):
        return replace(weights, is_by_columns=not weights.is_by_columns)
    if (source := _without_nan(rewriter, y)) and (weights := after(source, reads=3)):
        return replace(weights, zeroes_nan=True)
    if isinstance(y.op, Where):
        where_true = _number_in(y.inputs[1]) == 0
        zero, source = y.inputs[1:] if where_true else y.inputs[:0:-1]
        if _number_in(zero) == 0 and isinstance(source.op, Softmax) and (weights := after(source)):
            return replace(weights, cleared=(y.inputs[0], where_true))
    return None


def _softmax_axis(softmax: Value) -> int:
    """Return the axis, counted from the end."""
    assert isinstance(softmax.op, Softmax)
    return softmax.op.axis % softmax.rank - softmax.rank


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
    if not (function_of(y) or isinstance(y.op, Where) or _regroups(y) or _swaps(y)):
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
    if _swaps(y):
        return scores.transposed()
    if isinstance(y.op, Where):
        condition, if_true, if_false = y.inputs
        fills_where_true = position == 2
        fill = _number_in(if_true if fills_where_true else if_false)
        return None if fill is None else scores.masked(condition, Fill(fill, fills_where_true))
    if scaling := _scaling(y):
        return scores.scaled(scaling[1])
    if function == "add":
        return scores.masked(other, Fill())
    if function == "sub" and position == 0:
        return scores.masked(unary("neg", other), Fill())
    if function == "max" and is_scalar_for(other, y):
        return scores.clamped(other.item())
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


def _swaps(y: Value) -> bool:
    """Tell whether a value is another with each matrix transposed."""
    return isinstance(y.op, Transpose) and y.op.axes == (*range(y.rank - 2), y.rank - 1, y.rank - 2)


def _as_matrices(x: Value) -> Value:
    return x if x.rank >= 2 else reshape(x, (1, 1, *x.shape)[-2:])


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
