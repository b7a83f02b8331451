"""Turning a picture-shaped output, such as a mask or an upscaled photo, into pixels."""

from __future__ import annotations

import numpy as np

from micrort.cli.errors import BadFileError, CommandError
from micrort.ir.dtypes import Array
from micrort.runtime.signature import describe, quoted

# The values that models use for black and white.
USUAL_RANGES = ((0.0, 1.0), (-1.0, 1.0), (0.0, 255.0))
OVERSHOOT = 0.25  # upscalers ring at edges, by up to this share of their range


def to_pixels(picture: Array, layout: str, black_white: tuple[float, float] | None, bgr: bool) -> Array:
    """Return an output as uint8 of shape (height, width, 1 or 3)."""
    values = _channels_last(picture, layout)
    channels = values.shape[-1]
    if channels not in (1, 3):
        values = values.argmax(axis=-1, keepdims=True)
        black_white = (0, channels - 1)
    black, white = black_white or _guess_range(values)
    with np.errstate(all="ignore"):
        levels = np.nan_to_num((values.astype(np.float32) - black) * (255 / (white - black)))
    pixels: Array = np.rint(levels.clip(0, 255)).astype(np.uint8)
    return pixels[..., ::-1] if bgr else pixels


def sole_picture(outputs: dict[str, Array]) -> str:
    """Return the name of the one output that is shaped like a picture."""
    names = [name for name, array in outputs.items() if _is_picture_shaped(array)]
    if not names:
        shapes = ", ".join(f'"{name}" {describe(array.shape)}' for name, array in outputs.items())
        raise CommandError(f"no output is shaped like a picture: there is only {shapes}. Save an .npz instead.")
    if len(names) > 1:
        raise CommandError(f"{quoted(names)} could each be the picture. Choose one with --select.")
    return names[0]


def layout_from_shape(name: str, shape: tuple[int, ...], channels: str | None) -> str:
    """Return the layout with the channels "first" or "last". Without that choice, just one end must have 1 or 3."""
    if len(shape) == 2:
        return "HW"
    if channels is None:
        first, last = shape[-3] in (1, 3), shape[-1] in (1, 3)
        if first == last:
            raise CommandError(
                f'the layout of output "{name}" {describe(shape)} is unknown: the model doesn\'t say which axis has '
                "the channels. Give --channels first or --channels last, or save an .npz."
            )
        channels = "first" if first else "last"
    return ("NCHW" if channels == "first" else "NHWC")[-len(shape) :]


def _is_picture_shaped(array: Array) -> bool:
    return 2 <= array.ndim <= 4 and array.size > 0 and sum(size > 1 for size in array.shape[-3:]) >= 2


def _channels_last(picture: Array, layout: str) -> Array:
    axes = layout + "".join(axis for axis in "NC" if axis not in layout)
    expanded = picture.reshape(picture.shape + (1,) * (4 - picture.ndim))
    batch = expanded.transpose([axes.index(axis) for axis in "NHWC"])
    if len(batch) > 1:
        raise BadFileError(f"gives a batch of {len(batch)} pictures, but a PNG holds one. Save an .npz instead.")
    return batch.squeeze(0)


def _guess_range(values: Array) -> tuple[float, float]:
    """Return the values that probably stand for black and white."""
    if values.dtype == np.int8:
        return -128, 127
    if values.dtype.kind in "iu":
        return min(int(values.min()), 0), max(int(values.max()), 255)
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0, 0)
    for black, white in USUAL_RANGES:
        slack = OVERSHOOT * (white - black)
        # Logits and depths also fit in 0 to 255, where they would be all but black.
        too_dark = white > 1 and high < slack
        if black - slack <= low and high <= white + slack and not too_dark:
            return black, white
    return (low, high) if low < high else (0, 255)
