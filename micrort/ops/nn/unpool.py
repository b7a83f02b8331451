"""Where a pool's maxima are, and putting values back there."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial, reduce

from micrort.ir.dim import Shape, ShapeError, Undecided, example, is_fixed, is_same, is_symbolic, maximum
from micrort.ir.dtypes import FLOAT32, INT64, DType, is_floating
from micrort.ir.frozen import frozen
from micrort.ir.graph import ABSENT, Value, constant
from micrort.ir.op import MAX_EXACT_FLOAT, Composite, apply
from micrort.ir.window import Window
from micrort.ops.lowering.views import Order, dense_strides, row_major
from micrort.ops.math.elementwise import add, binary, cast, mul, sub, where
from micrort.ops.math.ranking import ArgTopK
from micrort.ops.nn.pool import count_taps
from micrort.ops.tensor.constants import count_up
from micrort.ops.tensor.indexing import gather, gather_elements, scatter_elements
from micrort.ops.tensor.pad import pad
from micrort.ops.tensor.reshaping import reshape
from micrort.ops.tensor.views import expand, slice_axis

MAX_COMPARED_TAPS = 256  # along all axes together, each of which takes a few nodes


@frozen
class MaxPoolPositions(Composite):
    """Finds each window's first maximum, or its first NaN, in the flattened input."""

    window: Window
    column_major: bool

    def dtype(self, *inputs: Value) -> DType:
        return INT64

    def decompose(self, x: Value) -> Value:
        batch, channels, *sizes = _known_shape(x, self.window.rank + 2)
        counts, area = self.window.output(sizes), math.prod(sizes)
        count_taps(self.window, (1, 1, *map(example, sizes)))
        planes = mul(reshape(count_up(0, batch * channels), (batch, channels, *[1] * len(sizes))), area)
        strides = dense_strides(tuple(sizes), row_major(len(sizes))[:: -1 if self.column_major else 1])
        reach = sum((size - 1) * stride for size, stride in zip(self.window.kernel, strides))
        is_plain = sum(self.window.kernel) <= MAX_COMPARED_TAPS and not self.window.may_meet_only_padding
        if not (is_plain and x.size and reach <= MAX_EXACT_FLOAT):
            return add(self._by_gathering(x, counts), planes)
        # Sums of floats join the step that finds the offsets.
        exact = FLOAT32 if not is_symbolic(x.size) and x.size + reach <= MAX_EXACT_FLOAT else INT64
        offsets = cast(self._offsets(x if is_floating(x.dtype) else cast(x, FLOAT32), counts, strides), exact)
        starts = first_real = constant(0, INT64)
        for axis, (before, _) in enumerate(pads := self.window.pads(sizes)):
            own = sub(mul(count_up(0, counts[axis]), self.window.strides[axis]), before)
            own = reshape(mul(own, strides[axis]), (counts[axis], *[1] * (len(sizes) - 1 - axis)))
            starts, first_real = add(starts, own), add(first_real, binary("max", own, 0))
        inside = add(offsets, cast(starts, exact))
        if not all(is_same(before, 0) for before, _ in pads):  # Padding matches a maximum of minus infinity.
            inside = binary("max", inside, cast(first_real, exact))
        return cast(add(inside, cast(planes, exact)), INT64)

    def _offsets(self, x: Value, counts: Shape, strides: Shape) -> Value:
        """Find how far each maximum lies from its window's first tap, along one axis after another from the last."""
        window, offsets = self.window, ABSENT
        pads = [(0, 0), (0, 0)]
        for axis, (before, _) in enumerate(window.pads(x.shape[2:])):
            span = (counts[axis] - 1) * window.strides[axis] + window.kernel[axis]
            pads.append((before, maximum(span - before - x.shape[2 + axis], 0)))
        x = pad(x, pads, constant(-math.inf, x.dtype))
        for axis in reversed(range(window.rank)):
            slices = [(2 + axis, tap, counts[axis], window.strides[axis]) for tap in range(window.kernel[axis])]
            taps = [slice_axis(x, *place) for place in slices]
            distances = [cast(constant(tap * strides[axis], INT64), FLOAT32) for tap in range(len(taps))]
            if offsets:
                distances = [add(slice_axis(offsets, *place), own) for place, own in zip(slices, distances)]
            x = reduce(partial(binary, "max"), taps)
            offsets = expand(distances[-1], x.shape) if len(taps) == 1 else distances[-1]
            for values, distance in zip(taps[-2::-1], distances[-2::-1]):
                unless_nan = where(binary("equal", values, x), distance, offsets)
                offsets = where(binary("equal", values, values), unless_nan, distance)
        return offsets

    def _by_gathering(self, x: Value, counts: Shape) -> Value:
        """Find the positions within each plane from a copy of each window. Padding reads its first real tap."""
        batch, channels, *sizes = x.shape
        table = self._tap_positions(sizes, counts, row_major(len(sizes)))
        windows = gather(reshape(x, (batch, channels, math.prod(sizes))), table, 2)
        best = apply(ArgTopK(3, 1, "max"), windows)
        if self.column_major:
            table = self._tap_positions(sizes, counts, row_major(len(sizes))[::-1])
        return reshape(gather_elements(expand(table, windows.shape), best, 3), (batch, channels, *counts))

    def _tap_positions(self, sizes: Sequence[int], counts: Shape, order: Order) -> Value:
        """Return, for each window, the position of each tap within a plane whose axes lie in this order."""
        window, total = self.window, constant(0, INT64)
        for axis, stride in enumerate(dense_strides(tuple(sizes), order)):
            shape = [1] * (2 * window.rank)
            shape[axis], shape[window.rank + axis] = counts[axis], window.kernel[axis]
            total = add(total, reshape(mul(self._taps_along(axis, sizes, counts[axis]), stride), shape))
        return reshape(total, (math.prod(counts), math.prod(window.kernel)))

    def _taps_along(self, axis: int, sizes: Sequence[int], count: int) -> Value:
        window, spacing, size = self.window, self.window.dilations[axis], sizes[axis]
        before, _ = window.pads(sizes)[axis]
        starts = reshape(sub(mul(count_up(0, count), window.strides[axis]), before), (count, 1))
        places = add(starts, mul(count_up(0, window.kernel[axis]), spacing))
        first_real = binary("min", binary("max", starts, binary("mod", starts, spacing)), size - 1)
        return where(binary("equal", binary("min", binary("max", places, 0), size - 1), places), places, first_real)


def _known_shape(x: Value, rank: int) -> Shape:
    if not is_fixed(shape := x.shape_of_rank(rank)):
        raise Undecided
    return shape


@frozen
class MaxUnpool(Composite):
    """Scatters values to their positions in a flattened tensor of zeros."""

    window: Window

    static_inputs = (2,)

    def decompose(self, x: Value, positions: Value, output_shape: Value) -> Value:
        rank = self.window.rank + 2
        batch, channels, *sizes = _known_shape(x, rank)
        if positions.shape != x.shape:
            raise ShapeError(f"the indices have shape {positions.shape}, but the values {x.shape}")
        if not output_shape:
            shape = [batch, channels, *(self.window.transposed(axis, size)[1] for axis, size in enumerate(sizes))]
        else:
            shape = output_shape.ints()
            if len(shape) != rank or any(size < 0 for size in shape):
                raise ShapeError(f"output_shape {shape} is not a shape of {rank} dimensions")
        zeros = reshape(expand(constant(0, x.dtype), shape), [math.prod(shape)])
        return reshape(scatter_elements(zeros, reshape(positions, [x.size]), reshape(x, [x.size]), 0), shape)
