"""Operators whose results' shapes depend on the data. No plan can hold them: they, and what follows, run in NumPy."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from micrort.ir.dim import Shape, agree, free
from micrort.ir.dtypes import INT64, Array, DType
from micrort.ir.graph import Value
from micrort.ir.limits import count_work
from micrort.ir.op import Op


class Selecting(Op):
    shapes_by_data = True

    def dtype(self, *inputs: Value) -> DType:
        return INT64


@dataclass(frozen=True)
class NonZero(Selecting):
    def infer(self, x: Value) -> Shape:
        return x.rank, free()

    def compute(self, x: Array) -> Array:
        return np.argwhere(x != 0).T


@dataclass(frozen=True)
class NonMaxSuppression(Selecting):
    centered: bool

    def infer(self, boxes: Value, scores: Value, *_: Value) -> Shape:
        (batch, count, corners), (score_batch, _classes, score_count) = boxes.shape_of_rank(3), scores.shape_of_rank(3)
        agree(corners, 4, "the numbers of coordinates in a box and in ONNX's")
        agree(batch, score_batch, "the batches of the boxes and of the scores")
        agree(count, score_count, "the numbers of boxes and of scores")
        return free(), 3

    def compute(self, boxes: Array, scores: Array, *limits: Array | None) -> Array:
        most, overlap, least_score = (None if limit is None or not limit.size else limit.flat[0] for limit in limits)
        most, overlap = most or 0, overlap or 0
        first, second = boxes[..., :2], boxes[..., 2:]
        if self.centered:
            first, second = first - second / 2, first + second / 2
        lows, highs = np.minimum(first, second), np.maximum(first, second)
        chosen = []
        for image, label in np.ndindex(*scores.shape[:2]):
            own = scores[image, label]
            candidates = np.flatnonzero(own >= -np.inf if least_score is None else own > least_score)
            count_work((len(candidates) + 2**15) * (1 + int(min(len(candidates), most) if most > 0 else 0)))
            candidates = candidates[np.argsort(-own[candidates], kind="stable")]
            chosen += [(image, label, box) for box in suppress(lows[image], highs[image], candidates, most, overlap)]
        return np.array(chosen, np.int64).reshape(-1, 3)


def suppress(lows: Array, highs: Array, candidates: Array, most: float, overlap: float) -> list[int]:
    """Take the candidates in order, dropping those that overlap one already taken by more than `overlap`."""
    kept: list[int] = []
    while len(candidates) and len(kept) < most:
        best, rest = candidates[0], candidates[1:]
        kept.append(best)
        shared = (np.minimum(highs[best], highs[rest]) - np.maximum(lows[best], lows[rest])).clip(0).prod(1)
        union = (highs[best] - lows[best]).prod() + (highs[rest] - lows[rest]).prod(1) - shared
        candidates = rest[~(shared / union > overlap)]
    return kept
