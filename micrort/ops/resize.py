"""Resize and Upsample."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from micrort.dtypes import FLOAT32, Array, is_floating, widened
from micrort.errors import LimitError, ModelError
from micrort.graph import ABSENT, Node, constant
from micrort.limits import MAX_WINDOW, check_tensor, count_folded
from micrort.lowering.builder import Builder
from micrort.lowering.filters import MOST_PLANAR_CHANNELS, as_image, tidy
from micrort.lowering.steps import Band
from micrort.lowering.views import View, channels_last, row_major
from micrort.ops.base import Op, apply
from micrort.ops.elementwise import cast, unary, where
from micrort.ops.indexing import gather
from micrort.ops.interpolation import ROUNDINGS, TRANSFORMS, Interpolation, Stretch, Table
from micrort.ops.reading import Call, need_numbers, reads
from micrort.ops.views import transpose
from micrort.shapes import Shape, ShapeError, axes_of, free, with_size


@dataclass(frozen=True, eq=False)
class Resample(Op):
    """By a table for each axis that changes."""

    tables: dict[int, Table]

    keeps_axes = True

    def shape(self, x: Node) -> Shape:
        return tuple(len(self.tables[a].indices) if a in self.tables else size for a, size in enumerate(x.shape))

    def compute(self, x: Array) -> Array:
        y = widened(x)
        for axis, (indices, weights) in sorted(
            self.tables.items(), key=lambda item: len(item[1][0]) / x.shape[item[0]]
        ):
            count_folded(y.size // y.shape[axis] * indices.size)
            taken = np.moveaxis(y, axis, -1)[..., indices]
            y = np.moveaxis(taken[..., 0] if weights is None else (taken * weights).sum(-1), -1, axis)
        return y

    def lower(self, b: Builder, y: Node, x: Node) -> None:
        source = b.view(x)
        if x.rank != 4 or min(self.tables) < 2:
            self._axis_by_axis(b, y, source)
            return
        rows, columns = self.tables.get(2), self.tables.get(3)
        if source.is_dense_along(1) and x.shape[1] >= MOST_PLANAR_CHANNELS:
            emit_resize(b, as_image(b.output(y, channels_last(4))), as_image(source), rows, columns)
            return
        # Vectors would be mostly empty across so few channels, so each plane is an image of its own.
        target = b.output(y, row_major(4))
        planes = x.shape[0] * x.shape[1]
        result = target if target.reshape((planes, *y.shape[2:])) else b.temporary(y.shape)
        images = result.reshaped((planes, *y.shape[2:], 1)), b.reshaped(source, (planes, *x.shape[2:], 1))
        emit_resize(b, tidy(images[0]), tidy(images[1]), rows, columns)
        b.copy(target, result)

    def _axis_by_axis(self, b: Builder, y: Node, x: View) -> None:
        for axis, table in self.tables.items():
            result = b.temporary(with_size(x.shape, axis, len(table.indices)))
            outer, inner = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
            source = b.dense_along(b.reshaped(x, (1, outer, x.shape[axis], inner)), 3)
            emit_resize(b, tidy(result.reshaped((1, outer, result.shape[axis], inner))), tidy(source), None, table)
            x = result
        b.bind(y, x)


def emit_resize(b: Builder, y: View, x: View, rows: Table | None, columns: Table | None) -> None:
    rows = rows or Table(np.arange(x.shape[1], dtype=np.int32)[:, None], None)
    columns = columns or Table(np.arange(x.shape[2], dtype=np.int32)[:, None], None)
    if rows.weights is None and columns.weights is not None:  # The kernel blends both ways or neither.
        rows = Table(rows.indices.repeat(2, 1), np.full((len(rows.indices), 2), 0.5))
    tables = [
        view
        for indices, weights in (rows, columns)
        for view in (b.constant(indices), None if weights is None else b.constant(weights.astype(np.float32)))
    ]
    downwards = bool((np.diff(rows.indices, axis=0) >= 0).all())
    band = Band(x.shape[1] / y.shape[1], rows.indices.shape[1]) if downwards else None
    b.emit("resize", [y, x, *tables], band=band, method="nearest" if rows.weights is None else "weighted")


@dataclass(frozen=True)
class Resize(Op):
    """ONNX's form, which becomes a Resample once the sizes are known."""

    interpolation: Interpolation
    axes: tuple[int, ...] = ()
    policy: str = "stretch"
    outside: float = 0.0

    keeps_axes = True
    static_inputs = (1, 2, 3)

    def shape(self, x: Node, *_: Node) -> Shape:
        return tuple(free() for _ in x.shape)

    def simplify(self, x: Node, roi: Node, scales: Node, sizes: Node) -> Node:
        rule, stretches = self.interpolation, self._stretches(x, roi, scales, sizes)
        counts = (stretches[axis].outputs if axis in stretches else size for axis, size in enumerate(x.shape))
        check_tensor(tuple(counts), x.dtype.itemsize)
        tables = {axis: rule.table(stretch) for axis, stretch in stretches.items()}
        y = x
        if is_floating(x.dtype):
            y = resample(x, tables)
        elif rule.mode == "nearest":
            for axis, table in tables.items():
                y = gather(y, constant(table.indices[:, 0]), axis)
        else:
            y = resample(cast(x, FLOAT32), tables)
            y = cast(unary("round", unary("clip", y, np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)), x.dtype)
        for axis, stretch in stretches.items() if rule.transform == "tf_crop_and_resize" else ():
            at = rule.positions(stretch).reshape(-1, *[1] * (x.rank - 1 - axis))
            y = where(constant((at >= 0) & (at <= stretch.size - 1)), y, self.outside)
        return y

    def _stretches(self, x: Node, roi: Node, scales: Node, sizes: Node) -> dict[int, Stretch]:
        axes = axes_of(self.axes, x.rank) or row_major(x.rank)
        own = [int(x.shape[axis]) for axis in axes]
        if scales and scales.size and sizes and sizes.size:
            raise ModelError("it has both scales and sizes")
        given = sizes if sizes and sizes.size else scales
        if not given or given.size != len(axes) or not axes:
            raise ShapeError(f"it needs a scale or a size for each of {len(axes)} axes")
        if not all(0 < value < math.inf or value == size == 0 for value, size in zip(given.value.ravel(), own)):
            raise ShapeError(f"shape {x.shape} cannot be resized by {given.value.ravel().tolist()}")
        if given is sizes:
            counts = sizes.ints()
            factors = [count / size if size else 1.0 for count, size in zip(counts, own)]
            if self.policy != "stretch":
                factors = [(min if self.policy == "not_larger" else max)(factors)] * len(axes)
                counts = [int(factors[0] * size + 0.5) for size in own]
        else:
            factors = scales.value.astype(np.float64).ravel().tolist()
            counts = [int(np.float32(min(factor * size, 2**62))) for factor, size in zip(factors, own)]
        if any(count and not size for count, size in zip(counts, own)):
            raise ShapeError(f"shape {x.shape} cannot be resized to {counts}")
        stretches = map(Stretch, own, counts, factors, *self._crop(roi, len(axes)))
        changed = {axis: s for axis, s in zip(axes, stretches) if s != Stretch(s.size, s.size, 1.0) and s.size}
        if any(max(s.size, s.outputs) > MAX_WINDOW for s in changed.values()):
            raise LimitError(f"resizing {x.shape} to {counts} is over the limit of {MAX_WINDOW:,} along one axis")
        return changed

    def _crop(self, roi: Node, count: int) -> Sequence[Sequence[float]]:
        if self.interpolation.transform != "tf_crop_and_resize" or not (roi and roi.size):
            return [0.0] * count, [1.0] * count
        if roi.size != 2 * count or not np.isfinite(roi.value).all():
            raise ShapeError(f"roi must be {2 * count} finite numbers")
        return roi.value.astype(np.float64).reshape(2, count).tolist()


