"""A Pad with zeros becomes part of the window that follows it."""

from __future__ import annotations

from dataclasses import replace

from micrort.graph import Graph
from micrort.limits import MAX_WINDOW
from micrort.ops.conv import Conv
from micrort.ops.movement import Pad
from micrort.ops.pool import Pool


def fuse_padding(graph: Graph) -> None:
    """Not into a maximum, where zeros can win, nor into a mean that would not count them."""
    changed = False
    for node in graph.nodes:
        op = node.op
        if not isinstance(op, Conv | Pool) or not isinstance(pad := node.inputs[0].op, Pad):
            continue
        x, value = node.inputs[0].inputs
        if pad.mode != "constant" or value.data is None or value.item() != 0 or any(map(any, pad.pads[:2])):
            continue
        own = ((0, 0),) * op.window.rank if op.window.padding == "VALID" else op.window.padding
        if isinstance(own, str) or len(own) != len(pad.pads) - 2 or max(map(max, own + pad.pads)) > MAX_WINDOW // 2:
            continue
        if isinstance(op, Pool):
            if op.function == "max" or op.window.ceil_mode or (any(map(any, own)) and not op.count_padding):
                continue
            op = replace(op, count_padding=True)
        padding = tuple((a + c, b + d) for (a, b), (c, d) in zip(own, pad.pads[2:]))
        node.become(replace(op, window=replace(op.window, padding=padding)), x, *node.inputs[1:])
        changed = True
    if changed:
        graph.sort()
