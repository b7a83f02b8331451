"""From a camera's frame to a model's picture."""

from __future__ import annotations

from typing import Any

import numpy as np

from micrort.engine import LEVELS
from micrort.ir.dim import Shape, ShapeError, is_fixed, is_same
from micrort.ir.dtypes import FLOAT32, Array, DType
from micrort.ir.frames import (
    MATRICES,
    WHITE,
    Frame,
    Sides,
    as_tuple,
    frame_steps,
    normalised,
    shown_corner,
    shown_sides,
)
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value
from micrort.ir.op import Op
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.steps import Band, Colours, FrameStep

LIMITED_BLACK, LIMITED_LUMAS, LIMITED_CHROMAS = 16, 219, 224  # where YUV of limited range starts, and what it spans
ROUNDING_BIAS = 1 / 1024  # so that a half rounds up, as in the engine


@frozen
class ReadFrame(Op):
    """Resizes a frame to a picture (1, height, width, channels).

    That is normalised in float32, unless there is a table (channels, 256) with a byte for each level.
    """

    frame: Frame
    sides: Sides
    channels: int

    def dtype(self, *inputs: Value) -> DType:
        return inputs[1].dtype if inputs[1] else FLOAT32

    def infer(self, x: Value, table: Value) -> Shape:
        pixels = self.frame.pixels
        if is_fixed(x.shape) and not pixels.admits(x.shape):
            raise ShapeError(f"{self.frame.format} frames have the shape {pixels.describe_shapes()}")
        return 1, *self.sides, self.channels

    def normalised_levels(self) -> Array:
        """Return the table that gives what is given without one."""
        levels = np.arange(LEVELS)[:, None].repeat(self.channels, 1)
        return np.ascontiguousarray(normalised(levels, WHITE, self.frame.mean, self.frame.std).T)

    def colours(self) -> Colours:
        pixels, channels = self.frame.pixels, self.channels
        shares = np.array([MATRICES["bt601"]]) if channels == 1 else np.eye(3)[:: -1 if self.frame.bgr else 1]
        if pixels.layout == "grey":
            return Colours(np.array([[1.0, 0, 0]] * channels))
        if not pixels.is_yuv:
            return Colours(shares[:, ::-1] if pixels.is_swapped else shares)
        red, green, blue = MATRICES[self.frame.matrix]
        from_u, from_v = 2 * (1 - blue), 2 * (1 - red)
        gains = np.array([[0, from_v], [-from_u * blue / green, -from_v * red / green], [from_u, 0]])
        gains = gains[:, ::-1] if pixels.is_swapped else gains
        if self.frame.full_range:
            return Colours(shares, gains)
        return Colours(shares, gains * WHITE / LIMITED_CHROMAS, LIMITED_BLACK, WHITE / LIMITED_LUMAS)

    def compute(self, x: Array, table: Array | None) -> Any:
        frame, channels = self.frame, self.channels
        colours, sides = self.colours(), frame.pixels.sides_of(x.shape)
        image = _samples(x, frame.pixels.layout, sides).astype(np.float64)
        if colours.chroma_gains is not None:
            luma = np.maximum(image[..., :1] - colours.black, 0) * colours.luma_gain
            image = (luma + (image[..., 1:] - LEVELS // 2) @ colours.chroma_gains.T).clip(0, WHITE)
        shown = shown_sides(sides, self.sides, frame.resize)
        for axis, (numerator, denominator) in enumerate(frame_steps(sides, self.sides, frame.resize)):
            weights = _triangles(sides[axis], shown[axis], numerator / denominator, frame.antialias)
            image = np.moveaxis(np.tensordot(weights, image, (1, axis)), 0, axis)
        levels = np.full((*self.sides, channels), frame.fill, int)
        top, left = shown_corner(self.sides, shown)
        levels[top : top + shown[0], left : left + shown[1]] = np.rint(image @ colours.shares.T + ROUNDING_BIAS)
        table = self.normalised_levels() if table is None else table
        return table[np.arange(channels), levels][None]

    def lower(self, b: Builder, y: Value, x: Value, table: Value) -> None:
        frame, place = self.frame, b.output(y)
        target = place if is_same(place.strides[2], self.channels) else b.temporary(y.shape, y.dtype)
        step = FrameStep(
            y=target,
            x=b.view(x).reshaped((x.shape[0], x.size // x.shape[0])),
            table=b.optional(table, 1),
            layout=frame.pixels.layout,
            shown=shown_sides(frame.pixels.sides_of(x.shape), self.sides, frame.resize),
            crops=frame.resize == "crop",
            antialias=frame.antialias,
            fill=[int(level) for level in as_tuple(frame.fill)],
            colours=self.colours(),
            means=as_tuple(frame.mean),
            gains=[1 / std for std in as_tuple(frame.std)],
            band=Band(),
            method=f"{frame.format} {frame.resize}",
        )
        b.emit(step)
        b.copy(place, target, "layout")


def _samples(x: Array, layout: str, sides: Sides) -> Array:
    """Return three samples for each pixel, in the order in which the frame has them."""
    height, width = sides
    if layout == "grey":
        return np.dstack([x] * 3)
    if layout in ("three", "four"):
        return x[..., :3]
    if layout == "yuyv":
        return np.dstack([x[..., 0], x[..., 1].reshape(height, -1, 2).repeat(2, 1)])
    if layout == "nv12":
        chromas = x[height:].reshape(height // 2, width // 2, 2)
    else:
        chromas = np.dstack(list(x[height:].reshape(2, height // 2, width // 2)))
    return np.dstack([x[:height], chromas.repeat(2, 0).repeat(2, 1)])


def _triangles(extent: int, shown: int, step: float, antialias: bool) -> Array:
    """Return the weights (shown, extent) along one axis, about whose middle the pixels are `step` apart."""
    centres = (np.arange(shown)[:, None] - (shown - 1) / 2) * step + (extent - 1) / 2
    radius = max(step, 1) if antialias else 1
    weights = np.maximum(radius - np.abs(np.arange(extent) - centres), 0)
    shares: Array = weights / weights.sum(1, keepdims=True)
    return shares
