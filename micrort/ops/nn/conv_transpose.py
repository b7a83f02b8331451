"""Transposed convolution.

Outputs a stride apart see the same taps of the kernel. So each such phase is an ordinary convolution, with
those taps reversed, that writes every stride-th output. Where there are few output channels, the phases are
the channels of one convolution instead.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from itertools import chain, product

import numpy as np

from micrort.errors import ModelError
from micrort.host.tuples import NamedTuple
from micrort.ir.dim import Shape, ShapeError, Undecided, ceil_div, is_fixed, is_free, maximum
from micrort.ir.dtypes import Array, DType, widened
from micrort.ir.frozen import frozen
from micrort.ir.graph import ABSENT, Value, constant
from micrort.ir.limits import count_folded, count_work
from micrort.ir.op import Composite, apply
from micrort.ir.window import Window, WindowOptions
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.steps import ResolvedWindow
from micrort.ops.lowering.views import channels_last
from micrort.ops.nn.conv import Convolving, conv, kernel_of, sum_over_depth, with_bias
from micrort.ops.nn.packing import direct_layout, pack
from micrort.ops.nn.sliding import taps
from micrort.ops.tensor.movement import concat
from micrort.ops.tensor.pad import pad
from micrort.ops.tensor.reshaping import reshape, unsqueeze
from micrort.ops.tensor.views import expand, slice_axis, transpose

MAX_PHASE_OUTPUTS = 7  # up to which the phases are made together


@frozen
class ConvTranspose(Convolving):
    """A transposed convolution of channels-first images, with weights [inputs, outputs of a group, *kernel]."""

    extra: Shape  # outputs added at the end of each axis
    wanted: Shape = ()  # the output's size, if that decides the padding

    @property
    def has_integer_phases(self) -> bool:
        """Whether, once quantized, it can be an integer convolution and a pixel shuffle."""
        window = self.window
        is_square = window.dilations == (1, 1) and window.strides[0] == window.strides[1]
        return is_square and self.groups == 1 and not self.wanted

    def cuts(self, sizes: Shape) -> list[tuple[int, int]]:
        """Return, for each axis, how much of the full result is cut before, and how much remains."""
        wanted = self.wanted or [None] * len(sizes)
        return [self.window.transposed(axis, size, self.extra[axis], wanted[axis]) for axis, size in enumerate(sizes)]

    def infer(self, x: Value, w: Value, bias: Value, residual: Value) -> Shape:
        inputs, outputs = self.weight_shape(w)[0], self.channels(w)[0]
        if inputs % self.groups:
            raise ShapeError(f"{self.groups} groups don't divide {inputs} input channels")
        sizes = self.sizes(x, inputs, outputs, bias)
        return sizes[0], outputs, *(size for _, size in self.cuts(sizes[2:]))

    def compute(self, x: Array, w: Array, bias: Array | None, residual: Array | None) -> Array:
        if not self.is_plain or residual is not None:
            raise Undecided
        window, sizes, cuts = self.window, x.shape[2:], self.cuts(x.shape[2:])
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
                rows.append(reshape(pack(part, self.layout, self.groups), (1, -1)))
        return concat(rows, 1)

    def lower(self, b: Builder, y: Value, x: Value, w: Value, bias: Value, residual: Value) -> None:
        window, cuts = self.window, self.cuts(x.shape[2:])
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


@frozen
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
    if window.rank == 3:
        return _by_phases_of_depth(x, w, bias, window, groups, extra, wanted)
    op = ConvTranspose(window, groups, extra, wanted)
    is_left_to_a_pass = w.dequantized_from and op.has_integer_phases
    if _suits_phases_as_channels(op, w) and not is_left_to_a_pass:
        return _by_phases_as_channels(op, x, w, bias)
    return apply(op, x, w, bias, ABSENT)


def _suits_phases_as_channels(op: ConvTranspose, w: Value) -> bool:
    """Tell whether one phase would leave most of a panel empty, and every phase has neighbouring taps."""
    window = op.window
    if not is_fixed(w.shape) or w.shape[1] > MAX_PHASE_OUTPUTS or op.groups > 1 or op.wanted:
        return False
    if window.rank == 2 and len({*window.kernel, *window.strides}) == 1:  # A pass makes that a pixel shuffle.
        return False
    covers = all(size >= stride for size, stride in zip(window.kernel, window.strides))
    return covers and max(window.strides) > 1 and max(window.dilations) == 1


def _by_phases_as_channels(op: ConvTranspose, x: Value, w: Value, bias: Value) -> Value:
    """Make all the phases that have as many taps in one convolution, whose channels go by phase and then by output."""
    op.infer(x, w, bias, ABSENT)  # which checks the sizes
    window, rank, (inputs, outputs) = op.window, op.window.rank, w.shape[:2]
    most_taps = list(map(ceil_div, window.kernel, window.strides))
    padded = pad(w, [(0, 0), (0, 0), *((0, -size % stride) for size, stride in zip(window.kernel, window.strides))])
    split = reshape(padded, (inputs, outputs, *chain.from_iterable(zip(most_taps, window.strides))))
    by_phase = transpose(split, (*range(3, split.rank, 2), 1, 0, *range(2, split.rank, 2)))
    after = [most - 1 + ceil_div(extra, stride) for most, extra, stride in zip(most_taps, op.extra, window.strides)]
    parts = []
    for runs in product(*map(_runs_of_phases, window.kernel, window.strides)):
        part = by_phase
        for axis, run in enumerate(runs):
            part = slice_axis(part, axis, run.first, run.phases)
            part = slice_axis(part, rank + 2 + axis, run.taps - 1, run.taps, -1)
        phases, kernel = math.prod(run.phases for run in runs), tuple(run.taps for run in runs)
        weights = reshape(part, (phases * outputs, inputs, *kernel))
        biases = bias and reshape(expand(bias, (phases, outputs)), (phases * outputs,))
        pads = tuple((size - 1, end) for size, end in zip(kernel, after))
        parts.append(conv(x, weights, biases, Window(kernel, (1,) * rank, (1,) * rank, pads), 1))
    return apply(InterleavePhases(op, outputs), x, *parts)


class PhaseRun(NamedTuple):
    """Neighbouring phases along one axis, which have the same number of taps."""

    first: int
    phases: int
    taps: int


def _runs_of_phases(size: int, stride: int) -> list[PhaseRun]:
    fewest, longer = divmod(size, stride)
    return [run for run in (PhaseRun(0, longer, fewest + 1), PhaseRun(longer, stride - longer, fewest)) if run.phases]


@frozen
class InterleavePhases(Composite):
    """Puts phases that were made as channels in their places. Only this part waits for the size of the input."""

    whole: ConvTranspose
    outputs: int

    def infer(self, x: Value, *parts: Value) -> Shape:
        batch, _, *sizes = x.shape_of_rank(self.whole.window.rank + 2)
        return batch, self.outputs, *(size for _, size in self.whole.cuts(tuple(sizes)))

    def decompose(self, x: Value, *parts: Value) -> Value:
        if not is_fixed(x.shape):
            raise Undecided
        window, rank = self.whole.window, self.whole.window.rank
        batch, _, *counts = parts[0].shape
        runs = list(map(_runs_of_phases, window.kernel, window.strides))
        blocks = [
            reshape(part, (batch, *(run.phases for run in own), self.outputs, *counts))
            for part, own in zip(parts, product(*runs))
        ]
        for axis in reversed(range(rank)):
            each = len(runs[axis])
            blocks = [concat(blocks[first : first + each], 1 + axis) for first in range(0, len(blocks), each)]
        in_space = chain.from_iterable((rank + 2 + axis, 1 + axis) for axis in range(rank))
        pixels = transpose(blocks[0], (0, *in_space, rank + 1))
        full = [count * stride for count, stride in zip(counts, window.strides)]
        y = transpose(reshape(pixels, (batch, *full, self.outputs)), (0, rank + 1, *range(1, rank + 1)))
        for axis, (cut, size) in enumerate(self.whole.cuts(x.shape[2:]), 2):
            y = slice_axis(y, axis, cut, size)
        return y


def _by_phases_of_depth(
    x: Value, w: Value, bias: Value, window: Window, groups: int, extra: Shape, wanted: Shape
) -> Value:
    """Transpose a convolution of volumes. In depth each phase is an ordinary one, over planes that are transposed."""
    depth, stride, spacing = x.shape_of_rank(5)[2], window.strides[0], window.dilations[0]
    if is_free(depth):
        raise Undecided
    cut, size = window.transposed(0, depth, extra[0], wanted[0] if wanted else None)
    count, common = ceil_div(cut + size, stride), math.gcd(spacing, stride)
    plane_window = window.only(slice(1, 3))
    convolve_planes = partial(conv_transpose, window=plane_window, groups=groups, extra=extra[1:], wanted=wanted[1:])
    phases = {}
    for tap in range(window.kernel[0])[::-1][: stride // common]:  # the last of each phase
        before, phase = divmod(tap * spacing, stride)
        tap_count = tap // (stride // common) + 1
        planes = pad(x, [(0, 0), (0, 0), (before, maximum(count - depth, 0)), (0, 0), (0, 0)])
        flipped = slice_axis(w, 2, tap, tap_count, -stride // common)
        depth_window = Window((tap_count,), (1,), (spacing // common,))
        phases[phase] = sum_over_depth(planes, flipped, bias, depth_window, count, convolve_planes)
    shape = next(iter(phases.values())).shape
    no_taps = expand(reshape(bias, (shape[1], 1, 1, 1)) if bias else constant(0, x.dtype), shape)
    # Channels-last, as the planes are, so that each moves as a whole.
    slabs = [unsqueeze(transpose(phases.get(phase, no_taps), channels_last(5)), 2) for phase in range(stride)]
    volume = reshape(concat(slabs, 2), (shape[0], count * stride, *shape[3:], shape[1]))
    return transpose(slice_axis(volume, 1, cut, size), (0, 4, 1, 2, 3))
