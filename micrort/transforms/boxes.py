"""Applies `boxes=`: a detector's outputs become the boxes that pass the threshold and survive suppression.

The threshold comes first, so that all else is done only for the few anchors that pass it.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from micrort.compiler import describe_signature
from micrort.errors import InputError, Origin
from micrort.host.tuples import NamedTuple
from micrort.ir.boxes import Boxes
from micrort.ir.dim import DeclaredShape
from micrort.ir.dtypes import FLOAT32, INT64
from micrort.ir.frames import Frame, Sides
from micrort.ir.graph import Graph, Value, constant, integers, set_origins
from micrort.ir.op import apply, apply_all
from micrort.ops.control.selection import true_positions
from micrort.ops.control.suppression import MAX_PLACES, NonMaxSuppression
from micrort.ops.math.elementwise import add, binary, cast, mul, sub, where
from micrort.ops.math.ranking import ArgTopK, TopK
from micrort.ops.math.reduce import reduce_over
from micrort.ops.tensor.constants import ShapeOf
from micrort.ops.tensor.indexing import gather
from micrort.ops.tensor.movement import concat
from micrort.ops.tensor.reshaping import reshape, squeeze, unsqueeze
from micrort.ops.tensor.views import slice_axis
from micrort.ops.vision.boxes import BoxesInFrame
from micrort.runtime.pictures import picture_slot
from micrort.runtime.signature import TensorInfo, quoted
from micrort.transforms.binding import Bound
from micrort.transforms.heads import Anchors, read_anchors

COUNT = "detections"  # the name of the outputs' free dimension


class Found(NamedTuple):
    """Boxes (n, 4), with the score and the class of each."""

    boxes: Value
    scores: Value
    classes: Value

    def at(self, positions: Value) -> Found:
        return Found(*(gather(own, positions, 0) for own in self))


class Scene(NamedTuple):
    """The picture in which a detector looks, and the frame that it shows. Each has [rows, columns]."""

    picture: Value
    frame: Value
    resize: str = "stretch"

    @property
    def fixed_sides(self) -> Sides | None:
        return None if self.picture.data is None else (self.picture.ints()[0], self.picture.ints()[1])


def give_boxes(
    bound: Bound, request: Boxes, pictures: Mapping[str, TensorInfo], frames: Mapping[str, Frame]
) -> tuple[Bound, int]:
    """Return the graph with boxes, scores and classes as its outputs, and the number of its classes.

    `pictures` are the inputs as they were before any took a frame.
    """
    scene = _scene(bound.graph, pictures, frames)
    _, infos = describe_signature(*bound)
    anchors = read_anchors(request.head, list(infos.values()), bound.graph.outputs, scene.fixed_sides)
    class_count = anchors.scores.shape[1]
    anchors = anchors._replace(scores=_without_class(anchors.scores, request.background))

    candidates = _candidates(anchors, request.score)
    candidates = candidates._replace(boxes=_as_corners(candidates.boxes, request.head, scene))
    corners, scores, classes = _best(_suppressed(candidates, anchors.scores.shape[1], request), request.limit)
    corners = apply(BoxesInFrame(scene.resize), corners, scene.frame, scene.picture)
    if request.background is not None:
        classes = add(classes, cast(binary("less_equal", request.background, classes), INT64))

    outputs = Found(corners, scores, classes)._asdict()
    for value in outputs.values():
        set_origins(value, (Origin("Boxes", request.head),))
    shapes: dict[str, DeclaredShape] = {"boxes": (COUNT, 4), "scores": (COUNT,), "classes": (COUNT,)}
    return Bound(Graph(bound.graph.inputs, outputs), bound.input_shapes, shapes), class_count


def _scene(graph: Graph, pictures: Mapping[str, TensorInfo], frames: Mapping[str, Frame]) -> Scene:
    slots = {name: slot for name in frames or pictures if (slot := picture_slot(pictures[name]))}
    if len(slots) != 1:
        raise InputError(f"boxes lie in one picture or frame, but the inputs that take one are {quoted(slots)}")
    ((name, slot),) = slots.items()
    shape = apply(ShapeOf(), graph.inputs[name])
    fixed = integers([slot.height, slot.width]) if slot.height and slot.width else None
    if name not in frames:
        picture = fixed or gather(shape, integers(map(slot.axes.index, "HW")), 0)
        return Scene(picture, picture)
    assert fixed is not None
    sides = slice_axis(shape, 0, 0, 2)
    if frames[name].pixels.has_chroma_rows:
        sides = binary("div", mul(sides, integers([2, 1])), integers([3, 1]))
    return Scene(fixed, sides, frames[name].resize)


def _without_class(scores: Value, background: int | None) -> Value:
    if background is None:
        return scores
    count = scores.shape[1]
    if background >= count:
        raise InputError(f"the background is class {background}, but the model's are from 0 to {count - 1}")
    if count == 1:
        raise InputError("the background is class 0, but that is the model's only class")
    parts = (0, background), (background + 1, count - background - 1)
    return concat([slice_axis(scores, 1, start, size) for start, size in parts if size], 1)


def _candidates(anchors: Anchors, least_score: float) -> Found:
    """Pick the anchors that may pass the threshold, each with its best class."""
    upper_bounds = anchors.objectness or reduce_over("max", anchors.scores, [1])
    positions = true_positions(binary("less", least_score, upper_bounds))
    rows = gather(anchors.scores, positions, 0)
    scores = reduce_over("max", rows, [1])
    if anchors.objectness:
        scores = mul(scores, gather(anchors.objectness, positions, 0))
    classes = apply(ArgTopK(1, 1, "max"), rows)
    return Found(gather(anchors.boxes, positions, 0), squeeze(scores, 1), squeeze(classes, 1))


def _as_corners(boxes: Value, head: str, scene: Scene) -> Value:
    """Return left, top, right and bottom in the picture's pixels."""
    if head == "ssd":
        return mul(boxes, cast(gather(scene.picture, integers([1, 0, 1, 0]), 0), FLOAT32))
    centres, halves = slice_axis(boxes, 1, 0, 2), mul(slice_axis(boxes, 1, 2, 2), 0.5)
    return concat([sub(centres, halves), add(centres, halves)], 1)


def _suppressed(found: Found, class_count: int, request: Boxes) -> Found:
    """Keep the boxes that pass the threshold, and that no better one of their class overlaps too much."""
    is_own_class = binary("equal", found.classes, constant(np.arange(class_count)[:, None], INT64))
    by_class = where(is_own_class, found.scores, -np.inf)
    limits = (
        constant(min(request.limit, MAX_PLACES), INT64),
        *(constant(x, FLOAT32) for x in (request.iou, request.score)),
    )
    kept = apply(NonMaxSuppression(centered=False), unsqueeze(found.boxes, 0), unsqueeze(by_class, 0), *limits)
    return found.at(squeeze(slice_axis(kept, 1, 2, 1), 1))


def _best(found: Found, limit: int) -> Found:
    count = binary("min", apply(ShapeOf(), found.scores), min(limit, MAX_PLACES))
    _, positions = apply_all(TopK("max", 0), found.scores, count)
    return found.at(reshape(positions, (-1,)))