def resample(x: Node, tables: dict[int, Table]) -> Node:
    if x.rank == 4 and 1 in tables and set(tables) <= {1, 2}:  # The model itself is channels-last.
        moved = {axis + 1: table for axis, table in tables.items()}
        return transpose(resample(transpose(x, (0, 3, 1, 2)), moved), (0, 2, 3, 1))
    return apply(Resample(tables), x) if tables else x


@reads("Resize")
def read_resize(call: Call, x: Node, roi: Node = ABSENT, scales: Node = ABSENT, sizes: Node = ABSENT) -> Node:
    """Integers are interpolated in float32, and rounded. As in ONNX Runtime, `roi` has no bearing on the size.

    Unlike there, a scale too close to 1 to change the size still moves the samples.
    """
    if call.opset < 11:
        call.refuse(scales, sizes)
        return read_upsample(call, x, roi)
    interpolation = Interpolation(
        call.choice("mode", "nearest", "linear", "cubic"),
        call.choice("coordinate_transformation_mode", *TRANSFORMS),
        call.choice("nearest_mode", *ROUNDINGS),
        call.get("cubic_coeff_a", -0.75),
        call.get("antialias", False),
        call.get("exclude_outside", False),
    )
    if interpolation.mode != "nearest":
        need_numbers(x)
    policy = call.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    op = Resize(interpolation, call.ints("axes"), policy, call.get("extrapolation_value", 0.0))
    return apply(op, x, roi if interpolation.transform == "tf_crop_and_resize" else ABSENT, scales, sizes)


@reads("Upsample", since=7)
def read_upsample(call: Call, x: Node, scales: Node = ABSENT) -> Node:
    mode = call.choice("mode", "nearest", "linear", "bilinear").removeprefix("bi")
    if mode != "nearest":
        need_numbers(x)
    if "scales" in call.unread:
        call.refuse(scales)
        scales = constant(call.floats("scales"), np.float32)
    if not scales:
        raise ModelError("it has no scales")
    return apply(Resize(Interpolation(mode, "asymmetric")), x, ABSENT, scales, ABSENT)
