"""Readers of the operators that resize or sample."""

from __future__ import annotations

import numpy as np

from micrort.engine import MAX_BIN_SAMPLES
from micrort.errors import ModelError
from micrort.frontend.ops.windows import read_groups, read_window
from micrort.frontend.reader import Call, need_floats, need_integers, need_numbers, reads
from micrort.ir.dtypes import INT64
from micrort.ir.graph import ABSENT, Value, constant
from micrort.ir.op import apply
from micrort.ops.math.elementwise import cast
from micrort.ops.nn.deform_conv import DeformConv
from micrort.ops.nn.grid import AffineGrid, GridSample
from micrort.ops.nn.interpolation import ROUNDS_UP, TRANSFORMS, Interpolation
from micrort.ops.nn.resize import Resize
from micrort.ops.nn.roi_align import RoiAlign


@reads("Resize")
def read_resize(call: Call, x: Value, roi: Value = ABSENT, scales: Value = ABSENT, sizes: Value = ABSENT) -> Value:
    """Integers are interpolated in float32, and rounded. As in ONNX Runtime, `roi` has no bearing on the size.

    Unlike there, a scale too close to 1 to change the size still moves the samples.
    """
    if call.opset < 11:
        call.refuse(scales, sizes)
        return read_upsample(call, x, roi)
    interpolation = Interpolation(
        call.choice("mode", "nearest", "linear", "cubic"),
        call.choice("coordinate_transformation_mode", *TRANSFORMS),
        call.choice("nearest_mode", *ROUNDS_UP),
        call.get("cubic_coeff_a", -0.75),
        call.get("antialias", False),
        call.get("exclude_outside", False),
    )
    if interpolation.mode != "nearest":
        need_numbers(x)
    policy = call.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    op = Resize(interpolation, call.ints("axes"), policy, call.get("extrapolation_value", 0.0))
    return apply(op, x, roi if interpolation.transform == "tf_crop_and_resize" else ABSENT, scales, sizes)


@reads("Upsample", since=7)
def read_upsample(call: Call, x: Value, scales: Value = ABSENT) -> Value:
    mode = call.choice("mode", "nearest", "linear", "bilinear").removeprefix("bi")
    if mode != "nearest":
        need_numbers(x)
    if "scales" in call.unread:
        call.refuse(scales)
        scales = constant(call.floats("scales"), np.float32)
    if not scales:
        raise ModelError("it has no scales")
    return apply(Resize(Interpolation(mode, "asymmetric")), x, ABSENT, scales, ABSENT)


@reads("AffineGrid", since=20)
def read_affine_grid(call: Call, theta: Value, size: Value) -> Value:
    """As in PyTorch, a side of one pixel lies at 0, even with `align_corners`."""
    need_floats(theta)
    need_integers(size)
    return apply(AffineGrid(call.get("align_corners", False)), theta, size)


@reads("GridSample")
def read_grid_sample(call: Call, x: Value, grid: Value) -> Value:
    """It takes up to four spatial dimensions. Integers are interpolated in float32, and truncated."""
    need_floats(grid)
    mode = call.choice("mode", "linear", "nearest", "cubic", "bilinear", "bicubic").removeprefix("bi")
    padding = call.choice("padding_mode", "zeros", "border", "reflection")
    return apply(GridSample(mode, padding, call.get("align_corners", False)), x, grid)


@reads("DeformConv", since=19)
def read_deform_conv(
    call: Call, x: Value, w: Value, offsets: Value, bias: Value = ABSENT, mask: Value = ABSENT
) -> Value:
    """It takes up to three spatial dimensions."""
    need_floats(x)
    call.need_same_type(x, w, offsets, bias, mask)
    if (offset_groups := call.get("offset_group", 1)) < 1:
        raise ModelError(f"offset_group is {offset_groups}")
    return apply(DeformConv(read_window(call), read_groups(call), offset_groups), x, w, offsets, bias, mask)


@reads("RoiAlign")
def read_roi_align(call: Call, x: Value, boxes: Value, images: Value) -> Value:
    """`sampling_ratio` is at most 32. Without one, it takes at most 4,096 samples along each side of a bin."""
    need_floats(x, boxes)
    need_integers(images)
    transforms = ("half_pixel", "output_half_pixel") if call.opset >= 16 else ("output_half_pixel", "half_pixel")
    op = RoiAlign(
        (call.get("output_height", 1), call.get("output_width", 1)),
        call.choice("mode", "avg", "max") == "avg",
        call.get("sampling_ratio", 0),
        call.choice("coordinate_transformation_mode", *transforms) == "half_pixel",
        call.get("spatial_scale", 1.0),
    )
    if min(op.bins) < 1 or not 0 <= op.samples <= MAX_BIN_SAMPLES:
        raise ModelError(f"it asks for {op.bins} bins of {op.samples} samples")
    return apply(op, x, boxes, cast(images, INT64))
