"""Where a pool's maxima are, and putting values back there."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from micrort.ir.dim import Shape, ShapeError
from micrort.ir.dtypes import INT64, Array, DType
from micrort.ir.graph import Value, constant
from micrort.ir.limits import count_folded
from micrort.ir.op import Composite, apply
from micrort.ir.window import Window
from micrort.ops.math.elementwise import add, mul
from micrort.ops.math.ranking import ArgTopK
from micrort.ops.nn.pool import count_taps
from micrort.ops.nn.sliding import taps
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
        batch, channels, *sizes = map(int, x.shape_of_rank(self.window.rank + 2))
        counts, area = self.window.output(sizes), math.prod(sizes)
        table = self._tap_positions(sizes, counts)
        windows = gather(reshape(x, (batch, channels, area)), constant(table, INT64), 2)
        best = apply(ArgTopK(3, 1, "max"), windows)
        if self.column_major:
            table = np.asarray(np.ravel_multi_index(np.unravel_index(table, sizes), sizes, order="F"))
        inside = gather_elements(expand(constant(table, INT64), windows.shape), best, 3)
        planes = mul(reshape(count_up(0, batch * channels), (batch, channels, 1, 1)), area)
        return reshape(add(inside, planes), (batch, channels, *counts))

    def _tap_positions(self, sizes: list[int], counts: Shape) -> Array:
        """Return, for each window, the position of each tap within a plane."""
        window = self.window
        count_taps(window, (1, 1, *sizes))
        count_folded(INT64.itemsize * math.prod((*counts, *window.kernel)))
        pads = [(before, after + stride) for (before, after), stride in zip(window.pads(sizes), window.strides)]
        numbered = np.pad(np.arange(math.prod(sizes)).reshape(sizes), pads, constant_values=-1)
        table = np.stack([numbered[positions].ravel() for _, positions in taps(window, counts)], 1)
        first_real = np.take_along_axis(table, np.argmax(table >= 0, 1)[:, None], 1)
        return np.asarray(np.maximum(np.where(table < 0, first_real, table), 0))


@dataclass(frozen=True)
class MaxUnpool(Composite):
    """Scatters values to their positions in a flattened tensor of zeros."""

    window: Window

    static_inputs = (2,)

    def decompose(self, x: Value, positions: Value, output_shape: Value) -> Value:
        rank = self.window.rank + 2
        batch, channels, *sizes = map(int, x.shape_of_rank(rank))
        if positions.shape != x.shape:
            raise ShapeError(f"the indices have shape {positions.shape}, but the values {x.shape}")
        if not output_shape:
            shape = [batch, channels, *(self.window.transposed(axis, size)[1] for axis, size in enumerate(sizes))]
        else:
            shape = output_shape.ints()
            if len(shape) != rank or min(shape) < 0:
                raise ShapeError(f"output_shape {shape} is not a shape of {rank} dimensions")
        zeros = reshape(expand(constant(0, x.dtype), shape), [math.prod(shape)])
        return reshape(scatter_elements(zeros, reshape(positions, [x.size]), reshape(x, [x.size]), 0), shape)
