"""Applies `frames=`: an input that took a picture now takes a camera's frame."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from micrort.compiler import static_plan
from micrort.engine import LEVELS
from micrort.errors import InputError, Origin
from micrort.ir.dim import DeclaredShape, shape_from
from micrort.ir.dtypes import UINT8, Array
from micrort.ir.frames import WHITE, Frame, as_tuple
from micrort.ir.graph import ABSENT, Graph, Value, constant, set_origins
from micrort.ir.op import apply
from micrort.ir.specialise import specialise
from micrort.ops.math.elementwise import cast
from micrort.ops.tensor.reshaping import reshape
from micrort.ops.tensor.views import transpose
from micrort.ops.vision.frames import ReadFrame
from micrort.runtime.contexts import Contexts
from micrort.runtime.executable import Executable
from micrort.runtime.frames import FRAME_WIDTH
from micrort.runtime.pictures import PictureSlot, is_integer, normalises, picture_slot, to_values
from micrort.runtime.signature import TensorInfo, check_names, describe
from micrort.transforms.binding import Bound, with_output_shapes


def take_frames(bound: Bound, frames: Mapping[str, Frame], infos: Mapping[str, TensorInfo]) -> Bound:
    """Return the graph with a frame in the place of each of these inputs."""
    check_names(frames, bound.graph.inputs, "input")
    inputs, shapes, bindings = dict(bound.graph.inputs), dict(bound.input_shapes), {}
    for name, frame in frames.items():
        shapes[name] = _frame_shape(frame)
        inputs[name] = Value(UINT8, shape_from(shapes[name]), name=name)
        bindings[bound.graph.inputs[name]] = _picture_of(inputs[name], frame, infos[name])
    return with_output_shapes(Graph(inputs, specialise(bound.graph, bindings)), shapes, bound.output_shapes)


def read_frame(pixels: Array, frame: Frame, info: TensorInfo) -> Array:
    """Make of one frame the array that an input takes, apart from any model."""
    x = Value(UINT8, pixels.shape)
    plan = static_plan(Graph({"x": x}, {"y": _picture_of(x, frame, info)}))
    return Executable(plan, 1, Contexts(None)).run({"x": pixels}, {})["y"]


def _picture_of(x: Value, frame: Frame, info: TensorInfo) -> Value:
    """Make of a frame what an input takes."""
    slot = _slot_for(frame, info)
    assert slot.height and slot.width
    table = ABSENT
    if is_integer(info):
        levels = np.arange(LEVELS)[:, None].repeat(slot.channels, 1)
        integers = to_values(levels, WHITE, info, frame.mean, frame.std).T
        table = constant(np.ascontiguousarray(integers, info.dtype if info.dtype.itemsize == 1 else UINT8))
    picture = apply(ReadFrame(frame, (slot.height, slot.width), slot.channels), x, table)
    picture = cast(_laid_out(picture, slot.axes), info.dtype)
    set_origins(picture, (Origin("Frame", info.name),))
    return picture


def _laid_out(picture: Value, axes: str) -> Value:
    """Give an NHWC picture these axes. Those that they lack have one element."""
    order = "".join(axis for axis in "NC" if axis not in axes) + axes
    picture = transpose(picture, ["NHWC".index(axis) for axis in order])
    return reshape(picture, picture.shape[-len(axes) :])


def _frame_shape(frame: Frame) -> DeclaredShape:
    pixels = frame.pixels
    if frame.size:
        return pixels.shape_of((frame.size[1], frame.size[0]))
    return "frame_rows" if pixels.has_chroma_rows else "frame_height", FRAME_WIDTH, *pixels.pixel_shape


def _slot_for(frame: Frame, info: TensorInfo) -> PictureSlot:
    """Return the picture that an input takes, or say why this frame can't become it."""
    slot, takes = picture_slot(info), f'input "{info.name}" takes {describe(info.shape)}'
    if info.shape is not None and slot is None:
        raise InputError(f"{takes}, which isn't one picture of 1 or 3 channels, so it can't take a frame")
    if slot is None or not (slot.height and slot.width):
        remedy = f'give it one with shapes={{"{info.name}": …}} (--shape)'
        raise InputError(f"{takes}, which leaves open the size that a frame is resized to; {remedy}")
    for name in ("mean", "std", "fill"):
        if len(as_tuple(getattr(frame, name))) > slot.channels:
            raise InputError(f"the frame's {name} has 3 values, but {takes}, a grey picture: give one")
    if is_integer(info) and info.scale is None and normalises(frame.mean, frame.std):
        raise InputError(f'input "{info.name}" takes {info.dtype} pixels as they are: leave out mean and std')
    return slot
