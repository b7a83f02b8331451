"""Padding and output sizes for sliding windows. This is the only copy of these rules."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

from micrort.errors import LimitError, ModelError, UnsupportedError
from micrort.ir.dim import Shape, ShapeError, ceil_div, free, is_free, maximum, minimum
from micrort.ir.frozen import frozen
from micrort.ir.limits import MAX_PHASES, MAX_WINDOW

Pads = tuple[tuple[int, int], ...]  # (before, after) for each axis

MAX_WINDOW_RANK = 3  # of a convolution or a pool
RULES = ("VALID", "SAME_UPPER", "SAME_LOWER", "FULL")


@frozen
class Window:
    kernel: Shape
    strides: Shape
    dilations: Shape
    padding: str | Pads = "VALID"
    ceil_mode: bool = False

    def __post_init__(self) -> None:
        for name, values in (("kernel", self.kernel), ("strides", self.strides), ("dilations", self.dilations)):
            if len(values) != self.rank or not all(value > 0 for value in values):
                raise ModelError(f"{name} must be {self.rank} positive numbers, not {list(values)}")
        if isinstance(self.padding, str):
            if self.padding not in RULES:
                raise ModelError(f"padding {self.padding!r} is none of {', '.join(RULES)}")
        elif len(self.padding) != self.rank or not all(pad >= 0 for pair in self.padding for pad in pair):
            raise ModelError(f"padding must be {self.rank} pairs of numbers from 0 up, not {list(self.padding)}")
        pads = () if isinstance(self.padding, str) else chain.from_iterable(self.padding)
        for length in (*map(self.extent, range(self.rank)), *self.strides, *self.dilations, *pads):
            if length > MAX_WINDOW:
                raise LimitError(f"a window's span, stride or pad of {length:,} is over the limit of {MAX_WINDOW:,}")

    @property
    def rank(self) -> int:
        return len(self.kernel)

    @property
    def may_meet_only_padding(self) -> bool:
        """Whether a window may hold nothing but padding, by lying wholly in it or by straddling the input."""
        wide = not isinstance(self.padding, str) and any(max(p) >= k for p, k in zip(self.padding, self.kernel))
        return wide or max(self.dilations) > 1

    @property
    def fixed_pads(self) -> Pads | None:
        """The padding, unless it is a rule that adds some."""
        if isinstance(self.padding, str):
            return ((0, 0),) * self.rank if self.padding == "VALID" else None
        return self.padding

    def extent(self, axis: int) -> int:
        """Count the inputs that the dilated kernel spans."""
        return (self.kernel[axis] - 1) * self.dilations[axis] + 1

    def pads(self, sizes: Sequence[int]) -> Pads:
        return tuple(self._pads(axis, size) for axis, size in enumerate(sizes))

    def output(self, sizes: Sequence[int]) -> Shape:
        return tuple(free() if is_free(size) else self._output(axis, size) for axis, size in enumerate(sizes))

    def only(self, axes: slice) -> Window:
        padding = self.padding if isinstance(self.padding, str) else self.padding[axes]
        return Window(self.kernel[axes], self.strides[axes], self.dilations[axes], padding, self.ceil_mode)

    def transposed(self, axis: int, size: int, extra: int = 0, wanted: int | None = None) -> tuple[int, int]:
        """Return how much of a transposed convolution's full result is cut before, and how much remains.

        `extra` outputs are added at the end. `wanted` fixes the size, and the padding follows from it.
        """
        if math.prod(self.strides) > MAX_PHASES:
            raise LimitError(f"strides {list(self.strides)} multiply to more than the limit of {MAX_PHASES:,}")
        full = (size - 1) * self.strides[axis] + self.extent(axis) + extra
        if wanted is None and self.padding in ("SAME_UPPER", "SAME_LOWER"):
            wanted = size * self.strides[axis]
        if is_free(size):
            return free(), free() if wanted is None else wanted
        if wanted is not None:
            cut = maximum(full - wanted, 0)
            return cut // 2 if self.padding == "SAME_UPPER" else cut - cut // 2, wanted
        before, after = self._pads(axis, size)
        if full - before - after <= 0:
            raise ShapeError(f"padding of {before} and {after} leaves nothing of an output of {full}")
        return before, full - before - after

    def _pads(self, axis: int, size: int) -> tuple[int, int]:
        if not isinstance(self.padding, str):
            return self.padding[axis]
        if self.padding == "VALID":
            return 0, 0
        if self.padding == "FULL":
            return self.extent(axis) - 1, self.extent(axis) - 1
        stride = self.strides[axis]
        total = maximum((ceil_div(size, stride) - 1) * stride + self.extent(axis) - size, 0)
        less, more = total // 2, total - total // 2
        return (less, more) if self.padding == "SAME_UPPER" else (more, less)

    def _output(self, axis: int, size: int) -> int:
        before, after = self._pads(axis, size)
        stride, room = self.strides[axis], size + before + after - self.extent(axis)
        count = room // stride + 1
        # ceil_mode adds a window that overhangs the end, but only if it starts inside the input.
        if self.ceil_mode:
            starts_inside = ceil_div(size + before, stride)
            count = maximum(count, minimum(ceil_div(room, stride) + 1, starts_inside))
        if count <= 0:
            raise ShapeError(f"a window of {self.extent(axis)} does not fit in {size} padded by {before} and {after}")
        return count


@frozen
class WindowOptions:
    """A window whose kernel, and so its rank, may be known only once the weights are. An empty list is the default."""

    kernel: Shape = ()
    strides: Shape = ()
    dilations: Shape = ()
    pads: Shape = ()  # before each axis, and then after each
    rule: str | None = None  # which overrides the pads

    def for_kernel(self, kernel: Sequence[int], max_rank: int = MAX_WINDOW_RANK) -> Window:
        return _checked_window(self, tuple(map(int, kernel)), max_rank)


@lru_cache(64)  # A network has a few kinds of window, in many layers.
def _checked_window(options: WindowOptions, kernel: Shape, max_rank: int) -> Window:
    if options.kernel and options.kernel != kernel:
        raise ModelError(f"kernel_shape is {list(options.kernel)}, but the weights have {list(kernel)}")
    rank = len(kernel)
    if rank > max_rank:
        raise UnsupportedError(f"{rank} spatial dimensions")
    if not rank or len(options.pads) not in (0, 2 * rank):
        raise ModelError(f"a kernel of {list(kernel)} does not go with pads {list(options.pads)}")
    pads = tuple(zip(options.pads[:rank], options.pads[rank:])) or ((0, 0),) * rank
    return Window(kernel, options.strides or (1,) * rank, options.dilations or (1,) * rank, options.rule or pads)
