"""The rules for resizing one axis, as a table of the inputs and weights behind each output."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from micrort.host.tuples import NamedTuple
from micrort.ir.dim import maximum, minimum
from micrort.ir.dtypes import FLOAT32, INT32, INT64, Array, DType
from micrort.ir.frozen import frozen
from micrort.ir.limits import count_folded
from micrort.ops.lowering.tables import Sampling

BLOCK_ENTRIES = 2**14  # entries of a table that are computed at once
NEAR_TIE = 2**-8  # in pixels: the farthest that a position is moved to the tie that it was meant for
SIMPLE_DENOMINATOR = 1000  # the greatest that a float32 is taken to stand for

# By the fractional part of a position.
ROUNDS_UP: dict[str, Callable[[Array], Any]] = {
    "round_prefer_floor": lambda fraction: fraction > 0.5,
    "round_prefer_ceil": lambda fraction: fraction >= 0.5,
    "floor": lambda fraction: False,
    "ceil": lambda fraction: fraction > 0,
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
    scale: Fraction
    start: Fraction = Fraction(0)  # of the crop
    stop: Fraction = Fraction(1)

    @property
    def is_identity(self) -> bool:
        return self == Stretch(self.size, self.size, Fraction(1))

    def as_meant(self) -> Stretch:
        """Return it with each float32 replaced by the ratio that it was rounded from."""
        ratio = Fraction(self.outputs, self.size)
        scale = ratio if self.scale in (ratio, float(np.float32(ratio))) else simple_ratio(self.scale)
        return self._replace(scale=scale, start=simple_ratio(self.start), stop=simple_ratio(self.stop))


class FreeStretch(NamedTuple):
    """What happens to an axis whose sizes are expressions. Its scale is `numerator` / `denominator`."""

    size: int
    outputs: int
    numerator: int
    denominator: int


def simple_ratio(number: Fraction) -> Fraction:
    """Return the ratio of small whole numbers that rounds to this float32, or else the number itself."""
    ratio = number.limit_denominator(SIMPLE_DENOMINATOR)
    return ratio if float(np.float32(ratio)) == number else number


class Table(NamedTuple):
    """The inputs behind each output along one axis, and their weights."""

    indices: Array  # [outputs, taps]
    weights: Array | None  # None takes the one tap as it is


def cubic(distance: Any, a: float) -> Any:
    """Evaluate Keys' cubic kernel."""
    d = np.abs(distance)
    near = ((a + 2) * d - (a + 3)) * d * d + 1
    far = ((d - 5) * d + 8) * d * a - 4 * a
    return np.where(d <= 1, near, np.where(d < 2, far, 0))


