"""Convolutions that are quicker with another window."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from micrort.ir.dim import Shape, are_numbers
from micrort.ir.dtypes import Array
from micrort.ir.graph import Value, constant
from micrort.ir.op import apply
from micrort.ir.quantization import QuantParams
from micrort.ir.rewrite import Rewriter
from micrort.ir.window import Window
from micrort.ops.nn.conv import Conv


def recognise_dilation(rewriter: Rewriter) -> None:
    """Find a dilation that is spelled as zeros between the taps of a larger kernel, as some formats must."""
    for y in rewriter.values(Conv):
        op, (x, w, *others) = y.op, y.inputs
        assert isinstance(op, Conv)
        if not _may_drop_taps(w):
            continue
        spacing = [_spacing(w.array, axis) for axis in range(2, w.rank)]
        if max(spacing) > 1:
            taps = _some_taps(w, [slice(None, None, step) for step in spacing])
            dilations = tuple(own * step for own, step in zip(op.window.dilations, spacing))
            window = replace(op.window, kernel=taps.shape[2:], dilations=dilations)
            rewriter.replace(y, apply(replace(op, window=window), x, taps, *others))


def _may_drop_taps(w: Value) -> bool:
    """Tell whether weights are constant and, if they were stored as integers, all their taps have the same scales."""
    if (stored := w.dequantized_from) is None:
        return w.data is not None
    return type(stored.quant) is QuantParams and stored.quant.axis in (None, 0, 1)


def _some_taps(w: Value, kept: Sequence[slice]) -> Value:
    taps = replace(constant(w.array[(slice(None), slice(None), *kept)].copy()), quant=w.quant)
    taps.dequantized_from = w.dequantized_from and _some_taps(w.dequantized_from, kept)
    return taps


def _spacing(w: Array, axis: int) -> int:
    """Return the greatest step that reaches the last tap along the axis, and all others that are not zero."""
    if w.shape[axis] < 3 or w[:1].take(1, axis).any():
        return 1
    other_axes = tuple(other for other in range(w.ndim) if other != axis)
    return math.gcd(w.shape[axis] - 1, *np.flatnonzero(w.any(other_axes)).tolist())


def drop_idle_taps(rewriter: Rewriter) -> None:
    """Drop the taps that only ever meet padding, as on an image of one row, or of fewer than the dilation."""
    for y in rewriter.values(Conv):
        op, (x, w, *others) = y.op, y.inputs
        assert isinstance(op, Conv)
        if not op.is_plain or not _may_drop_taps(w) or max(op.window.kernel) == 1:
            continue
        if x.known_shape is None or not are_numbers(sizes := x.shape[2:]) or 0 in sizes:
            continue
        kept, pads = zip(*(_busy_taps(op.window, sizes, axis) for axis in range(op.window.rank)))
        if 0 < w.array[(..., *kept)].size < w.size and np.isfinite(w.array).all():
            taps = _some_taps(w, kept)
            dilations = tuple(own if size > 1 else 1 for own, size in zip(op.window.dilations, taps.shape[2:]))
            window = replace(op.window, kernel=taps.shape[2:], dilations=dilations, padding=pads)
            rewriter.replace(y, apply(replace(op, window=window), x, taps, *others))


def _busy_taps(window: Window, sizes: Shape, axis: int) -> tuple[slice, tuple[int, int]]:
    """Return the taps along an axis that may meet the input, and the padding that they need."""
    (before, after), dilation = window.pads(sizes)[axis], window.dilations[axis]
    travel = (window.output(sizes)[axis] - 1) * window.strides[axis]
    last_tap = window.extent(axis) - 1 - before  # where it starts, counted from the first input
    leading = max(min(before - travel + dilation - 1, before) // dilation, 0)
    trailing = max(min(last_tap - sizes[axis] + dilation, after) // dilation, 0)
    stop = max(window.kernel[axis] - trailing, 0)
    return slice(leading, stop), (before - leading * dilation, after - trailing * dilation)
