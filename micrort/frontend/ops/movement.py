"""Readers of the operators that put elements in new places."""

from __future__ import annotations

from micrort.errors import ModelError
from micrort.frontend.reader import Call, need_all, reads
from micrort.ir.graph import ABSENT, Value, constant
from micrort.ir.op import apply
from micrort.ops.tensor.movement import PixelShuffle, Tile, Triangle, concat
from micrort.ops.tensor.pad import PadAxes


@reads("Concat", since=4)
def read_concat(call: Call, first: Value, *rest: Value) -> Value:
    need_all(*rest)
    call.need_same_type(first, *rest)
    return concat([first, *rest], call.require("axis", int))


@reads("Pad", since=2)
def read_pad(call: Call, x: Value, amounts: Value = ABSENT, value: Value = ABSENT, axes: Value = ABSENT) -> Value:
    mode = call.choice("mode", "constant", "reflect", "edge", "wrap")
    if call.opset < 11:
        call.refuse(amounts, value, axes)
        amounts, value = call.ints_or("pads", amounts), constant(call.get("value", 0.0), x.dtype)
    if not amounts:
        raise ModelError("it has no pads")
    call.need_same_type(x, value)
    return apply(PadAxes(mode), x, amounts, value, axes)


@reads("DepthToSpace", "SpaceToDepth")
def read_blocks(call: Call, x: Value) -> Value:
    if (block := call.require("blocksize", int)) < 1:
        raise ModelError(f"blocksize is {block}")
    channel_first = call.choice("mode", "DCR", "CRD") == "CRD"
    return apply(PixelShuffle(block, call.operator == "DepthToSpace", channel_first), x)


@reads("Tile", since=6)
def read_tile(call: Call, x: Value, repeats: Value) -> Value:
    return apply(Tile(), x, repeats)


@reads("Trilu")
def read_trilu(call: Call, x: Value, diagonal: Value = ABSENT) -> Value:
    """`k` must be known while planning."""
    return apply(Triangle(call.get("upper", True)), x, diagonal)
