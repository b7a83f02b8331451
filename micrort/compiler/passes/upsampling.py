"""A 1×1 convolution commutes with a resize, so it goes before one that enlarges, where there are fewer pixels."""

from __future__ import annotations

import math
from itertools import accumulate

import numpy as np

from micrort.compiler.analysis.discontinuities import Discontinuities, rounds_anyway
from micrort.ir.dim import are_numbers, free, generic, is_one, surely_same
from micrort.ir.dtypes import FLOAT32, Array
from micrort.ir.graph import ABSENT, Value, constant
from micrort.ir.op import apply
from micrort.ir.rewrite import Rewriter
from micrort.ops.nn.conv import Conv
from micrort.ops.nn.resize import Resample, Resize
from micrort.ops.tensor.movement import Concat, concat
from micrort.ops.tensor.views import Expand, expand

RESIZE_MACS = 24  # the multiply-adds that take as long as making one element of a resize, or reading it back


def convolve_before_upsampling(rewriter: Rewriter) -> None:
    discontinuities = Discontinuities(rewriter)
    for y in rewriter.values(Conv):
        op, (x, _, _, residual) = y.op, y.inputs
        assert isinstance(op, Conv)
        if not isinstance(x.op, Resample | Concat) or residual or rewriter.uses(x) > 1 or not op.is_pointwise:
            continue
        quicker = _split(y, op) if isinstance(x.op, Concat) else _swapped(y, op)
        if quicker and (rounds_anyway(y) or not discontinuities.follow(y)):
            rewriter.replace(y, quicker, absorbing=[x])


def _swapped(y: Value, op: Conv) -> Value | None:
    """Return a convolution of a resize as the resize of a convolution, if that is quicker."""
    x, w, bias, _ = y.inputs
    assert isinstance(x.op, Resample)
    commutes = op.epilogue.is_linear or x.op.picks_nearest
    if not commutes or not _pays(x, y.shape[1], more_resized=y.shape[1] - x.shape[1]):
        return None
    return _enlarged_like(x, apply(op, x.inputs[0], w, bias, ABSENT))


def _split(y: Value, op: Conv) -> Value | None:
    """Convolve one enlarged part of a Concat while it is small, and add that as the residual of the other parts."""
    x, w, bias, _ = y.inputs
    assert isinstance(x.op, Concat)
    parts = list(x.inputs)
    if op.unpacked or w.data is None or w.dequantized_from or x.op.axis not in (1, 1 - w.rank):
        return None
    counts = [_channels(part) for part in parts]
    if not are_numbers(counts) or sum(counts) != w.shape[1]:
        return None
    for index, (part, stop) in enumerate(zip(parts, accumulate(counts))):
        outputs, count = w.shape[0], counts[index]
        if count < w.shape[1] and _pays(part, outputs, more_resized=2 * outputs - count):
            own = slice(stop - count, stop)
            small = _plain_conv(op, part.inputs[0], w.data[:, own])
            others = concat(parts[:index] + parts[index + 1 :], 1)
            return apply(op, others, constant(np.delete(w.data, own, 1)), bias, _enlarged_like(part, small))
    return None


def _plain_conv(like: Conv, x: Value, w: Array) -> Value:
    return apply(Conv(like.window, 1), x, constant(w.copy()), ABSENT, ABSENT)


def _channels(x: Value) -> int:
    source = x.inputs[0] if _growth(x) > 1 else x
    return source.shape[1] if source.known_shape else free()


def _pays(x: Value, outputs: int, more_resized: int) -> bool:
    """Tell whether convolving before `x` is enlarged saves more than it costs to enlarge so many more channels."""
    if (growth := _growth(x)) <= 1 or not are_numbers([inputs := x.inputs[0].shape[1], outputs, more_resized]):
        return False
    return inputs * outputs * (1 - 1 / growth) > more_resized * RESIZE_MACS


def _growth(x: Value) -> float:
    """Return by what factor the last step has multiplied the pixels, or 1 if it is no resize of pixels alone."""
    if not isinstance(x.op, Resample | Resize | Expand) or x.dtype != FLOAT32:
        return 1
    source = x.inputs[0]
    if not (source.known_shape and x.known_shape) or source.rank != x.rank:
        return 1
    if isinstance(x.op, Resize):  # which waits for its sizes
        scales, sizes = x.inputs[2:]
        is_plain = not x.op.axes and x.op.interpolation.transform != "tf_crop_and_resize" and not (sizes and sizes.size)
        factors = scales.data.ravel().tolist() if is_plain and scales and scales.data is not None else []
        return math.prod(factors) if factors[:2] == [1, 1] else 1
    if isinstance(x.op, Resample):
        stretches = x.op.stretches
        factors = [generic(own.outputs) / max(generic(own.size), 1) for own in stretches.values()]
        return math.prod(factors) if min(stretches) >= 2 else 1
    is_one_pixel = are_numbers(x.shape) and surely_same(source.shape, (*x.shape[:2], *[1] * (x.rank - 2)))
    return math.prod(x.shape[2:]) if is_one_pixel else 1


def _enlarged_like(x: Value, small: Value) -> Value:
    """Enlarge an image as `x` was. One of a single pixel is only broadcast."""
    assert x.op
    if not isinstance(x.op, Resize) and all(map(is_one, small.shape[2:])):
        return expand(small, (1, 1, *x.shape[2:]))
    return apply(x.op, small, *x.inputs[1:])
