"""Which of a model's inputs are frames, and what to say of an array that isn't one."""

from __future__ import annotations

from micrort.errors import InputError
from micrort.ir.dim import DeclaredShape, Shape
from micrort.ir.frames import FORMATS

FRAME_KEY = "micrort.frame."  # In the metadata, this and an input's name give its format.
FRAME_WIDTH = "frame_width"  # the name of that dimension, where it is free


def check_frame_shape(name: str, format: str, declared: DeclaredShape, shape: Shape) -> None:
    """Refuse a shape that the model's frames don't have, and say which formats have it."""
    pixels, stated = FORMATS[format], declared or ()
    if pixels.admits(shape) and all(size == own for size, own in zip(stated, shape) if isinstance(size, int)):
        return
    fixed = tuple(size for size in stated if isinstance(size, int))
    sides = pixels.sides_of(fixed) if len(fixed) == len(stated) >= 2 else None
    if sides:
        wanted = f"{format} frames of {sides[1]}x{sides[0]}, which have the shape {fixed}"
    else:
        wanted = f"{format} frames, which have the shape {pixels.describe_shapes()}"
    raise InputError(
        f'input "{name}" has shape {shape}, but the model takes {wanted}.{_likeness(shape, format, sides)}'
    )


def _likeness(shape: Shape, format: str, sides: tuple[int, int] | None) -> str:
    """Say what a shape looks like: by choice another format at the right size, and then another size of this one."""
    possible = [name for name, pixels in FORMATS.items() if pixels.admits(shape)]
    of_right_size = [name for name in possible if FORMATS[name].sides_of(shape) == sides]
    if format in possible and not of_right_size:
        height, width = FORMATS[format].sides_of(shape)
        return f" It looks like {format} of {width}x{height}."
    if names := of_right_size or possible:
        return f" It looks like {' or '.join(names)}."
    if shape[:1] == (1,) and FORMATS[format].admits(shape[1:]):
        return " A frame has no batch axis: pass x[0]."
    if shape[2:] == (1,):
        return " It looks like grey, with an axis too many: pass x[..., 0]."
    if len(shape) == 1:
        return " It looks like a frame's bytes in one row: reshape them."
    return ""
