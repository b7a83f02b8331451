"""Attention as one step, which the pass `fuse_attention` makes of its products, masks and softmax."""

from __future__ import annotations

import math

from micrort.engine import HEAD_AXES
from micrort.ir.dim import Shape, broadcast, is_one
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value
from micrort.ir.op import Op
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.steps import AttentionStep, Fill
from micrort.ops.lowering.views import View, order_for


@frozen
class FusedAttention(Op):
    """softmax(scale · queries keysᵀ, capped and masked) values, for stacks of matrices that broadcast.

    The masks follow those three inputs. A float32 one is added to the scores, and a bool one applies its fill.
    """

    scale: float
    cap: float  # the scores become cap · tanh(scores), unless it is zero
    fills: tuple[Fill, ...]  # one for each mask
    zeroes_nan: bool

    def infer(self, queries: Value, keys: Value, values: Value, *masks: Value) -> Shape:
        heads = broadcast(*(value.shape[:-2] for value in (queries, keys, values, *masks)))
        return *heads, queries.shape[-2], values.shape[-1]

    def lower(self, b: Builder, y: Value, queries: Value, keys: Value, values: Value, *masks: Value) -> None:
        heads, scores = y.shape[:-2], (y.shape[-2], keys.shape[-2])
        sizes = [size for size in heads if not is_one(size)]
        padded = [1] * HEAD_AXES + sizes
        step_heads = (math.prod(padded[: 1 - HEAD_AXES]), *padded[1 - HEAD_AXES :])

        def by_heads(value: Value, matrix: Shape) -> View:
            return b.reshaped(b.view(value).expand((*heads, *matrix)), (*step_heads, *matrix))

        x, key_view, value_view = (by_heads(value, value.shape[-2:]) for value in (queries, keys, values))
        mask, mask2, *_ = [*(by_heads(value, scores) for value in masks), None, None]
        # Laid out like the queries, the heads can usually be joined again without a copy.
        target = b.output(y, order_for(y.shape, [b.view(queries)]))
        step_shape = (*step_heads, *y.shape[-2:])
        result = target.reshape(step_shape) or b.temporary(step_shape)
        step = AttentionStep(
            y=result,
            x=x,
            keys=key_view,
            values=value_view,
            mask=mask,
            mask2=mask2,
            scale=self.scale,
            cap=self.cap,
            fills=self.fills,
            zeroes_nan=self.zeroes_nan,
            macs=math.prod((*heads, *scores)) * (queries.shape[-1] + values.shape[-1]),
        )
        b.emit(step)
        if result.buffer is not target.buffer:
            b.copy(target, result.reshaped(y.shape))
