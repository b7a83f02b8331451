"""Reads a detector's outputs as the boxes and scores of its anchors, by the layout that its head has."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from micrort.errors import InputError
from micrort.host.tuples import NamedTuple
from micrort.ir.boxes import HEADS
from micrort.ir.dim import ceil_div
from micrort.ir.dtypes import FLOAT32
from micrort.ir.frames import Sides
from micrort.ir.graph import ABSENT, Value
from micrort.ops.math.elementwise import cast, mul, sub
from micrort.ops.tensor.reshaping import reshape, squeeze
from micrort.ops.tensor.views import slice_axis, transpose
from micrort.runtime.signature import TensorInfo, describe

CORNERS = 4
YOLO_STRIDES = (8, 16, 32)
ANCHORS_PER_CELL = {"yolov8": 1, "yolov5": 3}
FIELD_AXES = {"yolov8": 1, "yolov5": 2, "ssd": 2}  # along which an anchor's numbers lie


class Anchors(NamedTuple):
    """A detector's raw findings in float32, with a row for each anchor."""

    boxes: Value
    scores: Value  # of each class
    objectness: Value = ABSENT  # by which those are multiplied


def read_anchors(head: str, infos: Sequence[TensorInfo], outputs: Mapping[str, Value], sides: Sides | None) -> Anchors:
    """Take the outputs apart, or say which head they would fit. `sides` are those of the picture, if it has any."""
    if not _fits(head, infos, sides):
        raise _misfit(head, infos, sides)
    axis = FIELD_AXES[head]
    first, *others = (_by_anchor(outputs[info.name], info, axis) for info in _boxes_first(infos, axis))
    if others:
        return Anchors(first, others[0])
    boxes, first_class = slice_axis(first, 1, 0, CORNERS), _first_class(head)
    scores = slice_axis(first, 1, first_class, first.shape[1] - first_class)
    return Anchors(boxes, scores, slice_axis(first, 1, CORNERS, 1) if head == "yolov5" else ABSENT)


def _first_class(head: str) -> int:
    """Return the field at which the scores begin, in an output that has all of an anchor's."""
    return CORNERS + 1 if head == "yolov5" else CORNERS


def _sizes(info: TensorInfo, axis: int) -> tuple[int | None, int]:
    """Return an output's anchors, which may be free, and its fields, which are 0 unless it can be a head's."""
    shape = [size if isinstance(size, int) else None for size in info.shape or ()]
    if len(shape) != 3 or shape[0] not in (1, None):
        return None, 0
    return shape[3 - axis], shape[axis] or 0


def _fits(head: str, infos: Sequence[TensorInfo], sides: Sides | None) -> bool:
    sizes = [_sizes(info, FIELD_AXES[head]) for info in infos]
    if len(infos) == 2 and head != "yolov5":
        anchors, fields = zip(*sizes)
        return CORNERS in fields and all(fields) and len(set(anchors) - {None}) <= 1
    if len(infos) != 1 or head == "ssd":
        return False
    # The two YOLOs are each other's transposes. Anchors outnumber fields, except in a picture with very few cells.
    ((count, width),) = sizes
    cells = sum(ceil_div(sides[0], stride) * ceil_div(sides[1], stride) for stride in YOLO_STRIDES) if sides else 0
    return width > _first_class(head) and (count is None or count >= width or count == cells * ANCHORS_PER_CELL[head])


def _misfit(head: str, infos: Sequence[TensorInfo], sides: Sides | None) -> InputError:
    found = " and ".join(f'"{info.name}" {describe(info.shape)}' for info in infos)
    message = f'the head "{head}" takes {HEADS[head]}, but the model gives {found}.'
    if others := [f'"{other}"' for other in HEADS if _fits(other, infos, sides)]:
        return InputError(f"{message} The head {' or '.join(others)} would fit.")
    if len(infos) > 1:
        return InputError(f"{message} No head fits. If some of these would, choose them with outputs=[…].")
    return InputError(f"{message} No head fits.")


def _boxes_first(infos: Sequence[TensorInfo], axis: int) -> list[TensorInfo]:
    """Put the boxes before the scores. With four classes only their names can tell, or else their order stays."""

    def unlikeness(info: TensorInfo) -> tuple[bool, bool, bool]:
        name = info.name.lower()
        return _sizes(info, axis)[1] != CORNERS, bool(re.search("score|conf|cls|class|prob", name)), "box" not in name

    return sorted(infos, key=unlikeness)


def _by_anchor(output: Value, info: TensorInfo, axis: int) -> Value:
    """Return an output as real numbers (anchors, fields)."""
    rows = squeeze(cast(output, FLOAT32), 0)
    if info.scale is not None:
        rows = mul(sub(rows, info.zero_point or 0), info.scale)
    return reshape(transpose(rows, (1, 0)) if axis == 1 else rows, (-1, _sizes(info, axis)[1]))
