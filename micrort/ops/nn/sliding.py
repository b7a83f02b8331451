"""Slides a window in NumPy, for the references of convolutions and pools."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from micrort.ir.window import Window


def taps(window: Window, counts: Sequence[int]) -> Iterator[tuple[Any, Any]]:
    """Yield the NumPy indices of each tap of the kernel, and of the positions that it meets in so many steps."""
    for tap in np.ndindex(*window.kernel):
        axes = zip(tap, window.dilations, window.strides, counts)
        positions = [slice(k * dilation, k * dilation + count * stride, stride) for k, dilation, stride, count in axes]
        yield (..., *tap), (..., *positions)
