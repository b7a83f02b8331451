"""Transposed convolution.

Outputs a stride apart see the same taps of the kernel. So each such phase is an ordinary convolution, with
those taps reversed, that writes every stride-th output.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from micrort.errors import ModelError
from micrort.ir.dim import Shape, ShapeError, Undecided, ceil_div, is_free, with_size
from micrort.ir.dtypes import Array, DType, widened
from micrort.ir.graph import ABSENT, Value
from micrort.ir.limits import count_folded, count_work
from micrort.ir.op import Composite, apply
from micrort.ir.window import Window, WindowOptions
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.steps import ResolvedWindow
from micrort.ops.lowering.views import channels_last
from micrort.ops.nn.conv import Convolving, kernel_of, sum_over_depth, with_bias
from micrort.ops.nn.packing import direct_layout, pack
from micrort.ops.nn.sliding import taps
from micrort.ops.tensor.movement import concat
from micrort.ops.tensor.pad import pad
from micrort.ops.tensor.reshaping import reshape, unsqueeze
from micrort.ops.tensor.views import slice_axis, transpose


@dataclass(frozen=True)
class ConvTranspose(Convolving):
    """A transposed convolution of channels-first images, with weights [inputs, outputs of a group, *kernel]."""

    extra: Shape  # outputs added at the end of each axis
    wanted: Shape = ()  # the output's size, if that decides the padding

    def _cuts(self, sizes: Shape) -> list[tuple[int, int]]:
        """Return, for each axis, how much of the full result is cut before, and how much remains."""
        wanted = self.wanted or [None] * len(sizes)
        return [self.window.transposed(axis, size, self.extra[axis], wanted[axis]) for axis, size in enumerate(sizes)]

    def infer(self, x: Value, w: Value, bias: Value, residual: Value) -> Shape:
        inputs, outputs = self.weight_shape(w)[0], self.channels(w)[0]
        if inputs % self.groups:
            raise ShapeError(f"{self.groups} groups don't divide {inputs} input channels")
        sizes = self.sizes(x, inputs, outputs, bias)
        return sizes[0], outputs, *(size for _, size in self._cuts(sizes[2:]))

    def compute(self, x: Array, w: Array, bias: Array | None, residual: Array | None) -> Array:
        if not self.is_plain or residual is not None:
            raise Undecided
        window, sizes, cuts = self.window, x.shape[2:], self._cuts(x.shape[2:])
        full = [max(sum(cuts[a]), sizes[a] * window.strides[a] + window.extent(a)) for a in range(window.rank)]
        count_folded(x.itemsize * len(x) * self.groups * w.shape[1] * math.prod(full))
        count_work(len(x) * w.size * math.prod(sizes))
        inputs = widened(x).reshape(len(x), self.groups, len(w) // self.groups, math.prod(sizes))
        weights = widened(w).reshape(self.groups, -1, *w.shape[1:]).swapaxes(1, 2)
        y = np.zeros((len(x), self.groups * w.shape[1], *full))
        for tap, positions in taps(window, sizes):
            y[positions] += (weights[tap] @ inputs).reshape(*y.shape[:2], *sizes)
        kept = [slice(before, before + size) for before, size in cuts]
        return with_bias(y[(slice(None), slice(None), *kept)], bias)

    def channels(self, w: Value) -> tuple[int, int]:
        return self.weight_shape(w)[1] * self.groups, self.window.rank

    def scaled(self, w: Array, factors: Array) -> Array:
        grouped = w.reshape(self.groups, -1, w.shape[1], math.prod(w.shape[2:]))
        return (grouped * factors.reshape(self.groups, 1, -1, 1)).reshape(w.shape)

    def _phases(self) -> Iterator[tuple[Shape, list[list[int]]]]:
        """Yield each phase, and for each axis the taps that fall on it, last first."""
        window = self.window
        for phase in product(*map(range, window.strides)):
            chosen = [
                [tap for tap in reversed(range(size)) if tap * dilation % stride == offset]
                for offset, size, dilation, stride in zip(phase, window.kernel, window.dilations, window.strides)
            ]
            yield phase, chosen

    def layout_for(self, y: Value, w: Value, weight_type: DType) -> str:
        return direct_layout(self.channels(w)[0], w.shape[0] // self.groups, self.groups)

    def pack(self, w: Value) -> Value:
        inputs, outputs, *kernel = w.shape
        grouped = reshape(w, (self.groups, inputs // self.groups, outputs, *kernel))
        w = reshape(transpose(grouped, (0, 2, 1, *range(3, grouped.rank))), (-1, inputs // self.groups, *kernel))
        rows = []
        for _, chosen in self._phases():
            if all(chosen):
                part = w
                for axis, axis_taps in enumerate(chosen, 2):
                    step = axis_taps[1] - axis_taps[0] if len(axis_taps) > 1 else 1
                    part = slice_axis(part, axis, axis_taps[0], len(axis_taps), step)
                rows.append(pack(part, self.layout, self.groups))
        return concat(rows, 1)

    def lower(self, b: Builder, y: Value, x: Value, w: Value, bias: Value, residual: Value) -> None:
        window, cuts = self.window, self._cuts(x.shape[2:])
        source, weights = self.source(b, x, y.shape[1]), b.view(w)
        added = b.optional(residual, 1)
        target = b.output(y, channels_last(y.rank))
        floats_per_tap, used = w.size // math.prod(window.kernel), 0
        for phase, chosen in self._phases():
            part, added_part = target, added
            dilation, before = [], []
            for axis, (axis_taps, (cut, size)) in enumerate(zip(chosen, cuts)):
                stride, spacing = window.strides[axis], window.dilations[axis]
                first = (phase[axis] - cut) % stride
                place = (axis + 2, first, ceil_div(size - first, stride), stride)
                part, added_part = part.slice(*place), added_part and added_part.slice(*place)
                dilation.append(spacing // math.gcd(spacing, stride))
                before.append((axis_taps[0] * spacing - first - cut) // stride if axis_taps else 0)
            kernel = [len(axis_taps) for axis_taps in chosen]
            if all(chosen):
                row = weights.slice(1, used, math.prod(kernel) * floats_per_tap)
                used += row.size
            else:  # No tap falls here, so the window is put wholly in the padding.
                kernel, before = [1] * window.rank, list(part.shape[2:])
                row = b.constant(np.zeros((1, floats_per_tap), np.float32))
            phase_window = ResolvedWindow(kernel, [1] * window.rank, dilation, before, [0] * window.rank)
            self.emit(b, part, source, row, bias, added_part, phase_window)


@dataclass(frozen=True)
class AnyConvTranspose(Composite):
    """A transposed convolution in up to three dimensions, whose kernel is that of its weights."""

    window: WindowOptions
    groups: int
    extra: Shape
    wanted: Shape  # which may begin with the batch and the channels

    def decompose(self, x: Value, w: Value, bias: Value) -> Value:
        window = self.window.for_kernel(kernel_of(w))
        rank = window.rank
        if len(self.extra) not in (0, rank) or min(self.extra, default=0) < 0:
            raise ModelError(f"output_padding must be {rank} numbers from 0 up, not {list(self.extra)}")
        if len(self.wanted) not in (0, rank, rank + 2) or min(self.wanted[-rank:], default=1) < 1:
            raise ModelError(f"output_shape must be {rank} positive numbers, not {list(self.wanted)}")
        return conv_transpose(x, w, bias, window, self.groups, self.extra or (0,) * rank, self.wanted[-rank:])


def conv_transpose(
    x: Value, w: Value, bias: Value, window: Window, groups: int, extra: Shape, wanted: Shape = ()
) -> Value:
    """Apply a transposed convolution in up to three dimensions."""
    if window.rank < 3:
        return apply(ConvTranspose(window, groups, extra, wanted), x, w, bias, ABSENT)
    # In depth, it is an ordinary convolution of the input with zeros between its planes.
    depth, stride = x.shape_of_rank(5)[2], window.strides[0]
    if is_free(depth):
        raise Undecided
    cut, count = window.transposed(0, depth, extra[0], wanted[0] if wanted else None)
    spaced = pad(unsqueeze(x, 3), [(0, 0)] * 3 + [(0, stride - 1)] + [(0, 0)] * 2)
    before = window.extent(0) - 1
    spaced = reshape(spaced, with_size(x.shape, 2, depth * stride))
    padded = pad(spaced, [(0, 0), (0, 0), (before, cut + count), (0, 0), (0, 0)])
    planes = slice_axis(padded, 2, cut, count + before)
    flipped = slice_axis(w, 2, window.kernel[0] - 1, window.kernel[0], -1)
    depth_window, plane_window = Window(window.kernel[:1], (1,), window.dilations[:1]), window.only(slice(1, 3))
    convolve_planes = partial(conv_transpose, window=plane_window, groups=groups, extra=extra[1:], wanted=wanted[1:])
    return sum_over_depth(planes, flipped, bias, depth_window, count, convolve_planes)
