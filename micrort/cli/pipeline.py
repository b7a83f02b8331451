"""The options that put a camera's frames before a model, and boxes after it."""

from __future__ import annotations

import argparse
from dataclasses import replace

from micrort import Boxes
from micrort.cli import options
from micrort.cli.errors import CommandError
from micrort.cli.inputs.preprocess import (
    Preprocessing,
    add_preprocessing_options,
    check_options,
    preprocessing_from,
    target_size,
)
from micrort.cli.loading import Recipe, add_model_options, recipe_from
from micrort.cli.model_file import ModelFile
from micrort.ir.boxes import HEADS
from micrort.ir.frames import FORMATS, MATRICES
from micrort.runtime.pictures import picture_slot
from micrort.runtime.signature import TensorInfo, check_names, quoted

BOX_SETTINGS = ("score", "iou", "limit", "background")
YUV_SETTINGS = ("matrix", "full_range")


def add_pipeline_options(parser: argparse.ArgumentParser) -> None:
    """Declare the options of a command that saves a whole pipeline: frames, the model, and boxes."""
    _add_frame_options(parser)
    add_box_options(parser)
    add_model_options(parser, without=["--threads"])


def pipeline_from(args: argparse.Namespace) -> Recipe:
    recipe = recipe_from(args, ModelFile(args.model))
    recipe = _with_frames(recipe, args, preprocessing_from(args))
    return with_boxes(recipe, args)


def add_box_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("boxes").add_argument
    add("--boxes", choices=HEADS, help="give a detector's boxes; this is how its own outputs read")
    add("--score", metavar="S", type=options.fraction, help=f"what a score must exceed (default: {Boxes.score})")
    add("--iou", metavar="I", type=options.fraction, help=f"the most overlap within a class (default: {Boxes.iou})")
    add("--limit", metavar="N", type=options.positive_integer, help=f"the most boxes (default: {Boxes.limit})")
    add("--background", metavar="N", type=options.whole_number, help="a class to leave out")


def with_boxes(recipe: Recipe, args: argparse.Namespace) -> Recipe:
    settings = {name: value for name in BOX_SETTINGS if (value := getattr(args, name)) is not None}
    if args.boxes or settings:
        recipe.file.require_onnx("its boxes can't be chosen")
    if settings and not args.boxes:
        raise CommandError(f"--{next(iter(settings))} needs --boxes, to say how the model's outputs read")
    return replace(recipe, boxes=Boxes(args.boxes, **settings)) if args.boxes else recipe


def _add_frame_options(parser: argparse.ArgumentParser) -> None:
    about = f"The model gets (pixel / 255 - mean) / std.\nThe formats are {', '.join(FORMATS)}."
    group = parser.add_argument_group("frames", about)
    add = group.add_argument
    about = "of the camera's frames; without a size, any will do"
    add("--frame", metavar="[NAME=]FORMAT[:WxH]", type=options.frame, action="append", default=[], help=about)
    add_preprocessing_options(group)
    add("--antialias", action="store_true", help="resize as infer and Pillow do, and not as OpenCV does")
    add("--matrix", choices=MATRICES, help="of YUV (default: bt601)")
    add("--full-range", action="store_true", help="YUV's luma is from 0 to 255, and not from 16 to 235")


def _with_frames(recipe: Recipe, args: argparse.Namespace, how: Preprocessing) -> Recipe:
    settings = {name: value for name in ("antialias", *YUV_SETTINGS) if (value := getattr(args, name))}
    if not args.frame:
        if settings or how != Preprocessing():
            raise CommandError("the options for frames need --frame, such as --frame nv12:1920x1080")
        return recipe
    recipe.file.require_onnx("its frames can't be chosen")
    inputs = {info.name: info for info in recipe.load_description().inputs}
    frames, shapes = {}, dict(recipe.shapes)
    for name, format, size in args.frame:
        check_names([name := name or _picture_input(inputs)], inputs, "input")
        if name in frames:
            raise CommandError(f'--frame is given twice for "{name}"')
        if slot := picture_slot(inputs[name]):  # or else loading says why not
            check_options(how, slot, inputs[name])
            if how.size:
                shapes[name] = slot.shape_for(*target_size(how.size, slot, how.size))
        frames[name] = how.as_frame(format, size=size, **settings)
    return replace(recipe, frames=frames, shapes=shapes)


def _picture_input(inputs: dict[str, TensorInfo]) -> str:
    """Return the name of the input that a --frame without NAME= is for."""
    names = [name for name, info in inputs.items() if picture_slot(info)] or list(inputs)
    if len(names) != 1:
        raise CommandError(f"--frame needs NAME= to choose among {quoted(names)}")
    return names[0]
