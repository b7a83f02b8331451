"""Where a pool's maxima are, and putting values back there."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from micrort.ir.dim import Shape, ShapeError, Undecided, example, is_fixed
from micrort.ir.dtypes import INT64, DType
from micrort.ir.graph import Value, constant
from micrort.ir.op import Composite, apply
from micrort.ir.window import Window
from micrort.ops.lowering.views import Order, dense_strides, row_major
from micrort.ops.math.elementwise import add, binary, mul, sub, where
from micrort.ops.math.ranking import ArgTopK
from micrort.ops.nn.pool import count_taps
from micrort.ops.tensor.constants import count_up
from micrort.ops.tensor.indexing import gather, gather_elements, scatter_elements
from micrort.ops.tensor.reshaping import reshape
from micrort.ops.tensor.views import expand


@dataclass(frozen=True)
class MaxPoolPositions(Composite):
    """Finds each window's maximum in the flattened input. A tap in the padding reads the window's first real one."""

    window: Window
    column_major: bool

    def dtype(self, *inputs: Value) -> DType:
        return INT64

    def decompose(self, x: Value) -> Value:
        batch, channels, *sizes = _known_shape(x, self.window.rank + 2)
        counts, area = self.window.output(sizes), math.prod(sizes)
        count_taps(self.window, (1, 1, *map(example, sizes)))
        table = self._tap_positions(sizes, counts, row_major(len(sizes)))
        windows = gather(reshape(x, (batch, channels, area)), table, 2)
        best = apply(ArgTopK(3, 1, "max"), windows)
        if self.column_major:
            table = self._tap_positions(sizes, counts, row_major(len(sizes))[::-1])
        inside = gather_elements(expand(table, windows.shape), best, 3)
        planes = mul(reshape(count_up(0, batch * channels), (batch, channels, 1, 1)), area)
        return reshape(add(inside, planes), (batch, channels, *counts))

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


@dataclass(frozen=True)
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
