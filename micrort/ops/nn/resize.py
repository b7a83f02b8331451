"""Resizing along any axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from micrort.engine import MAX_PLANAR_CHANNELS
from micrort.errors import LimitError, ModelError
from micrort.ir.dim import Shape, ShapeError, axes_of, ceil_div, free, with_size
from micrort.ir.dtypes import FLOAT32, Array, is_floating, widened
from micrort.ir.graph import Value, constant
from micrort.ir.limits import check_tensor, count_folded
from micrort.ir.op import Composite, Op, apply
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.images import as_image, tidy
from micrort.ops.lowering.steps import Band, ResizeStep
from micrort.ops.lowering.views import View, channels_last, row_major
from micrort.ops.math.elementwise import cast, unary, where
from micrort.ops.nn.interpolation import Interpolation, Stretch, Table, simple_ratio
from micrort.ops.tensor.indexing import gather
from micrort.ops.tensor.views import transpose

MAX_AXIS = 2**31 - 1  # the tables hold int32
LONG_AXIS = 2**16  # outputs from which on a table that repeats is held only once
MIN_PERIOD = 2**10  # outputs, so that a row of the kernel is worth starting
MAX_FLOAT32_PRODUCT = 2**22  # below which a float32 has two bits left for a fraction


@dataclass(frozen=True, eq=False)
class Resample(Op):
    """Resizes by a table for each axis that changes."""

    rule: Interpolation
    stretches: dict[int, Stretch]

    keeps_axes = True

    def infer(self, x: Value) -> Shape:
        return tuple(self.stretches[a].outputs if a in self.stretches else size for a, size in enumerate(x.shape))

    def compute(self, x: Array) -> Array:
        y = widened(x)
        shrinking_first = sorted(self.stretches.items(), key=lambda item: item[1].outputs / item[1].size)
        for axis, stretch in shrinking_first:
            indices, weights = self.rule.table(stretch)
            count_folded(y.size // y.shape[axis] * indices.size)
            taken = np.moveaxis(y, axis, -1)[..., indices]
            y = np.moveaxis(taken[..., 0] if weights is None else (taken * weights).sum(-1), -1, axis)
        return y

    def lower(self, b: Builder, y: Value, x: Value) -> None:
        source = b.view(x)
        is_long = any(stretch.outputs >= LONG_AXIS for stretch in self.stretches.values())
        if x.rank != 4 or min(self.stretches) < 2 or is_long:
            self._axis_by_axis(b, y, source)
            return
        tables = {axis: self.rule.table(stretch) for axis, stretch in self.stretches.items()}
        rows, columns = tables.get(2), tables.get(3)
        if source.is_dense_along(1) and x.shape[1] >= MAX_PLANAR_CHANNELS:
            emit_resize(b, as_image(b.output(y, channels_last(4))), as_image(source), rows, columns)
            return
        # Vectors would be mostly empty across so few channels, so each plane is an image of its own.
        target = b.output(y, row_major(4))
        planes = x.shape[0] * x.shape[1]
        result = target if target.reshape((planes, *y.shape[2:])) else b.temporary(y.shape)
        y_planes = result.reshaped((planes, *y.shape[2:], 1))
        x_planes = b.reshaped(source, (planes, *x.shape[2:], 1))
        emit_resize(b, tidy(y_planes), tidy(x_planes), rows, columns)
        b.copy(target, result)

    def _axis_by_axis(self, b: Builder, y: Value, x: View) -> None:
        """Resample one axis after another, each as the columns of an image."""
        target = b.output(y)
        for axis, stretch in self.stretches.items():
            shape = with_size(x.shape, axis, stretch.outputs)
            outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
            is_last = axis == next(reversed(self.stretches))
            result = target if is_last and target.reshape((y.size,)) else b.temporary(shape)
            source = b.dense_along(b.reshaped(x, (1, outer, stretch.size, inner)), 3)
            self._along_columns(b, result.reshaped((1, outer, stretch.outputs, inner)), source, stretch)
            x = result
        b.copy(target, x)

    def _along_columns(self, b: Builder, y: View, x: View, stretch: Stretch) -> None:
        """Resample the third axis. Where a long table repeats, each period becomes a row, and all share one table."""
        pieces = [range(stretch.outputs)]
        if starts := self._periods(stretch):
            indices, weights = self.rule.table(stretch, range(starts.start, starts.start + starts.step))
            first, last = int(indices.min()), int(indices.max())
            advance = int(starts.step * self.rule.slope_and_offset(stretch)[0])
            rows = _as_rows(y, starts.start, starts.step, starts.step, len(starts))
            sources = _as_rows(x, first, last + 1 - first, advance, len(starts))
            emit_resize(b, rows, sources, None, Table(indices - first, weights))
            pieces = [range(starts.start), range(starts[-1] + starts.step, stretch.outputs)]
        for piece in pieces:
            emit_resize(b, tidy(y.slice(2, piece.start, len(piece))), tidy(x), None, self.rule.table(stretch, piece))

    def _periods(self, stretch: Stretch) -> range:
        """Return the first output of each period of a long table whose taps all lie inside the input."""
        period = self.rule.period(stretch)
        slope, offset = self.rule.slope_and_offset(stretch)
        if period is None or stretch.outputs < LONG_AXIS or not slope:
            return range(0)
        period *= ceil_div(MIN_PERIOD, period)
        margin = self.rule.reach(stretch) + 1
        start = max(math.ceil((margin - offset) / slope), 1)
        stop = min(math.floor((stretch.size - 1 - margin - offset) / slope), stretch.outputs - 1)
        return range(start, stop - period + 1, period)


def _as_rows(x: View, start: int, width: int, advance: int, count: int) -> View:
    """View each row of a single image as an image of its own, whose rows are `advance` pixels apart."""
    _, between_rows, between_pixels, between_channels = x.strides
    strides = between_rows, advance * between_pixels, between_pixels, between_channels
    return tidy(x.laid((x.shape[1], count, width, x.shape[3]), strides, start * between_pixels))


def emit_resize(b: Builder, y: View, x: View, rows: Table | None, columns: Table | None) -> None:
    """Emit a resize of NHWC images. An axis without a table stays as it is."""
    rows = rows or Table(np.arange(x.shape[1], dtype=np.int32)[:, None], None)
    columns = columns or Table(np.arange(x.shape[2], dtype=np.int32)[:, None], None)
    goes_downwards = bool((np.diff(rows.indices, axis=0) >= 0).all())
    step = ResizeStep(
        y=y,
        x=x,
        row_indices=b.constant(rows.indices),
        row_weights=None if rows.weights is None else b.constant(rows.weights),
        column_indices=b.constant(columns.indices),
        column_weights=None if columns.weights is None else b.constant(columns.weights),
        band=Band(x.shape[1] / y.shape[1], rows.indices.shape[1]) if goes_downwards else None,
        method="nearest" if rows.weights is None and columns.weights is None else "weighted",
    )
    b.emit(step)


@dataclass(frozen=True)
class Resize(Composite):
    """A resize by scales or sizes that are inputs. It becomes a Resample once the sizes are known."""

    interpolation: Interpolation
    axes: tuple[int, ...] = ()
    policy: str = "stretch"
    outside: float = 0.0

    keeps_axes = True
    static_inputs = (1, 2, 3)

    def infer(self, x: Value, *_: Value) -> Shape:
        return tuple(free() for _ in x.shape)

    def decompose(self, x: Value, roi: Value, scales: Value, sizes: Value) -> Value:
        rule, stretches = self.interpolation, self._stretches(x, roi, scales, sizes)
        counts = (stretches[axis].outputs if axis in stretches else size for axis, size in enumerate(x.shape))
        check_tensor(tuple(counts), x.dtype.itemsize)
        y = x
        if is_floating(x.dtype):
            y = resample(x, rule, stretches)
        elif rule.mode == "nearest":
            for axis, stretch in stretches.items():
                y = gather(y, constant(rule.table(stretch).indices[:, 0]), axis)
        else:
            y = resample(cast(x, FLOAT32), rule, stretches)
            y = cast(unary("round", unary("clip", y, np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)), x.dtype)
        if rule.transform == "tf_crop_and_resize":
            for axis, stretch in stretches.items():
                inside = rule.inside(stretch).reshape(-1, *[1] * (x.rank - 1 - axis))
                y = where(constant(inside), y, self.outside)
        return y

    def _stretches(self, x: Value, roi: Value, scales: Value, sizes: Value) -> dict[int, Stretch]:
        """Return what happens to each axis that changes."""
        axes = axes_of(self.axes, x.rank) or row_major(x.rank)
        extents = [int(x.shape[axis]) for axis in axes]
        if scales and scales.size and sizes and sizes.size:
            raise ModelError("it has both scales and sizes")
        given = sizes if sizes and sizes.size else scales
        if not given or given.size != len(axes) or not axes:
            raise ShapeError(f"it needs a scale or a size for each of {len(axes)} axes")
        if not all(0 < value < math.inf or value == size == 0 for value, size in zip(given.array.ravel(), extents)):
            raise ShapeError(f"shape {x.shape} cannot be resized by {given.array.ravel().tolist()}")
        if given is sizes:
            counts = sizes.ints()
            factors = [Fraction(count, size) if size else Fraction(1) for count, size in zip(counts, extents)]
            if self.policy != "stretch":
                common = min(factors) if self.policy == "not_larger" else max(factors)
                factors = [common] * len(axes)
                counts = [int(common * size + Fraction(1, 2)) for size in extents]
        else:
            factors = _fractions(scales)
            counts = list(map(_scaled_size, extents, factors))
        if any(count and not size for count, size in zip(counts, extents)):
            raise ShapeError(f"shape {x.shape} cannot be resized to {counts}")
        stretches = map(Stretch, extents, counts, factors, *self._crop(roi, len(axes)))
        changed = {axis: stretch for axis, stretch in zip(axes, stretches) if stretch.size and not stretch.is_identity}
        if any(max(stretch.size, stretch.outputs) > MAX_AXIS for stretch in changed.values()):
            raise LimitError(f"resizing {x.shape} to {counts} is over the limit of {MAX_AXIS:,} along one axis")
        return changed

    def _crop(self, roi: Value, count: int) -> Sequence[Sequence[Fraction]]:
        """Return where the crop starts along each axis, and where it stops, as fractions of the axis."""
        if self.interpolation.transform != "tf_crop_and_resize" or not (roi and roi.size):
            return [Fraction(0)] * count, [Fraction(1)] * count
        if roi.size != 2 * count or not np.isfinite(roi.array).all():
            raise ShapeError(f"roi must be {2 * count} finite numbers")
        ends = _fractions(roi)
        return ends[:count], ends[count:]


def _fractions(numbers: Value) -> list[Fraction]:
    return [Fraction(number) for number in numbers.array.astype(np.float64).ravel().tolist()]


def _scaled_size(size: int, scale: Fraction) -> int:
    """Multiply in float32, as other runtimes do, as long as that has bits left for the product's fraction."""
    product = size * scale
    return int(np.float32(product)) if product < MAX_FLOAT32_PRODUCT else int(size * simple_ratio(scale))


def resample(x: Value, rule: Interpolation, stretches: dict[int, Stretch]) -> Value:
    """Resize floats along the axes that have a stretch."""
    if x.rank == 4 and 1 in stretches and set(stretches) <= {1, 2}:  # The model itself is channels-last.
        moved = {axis + 1: stretch for axis, stretch in stretches.items()}
        return transpose(resample(transpose(x, (0, 3, 1, 2)), rule, moved), (0, 2, 3, 1))
    return apply(Resample(rule, stretches), x) if stretches else x
