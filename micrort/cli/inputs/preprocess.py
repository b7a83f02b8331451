"""Turning a picture into the tensor that a model's input takes."""

from __future__ import annotations

import argparse
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from micrort import Frame, TensorInfo
from micrort.cli import options
from micrort.cli.errors import BadFileError, CommandError
from micrort.cli.inputs import pictures
from micrort.cli.inputs.pictures import Picture
from micrort.cli.output import terminal
from micrort.ir.dtypes import Array
from micrort.ir.frames import FORMATS, RESIZE_MODES, WHITE, shown_corner, shown_sides
from micrort.runtime.pictures import PictureSlot, is_integer, normalises, picture_slot, to_values
from micrort.runtime.signature import describe


@dataclass(frozen=True)
class Preprocessing:
    """What the user says about pictures, because a model's file doesn't."""

    size: tuple[int, int] | None = None  # width, height
    resize: str = "stretch"
    bgr: bool = False
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    page: int | None = None  # of a file with several pictures, from 1
    fill: tuple[int, ...] | None = None

    def as_frame(self, format: str, **settings: Any) -> Frame:
        mean, std, fill = self.mean or 0, self.std or 1, self.fill or 0
        return Frame(format, resize=self.resize, mean=mean, std=std, bgr=self.bgr, fill=fill, **settings)


def add_picture_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "pictures", "The model gets (pixel / white - mean) / std, where white is 255 for 8 bits."
    )
    add_preprocessing_options(group)
    about = "the page or frame to take, from 1"
    group.add_argument("--frame", metavar="N", type=options.positive_integer, dest="page", help=about)


def add_preprocessing_options(group: argparse._ArgumentGroup) -> None:
    """Declare the options that pictures and a camera's frames share."""
    group.set_defaults(page=None)
    add = group.add_argument
    add("--mean", metavar="M[,M,M]", type=options.numbers, help="in the model's channel order (default: 0)")
    add("--std", metavar="S[,S,S]", type=options.divisors, help="likewise (default: 1); 1/255 gives pixels of 0-255")
    add("--resize", choices=RESIZE_MODES, default="stretch", help="how to change shape (default: stretch)")
    add("--fill", metavar="L[,L,L]", type=options.levels, help="a letterbox's bars, from 0 to 255 (default: 0)")
    add("--size", metavar="WxH", type=options.picture_size, help="for a model whose height or width is free")
    add("--bgr", action="store_true", help="the model's channels are blue, green, red")


def preprocessing_from(args: argparse.Namespace) -> Preprocessing:
    if args.mean and max(args.mean) > 1:
        terminal.note("--mean and --std apply to pixels of 0-1. If yours are for 0-255, divide them by 255.")
    return Preprocessing(args.size, args.resize, args.bgr, args.mean, args.std, args.page, args.fill)


def to_tensor(picture: Picture, info: TensorInfo, how: Preprocessing, stride: int = 1) -> Array:
    """Resize, normalise and lay out a picture for an input. Its free sides become multiples of `stride`."""
    if info.frame:
        return _to_frame(picture, info, how)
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
    width, height = target_size(picture.size, slot, how.size, stride)
    if width * height > pictures.MAX_PIXELS:
        raise BadFileError(f"would become {width}x{height}, over the limit of {pictures.MAX_PIXELS:,} pixels")
    check_options(how, slot, info)

    sized = replace(info, shape=slot.shape_for(width, height), layout=slot.axes)
    frame = how.as_frame("rgb" if len(picture.bands) == 3 else "grey", antialias=True)
    if picture.is_deep:
        return _from_deep_picture(picture, frame, sized)
    from micrort.transforms.frames import read_frame  # Only now, since it brings in the compiler.

    return read_frame(picture.pixels().reshape(frame.pixels.shape_of(picture.size[::-1])), frame, sized)


def check_options(how: Preprocessing, slot: PictureSlot, info: TensorInfo) -> None:
    """Refuse picture options that don't suit an input."""
    if is_integer(info) and info.scale is None and (how.mean or how.std):
        raise CommandError(f'input "{info.name}" takes {info.dtype} pixels as they are: leave out --mean and --std')
    for option, values in (("--mean", how.mean), ("--std", how.std), ("--fill", how.fill)):
        if values and len(values) not in (1, slot.channels):
            takes = "grey pictures: give one" if slot.channels == 1 else "3 channels: give one or three"
            raise CommandError(f"{option} has {len(values)} values, but the model takes {takes}")


def target_size(
    own: tuple[int, int], slot: PictureSlot, asked: tuple[int, int] | None, stride: int = 1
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


def _from_deep_picture(picture: Picture, frame: Frame, info: TensorInfo) -> Array:
    """Do with Pillow what the engine does with a frame, which has only 8 bits a sample."""
    if is_integer(info) and info.dtype.itemsize > 1 and not normalises(frame.mean, frame.std):
        raise BadFileError(
            f'has more than 8 bits a sample, and input "{info.name}" takes {info.dtype}, '
            "which doesn't say what value white has. Save it with 8 bits, or its values as .npy."
        )
    slot = picture_slot(info)
    assert slot and slot.width and slot.height
    shown = shown_sides(picture.size[::-1], (slot.height, slot.width), frame.resize)
    picture = pictures.to_grey(picture) if slot.channels == 1 else picture
    resized = pictures.resize(picture, shown[::-1], crops=frame.resize == "crop").pixels()

    pixels = np.full((slot.height, slot.width, slot.channels), np.multiply(frame.fill, picture.white / WHITE), "f")
    top, left = shown_corner((slot.height, slot.width), shown)
    pixels[top : top + shown[0], left : left + shown[1]] = resized[..., ::-1] if frame.bgr else resized
    values = to_values(pixels, picture.white, info, frame.mean, frame.std)
    values = values.transpose(np.argsort([slot.axes.find(axis) for axis in "HWC"]))
    return np.ascontiguousarray(values).reshape(slot.shape_for(slot.width, slot.height))


def _to_frame(picture: Picture, info: TensorInfo, how: Preprocessing) -> Array:
    """Give a picture the format of the frames that a saved model takes."""
    takes, pixels = f'input "{info.name}" takes {info.frame} frames', FORMATS[info.frame or ""]
    if how != Preprocessing(page=how.page):
        raise CommandError(f"{takes}, and the file has settled how: leave out the options for pictures")
    if pixels.is_yuv:
        raise BadFileError(f"is a picture, but {takes}. Give it one in an .npy file.")
    if pixels.layout == "grey":
        return np.ascontiguousarray(pictures.to_grey(picture).as_rgb()[..., 0])
    frame = np.full(pixels.shape_of(picture.size[::-1]), WHITE, np.uint8)
    frame[..., :3] = picture.as_rgb()[..., :: -1 if pixels.is_swapped else 1]
    return frame
