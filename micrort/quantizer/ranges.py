"""What values a tensor takes over all the samples, and the range that quantizes those best."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from micrort.ir.dtypes import FLOAT32, Array
from micrort.ir.quantization import QuantParams

STEPS = 255
MIN_SCALE = 1e-15  # whose product with another is still an ordinary float32

# A value's bin is its first bits: the sign, the exponent and four more. So the bins never have to be laid out again.
DROPPED_BITS = 19
BINS = 1 << (32 - DROPPED_BITS)
BIN_CENTRES = ((2 * np.arange(BINS, dtype=np.uint32) + 1) << (DROPPED_BITS - 1)).view(FLOAT32)

SHRINKINGS = 2.0 ** -np.arange(0, 6, 1 / 16)  # of each end of the range, that are tried
# Rounding errors cancel in the next layer's sums. Those of clipping add up, and fall on the strongest responses.
CLIPPING_WEIGHT = 32
USUAL_QUANTILE = 0.75  # of the samples' peaks
HEADROOM = 0.25  # beyond the highest peak, for each step by which that lies beyond a usual one

Function = Callable[[Array], Array]


class Range(NamedTuple):
    """An interval that holds zero."""

    low: float = 0.0
    high: float = 0.0

    @property
    def width(self) -> float:
        return self.high - self.low

    def joined(self, other: Range) -> Range:
        return Range(min(self.low, other.low), max(self.high, other.high))

    def quant(self) -> QuantParams:
        """Return the parameters of uint8 values that span it."""
        scale = float(np.float32(max(self.width / STEPS, MIN_SCALE))) if self.width else 1.0
        return QuantParams.per_tensor(scale, round(-self.low / scale))


class Histogram:
    """Counts the values of a tensor, and notes how far they reach in each sample."""

    def __init__(self) -> None:
        self._extents: list[Range] = []
        self._counts = np.zeros(BINS, np.int64)

    def add(self, x: Array) -> None:
        self._extents.append(Range(float(x.min(initial=0)), float(x.max(initial=0))))
        self._counts += np.bincount(x.reshape(-1).view(np.uint32) >> DROPPED_BITS, minlength=BINS)
        self._counts[[0, BINS // 2]] = 0  # Zeros of either sign are exact in any range.

    def extent(self) -> Range:
        return reduce(Range.joined, self._extents)

    def best_range(self, function: Function | None = None) -> Range:
        """Return the range with the least squared error in a function of the tensor, and room for other inputs."""
        extent, used = self.extent(), np.flatnonzero(self._counts)
        if not used.size:
            return extent
        values = BIN_CENTRES[used].astype(np.float64).clip(*extent)
        with np.errstate(all="ignore"):
            low, high = _least_error(values, self._counts[used], extent, function or np.asarray)
        below, above = np.abs(self._extents).T
        return Range(low * _headroom(below), high * _headroom(above))


def _headroom(peaks: Array) -> float:
    """Return a factor for one end of a range. The more that the samples differ, the further another may go."""
    highest = peaks.max()
    return float(1 + HEADROOM * (1 - np.quantile(peaks, USUAL_QUANTILE) / highest)) if highest else 1


def _least_error(values: Array, counts: Array, extent: Range, function: Function) -> Range:
    lows, highs, step = extent.low * SHRINKINGS, extent.high * SHRINKINGS, extent.width / STEPS
    exact = function(values)
    clipped_below = (values < lows[:, None]) * (function(lows)[:, None] - exact) ** 2 @ counts
    clipped_above = (values > highs[:, None]) * (function(highs)[:, None] - exact) ** 2 @ counts
    slopes = (function(values + step / 2) - function(values - step / 2)) / step
    steps = (highs - lows[:, None]) / STEPS
    rounded = steps**2 / 12 * (slopes**2 @ counts)  # An error that is uniform over one step has this variance.
    errors = CLIPPING_WEIGHT * (clipped_below[:, None] + clipped_above) + rounded
    if not np.isfinite(errors).all():
        return extent
    low, high = np.unravel_index(errors.argmin(), errors.shape)
    return Range(float(lows[low]), float(highs[high]))
