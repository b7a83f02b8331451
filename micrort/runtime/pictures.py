"""The inputs of a model that take a picture, and the numbers that stand for its pixels there."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from micrort.ir.dtypes import INT8_SHIFT, Array
from micrort.ir.frames import WHITE, normalised
from micrort.ir.frozen import frozen
from micrort.runtime.signature import TensorInfo


@frozen
class PictureSlot:
    """What an input's shape says about the picture it takes. None is a free dimension."""

    axes: str  # such as "NCHW"
    channels: int
    width: int | None
    height: int | None

    def shape_for(self, width: int, height: int) -> tuple[int, ...]:
        sizes = {"N": 1, "C": self.channels, "H": height, "W": width}
        return tuple(sizes[axis] for axis in self.axes)


def picture_slot(info: TensorInfo) -> PictureSlot | None:
    """Describe the picture that an input takes, or return None if it doesn't take one picture.

    The graph says which axis has the channels. Failing that, it is an axis of size 1 or 3.
    """
    for axes in [info.layout] if info.layout else ("NCHW", "NHWC", "CHW", "HWC", "NHW"):
        if info.shape is None or len(axes) != len(info.shape) or info.frame:
            continue
        size = {axis: n if isinstance(n, int) else None for axis, n in zip(axes, info.shape, strict=True)}
        channels = size.get("C", 1)
        if channels in (1, 3) and size.get("N") in (1, None):
            return PictureSlot(axes, channels, size["W"], size["H"])
    return None


def to_values(
    pixels: Array, white: int, info: TensorInfo, mean: float | Sequence[float], std: float | Sequence[float]
) -> Array:
    """Map pixels, channels last, to an input's type. Unless they are normalised, integers get levels from 0 to 255."""
    if is_integer(info) and not normalises(mean, std):
        levels: Array = pixels if white == WHITE else np.rint(pixels * (WHITE / white))
        return (levels.astype(np.int16) - INT8_SHIFT if info.dtype == np.int8 else levels).astype(info.dtype)
    values = normalised(pixels, white, mean, std)
    if is_integer(info):
        limits = np.iinfo(info.dtype)
        values = (np.rint(values / info.scale) + (info.zero_point or 0)).clip(limits.min, limits.max)
    return values.astype(info.dtype, copy=False)


def is_integer(info: TensorInfo) -> bool:
    return info.dtype.kind in "iu"


def normalises(mean: float | Sequence[float], std: float | Sequence[float]) -> bool:
    """Tell whether a mean or a deviation was given. A sequence always was, even if it is of zeros or of ones."""
    return (mean, std) != (0, 1)
