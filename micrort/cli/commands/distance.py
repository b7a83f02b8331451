"""How far a result is from the expected one."""

from __future__ import annotations

import math

import numpy as np

from micrort.ir.dtypes import Array

# A sum is rounded at the size of its terms, which may be this many times the size of the results around it.
HEADROOM = 8
# The percentile of a tensor's magnitudes below which a value is taken to be small by cancellation.
SMALL_PERCENTILE = 1
MAX_AXES = 4  # along which values count as neighbours


def distance(actual: Array, expected: Array, local: bool = True) -> float:
    """Return the largest difference relative to the expected magnitude. It is infinite where only equality will do.

    The magnitude is the largest in the tensor. With `local` it is less where the values are far smaller than that,
    so that one huge value doesn't hide the errors in the others.
    """
    if actual.shape != expected.shape:
        return math.inf
    if expected.dtype in (np.bool_, np.int64):
        return 0 if np.array_equal(actual, expected) else math.inf
    actual, expected = np.atleast_1d(actual.astype(np.float64), expected.astype(np.float64))
    finite = np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True) or not np.isfinite(actual[finite]).all():
        return math.inf
    differences = np.abs(actual[finite] - expected[finite])
    magnitudes = np.where(finite, np.abs(expected), 0)
    largest = magnitudes.max(initial=0) or 1
    if not local or largest <= 1:
        return float(differences.max(initial=0) / largest)
    scales = np.clip(HEADROOM * _local_magnitudes(magnitudes)[finite], 1, largest)
    return float((differences / scales).max())


def _local_magnitudes(magnitudes: Array) -> Array:
    """Raise each value that lies among larger ones to their size, since it was probably summed from terms as large.

    This is a morphological closing, which fills the dips in a region of large values and leaves its border in place.
    """
    sizes = [size for size in magnitudes.shape if size > 1] or [1]
    # Padding every axis of a tensor that has many short ones would multiply its size.
    padded = np.pad(magnitudes.reshape(-1, *sizes[1:][-(MAX_AXES - 1) :]), 1)
    dilated = _over_neighbours(np.maximum, padded)
    inside = (slice(1, -1),) * padded.ndim
    closed = _over_neighbours(np.minimum, dilated)[inside].reshape(magnitudes.shape)
    floored: Array = np.maximum(closed, np.percentile(closed[closed > 0], SMALL_PERCENTILE))
    return floored


def _over_neighbours(extreme: np.ufunc, values: Array) -> Array:
    """Return the extreme of each value and those within one step of it along every axis."""
    values = values.copy()
    for axis in range(values.ndim):
        along_axis = np.moveaxis(values, axis, 0)
        along_axis[1:] = extreme(along_axis[1:], along_axis[:-1])
        along_axis[:-1] = extreme(along_axis[:-1], along_axis[1:])
    return values
