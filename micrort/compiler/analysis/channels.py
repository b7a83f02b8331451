"""Finds the constants that vary only by channel, as a bias or a scale does."""

from __future__ import annotations

import numpy as np

from micrort.ir.dtypes import FLOAT32, Array
from micrort.ir.graph import Value


def per_channel(value: Value, result: Value, channels: int, later_axes: int) -> Array | None:
    """Return a constant as one number for each channel of the result, if that is all it varies by."""
    if value.data is None or value.dtype != FLOAT32:
        return None
    if value.rank > len(result.known_shape or range(later_axes + 2)):
        return None
    along = value.shape[-1 - later_axes] if value.rank > later_axes else 1
    if value.size != along or along not in (1, channels):
        return None
    return value.data.reshape(-1) if along == channels else np.full(channels, value.item(), FLOAT32)
