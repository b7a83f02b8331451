"""A transposed convolution whose windows don't overlap is a 1×1 convolution and a pixel shuffle."""

from __future__ import annotations

import numpy as np

from micrort.ir.dim import surely_same
from micrort.ir.graph import ABSENT, Value, constant
from micrort.ir.op import apply
from micrort.ir.rewrite import Rewriter
from micrort.ir.window import Window
from micrort.ops.nn.conv import Conv
from micrort.ops.nn.conv_transpose import ConvTranspose
from micrort.ops.tensor.movement import PixelShuffle

FEW_OUTPUTS = 8  # fewer leave a vector partly empty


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
