"""A convolution that filters a single signal is quicker as a product with its segments."""

from __future__ import annotations

from dataclasses import replace

from micrort.ir.dim import is_same
from micrort.ir.dtypes import INT64
from micrort.ir.graph import constant
from micrort.ir.op import apply
from micrort.ir.rewrite import Rewriter
from micrort.ir.window import Window
from micrort.ops.nn.conv import Conv
from micrort.ops.nn.packing import direct_layout
from micrort.ops.signal.fourier import Segments
from micrort.ops.tensor.pad import pad
from micrort.ops.tensor.reshaping import squeeze
from micrort.ops.tensor.views import transpose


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
