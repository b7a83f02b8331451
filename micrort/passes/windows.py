"""Convolutions that are quicker with another window."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from micrort.dtypes import Array
from micrort.graph import ABSENT, Graph, Node, constant
from micrort.ops.base import apply, credit
from micrort.ops.codes import Dequantized
from micrort.ops.conv import Conv
from micrort.ops.conv_transpose import ConvTranspose
from micrort.ops.movement import Blocks
from micrort.shapes import is_fixed
from micrort.window import Window

FEW_OUTPUTS = 8  # fewer leave a vector partly empty


def recognise_dilation(graph: Graph) -> None:
    """Formats that have no dilation spell it as zeros between the taps of a larger kernel."""
    for node in graph.nodes:
        op = node.op
        if not isinstance(op, Conv) or (w := node.inputs[1]).data is None or isinstance(w, Dequantized):
            continue
        spacing = [_spacing(w.data, axis) for axis in range(2, w.rank)]
        if max(spacing) > 1:
            taps = w.data[tuple(slice(None, None, step) for step in (1, 1, *spacing))]
            dilations = tuple(own * step for own, step in zip(op.window.dilations, spacing))
            window = replace(op.window, kernel=taps.shape[2:], dilations=dilations)
            node.become(replace(op, window=window), node.inputs[0], constant(taps.copy()), *node.inputs[2:])


def _spacing(w: Array, axis: int) -> int:
    """The greatest step that reaches the last tap along the axis, and all others that are not zero."""
    if w.shape[axis] < 3 or w[:1].take(1, axis).any():
        return 1
    return math.gcd(w.shape[axis] - 1, *np.flatnonzero(w.any(tuple(set(range(w.ndim)) - {axis}))).tolist())


def upsample_by_blocks(graph: Graph) -> None:
    """A transposed convolution whose windows just tile its output makes each block as the channels of one pixel.

    That pays where there are few channels, as in the last layer of a segmenter.
    """
    nodes = [node for node in graph.nodes if _tiles_with_few_channels(node)]
    for node in nodes:
        op, (x, w, bias, _) = node.op, node.inputs
        assert isinstance(op, ConvTranspose)
        area = math.prod(op.window.kernel)
        terms = {name: np.tile(row, area) for name, row in vars(op.epilogue).items() if isinstance(row, np.ndarray)}
        conv = Conv(Window((1, 1), (1, 1), (1, 1)), 1, epilogue=replace(op.epilogue, **terms))  # type: ignore[arg-type]
        weights = constant(w.value.transpose(2, 3, 1, 0).reshape(-1, w.shape[0], 1, 1))
        deep = apply(conv, x, weights, constant(np.tile(bias.value, area)) if bias else ABSENT, ABSENT)
        credit(deep, node.origins)
        node.become(Blocks(op.window.kernel[0], to_space=True, channel_first=False), deep)
    if nodes:
        graph.sort()


def _tiles_with_few_channels(node: Node) -> bool:
    op = node.op
    if not isinstance(op, ConvTranspose) or op.unpacked or op.groups > 1 or any(op.extra):
        return False
    (x, w, bias, residual), side = node.inputs, op.window.kernel[0]
    paddings = ("VALID", "SAME_UPPER", "SAME_LOWER", ((0, 0), (0, 0)))
    tiles = op.window in [Window((side, side), (side, side), (1, 1), padding) for padding in paddings]
    sizes = x.shape_of_rank(node.rank)[2:]
    uncut = not op.wanted or (is_fixed(sizes) and op.wanted == tuple(side * size for size in sizes))
    known = w.data is not None and bias.data is not None and not residual
    return known and side > 1 and tiles and uncut and w.shape[1] < FEW_OUTPUTS
