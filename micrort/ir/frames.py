"""A camera's frames: their formats, and how one becomes a model's picture."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from micrort.engine import LEVELS
from micrort.errors import InputError
from micrort.host.tuples import NamedTuple
from micrort.ir.dim import Shape, maximum, minimum
from micrort.ir.dtypes import FLOAT32, Array
from micrort.ir.frozen import frozen

Sides = tuple[int, int]  # rows and columns, in the order of a shape

WHITE = LEVELS - 1
RESIZE_MODES = ("stretch", "crop", "letterbox")
# The shares of red, green and blue in luma.
MATRICES = {"bt601": (0.299, 0.587, 0.114), "bt709": (0.2126, 0.7152, 0.0722)}


class PixelFormat(NamedTuple):
    """How a frame's bytes lie. Its array is shaped as OpenCV has it."""

    layout: str  # as the engine names it
    pixel_shape: Shape  # the axes that follow the rows and the columns
    is_swapped: bool = False  # blue comes before red, or V before U

    @property
    def is_yuv(self) -> bool:
        return self.layout in ("yuyv", "nv12", "i420")

    @property
    def has_chroma_rows(self) -> bool:
        """Whether half as many rows again follow those of luma."""
        return self.layout in ("nv12", "i420")

    def shape_of(self, sides: Sides) -> Shape:
        height, width = sides
        return height * 3 // 2 if self.has_chroma_rows else height, width, *self.pixel_shape

    def sides_of(self, shape: Shape) -> Sides:
        return shape[0] // 3 * 2 if self.has_chroma_rows else shape[0], shape[1]

    def admits(self, shape: Shape) -> bool:
        """Tell whether a frame of some size has this shape."""
        if len(shape) < 2 or shape[2:] != self.pixel_shape or not (shape[0] and shape[1]):
            return False
        return not (self.is_yuv and shape[1] % 2) and not (self.has_chroma_rows and shape[0] % 3)

    def describe_shapes(self) -> str:
        if self.has_chroma_rows:
            return "(height × 3/2, width), with an even height and width"
        axes = ", ".join(map(str, ("height", "width", *self.pixel_shape)))
        return f"({axes}), with an even width" if self.is_yuv else f"({axes})"


FORMATS = {
    "rgb": PixelFormat("three", (3,)),
    "bgr": PixelFormat("three", (3,), is_swapped=True),
    "rgba": PixelFormat("four", (4,)),
    "bgra": PixelFormat("four", (4,), is_swapped=True),
    "grey": PixelFormat("grey", ()),
    "yuyv": PixelFormat("yuyv", (2,)),
    "nv12": PixelFormat("nv12", ()),
    "nv21": PixelFormat("nv12", (), is_swapped=True),
    "i420": PixelFormat("i420", ()),
}


@frozen
class Frame:
    """Makes an input of a model take one uint8 frame, and says how that becomes the model's picture.

    format: "rgb", "bgr", "rgba" or "bgra" (H, W, C); "grey" (H, W); "yuyv" (H, W, 2); "nv12", "nv21" or "i420"
        (H × 3/2, W).
    size: the frame's (width, height), or None for any.
    resize: "stretch", "crop" to keep the centre, or "letterbox" to centre it between bars.
    antialias: filters as Pillow's bilinear resizing does. Without it, resizing is OpenCV's.
    mean, std: the model gets (pixel / 255 - mean) / std. Each is a number, or one for each of its channels.
    bgr: the model's channels are blue, green, red.
    fill: the pixels of a letterbox's bars, from 0 to 255: a number, or one for each of the model's channels.
    matrix, full_range: what YUV means: "bt601" or "bt709", with luma from 16 to 235 or from 0 to 255.
    """

    format: str
    size: tuple[int, int] | None = None
    _: KW_ONLY
    resize: str = "stretch"
    antialias: bool = False
    mean: float | Sequence[float] = 0
    std: float | Sequence[float] = 1
    bgr: bool = False
    fill: int | Sequence[int] = 0
    matrix: Literal["bt601", "bt709"] = "bt601"
    full_range: bool = False

    def __post_init__(self) -> None:
        for name, choices in (("format", FORMATS), ("resize", RESIZE_MODES), ("matrix", MATRICES)):
            if not isinstance(given := getattr(self, name), str) or given not in choices:
                raise InputError(f"a frame's {name} is one of {', '.join(choices)}, not {given!r:.60}")
        for name in ("antialias", "bgr", "full_range"):
            if not isinstance(given := getattr(self, name), bool):
                raise InputError(f"a frame's {name} is True or False, not {given!r:.60}")
        for name in ("mean", "std", "fill"):
            object.__setattr__(self, name, _by_channel(name, getattr(self, name)))
        if 0 in as_tuple(self.std):
            raise InputError("a frame's std must not be 0")
        if not all(level in range(LEVELS) for level in as_tuple(self.fill)):
            raise InputError(f"a frame's fill is in whole numbers from 0 to {WHITE}, not {self.fill}")
        if self.size is not None:
            object.__setattr__(self, "size", _checked_size(self.size, self.format))

    @property
    def pixels(self) -> PixelFormat:
        return FORMATS[self.format]


