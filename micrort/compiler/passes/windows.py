"""Convolutions that are quicker with another window."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from micrort.ir.dim import Shape, are_numbers
from micrort.ir.dtypes import Array
from micrort.ir.graph import constant
from micrort.ir.op import apply
from micrort.ir.rewrite import Rewriter
from micrort.ir.window import Window
from micrort.ops.nn.conv import Conv


def recognise_dilation(rewriter: Rewriter) -> None:
    """Find a dilation that is spelled as zeros between the taps of a larger kernel, as some formats must."""
    for y in rewriter.values(Conv):
        op, (x, w, *others) = y.op, y.inputs
        assert isinstance(op, Conv)
        if w.data is None or w.dequantized_from:
            continue
        spacing = [_spacing(w.data, axis) for axis in range(2, w.rank)]
        if max(spacing) > 1:
            taps = w.data[tuple(slice(None, None, step) for step in (1, 1, *spacing))]
            dilations = tuple(own * step for own, step in zip(op.window.dilations, spacing))
            window = replace(op.window, kernel=taps.shape[2:], dilations=dilations)
            rewriter.replace(y, apply(replace(op, window=window), x, constant(taps.copy()), *others))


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
        if not op.is_plain or w.data is None or w.dequantized_from or max(op.window.kernel) == 1:
            continue
        if x.known_shape is None or not are_numbers(sizes := x.shape[2:]) or 0 in sizes:
            continue
        kept, pads = zip(*(_busy_taps(op.window, sizes, axis) for axis in range(op.window.rank)))
        taps = w.data[(..., *kept)]
        if 0 < taps.size < w.size and np.isfinite(w.data).all():
            dilations = tuple(own if size > 1 else 1 for own, size in zip(op.window.dilations, taps.shape[2:]))
            window = replace(op.window, kernel=taps.shape[2:], dilations=dilations, padding=pads)
            rewriter.replace(y, apply(replace(op, window=window), x, constant(taps.copy()), *others))


def _busy_taps(window: Window, sizes: Shape, axis: int) -> tuple[slice, tuple[int, int]]:
    """Return the taps along an axis that may meet the input, and the padding that they need."""
    (before, after), dilation = window.pads(sizes)[axis], window.dilations[axis]
    travel = (window.output(sizes)[axis] - 1) * window.strides[axis]
    last_tap = window.extent(axis) - 1 - before  # where it starts, counted from the first input
    leading = max(min(before - travel + dilation - 1, before) // dilation, 0)
    trailing = max(min(last_tap - sizes[axis] + dilation, after) // dilation, 0)
    stop = max(window.kernel[axis] - trailing, 0)
    return slice(leading, stop), (before - leading * dilation, after - trailing * dilation)
