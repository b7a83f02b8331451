"""Lets the step that reads a frame write the integers that a quantized layer takes."""

from __future__ import annotations

from micrort.ir.graph import Value, constant
from micrort.ir.op import apply
from micrort.ir.rewrite import Rewriter
from micrort.ops.quantized.bytewise import Lookup, Quantize
from micrort.ops.tensor.views import Transpose
from micrort.ops.vision.frames import ReadFrame


def convert_frame_tables(rewriter: Rewriter) -> None:
    """Quantize a frame's 256 levels, in place of each pixel of its picture."""
    for y in rewriter.values(Lookup, Quantize):
        if converted := _converted(rewriter, y, y.inputs[0]):
            rewriter.replace(y, converted)


def _converted(rewriter: Rewriter, conversion: Value, x: Value) -> Value | None:
    assert conversion.op is not None
    if rewriter.uses(x) > 1:
        return None
    if isinstance(x.op, ReadFrame):
        frame, table = x.inputs
        return apply(x.op, frame, apply(conversion.op, table or constant(x.op.normalised_levels())))
    if isinstance(x.op, Transpose) and (converted := _converted(rewriter, conversion, x.inputs[0])):
        return apply(x.op, converted)
    return None
