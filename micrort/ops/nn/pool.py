"""Pooling over windows."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from micrort.engine import PANEL
from micrort.ir.dim import Shape, Undecided, is_fixed, is_one, is_symbolic, maximum, surely_same, typical
from micrort.ir.dtypes import FLOAT32, Array, is_floating, widened
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value
from micrort.ir.limits import count_folded, count_work
from micrort.ir.op import Composite, Op, apply
from micrort.ir.window import Window
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.images import as_image, tidy
from micrort.ops.lowering.steps import PoolStep, ResolvedWindow
from micrort.ops.lowering.views import View, channels_last
from micrort.ops.math.elementwise import binary, cast, mul
from micrort.ops.math.reduce import p_norm, reduce_over
from micrort.ops.nn.sliding import taps
from micrort.ops.tensor.reshaping import reshape
from micrort.ops.tensor.views import transpose

BYTES_PER_VIEW = 256  # about what a NumPy array takes apart from its elements


@frozen
class Pool(Op):
    """The maximum or the mean, in one dimension or two. A mean never counts what ceil_mode overhangs."""

    function: str
    window: Window
    count_padding: bool = False

    keeps_axes = reads_image = True

    def infer(self, x: Value) -> Shape:
        batch, channels, *sizes = x.shape_of_rank(self.window.rank + 2)
        return batch, channels, *self.window.output(sizes)

    def simplify(self, x: Value) -> Value | None:
        """Make a window that covers exactly the image a reduction."""
        window, sizes = self.window, x.shape[2:]
        if surely_same(window.kernel, sizes) and max(window.dilations) == 1 and not any(map(any, window.pads(sizes))):
            return reduce_over(self.function, x, range(2, x.rank))
        return None

    def compute(self, x: Array) -> Any:
        window, sizes = self.window, self.window.output(x.shape[2:])
        count_taps(window, x.shape)

        def windows(array: Array, padding: float, overhang: float) -> list[Array]:
            array = np.pad(array, [(0, 0), (0, 0), *window.pads(x.shape[2:])], constant_values=padding)
            array = np.pad(array, [(0, 0), (0, 0), *((0, s) for s in window.strides)], constant_values=overhang)
            return [array[positions] for _, positions in taps(window, sizes)]

        if self.function == "max":
            return reduce(np.maximum, windows(widened(x), -np.inf, -np.inf))
        counts = sum(windows(np.ones((1, 1, *x.shape[2:])), self.count_padding, 0))
        return sum(windows(widened(x), 0, 0)) / np.maximum(counts, 1)

    def lower(self, b: Builder, y: Value, x: Value, zero_point: int = 0) -> None:
        window = ResolvedWindow.of(self.window, x.shape[2:])
        window = window.as_2d(0) if x.rank == 3 else window
        if self._takes_columns_as_channels(b.view(x)):
            source, target = (tidy(view.transpose((0, 2, 1, 3))) for view in (b.view(x), b.output(y)))
        else:
            source = as_image(b.dense_along(b.view(x), 1))
            target = as_image(b.output(y, channels_last(y.rank)))
        step = PoolStep(
            y=target,
            x=source,
            window=window,
            function="max" if self.function == "max" else "add",
            count_padding=self.count_padding,
            zero_point=zero_point,
            band=window.band(),
            method="{}x{} {}".format(*("n" if is_symbolic(size) else size for size in window.size), self.function),
        )
        b.emit(step)

    def _takes_columns_as_channels(self, x: View) -> bool:
        """Tell whether vectors can run along the rows of a channels-first image, which then needs no other layout."""
        has_long_rows = x.rank == 4 and is_one(x.strides[3]) and typical(x.shape[3]) >= PANEL
        return has_long_rows and _changes_nothing(self.window, 1)


@frozen
class AnyPool(Composite):
    """The maximum or the mean, in up to three dimensions. A maximum may be of 8-bit integers."""

    function: str
    window: Window
    count_padding: bool = False

    def decompose(self, x: Value) -> Value:
        if is_floating(x.dtype):
            return pool(x, self.function, self.window, self.count_padding)
        maxima = pool(cast(x, FLOAT32), self.function, self.window)
        if self.window.may_meet_only_padding:
            maxima = binary("max", maxima, np.iinfo(x.dtype).min)
        return cast(maxima, x.dtype)


@frozen
class GlobalPool(Composite):
    """The maximum or the mean of each whole channel."""

    function: str

    def decompose(self, x: Value) -> Value:
        return reduce_over(self.function, x, range(2, x.rank))


@frozen
class LpPool(Composite):
    """The p-norm of each window or, without a window, of each whole channel."""

    p: int
    window: Window | None = None

    def decompose(self, x: Value) -> Value:
        return p_norm(x, self.p, self._sums)

    def _sums(self, x: Value) -> Value:
        return window_sums(x, self.window) if self.window else reduce_over("add", x, range(2, x.rank))


def count_taps(window: Window, shape: Shape) -> None:
    """Count against the limits what the reference needs: a padded copy, and a view for each tap."""
    batch, channels, *sizes = shape
    padded = [size + sum(pads) + stride for size, pads, stride in zip(sizes, window.pads(sizes), window.strides)]
    tap_count = math.prod(window.kernel)
    count_work(batch * channels * math.prod(window.output(sizes)) * tap_count)
    count_folded(batch * channels * math.prod(padded) * FLOAT32.itemsize + tap_count * BYTES_PER_VIEW)


def pool(x: Value, function: str, window: Window, count_padding: bool = False) -> Value:
    """Take the maximum or the mean of each window, in up to three dimensions."""
    if window.rank < 3:
        return apply(Pool(function, window, count_padding), x)
    # A box is separable: pool along the depth, which any layout allows, and then each plane.
    batch, channels, depth, *sizes = x.shape_of_rank(5)
    if not _changes_nothing(window, 0):
        along = window.only(slice(1))
        padding = along.padding if isinstance(along.padding, str) else (*along.padding, (0, 0))
        down = Window((*along.kernel, 1), (*along.strides, 1), (*along.dilations, 1), padding, along.ceil_mode)
        columns = pool(reshape(x, (batch, channels, depth, math.prod(sizes))), function, down, count_padding)
        depth = columns.shape[2]
        x = reshape(columns, (batch, channels, depth, *sizes))
    planes = reshape(transpose(x, (0, 2, 1, 3, 4)), (batch * depth, channels, *sizes))
    planes = pool(planes, function, window.only(slice(1, 3)), count_padding)
    return transpose(reshape(planes, (batch, depth, *planes.shape[1:])), (0, 2, 1, 3, 4))


def _changes_nothing(window: Window, axis: int) -> bool:
    """Tell whether each output along an axis has just the input in its own place."""
    is_padded = not isinstance(window.padding, str) and any(window.padding[axis])
    return is_one(window.kernel[axis]) and is_one(window.strides[axis]) and not is_padded


def window_sums(x: Value, window: Window) -> Value:
    """Sum each window, as its mean times its size, once the padding is made to cover every window."""
    sizes = x.shape_of_rank(window.rank + 2)[2:]
    if not is_fixed(sizes):
        raise Undecided
    counts, pads = window.output(sizes), []
    for axis, (before, after) in enumerate(window.pads(sizes)):
        span = (counts[axis] - 1) * window.strides[axis] + window.extent(axis)
        pads.append((before, maximum(after, span - before - sizes[axis])))
    covered = replace(window, padding=tuple(pads), ceil_mode=False)
    return mul(pool(x, "mean", covered, count_padding=True), math.prod(window.kernel))
