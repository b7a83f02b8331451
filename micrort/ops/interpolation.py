"""ONNX's rules for resizing one axis, as a table of the inputs and weights behind each output."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from micrort.dtypes import Array
from micrort.limits import count_folded

ROUNDINGS: dict[str, Callable[[Array], Any]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
TRANSFORMS = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)


class Stretch(NamedTuple):
    """What happens to one axis."""

    size: int
    outputs: int
    scale: float
    start: float = 0.0  # of the crop, as a fraction
    stop: float = 1.0


class Table(NamedTuple):
    indices: Array  # [outputs, taps]
    weights: Array | None  # None takes the one tap as it is


def cubic(distance: Any, a: float) -> Any:
    """Keys' kernel."""
    d = np.abs(distance)
    return np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, np.where(d < 2, ((d - 5) * d + 8) * d * a - 4 * a, 0))


@dataclass(frozen=True)
class Interpolation:
    mode: str = "nearest"
    transform: str = "half_pixel"
    rounding: str | None = None  # as before opset 11: down when enlarging, up when shrinking
    cubic_a: float = -0.75
    antialias: bool = False
    exclude_outside: bool = False

    def positions(self, axis: Stretch) -> Any:
        """Where each output lies among the inputs."""
        size, count, scale, start, stop = axis
        i = np.arange(count, dtype=np.float64)
        if self.transform == "asymmetric":
            return i / scale
        if self.transform == "align_corners":
            return i * (size - 1) / max(count - 1, 1)
        if self.transform == "tf_half_pixel_for_nn":
            return (i + 0.5) / scale
        if self.transform == "tf_crop_and_resize":
            fractions = start + i * (stop - start) / (count - 1) if count > 1 else i + (start + stop) / 2
            return fractions * (size - 1)
        if self.transform == "pytorch_half_pixel" and count == 1:
            return i
        shift = size / 2 * (1 - count / (scale * size)) if self.transform == "half_pixel_symmetric" else 0
        return (i + 0.5) / scale - 0.5 + shift

    def table(self, axis: Stretch) -> Table:
        if not axis.outputs:
            return Table(np.zeros((0, 1), np.int32), None)
        narrowing = min(axis.scale, 1) if self.antialias else 1
        reach = math.ceil((1 if self.mode == "linear" else 2) / narrowing)
        count_folded(8 * axis.outputs * (1 if self.mode == "nearest" else 2 * reach))
        at = self.positions(axis)[:, None]
        if self.mode == "nearest":
            # A scale given as float32 puts a position that is meant to be a tie just beside it.
            halves = np.rint(at * 2) / 2
            at = np.where(np.abs(at - halves) <= 1e-7 * (np.abs(at) + 1), halves, at)
            rounding = self.rounding or ("floor" if axis.scale >= 1 else "ceil")
            return Table(np.clip(ROUNDINGS[rounding](at), 0, axis.size - 1).astype(np.int32), None)
        indices = np.floor(at) + np.arange(1 - reach, reach + 1)
        distances = (indices - at) * narrowing
        weights = np.maximum(1 - np.abs(distances), 0) if self.mode == "linear" else cubic(distances, self.cubic_a)
        if self.exclude_outside:
            weights = np.where((indices < 0) | (indices >= axis.size), 0, weights)
        totals = weights.sum(1, keepdims=True)
        return Table(np.clip(indices, 0, axis.size - 1).astype(np.int32), weights / np.where(totals == 0, 1, totals))
