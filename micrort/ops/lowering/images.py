"""Channels-first tensors as the NHWC images that window steps take."""

from __future__ import annotations

from micrort.ir.dim import generic, is_one
from micrort.ops.lowering.views import View


def as_image(x: View, flat_axis: int = 0) -> View:
    """View NCHW as NHWC, or NCL as an image with one element along `flat_axis`."""
    x = x.move_last(1)
    return tidy(x.unsqueeze(1 + flat_axis) if x.rank == 3 else x)


def tidy(x: View) -> View:
    """Give an image's axes of one element the strides that they would have in a dense one."""
    if not any(map(is_one, x.shape[1:])):
        return x
    strides = list(x.strides)
    if is_one(x.shape[3]):
        strides[3] = 1
    if is_one(x.shape[2]):
        strides[2] = strides[1] if generic(x.shape[1]) > 1 else x.shape[3]
    if is_one(x.shape[1]):
        strides[1] = x.shape[2] * strides[2]
    return x.laid(x.shape, strides)