def as_tuple(numbers: float | Sequence[float]) -> tuple[float, ...]:
    return tuple(numbers) if isinstance(numbers, Sequence) else (numbers,)


def _as_plain(given: Any) -> Any:
    """Return NumPy's arrays and numbers as Python's."""
    return given.tolist() if hasattr(given, "tolist") else given


def _by_channel(name: str, given: Any) -> float | tuple[float, ...]:
    numbers = as_tuple(given := _as_plain(given))
    if len(numbers) not in (1, 3) or not all(isinstance(own, Real) and math.isfinite(own) for own in numbers):
        raise InputError(f"a frame's {name} is one finite number or three, not {given!r:.60}")
    return numbers if isinstance(given, Sequence) else numbers[0]


def _checked_size(given: Any, format: str) -> tuple[int, int]:
    sides = as_tuple(_as_plain(given))
    if len(sides) != 2 or not all(isinstance(side, Integral) and side > 0 for side in sides):
        raise InputError(f"a frame's size is (width, height) in whole numbers from 1 up, or None, not {given!r:.60}")
    width, height = map(int, sides)
    pixels = FORMATS[format]
    if (pixels.is_yuv and width % 2) or (pixels.has_chroma_rows and height % 2):
        even = "width and height" if pixels.has_chroma_rows else "width"
        raise InputError(f"{format} frames have an even {even}, since pixels share their chroma, not {width}x{height}")
    return width, height


def normalised(pixels: Array, white: int, mean: float | Sequence[float], std: float | Sequence[float]) -> Array:
    """Return the float32 that a model gets for pixels, channels last."""
    with np.errstate(all="ignore"):
        values: Array = (pixels.astype(FLOAT32) / white - np.array(mean, FLOAT32)) / np.array(std, FLOAT32)
    return values


def shown_sides(frame: Sides, picture: Sides, resize: str) -> Sides:
    """Return how many rows and columns in the middle of a picture show the frame. Sizes may be expressions."""
    if resize != "letterbox":
        return picture
    rows = _nearest(frame[0] * picture[1], frame[1])
    columns = _nearest(frame[1] * picture[0], frame[0])
    return maximum(minimum(rows, picture[0]), 1), maximum(minimum(columns, picture[1]), 1)


def shown_corner(picture: Sides, shown: Sides) -> Sides:
    """Return the row and the column of a picture at which the part that shows the frame starts."""
    return (picture[0] - shown[0]) // 2, (picture[1] - shown[1]) // 2


def frame_steps(frame: Sides, picture: Sides, resize: str) -> list[tuple[int, int]]:
    """Return how much of the frame a pixel of the picture covers along each axis, as a numerator and a denominator."""
    if resize == "crop":
        return [(minimum(frame[0] * picture[1], frame[1] * picture[0]), picture[0] * picture[1])] * 2
    return list(zip(frame, shown_sides(frame, picture, resize)))


def _nearest(numerator: int, denominator: int) -> int:
    """Divide, and round a half to the even number, as `round` does."""
    is_odd = numerator // denominator % 2
    return (2 * numerator + denominator - 1 + is_odd) // (2 * denominator)
