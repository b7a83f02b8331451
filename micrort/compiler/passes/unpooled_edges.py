"""A pool that doesn't divide its image never reads the last rows and columns, so its convolution skips them."""

from __future__ import annotations

import math
from dataclasses import replace

from micrort.ir.dim import Shape, are_numbers
from micrort.ir.graph import Value, origins_of, set_origins
from micrort.ir.op import apply
from micrort.ir.rewrite import Rewriter
from micrort.ir.window import Window
from micrort.ops.nn.conv import Conv
from micrort.ops.nn.pool import Pool
from micrort.ops.tensor.views import slice_axis

MOST_KEPT = 0.9  # of the pixels. A smaller saving may not repay the chain that a cropped input ends


def drop_unpooled_edges(rewriter: Rewriter) -> None:
    for y in rewriter.values(Pool):
        op, (x,) = y.op, y.inputs
        assert isinstance(op, Pool)
        if not isinstance(x.op, Conv) or x.inputs[3] or rewriter.uses(x) > 1 or op.window.fixed_pads is None:
            continue
        if not (source := x.inputs[0].known_shape) or not are_numbers(source[2:]) or 0 in source[2:]:
            continue
        read = tuple(map(min, _reach(op.window, x.shape[2:], y.shape[2:]), x.shape[2:]))
        if min(read) > 0 and math.prod(read) <= MOST_KEPT * math.prod(x.shape[2:]) and (less := _cropped(x, read)):
            rewriter.replace(y, apply(op, less))


def _reach(window: Window, inputs: Shape, outputs: Shape) -> Shape:
    """Return where the windows of so many outputs end, along each axis of the input."""
    return tuple(
        (outputs[axis] - 1) * window.strides[axis] + window.extent(axis) - before
        for axis, (before, _) in enumerate(window.pads(inputs))
    )


def _cropped(y: Value, sizes: Shape) -> Value | None:
    """Return the first pixels of a convolution, unless they are all made of padding."""
    op, (x, *others) = y.op, y.inputs
    assert isinstance(op, Conv)
    inputs = x.shape[2:]
    ends = _reach(op.window, inputs, sizes)
    if min(ends) <= 0:
        return None
    pads = tuple((before, max(end - size, 0)) for (before, _), end, size in zip(op.window.pads(inputs), ends, inputs))
    for axis, (end, size) in enumerate(zip(ends, inputs)):
        if end + op.window.strides[axis] <= size:
            x = slice_axis(x, axis + 2, 0, end)
    cropped = apply(replace(op, window=replace(op.window, padding=pads)), x, *others)
    set_origins(cropped, origins_of([y]))
    return cropped
