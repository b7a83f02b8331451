"""Finds the dense layers and 1×1 convolutions whose inputs come from a ReLU, and so are zero about half of the time."""

from __future__ import annotations

import math

import numpy as np

from micrort.ir.dim import are_numbers, is_one
from micrort.ir.graph import Value
from micrort.ops.math.elementwise import Unary
from micrort.ops.nn.linear import ConvOrGemm
from micrort.ops.nn.pool import Pool
from micrort.ops.tensor.movement import Concat
from micrort.ops.tensor.reshaping import Reshaping
from micrort.ops.tensor.views import Transpose

MIN_CHANNELS = 32  # on both sides of a 1×1 convolution, which repay listing the inputs that aren't zero


def gains_by_skipping_zeros(op: ConvOrGemm, y: Value, x: Value, w: Value) -> bool:
    """The weights must be finite, since zero times any other is NaN."""
    if op.layout != "panels" or w.data is None or not _is_rectified(x):
        return False
    outputs, image_axes = op.channels(w)
    is_wide = image_axes and math.prod(w.shape[2:]) == 1 and min(outputs, w.shape[1]) >= MIN_CHANNELS
    return bool((is_wide or _may_be_one_pixel(y, image_axes)) and np.isfinite(w.data).all())


def _is_rectified(x: Value) -> bool:
    while isinstance(x.op, Reshaping | Transpose) or (isinstance(x.op, Pool) and x.op.function == "max"):
        x = x.inputs[0]
    if isinstance(x.op, Concat):
        return all(not isinstance(part.op, Concat) and _is_rectified(part) for part in x.inputs)
    if isinstance(x.op, ConvOrGemm) and x.op.epilogue.scale is None and not x.op.epilogue.residual_last:
        return x.op.epilogue.activation[:2] == ("clip", 0)
    return isinstance(x.op, Unary) and x.op.activation[:2] == ("clip", 0)


def _may_be_one_pixel(y: Value, image_axes: int) -> bool:
    """A matrix product's free rows may well be one, but a free image seldom is."""
    if y.known_shape is None:
        return not image_axes
    if image_axes:
        return all(map(is_one, y.shape[-image_axes:]))
    return all(size == 1 for size in y.shape[:-1] if are_numbers([size]))
