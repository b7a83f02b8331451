"""Operators whose results' shapes depend on the data. No plan can hold them: they, and what follows, run in NumPy."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from micrort.ir.dim import Shape, ShapeError, agree, free, is_free
from micrort.ir.dtypes import INT64, Array, DType
from micrort.ir.graph import Value
from micrort.ir.limits import count_work
from micrort.ir.op import Op

PYTHON_STEP_WORK = 2**15  # the multiply-adds that take about as long as a turn of the loop in `suppress`


class Selecting(Op):
    """An operator that gives the positions of what it selects, as many as the data has."""

    shapes_by_data = True

    def dtype(self, *inputs: Value) -> DType:
        return INT64


@dataclass(frozen=True)
class NonZero(Selecting):
    """Gives the coordinates [axes, count] of the elements that are not zero."""

    def infer(self, x: Value) -> Shape:
        return x.rank, free()

    def compute(self, x: Array) -> Array:
        return np.argwhere(x != 0).T


@dataclass(frozen=True)
class NonMaxSuppression(Selecting):
    """Gives the image, class and number of each box that no box with a higher score overlaps too much."""

    centered: bool  # whether a box is a centre and a size, or two corners

    def infer(self, boxes: Value, scores: Value, *_: Value) -> Shape:
        batch, count, coordinates = boxes.shape_of_rank(3)
        score_batch, _classes, score_count = scores.shape_of_rank(3)
        if not is_free(coordinates) and coordinates != 4:
            raise ShapeError(f"a box has 4 coordinates, not {coordinates}")
        agree(batch, score_batch, "the batches of the boxes and of the scores")
        agree(count, score_count, "the numbers of boxes and of scores")
        return free(), 3

    def compute(self, boxes: Array, scores: Array, *limits: Array | None) -> Array:
        given = (None if limit is None or not limit.size else limit.flat[0] for limit in limits)
        max_count, max_overlap, min_score = given
        max_count, max_overlap = max_count or 0, max_overlap or 0
        first, second = boxes[..., :2], boxes[..., 2:]
        if self.centered:
            first, second = first - second / 2, first + second / 2
        lows, highs = np.minimum(first, second), np.maximum(first, second)
        chosen = []
        for image, label in np.ndindex(*scores.shape[:2]):
            class_scores = scores[image, label]
            candidates = np.flatnonzero(class_scores >= -np.inf if min_score is None else class_scores > min_score)
            turns = 1 + int(min(len(candidates), max(max_count, 0)))
            count_work(turns * (len(candidates) + PYTHON_STEP_WORK))
            candidates = candidates[np.argsort(-class_scores[candidates], kind="stable")]
            kept = suppress(lows[image], highs[image], candidates, max_count, max_overlap)
            chosen += [(image, label, box) for box in kept]
        return np.array(chosen, np.int64).reshape(-1, 3)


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
