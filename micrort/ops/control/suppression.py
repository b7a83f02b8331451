"""Non-maximum suppression."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from micrort.ir.dim import Shape, ShapeError, agree, free, is_free, minimum
from micrort.ir.dtypes import BOOL, FLOAT32, INT32, INT64, Array, DType
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value, constant
from micrort.ir.limits import count_work
from micrort.ir.op import Composite, Op, apply, apply_all
from micrort.ops.control.selection import true_coordinates
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.steps import SuppressStep
from micrort.ops.math.elementwise import cast
from micrort.ops.tensor.indexing import GatherCoordinates
from micrort.ops.tensor.movement import concat
from micrort.ops.tensor.reshaping import unsqueeze
from micrort.ops.tensor.views import slice_axis, transpose

PYTHON_STEP_WORK = 2**15  # the multiply-adds that take about as long as a turn of the loop in `suppress`
MAX_PLACES = 2**31 - 1


@frozen
class NonMaxSuppression(Composite):
    """Gives the image, class and number of each box that no box with a higher score overlaps too much."""

    centered: bool  # whether a box is a centre and a size, or two corners

    def dtype(self, *inputs: Value) -> DType:
        return INT64

    def decompose(self, boxes: Value, scores: Value, max_count: Value, max_overlap: Value, min_score: Value) -> Value:
        thresholds = [limit and cast(limit, FLOAT32) for limit in (max_overlap, min_score)]
        limits = [max_count and cast(max_count, INT64), *thresholds]
        numbers, filled = apply_all(KeepBoxes(self.centered), cast(boxes, FLOAT32), cast(scores, FLOAT32), *limits)
        places = transpose(true_coordinates(filled), (1, 0))
        kept = cast(apply(GatherCoordinates(0), numbers, places), INT64)
        return concat([slice_axis(places, 1, 0, 2), unsqueeze(kept, 1)], 1)


@frozen
class KeepBoxes(Op):
    """Lists the numbers of the boxes that each class of each image keeps, and says which places are filled.

    A limit that is absent or empty is 0, or for the least score is none.
    """

    centered: bool

    def dtypes(self, *inputs: Value) -> Sequence[DType]:
        return INT32, BOOL

    def infer_all(self, boxes: Value, scores: Value, max_count: Value, *_: Value) -> Sequence[Shape]:
        batch, count, coordinates = boxes.shape_of_rank(3)
        score_batch, classes, score_count = scores.shape_of_rank(3)
        if not is_free(coordinates) and coordinates != 4:
            raise ShapeError(f"a box has 4 coordinates, not {coordinates}")
        batch = agree(batch, score_batch, "the batches of the boxes and of the scores")
        places = agree(count, score_count, "the numbers of boxes and of scores")
        if max_count.data is not None:  # or else it is data, even if it is known as a size
            most = max(0, min(int(max_count.data.flat[0]) if max_count.size else 0, MAX_PLACES))
            places = free() if is_free(places) else minimum(places, most)
        return [(batch, classes, places)] * 2

    def compute(self, boxes: Array, scores: Array, *limits: Array | None) -> tuple[Array, Array]:
        max_count, max_overlap, min_score = (None if own is None or not own.size else own.flat[0] for own in limits)
        max_count, max_overlap = max(max_count or 0, 0), max_overlap or 0
        first, second = boxes[..., :2], boxes[..., 2:]
        if self.centered:
            first, second = first - second / 2, first + second / 2
        lows, highs = np.minimum(first, second), np.maximum(first, second)
        numbers = np.full((*scores.shape[:2], min(scores.shape[2], max_count)), -1)
        for image, label in np.ndindex(*scores.shape[:2]):
            class_scores = scores[image, label]
            candidates = np.flatnonzero(class_scores >= -np.inf if min_score is None else class_scores > min_score)
            turns = 1 + int(min(len(candidates), max_count))
            count_work(turns * (len(candidates) + PYTHON_STEP_WORK))
            candidates = candidates[np.argsort(-class_scores[candidates], kind="stable")]
            kept = suppress(lows[image], highs[image], candidates, max_count, max_overlap)
            numbers[image, label, : len(kept)] = kept
        return numbers, numbers >= 0

    def lower(self, b: Builder, numbers: Value, filled: Value, boxes: Value, scores: Value, *limits: Value) -> None:
        shape = (numbers or filled).shape
        *_, min_score = limits
        max_count = b.temporary((1,), INT64)
        thresholds = b.temporary((2 if min_score and min_score.size else 1,))
        places = [max_count, *(thresholds.slice(0, index, 1) for index in range(thresholds.shape[0]))]
        for place, limit in zip(places, limits):
            given = limit if limit and limit.size else constant(0, place.dtype)
            b.copy(place, b.reshaped(b.view(given), (given.size,)).slice(0, 0, 1), "limit")
        step = SuppressStep(
            y=b.output(numbers) if numbers else b.temporary(shape, INT32),
            x=b.view(scores),
            filled=b.output(filled) if filled else b.temporary(shape, BOOL),
            boxes=b.view(boxes),
            max_count=max_count,
            thresholds=thresholds,
            centered=self.centered,
        )
        b.emit(step)


def suppress(lows: Array, highs: Array, candidates: Array, max_count: float, max_overlap: float) -> list[int]:
    """Take the candidates in order, dropping those that overlap one already taken by more than `max_overlap`."""
    kept: list[int] = []
    while len(candidates) and len(kept) < max_count:
        best, rest = candidates[0], candidates[1:]
        kept.append(best)
        shared = (np.minimum(highs[best], highs[rest]) - np.maximum(lows[best], lows[rest])).clip(0).prod(1)
        union = (highs[best] - lows[best]).prod() + (highs[rest] - lows[rest]).prod(1) - shared
        candidates = rest[~(shared / union > max_overlap)]
    return kept
