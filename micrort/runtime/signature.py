"""What a model takes and gives, and which names and shapes fit that."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import field, replace
from numbers import Integral
from typing import Any

import numpy as np

from micrort.errors import InputError, ModelError
from micrort.ir.dim import DeclaredDim, DeclaredShape, Shape
from micrort.ir.dtypes import UINT8, DType
from micrort.ir.frames import FORMATS
from micrort.ir.frozen import frozen
from micrort.runtime.frames import FRAME_KEY, check_frame_shape


@frozen
class TensorInfo:
    """An input or output. A free dimension is its name, or None; the shape is None if even its length is free."""

    name: str
    shape: DeclaredShape
    dtype: DType
    scale: float | None = None
    zero_point: int | None = None
    layout: str | None = field(default=None, repr=False, compare=False)  # such as "NCHW", if the graph tells
    frame: str | None = field(default=None, repr=False)  # the format, if it is an input that takes a frame


def with_frames(inputs: Iterable[TensorInfo], metadata: Mapping[str, str]) -> tuple[TensorInfo, ...]:
    """Give the inputs the formats that the metadata states."""
    infos = tuple(replace(info, frame=metadata.get(FRAME_KEY + info.name)) for info in inputs)
    if any(info.frame is not None and (info.frame not in FORMATS or info.dtype != UINT8) for info in infos):
        raise ModelError("the file is damaged: its formats of frames don't fit its inputs")
    return infos


def describe(shape: Sequence[DeclaredDim] | None) -> str:
    if shape is None:
        return "(...)"
    sizes = ", ".join("?" if size is None else str(size) for size in shape)
    return f"({sizes},)" if len(shape) == 1 else f"({sizes})"


def describe_inputs(shapes: Mapping[str, Shape]) -> str:
    return ", ".join(f'"{name}" {shape}' for name, shape in shapes.items())


def has_free_sizes(shape: DeclaredShape) -> bool:
    return shape is None or not all(isinstance(size, int) for size in shape)


def quoted(names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in names) or "none"


def check_names(given: Collection[str], known: Collection[str], what: str) -> None:
    if unknown := [name for name in given if name not in known]:
        raise InputError(f"the model has no {what} {quoted(unknown)}; its {what}s are {quoted(known)}")


def admits(declared: Sequence[DeclaredDim], shape: Sequence[int]) -> bool:
    for wanted, size in zip(declared, shape):
        if wanted != size and isinstance(wanted, int):
            return False
    return len(declared) == len(shape)


def check_shape(info: TensorInfo, shape: Shape, layout: str | None = None) -> None:
    if info.frame:
        check_frame_shape(info.name, info.frame, info.shape, shape)
    if info.shape is None or admits(info.shape, shape):
        return
    message = f'input "{info.name}" has shape {describe(shape)}, but the model takes {describe(info.shape)}.'
    if admits(info.shape, (1, *shape)):
        message += " It lacks the batch axis: pass x[None]."
    elif len(shape) == 4 and not layout and admits(info.shape, [shape[axis] for axis in (0, 3, 1, 2)]):
        message += ' It looks channels-last: load the model with layout="nhwc".'
    elif len(shape) == 4 and admits(info.shape, [shape[axis] for axis in (0, 2, 3, 1)]):
        message += " It looks channels-first: pass x.transpose(0, 2, 3, 1)."
    raise InputError(message)


def fix_shapes(inputs: Sequence[TensorInfo], shapes: Mapping[str, Any], layout: str | None) -> dict[str, DeclaredShape]:
    """Return the inputs' shapes with what `shapes` gives: a whole shape by an input's name, or a size by its own."""
    names = [info.name for info in inputs]
    dimensions = list(dict.fromkeys(size for info in inputs for size in info.shape or () if isinstance(size, str)))
    sizes = {name: size for name, size in shapes.items() if name in dimensions and name not in names}
    if dimensions and (unknown := [name for name in shapes if name not in (*names, *dimensions)]):
        known = f"its inputs are {quoted(names)}, and its free dimensions {quoted(dimensions)}"
        raise InputError(f"the model has no input {quoted(unknown)}; {known}")
    check_names([name for name in shapes if name not in sizes], names, "input")
    for name, size in sizes.items():
        if not _is_size(size):
            raise InputError(f'shapes["{name}"] is for a dimension, so it must be a whole number, not {size!r}')
    fixed: dict[str, DeclaredShape] = {}
    for info in inputs:
        named = info.shape and tuple(int(sizes[size]) if size in sizes else size for size in info.shape)
        fixed[info.name] = (
            named if info.name not in shapes else _whole_shape(replace(info, shape=named), shapes, layout)
        )
    return fixed


def _is_size(size: Any) -> bool:
    return isinstance(size, Integral) and int(size) >= 0


def _whole_shape(info: TensorInfo, shapes: Mapping[str, Any], layout: str | None) -> Shape:
    sizes = shapes[info.name].tolist() if isinstance(shapes[info.name], np.ndarray) else shapes[info.name]
    if not isinstance(sizes, Sequence) or not all(map(_is_size, sizes)):
        raise InputError(f'shapes["{info.name}"] must be a tuple of whole numbers, not {sizes!r}')
    check_shape(info, shape := tuple(map(int, sizes)), layout)
    return shape
