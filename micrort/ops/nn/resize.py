"""Resizing along any axes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction

import numpy as np

from micrort.engine import MAX_PLANAR_CHANNELS
from micrort.errors import LimitError, ModelError
from micrort.ir.dim import (
    Shape,
    ShapeError,
    Undecided,
    axes_of,
    ceil_div,
    free,
    generic,
    is_same,
    is_symbolic,
    typical,
    with_size,
)
from micrort.ir.dtypes import FLOAT32, FLOAT64, Array, is_floating, widened
from micrort.ir.frozen import frozen, frozen_by_identity
from micrort.ir.graph import Value, constant
from micrort.ir.limits import check_tensor, count_folded
from micrort.ir.op import Composite, Op, apply
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.images import as_image, tidy
from micrort.ops.lowering.steps import Band, ResizeStep
from micrort.ops.lowering.tables import SampledTables, Sampling
from micrort.ops.lowering.views import View, channels_last, row_major
from micrort.ops.math.elementwise import cast, mul, unary, where
from micrort.ops.math.reduce import reduce_over
from micrort.ops.math.sizes import scaled
from micrort.ops.nn.interpolation import FreeStretch, Interpolation, Stretch, Table, simple_ratio
from micrort.ops.tensor.indexing import gather
from micrort.ops.tensor.reshaping import squeeze
from micrort.ops.tensor.views import transpose

MAX_AXIS = 2**31 - 1  # the tables hold int32
LONG_AXIS = 2**16  # outputs from which on a table that repeats is held only once
MIN_PERIOD = 2**10  # outputs, so that a row of the kernel is worth starting
MAX_FLOAT32_PRODUCT = 2**22  # below which a float32 has two bits left for a fraction

Stretches = Mapping[int, Stretch | FreeStretch]


@frozen_by_identity
class Resample(Op):
    """Resizes by a table for each axis that changes. It takes floats, or uint8 values, which it rounds."""

    rule: Interpolation
    stretches: Stretches
    zero_point: int = 0  # of uint8 values, from which ties go to even

    keeps_axes = True

    @property
    def picks_nearest(self) -> bool:
        return self.rule.mode == "nearest"

    def infer(self, x: Value) -> Shape:
        return tuple(self.stretches[a].outputs if a in self.stretches else size for a, size in enumerate(x.shape))

    def compute(self, x: Array) -> Array:
        y = widened(x)
        shrinking_first = sorted(self.stretches.items(), key=lambda item: item[1].outputs / item[1].size)
        for axis, stretch in shrinking_first:
            assert isinstance(stretch, Stretch)
            indices, weights = self.rule.table(stretch)
            count_folded(y.size // y.shape[axis] * indices.size)
            taken = np.moveaxis(y, axis, -1)[..., indices]
            y = np.moveaxis(taken[..., 0] if weights is None else (taken * weights).sum(-1), -1, axis)
        return (
            y
            if is_floating(x.dtype)
            else (np.rint(y - self.zero_point) + self.zero_point).clip(0, np.iinfo(x.dtype).max)
        )

    def is_one_step(self, x: Value) -> bool:
        """Tell whether it resizes an image, so that nothing is stored between one axis and the next."""
        is_long = any(isinstance(own, Stretch) and own.outputs >= LONG_AXIS for own in self.stretches.values())
        return x.rank == 4 and min(self.stretches) >= 2 and not is_long

    def lower(self, b: Builder, y: Value, x: Value) -> None:
        source = b.view(x)
        if not self.is_one_step(x):
            self._axis_by_axis(b, y, source)
            return
        tables = {axis: self._table(stretch) for axis, stretch in self.stretches.items()}
        rows, columns = tables.get(2), tables.get(3)
        if source.is_dense_along(1) and generic(x.shape[1]) >= MAX_PLANAR_CHANNELS:
            emit_resize(b, as_image(b.output(y, channels_last(4))), as_image(source), rows, columns, self.zero_point)
            return
        # Vectors would be mostly empty across so few channels, so each plane is an image of its own.
        target = b.output(y, row_major(4))
        planes = x.shape[0] * x.shape[1]
        result = target if target.reshape((planes, *y.shape[2:])) else b.temporary(y.shape, y.dtype)
        y_planes = result.reshaped((planes, *y.shape[2:], 1))
        x_planes = b.reshaped(source, (planes, *x.shape[2:], 1))
        emit_resize(b, tidy(y_planes), tidy(x_planes), rows, columns, self.zero_point)
        b.copy(target, result)

    def _table(self, stretch: Stretch | FreeStretch) -> Table | Sampling:
        return self.rule.table(stretch) if isinstance(stretch, Stretch) else self.rule.sampling(stretch)

    def _axis_by_axis(self, b: Builder, y: Value, x: View) -> None:
        """Resample one axis after another, each as the columns of an image."""
        target = b.output(y)
        for axis, stretch in self.stretches.items():
            shape = with_size(x.shape, axis, stretch.outputs)
            outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
            is_last = axis == list(self.stretches)[-1]
            result = target if is_last and target.reshape((y.size,)) else b.temporary(shape, y.dtype)
            source = b.dense_along(b.reshaped(x, (1, outer, stretch.size, inner)), 3)
            self._along_columns(b, result.reshaped((1, outer, stretch.outputs, inner)), source, stretch)
            x = result
        b.copy(target, x)

    def _along_columns(self, b: Builder, y: View, x: View, stretch: Stretch | FreeStretch) -> None:
        """Resample the third axis. Where a long table repeats, each period becomes a row, and all share one table."""
        if isinstance(stretch, FreeStretch):
            emit_resize(b, tidy(y), tidy(x), None, self.rule.sampling(stretch))
            return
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


def emit_resize(
    b: Builder, y: View, x: View, rows: Table | Sampling | None, columns: Table | Sampling | None, zero_point: int = 0
) -> None:
    """Emit a resize of NHWC images. An axis without a table stays as it is."""
    goes_downwards = not isinstance(rows, Table) or bool((np.diff(rows.indices, axis=0) >= 0).all())
    down, across = _tables(b, rows, x.shape[1]), _tables(b, columns, x.shape[2])
    step = ResizeStep(
        y=y,
        x=x,
        row_indices=down.indices,
        row_weights=down.weights,
        column_indices=across.indices,
        column_weights=across.weights,
        zero_point=zero_point,
        band=Band(typical(x.shape[1]) / max(typical(y.shape[1]), 1), down.indices.shape[1]) if goes_downwards else None,
        method="weighted" if down.weights or across.weights else "nearest",
    )
    b.emit(step)


def _tables(b: Builder, table: Table | Sampling | None, size: int) -> SampledTables:
    if table is None:
        table = Sampling(size, size) if is_symbolic(size) else Table(np.arange(size, dtype=np.int32)[:, None], None)
    if isinstance(table, Sampling):
        return b.tables.sample(table)
    return SampledTables(b.constant(table.indices), None if table.weights is None else b.constant(table.weights))


@frozen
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
        if sizes.symbolic is not None or any(map(is_symbolic, x.shape)):
            return self._for_free_sizes(x, scales, sizes)
        rule, stretches = self.interpolation, self._stretches(x, roi, scales, sizes)
        counts = (stretches[axis].outputs if axis in stretches else size for axis, size in enumerate(x.shape))
        check_tensor(tuple(counts), x.dtype.itemsize)
        y = x
        if x.dtype == FLOAT32:
            y = resample(x, rule, stretches)
        elif rule.mode == "nearest":
            for axis, stretch in stretches.items():
                y = gather(y, constant(rule.table(stretch).indices[:, 0]), axis)
        elif x.dtype == FLOAT64:
            y = _resample_float64(x, rule, stretches)
        else:
            y = _resample_integers(x, rule, stretches)
        if rule.transform == "tf_crop_and_resize":
            for axis, stretch in stretches.items():
                inside = rule.inside(stretch).reshape(-1, *[1] * (x.rank - 1 - axis))
                y = where(constant(inside), y, self.outside)
        return y

    def _for_free_sizes(self, x: Value, scales: Value, sizes: Value) -> Value:
        """Resize a tensor whose sizes are expressions. The rarer kinds stay undecided."""
        rule, axes = self.interpolation, axes_of(self.axes, x.rank) or row_major(x.rank)
        by_sizes = bool(sizes and sizes.size)
        given = sizes if by_sizes else scales
        is_usual = self.policy == "stretch" and rule.transform != "tf_crop_and_resize" and not rule.antialias
        is_valid = given and given.size == len(axes) and not (by_sizes and scales and scales.size)
        if not (is_usual and is_valid) or (x.dtype != FLOAT32 and x.dtype.itemsize > 1):
            raise Undecided
        stretches = {}
        for axis, number in zip(axes, sizes.ints() if by_sizes else scales.array.ravel().tolist()):
            size = x.shape[axis]
            if by_sizes and is_same(size, number):
                continue
            if not (number > 0 if by_sizes else 0 < number < math.inf) or (by_sizes and not size):
                raise ShapeError(f"shape {x.shape} cannot be resized by {given.elements.ravel().tolist()}")
            if by_sizes:
                stretches[axis] = FreeStretch(size, number, number, size)
            elif number != 1:
                scale = simple_ratio(Fraction(number)) if rule.mode == "nearest" else Fraction(number)
                is_exact = 4 * number % 1 == 0  # as is every product that `_scaled_size` takes in float32
                count = size * int(4 * number) // 4 if is_exact else scaled(size, Fraction(number), "floor", FLOAT32)
                stretches[axis] = FreeStretch(size, count, scale.numerator, scale.denominator)
        return resample(x, rule, stretches) if is_floating(x.dtype) else _resample_integers(x, rule, stretches)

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


def _resample_integers(x: Value, rule: Interpolation, stretches: Stretches) -> Value:
    y = resample(cast(x, FLOAT32), rule, stretches)
    if rule.mode != "nearest":
        y = unary("round", unary("clip", y, np.iinfo(x.dtype).min, np.iinfo(x.dtype).max))
    return cast(y, x.dtype)


def _resample_float64(x: Value, rule: Interpolation, stretches: Mapping[int, Stretch]) -> Value:
    """Gather each output's taps and take their weighted sum, since the step has only float32."""
    for axis, stretch in stretches.items():
        indices, weights = rule.table(stretch, dtype=FLOAT64)
        assert weights is not None
        factors = constant(weights.reshape(*weights.shape, *[1] * (x.rank - 1 - axis)))
        x = squeeze(reduce_over("add", mul(gather(x, constant(indices), axis), factors), [axis + 1]), axis + 1)
    return x


def resample(x: Value, rule: Interpolation, stretches: Stretches) -> Value:
    """Resize floats along the axes that have a stretch."""
    if x.rank == 4 and 1 in stretches and set(stretches) <= {1, 2}:  # The model itself is channels-last.
        moved = {axis + 1: stretch for axis, stretch in stretches.items()}
        return transpose(resample(transpose(x, (0, 3, 1, 2)), rule, moved), (0, 2, 3, 1))
    return apply(Resample(rule, stretches), x) if stretches else x
