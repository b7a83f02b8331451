"""A Pad with zeros becomes part of the window that follows it."""

from __future__ import annotations

from dataclasses import replace

from micrort.ir.graph import Value
from micrort.ir.limits import MAX_WINDOW
from micrort.ir.op import apply
from micrort.ir.pattern import Any, Apply, Constant, match
from micrort.ir.rewrite import Rewriter
from micrort.ir.window import Pads
from micrort.ops.nn.conv import Conv
from micrort.ops.nn.pool import Pool
from micrort.ops.quantized.bytewise import Dequantize
from micrort.ops.tensor.pad import Pad

PADDED = Apply(Pad, Any("x"), Constant("fill"), mode="constant")


def fuse_padding(rewriter: Rewriter) -> None:
    for y in rewriter.values(Conv, Pool):
        padded, *others = y.inputs
        if (found := match(PADDED, padded, rewriter)) and found["fill"].item() == 0:
            assert isinstance(y.op, Conv | Pool) and isinstance(padded.op, Pad)
            if op := _with_padding(y.op, padded.op.pads):
                rewriter.replace(y, apply(op, found["x"], *others))


def without_integer_pad(op: Conv, x: Value) -> tuple[Conv, Value]:
    """If a convolution's input is dequantized from a Pad with the zero point, move that into its window."""
    if isinstance(x.op, Dequantize) and isinstance(pad := (padded := x.inputs[0]).op, Pad) and pad.mode == "constant":
        source, fill = padded.inputs
        is_zero = fill.data is not None and fill.item() == x.op.quant.zero_point[0]
        if is_zero and isinstance(wider := _with_padding(op, pad.pads), Conv):
            return wider, apply(x.op, source)
    return op, x


def _with_padding(op: Conv | Pool, pads: Pads) -> Conv | Pool | None:
    """Add zeros to a window's padding: not a maximum's, where they can win, nor a mean's that would not count them."""
    own = op.window.fixed_pads
    if own is None or len(own) != len(pads) - 2 or any(map(any, pads[:2])):
        return None
    if any(amount > MAX_WINDOW // 2 for pair in own + pads for amount in pair):
        return None
    if isinstance(op, Pool):
        if op.function == "max" or op.window.ceil_mode or (any(map(any, own)) and not op.count_padding):
            return None
        op = replace(op, count_padding=True)
    padding = tuple((a + c, b + d) for (a, b), (c, d) in zip(own, pads[2:]))
    return replace(op, window=replace(op.window, padding=padding))
