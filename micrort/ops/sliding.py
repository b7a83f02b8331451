"""What convolutions and pools share: reading a window's attributes, and sliding it in NumPy."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from micrort.errors import ModelError, UnsupportedError
from micrort.ops.reading import Call
from micrort.window import Window


def read_window(call: Call, *, ceil_mode: bool = False) -> Callable[[Sequence[int]], Window]:
    """The window, given the kernel, which may be known only once the weights are."""
    declared, strides, dilations, pads = map(call.ints, ("kernel_shape", "strides", "dilations", "pads"))
    rule = call.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "")

    def window(kernel: Sequence[int]) -> Window:
        kernel = tuple(map(int, kernel)) or declared
        if declared and declared != kernel:
            raise ModelError(f"kernel_shape is {list(declared)}, but the weights have {list(kernel)}")
        rank = len(kernel)
        if rank > 3:
            raise UnsupportedError(f"{rank} spatial dimensions")
        if not rank or len(pads) not in (0, 2 * rank):
            raise ModelError(f"a kernel of {list(kernel)} does not go with pads {list(pads)}")
        if rule == "VALID" and any(pads):
            raise ModelError(f"auto_pad is VALID, but pads are {list(pads)}")
        explicit = tuple(zip(pads[:rank], pads[rank:])) or ((0, 0),) * rank
        padding = explicit if rule in ("NOTSET", "") else rule
        return Window(kernel, strides or (1,) * rank, dilations or (1,) * rank, padding, ceil_mode)

    return window


def taps(window: Window, counts: Sequence[int]) -> Iterator[tuple[Any, Any]]:
    """NumPy indices of each tap of the kernel, and of the positions that it meets in so many steps."""
    for tap in np.ndindex(*window.kernel):
        axes = zip(tap, window.dilations, window.strides, counts)
        yield (..., *tap), (..., *(slice(k * d, k * d + count * stride, stride) for k, d, stride, count in axes))
