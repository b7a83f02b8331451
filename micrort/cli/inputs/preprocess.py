"""Turning a picture into the tensor that a model's input takes."""

from __future__ import annotations

import argparse
from dataclasses import dataclass

import numpy as np

from micrort import TensorInfo
from micrort.cli import options
from micrort.cli.errors import BadFileError, CommandError
from micrort.cli.inputs import pictures
from micrort.cli.inputs.pictures import Picture
from micrort.cli.output import terminal
from micrort.ir.dtypes import Array
from micrort.runtime.signature import describe


@dataclass(frozen=True)
class Preprocessing:
    """What the user says about pictures, because a model's file doesn't."""

    size: tuple[int, int] | None = None  # width, height
    resize: str = "stretch"
    bgr: bool = False
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    frame: int | None = None  # from 1


def add_picture_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "pictures", "The model gets (pixel / white - mean) / std, where white is 255 for 8 bits."
    ).add_argument
    add("--mean", metavar="M[,M,M]", type=options.numbers, help="in the model's channel order (default: 0)")
    add("--std", metavar="S[,S,S]", type=options.divisors, help="likewise (default: 1); 1/255 gives pixels of 0-255")
    add("--resize", choices=pictures.RESIZE_MODES, default="stretch", help="how to change shape (default: stretch)")
    add("--size", metavar="WxH", type=options.picture_size, help="for free dimensions (default: the picture's own)")
    add("--bgr", action="store_true", help="the model's channels are blue, green, red")
    add("--frame", metavar="N", type=options.positive_integer, help="the page or frame to take, from 1")


def preprocessing_from(args: argparse.Namespace) -> Preprocessing:
    if args.mean and max(args.mean) > 1:
        terminal.note("--mean and --std apply to pixels of 0-1. If yours are for 0-255, divide them by 255.")
    return Preprocessing(args.size, args.resize, args.bgr, args.mean, args.std, args.frame)


@dataclass(frozen=True)
class PictureSlot:
    """What an input's shape says about the picture it takes. None is a free dimension."""

    axes: str  # such as "NCHW"
    channels: int
    width: int | None
    height: int | None


def picture_slot(info: TensorInfo) -> PictureSlot | None:
    """Describe the picture that an input takes, or return None if it doesn't take one picture.

    The graph says which axis has the channels. Failing that, it is an axis of size 1 or 3.
    """
    for axes in [info.layout] if info.layout else ("NCHW", "NHWC", "CHW", "HWC", "NHW"):
        if info.shape is None or len(axes) != len(info.shape):
            continue
        size = {axis: n if isinstance(n, int) else None for axis, n in zip(axes, info.shape, strict=True)}
        channels = size.get("C", 1)
        if channels in (1, 3) and size.get("N") in (1, None):
            return PictureSlot(axes, channels, size["W"], size["H"])
    return None


def to_tensor(picture: Picture, info: TensorInfo, how: Preprocessing, stride: int = 1) -> Array:
    """Resize, normalise and lay out a picture for an input. Its free sides become multiples of `stride`."""
    if info.shape is None:
        raise BadFileError(
            f'is a picture, but the model doesn\'t say what shape input "{info.name}" has. '
            "Give it one with --shape, such as --shape 1,3,224,224."
        )
    slot = picture_slot(info)
    if slot is None:
        raise BadFileError(
            f'is a picture, but input "{info.name}" takes {describe(info.shape)}, '
            "which isn't one picture of 1 or 3 channels. Give it an .npy file."
        )
    width, height = _target_size(picture.size, slot, how.size, stride)
    if width * height > pictures.MAX_PIXELS:
        raise BadFileError(f"would become {width}x{height}, over the limit of {pictures.MAX_PIXELS:,} pixels")

    if slot.channels == 1:
        picture = pictures.to_grey(picture)
    picture = pictures.resize(picture, (width, height), how.resize)
    pixels = np.broadcast_to(picture.pixels(), (height, width, slot.channels))
    values = _to_values(pixels[..., ::-1] if how.bgr else pixels, picture.white, info, how)
    places = [slot.axes.find(axis) for axis in "HWC"]
    values = values.transpose(np.argsort(places))
    sizes = {"N": 1, "C": slot.channels, "H": height, "W": width}
    return np.ascontiguousarray(values).reshape([sizes[axis] for axis in slot.axes])


def _target_size(
    own: tuple[int, int], slot: PictureSlot, asked: tuple[int, int] | None, stride: int
) -> tuple[int, int]:
    """Return the width and height that a picture of its `own` size is resized to."""
    if asked:
        for side, fixed, given in (("width", slot.width, asked[0]), ("height", slot.height, asked[1])):
            if fixed not in (None, given):
                raise CommandError(f"--size asks for a {side} of {given}, but the model fixes it at {fixed}")
        return asked
    width, height = own
    # A side that is free follows the other, so that the picture keeps its proportions.
    scale = 1.0
    if slot.width:
        scale = slot.width / width
    elif slot.height:
        scale = slot.height / height
    width, height = (max(1, round(side * scale / stride)) * stride for side in own)
    return slot.width or width, slot.height or height


def _to_values(pixels: Array, white: int, info: TensorInfo, how: Preprocessing) -> Array:
    """Map pixels, channels last, to the input's type."""
    if info.dtype.kind not in "iu":
        return _normalise(pixels, white, how).astype(info.dtype, copy=False)
    if how.mean is None and how.std is None:
        return _to_integers(pixels, white, info)
    if info.scale is None:
        raise CommandError(f'input "{info.name}" takes {info.dtype} pixels as they are: leave out --mean and --std')
    limits = np.iinfo(info.dtype)
    quantized: Array = np.rint(_normalise(pixels, white, how) / info.scale) + (info.zero_point or 0)
    return quantized.clip(limits.min, limits.max).astype(info.dtype)


def _to_integers(pixels: Array, white: int, info: TensorInfo) -> Array:
    """Give an integer input its pixels from 0 to 255, less 128 for int8."""
    if white != 255 and info.dtype.itemsize > 1:
        raise BadFileError(
            f'has more than 8 bits a sample, and input "{info.name}" takes {info.dtype}, '
            "which doesn't say what value white has. Save it with 8 bits, or its values as .npy."
        )
    levels: Array = pixels if white == 255 else np.rint(pixels * (255 / white))
    return (levels.astype(np.int16) - 128 if info.dtype == np.int8 else levels).astype(info.dtype)


def _normalise(pixels: Array, white: int, how: Preprocessing) -> Array:
    channels = pixels.shape[-1]
    for option, values in (("--mean", how.mean), ("--std", how.std)):
        if values and len(values) not in (1, channels):
            takes = "grey pictures: give one" if channels == 1 else "3 channels: give one or three"
            raise CommandError(f"{option} has {len(values)} values, but the model takes {takes}")
    mean, std = np.array(how.mean or 0, np.float32), np.array(how.std or 1, np.float32)
    normalised: Array = (pixels / np.float32(white) - mean) / std
    return normalised
