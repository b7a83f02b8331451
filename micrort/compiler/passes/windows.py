"""Convolutions that are quicker with another window."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from micrort.ir.dim import Shape, are_numbers, is_same, surely_same
from micrort.ir.dtypes import INT64, Array
from micrort.ir.graph import ABSENT, Value, constant
from micrort.ir.op import apply
from micrort.ir.rewrite import Rewriter
from micrort.ir.window import Window
from micrort.ops.nn.conv import Conv
from micrort.ops.nn.conv_transpose import ConvTranspose
from micrort.ops.nn.packing import direct_layout
from micrort.ops.signal.fourier import Segments
from micrort.ops.tensor.movement import PixelShuffle
from micrort.ops.tensor.pad import pad
from micrort.ops.tensor.reshaping import squeeze
from micrort.ops.tensor.views import transpose

FEW_OUTPUTS = 8  # fewer leave a vector partly empty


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


def filter_by_segments(rewriter: Rewriter) -> None:
    """Give a few long filters overlapping segments of their signal as channels, so that vectors run along taps."""
    for y in rewriter.values(Conv):
        op, (x, w, *others) = y.op, y.inputs
        assert isinstance(op, Conv)
        if not op.is_plain or w.data is None or w.dequantized_from or op.window.dilations != (1,):
            continue
        if x.known_shape is None or not is_same(x.shape[1], 1):
            continue
        outputs, inputs, taps = w.shape
        pads = op.window.fixed_pads
        if inputs * op.groups > 1 or pads is None or direct_layout(outputs, taps, 1) != "gemv":
            continue
        signal = transpose(pad(x, [(0, 0), (0, 0), *pads]), (0, 2, 1))
        segments = apply(Segments(), signal, constant(op.window.strides[0], INT64), constant(taps, INT64))
        channels, weights = transpose(squeeze(segments, 3), (0, 2, 1)), constant(w.data.reshape(outputs, taps, 1))
        rewriter.replace(y, apply(replace(op, window=Window((1,), (1,), (1,))), channels, weights, *others))


def upsample_by_pixel_shuffle(rewriter: Rewriter) -> None:
    """Make each block as the channels of one pixel, where a transposed convolution's windows just tile its output.

    That pays where there are few channels, as in the last layer of a segmenter.
    """
    for y in rewriter.values(ConvTranspose):
        op, (x, w, bias, residual) = y.op, y.inputs
        assert isinstance(op, ConvTranspose)
        if op.unpacked or w.data is None or bias.data is None or residual:
            continue
        if w.shape[1] >= FEW_OUTPUTS or not _tiles_its_output(op, x):
            continue
        side = op.window.kernel[0]
        pointwise = Conv(Window((1, 1), (1, 1), (1, 1)), 1, epilogue=op.epilogue.tiled(side**2))
        weights = constant(w.data.transpose(2, 3, 1, 0).reshape(-1, w.shape[0], 1, 1))
        deep = apply(pointwise, x, weights, bias and constant(np.tile(bias.data, side**2)), ABSENT)
        rewriter.replace(y, apply(PixelShuffle(side, to_space=True, channel_first=False), deep))


def _tiles_its_output(op: ConvTranspose, x: Value) -> bool:
    side = op.window.kernel[0]
    paddings = ("VALID", "SAME_UPPER", "SAME_LOWER", ((0, 0), (0, 0)))
    if op.window not in [Window((side, side), (side, side), (1, 1), padding) for padding in paddings]:
        return False
    sizes = x.shape_of_rank(4)[2:]
    is_uncut = not op.wanted or surely_same(op.wanted, tuple(side * size for size in sizes))
    return side > 1 and op.groups == 1 and not any(op.extra) and is_uncut
