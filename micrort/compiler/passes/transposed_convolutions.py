"""A quantized transposed convolution becomes an ordinary one, which `fuse_qdq` then makes an integer step.

Outputs a stride apart see the same taps of the kernel. Each such phase becomes a group of channels, and a pixel shuffle
puts those in their places.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from micrort.compiler.passes.integer_sums import integers_behind
from micrort.ir.dim import ceil_div
from micrort.ir.dtypes import Array
from micrort.ir.graph import ABSENT, Value, constant, integers
from micrort.ir.limits import MAX_WINDOW, count_folded
from micrort.ir.op import apply
from micrort.ir.quantization import QuantParams
from micrort.ir.rewrite import Rewriter
from micrort.ir.window import Window
from micrort.ops.nn.conv import Conv
from micrort.ops.nn.conv_transpose import ConvTranspose
from micrort.ops.quantized.conversion import DequantizeLinear
from micrort.ops.tensor.movement import PixelShuffle
from micrort.ops.tensor.views import FAR, Slice

ANY_SIZE = 4 * MAX_WINDOW  # of an input that no padding can use up. What is cut is the same for all sizes.


def convolve_phases(rewriter: Rewriter) -> None:
    for y in rewriter.values(ConvTranspose):
        op, (x, w, bias, residual) = y.op, y.inputs
        assert isinstance(op, ConvTranspose)
        stored = w.dequantized_from
        if not (integers_behind(x) and stored and op.has_integer_phases) or bias.data is None or residual:
            continue
        if type(stored.quant) is QuantParams and stored.quant.axis in (None, 1) and op.is_plain:
            rewriter.replace(y, _by_phases(op, x, stored.array, stored.quant, bias))


def _by_phases(op: ConvTranspose, x: Value, stored: Array, quant: QuantParams, bias: Value) -> Value:
    stride = op.window.strides[0]
    w = _phase_weights(stored, quant, stride)
    pads, starts, stops = [], [], []
    for taps, (cut, size) in zip(w.shape[2:], op.cuts((ANY_SIZE, ANY_SIZE))):
        overhang = cut + size - stride * ANY_SIZE  # beyond the block of the last input
        more_blocks = max(ceil_div(overhang, stride), 0)
        pads.append((taps - 1, more_blocks))
        starts.append(cut)
        stops.append(overhang - more_blocks * stride or FAR)
    conv = Conv(Window(w.shape[2:], (1, 1), (1, 1), tuple(pads)), 1)
    y = apply(conv, x, w, bias and _tiled(bias, stride**2), ABSENT)
    if stride > 1:
        y = apply(PixelShuffle(stride, to_space=True, channel_first=False), y)
    if any(starts) or min(stops) < FAR:
        y = apply(Slice(), y, integers(starts), integers(stops), integers((2, 3)), ABSENT)
    return y


def _phase_weights(stored: Array, quant: QuantParams, stride: int) -> Value:
    """Return weights [phases × outputs, inputs, *taps], in which a tap that a phase lacks is zero."""
    inputs, outputs, height, width = stored.shape
    rows, columns = ceil_div(height, stride), ceil_div(width, stride)
    scales, zeros = (np.broadcast_to(numbers, (1, outputs, 1, 1)) for numbers in quant.arrays(4))
    count_folded(inputs * outputs * rows * columns * stride**2 * stored.itemsize)
    padded = np.empty((inputs, outputs, rows * stride, columns * stride), stored.dtype)
    padded[...] = zeros
    padded[..., :height, :width] = stored
    split = padded.reshape(inputs, outputs, rows, stride, columns, stride)
    by_phase = split.transpose(3, 5, 1, 0, 2, 4).reshape(-1, inputs, rows, columns)[..., ::-1, ::-1]
    parameters = np.tile(scales.ravel(), stride**2), np.tile(zeros.ravel(), stride**2).astype(stored.dtype)
    return apply(DequantizeLinear(axis=0), constant(by_phase.copy()), *map(constant, parameters))


def _tiled(bias: Value, times: int) -> Value:
    """Repeat a bias for each phase. A quantized one keeps its exact integers."""
    tiled = constant(np.tile(bias.array, times))
    if (stored := bias.dequantized_from) and type(quant := stored.quant) is QuantParams:
        if quant.axis is not None:
            quant = replace(quant, scale=quant.scale * times, zero_point=quant.zero_point * times)
        tiled.dequantized_from = replace(constant(np.tile(stored.array, times)), quant=quant)
    return tiled