@frozen
class Interpolation:
    """How outputs are placed among the inputs along an axis, and made from them."""

    mode: str = "nearest"
    transform: str = "half_pixel"
    rounding: str | None = None  # None rounds down when enlarging, up when shrinking
    cubic_a: float = -0.75
    antialias: bool = False
    exclude_outside: bool = False

    def slope_and_offset(self, axis: Stretch) -> tuple[Fraction, Fraction]:
        """Return the slope and the offset that give each output's position among the inputs."""
        size, count, scale, start, stop = axis
        if self.transform == "asymmetric":
            return 1 / scale, Fraction(0)
        if self.transform == "align_corners":
            return Fraction(size - 1, max(count - 1, 1)), Fraction(0)
        if self.transform == "tf_half_pixel_for_nn":
            return 1 / scale, 1 / scale / 2
        if self.transform == "tf_crop_and_resize":
            first = start if count > 1 else (start + stop) / 2
            return (stop - start) * (size - 1) / max(count - 1, 1), first * (size - 1)
        if self.transform == "pytorch_half_pixel" and count == 1:
            return 1 / scale, Fraction(0)
        shift = (size - count / scale) / 2 if self.transform == "half_pixel_symmetric" else 0
        return 1 / scale, (1 / scale - 1) / 2 + shift

    def sampling(self, axis: FreeStretch) -> Sampling:
        """Return the positions of `slope_and_offset` in whole numbers, for the engine to make the table from."""
        size, count, up, down = axis
        slope, offset, denominator = 2 * down, down - up, 2 * up
        if self.transform == "asymmetric":
            offset = 0
        elif self.transform == "align_corners":
            slope, offset, denominator = size - 1, 0, maximum(count - 1, 1)
        elif self.transform == "tf_half_pixel_for_nn":
            offset = down
        elif self.transform == "pytorch_half_pixel":
            offset *= minimum(count - 1, 1)
        elif self.transform == "half_pixel_symmetric":
            offset += size * up - count * down
        if self.mode != "nearest":
            taps = 4 if self.mode == "cubic" else 2
            return Sampling(size, count, slope, offset, denominator, taps, self.exclude_outside, self.cubic_a)
        # Each way of rounding is rounding down, after a shift in halves of the denominator's unit.
        shifts = {"floor": 0, "round_prefer_floor": denominator - 1, "round_prefer_ceil": denominator}
        shift = shifts.get(self.rounding or ("floor" if up >= down else "ceil"), 2 * denominator - 1)
        return Sampling(size, count, 2 * slope, 2 * offset + shift, 2 * denominator)

    def positions(self, axis: Stretch, outputs: range) -> tuple[Array, Array]:
        """Return the whole and the fractional part of these outputs' positions.

        One division of whole numbers gives each, so it falls on a pixel or on a tie only if it truly lies there.
        """
        slope, offset = self.slope_and_offset(axis)
        whole, rest = divmod(slope * outputs.start + offset, 1)
        denominator = math.lcm(slope.denominator, rest.denominator)
        numerators = np.arange(len(outputs)) * float(slope * denominator) + float(rest * denominator)
        at = numerators / float(denominator)
        return np.floor(at) + float(whole), at - np.floor(at)

    def inside(self, axis: Stretch) -> Array:
        """Return which outputs lie within the input."""
        count_folded(INT64.itemsize * axis.outputs)
        if not axis.outputs:
            return np.zeros(0, bool)
        whole, fraction = self.positions(axis, range(axis.outputs))
        return np.asarray((whole >= 0) & (whole + (fraction > 0) < axis.size))

    def reach(self, axis: Stretch) -> int:
        """Return how many inputs on each side of its position an output may read."""
        return math.ceil((2 if self.mode == "cubic" else 1) / self._kernel_scale(axis))

    def period(self, axis: Stretch) -> int | None:
        """Return after how many outputs the table repeats, away from its ends, if it does."""
        if self.transform == "tf_crop_and_resize" or (self.mode == "nearest" and axis.as_meant() != axis):
            return None
        return self.slope_and_offset(axis)[0].denominator

    def table(self, axis: Stretch, outputs: range | None = None, dtype: DType = FLOAT32) -> Table:
        """Make the table for some outputs, or else all. It is filled in blocks, to keep the temporaries small."""
        outputs = range(axis.outputs) if outputs is None else outputs
        taps = 1 if self.mode == "nearest" or not outputs else 2 * self.reach(axis)
        entry_bytes = INT32.itemsize + (0 if self.mode == "nearest" else dtype.itemsize)
        count_folded(len(outputs) * taps * entry_bytes)
        indices = np.empty((len(outputs), taps), np.int32)
        weights = None if self.mode == "nearest" else np.empty(indices.shape, dtype)
        height = max(BLOCK_ENTRIES // taps, 1)
        for first in range(0, len(outputs), height):
            rows = slice(first, first + height)
            if weights is None:
                found = self._nearest(axis, outputs[rows])[:, None]
            else:
                found, weights[rows] = self._weighted(axis, outputs[rows])
            indices[rows] = np.clip(found, 0, axis.size - 1)
        return Table(indices, weights)

    def _kernel_scale(self, axis: Stretch) -> Fraction:
        """Return what distances are multiplied by. Below 1, it widens the kernel against aliasing."""
        return axis.scale if self.antialias and self.mode != "nearest" and axis.scale < 1 else Fraction(1)

    def _nearest(self, axis: Stretch, outputs: range) -> Any:
        """Return the input that each of these outputs takes."""
        whole, fraction = self.positions(axis, outputs)
        if (meant := axis.as_meant()) != axis:
            # A scale such as 1/3, given as float32, puts a position that is meant to be a tie just beside it.
            meant_whole, meant_fraction = self.positions(meant, outputs)
            is_near = np.abs(whole - meant_whole + fraction - meant_fraction) < NEAR_TIE
            is_tie = is_near & ((meant_fraction == 0) | (meant_fraction == 0.5))
            whole, fraction = np.where(is_tie, meant_whole, whole), np.where(is_tie, meant_fraction, fraction)
        rounding = self.rounding or ("floor" if axis.scale >= 1 else "ceil")
        return whole + ROUNDS_UP[rounding](fraction)

    def _weighted(self, axis: Stretch, outputs: range) -> tuple[Array, Array]:
        """Return the inputs that each of these outputs reads, and their weights, which sum to one."""
        whole, fraction = self.positions(axis, outputs)
        steps = np.arange(1 - self.reach(axis), self.reach(axis) + 1)
        indices = whole[:, None] + steps
        distances = (steps - fraction[:, None]) * float(self._kernel_scale(axis))
        weights = np.maximum(1 - np.abs(distances), 0) if self.mode == "linear" else cubic(distances, self.cubic_a)
        if self.exclude_outside:
            weights = np.where((indices < 0) | (indices >= axis.size), 0, weights)
        totals = weights.sum(1, keepdims=True)
        return indices, weights / np.where(totals == 0, 1, totals)
