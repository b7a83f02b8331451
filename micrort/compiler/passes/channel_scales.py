"""The scales of squeeze-and-excite go into the next layer's weights, where those are far fewer than its inputs."""

from __future__ import annotations

import math
from dataclasses import replace

from micrort.compiler.analysis.discontinuities import Discontinuities, rounds_anyway
from micrort.engine import PANEL
from micrort.ir.dim import generic, surely_same
from micrort.ir.dtypes import FLOAT32
from micrort.ir.graph import Value
from micrort.ir.op import apply_like
from micrort.ir.rewrite import Rewriter
from micrort.ops.math.elementwise import function_of, mul
from micrort.ops.nn.conv import Conv
from micrort.ops.tensor.reshaping import reshape

MIN_INPUTS_PER_WEIGHT = 3
MAX_WEIGHTS = 1 << 15  # Scaling so few costs little, even if an image of free size turns out to be small.


def scale_weights(rewriter: Rewriter) -> None:
    discontinuities = Discontinuities(rewriter)
    for y in rewriter.values(Conv):
        op, (scaled, w, *others) = y.op, y.inputs
        assert isinstance(op, Conv)
        if function_of(scaled) != "mul" or rewriter.uses(scaled) > 1 or not _has_few_weights(op, scaled, w):
            continue
        if (factors := _image_and_scales(scaled)) and (rounds_anyway(y) or not discontinuities.follow(y)):
            x, scales = factors
            samples, channels = scales.shape[:2]
            own = mul(reshape(w, (1, -1, channels, PANEL)), reshape(scales, (samples, 1, channels, 1)))
            by_sample = replace(op, has_weights_by_sample=True)
            rewriter.replace(y, apply_like(y, by_sample, x, own, *others), absorbing=[scaled])


def _has_few_weights(op: Conv, x: Value, w: Value) -> bool:
    if not (op.is_pointwise and op.unpacked and op.layout == "panels") or w.data is None or w.dtype != FLOAT32:
        return False
    if x.known_shape is None or not 0 < w.size <= MAX_WEIGHTS:
        return False
    return w.size * MIN_INPUTS_PER_WEIGHT <= math.prod(map(generic, x.shape[1:]))


def _image_and_scales(y: Value) -> tuple[Value, Value] | None:
    """Return the factors of a product, if one has its shape and the other a number for each sample and channel."""
    by_channel = (*y.shape[:2], *[1] * (y.rank - 2))
    for x, scales in (y.inputs, y.inputs[::-1]):
        if surely_same(x.known_shape, y.shape) and surely_same(scales.known_shape, by_channel):
            return x, scales
    return None
