"""Discrete Fourier transforms. A tensor's last axis holds the parts of each number: one if it is real, or else two."""

from __future__ import annotations

import math

import numpy as np

from micrort.engine import MAX_STEP_RANK, PANEL
from micrort.ir.dim import Shape, ShapeError, Undecided, agree, axis_of, free, is_free, is_one, typical, with_size
from micrort.ir.dtypes import INT64, Array, widened
from micrort.ir.frozen import frozen
from micrort.ir.graph import ABSENT, Value, constant
from micrort.ir.limits import count_folded
from micrort.ir.op import Composite, Op, apply
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.steps import FftStep
from micrort.ops.lowering.views import View
from micrort.ops.tensor.reshaping import unsqueeze


@frozen
class Fourier(Op):
    """Transforms one axis, which is first cut or padded with zeros to the length and multiplied by any window.

    If it is `onesided`, the signal is real, and the spectrum holds only the bins that don't mirror others.
    """

    axis: int
    inverse: bool
    onesided: bool

    keeps_axes = True
    static_inputs = (2,)

    def infer(self, x: Value, window: Value, length: Value) -> Shape:
        points = length.integer() if length.is_known else free()
        if not is_free(points) and points < 1:
            raise ShapeError(f"a transform cannot have {points} points")
        if window:
            points = agree(points, window.shape_of_rank(1)[0], "the lengths of the frame and of the window")
        is_half_spectrum, is_real = self.onesided and not self.inverse, self.onesided and self.inverse
        parts = x.shape[-1]
        if not is_free(parts) and parts not in (1, 2):
            raise ShapeError(f"the last dimension must be 1 for real numbers or 2 for complex ones, not {parts}")
        if not is_free(parts) and is_half_spectrum and parts == 2:
            raise ShapeError("a complex signal has no onesided spectrum")
        bins = points // 2 + 1 if is_half_spectrum else points
        return (*with_size(x.shape[:-1], self.axis, bins), 1 if is_real else 2)

    def compute(self, x: Array, window: Array | None, length: Array) -> Array:
        points = length.item()
        count_folded(x.itemsize * math.prod(with_size(x.shape, self.axis, points)))
        x = np.moveaxis(widened(x), self.axis, -2)
        signal = x[..., 0] + 1j * x[..., 1] if x.shape[-1] == 2 else x[..., 0]
        if window is not None:
            signal = signal * window
        if not signal.shape[-1]:
            signal = np.zeros((*signal.shape[:-1], 1))
        if self.inverse and self.onesided:
            return np.moveaxis(np.fft.irfft(signal, points), -1, self.axis)[..., None]
        transform = np.fft.ifft if self.inverse else np.fft.rfft if self.onesided else np.fft.fft
        y = np.moveaxis(transform(signal, points), -1, self.axis)
        return np.stack([y.real, y.imag], -1)

    def lower(self, b: Builder, y: Value, x: Value, window: Value, length: Value) -> None:
        axes = [axis for axis in range(x.rank - 1) if axis != self.axis] + [self.axis, x.rank - 1]
        source, target = b.view(x).transpose(axes), b.output(y).transpose(axes)
        result = target
        if x.rank > MAX_STEP_RANK:
            source, result = b.rearranged(source), b.temporary(target.shape, y.dtype)
        y_signals, x_signals = _as_signals(result, source)
        points = length.integer()
        step = FftStep(y=y_signals, x=x_signals, window=b.optional(window, 0), length=points, inverse=self.inverse)
        b.emit(step)
        b.copy(target, result)


def _as_signals(y: View, x: View) -> tuple[View, View]:
    """Make the axis before the points a long one, since the kernel's vectors run along it."""
    count = math.prod(y.shape[:-2])
    y_rows, x_rows = (view.reshape((count, *view.shape[-2:])) for view in (y, x))
    if y_rows and x_rows:
        return y_rows, x_rows
    outer = [axis for axis in range(y.rank - 2) if axis == 0 or not is_one(y.shape[axis])]
    outer.sort(key=lambda axis: min(typical(y.shape[axis]), PANEL))
    axes = [*outer, y.rank - 2, y.rank - 1]
    return y.transpose(axes), x.transpose(axes)


@frozen
class AnyFourier(Composite):
    """A transform whose axis is an input, and whose length may be left to the signal."""

    inverse: bool
    onesided: bool

    static_inputs = (1, 2)

    def decompose(self, x: Value, length: Value, axis: Value) -> Value:
        chosen = axis_of(axis.integer(), x.rank)
        if chosen == x.rank - 1:
            raise ShapeError("the last axis holds the parts of complex numbers, and cannot be transformed")
        if not length:
            given = x.shape[chosen]
            length = _size(2 * (given - 1) if self.inverse and self.onesided else given)
        return apply(Fourier(chosen, self.inverse, self.onesided), x, ABSENT, length)


@frozen
class Segments(Op):
    """Views signals [batch, time, parts] as segments that may overlap, [batch, segments, length, parts]."""

    is_view = True
    static_inputs = (1, 2)

    def infer(self, x: Value, step: Value, length: Value) -> Shape:
        batch, time, parts = x.shape_of_rank(3)
        hop, points = step.integer(), length.integer()
        if hop < 1 or points < 1:
            raise ShapeError(f"a frame's length and step must be positive, not {points} and {hop}")
        if not is_free(time) and time < points:
            raise ShapeError(f"a frame of {points} does not fit in a signal of {time}")
        return batch, free() if is_free(time) else (time - points) // hop + 1, points, parts

    def compute(self, x: Array, step: Array, length: Array) -> Array:
        return np.lib.stride_tricks.sliding_window_view(x, length.item(), 1)[:, :: step.item()].swapaxes(2, 3)

    def lower(self, b: Builder, y: Value, x: Value, step: Value, length: Value) -> None:
        source = b.view(x)
        between_signals, between_points, between_parts = source.strides
        between_frames = 0 if is_one(y.shape[1]) else step.integer() * between_points
        b.bind(y, source.laid(y.shape, (between_signals, between_frames, between_points, between_parts)))


@frozen
class ShortTimeFourier(Composite):
    """Transforms each frame of a signal. A frame is as long as is given, or as the window, or as the signal."""

    onesided: bool

    static_inputs = (1, 3)

    def decompose(self, x: Value, step: Value, window: Value, length: Value) -> Value:
        if x.rank == 2:
            x = unsqueeze(x, 2)
        length = length or _size(window.shape_of_rank(1)[0] if window else x.shape_of_rank(3)[1])
        return apply(Fourier(2, False, self.onesided), apply(Segments(), x, step, length), window, length)


def _size(size: int) -> Value:
    if is_free(size):
        raise Undecided
    return constant(size, INT64)
