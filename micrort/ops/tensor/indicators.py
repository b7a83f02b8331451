"""Operators that mark some places with one value, and all the others with another."""

from __future__ import annotations

import math

from micrort.ir.dim import Shape, ShapeError, axis_of, clamp, free
from micrort.ir.dtypes import INT64, DType
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value
from micrort.ir.op import Composite, ShapePreserving, apply
from micrort.ops.math.elementwise import add, binary, cast, where
from micrort.ops.math.ranking import ArgTopK
from micrort.ops.tensor.axes import along_axis
from micrort.ops.tensor.constants import count_up
from micrort.ops.tensor.reshaping import reshape, unsqueeze
from micrort.ops.tensor.views import FAR, slice_axis


@frozen
class OneHot(Composite):
    """Adds an axis of `depth` places, with the second of two values where each index points and the first elsewhere."""

    axis: int
    wraps: bool  # whether a negative index counts from the end

    static_inputs = (1,)

    def dtype(self, *inputs: Value) -> DType:
        return inputs[2].dtype

    def infer(self, indices: Value, depth: Value, values: Value) -> Shape:
        axis = axis_of(self.axis, indices.rank + 1)
        return *indices.shape[:axis], free(), *indices.shape[axis:]

    def decompose(self, indices: Value, depth: Value, values: Value) -> Value:
        axis = axis_of(self.axis, indices.rank + 1)
        if (count := cast(depth, INT64).integer()) < 0:
            raise ShapeError(f"the depth is {count}")
        if values.size != 2:
            raise ShapeError(f"expected two values, not shape {values.shape}")
        off, on = (reshape(slice_axis(reshape(values, [2]), 0, place, 1), ()) for place in (0, 1))
        indices = cast(indices, INT64)
        if self.wraps:
            indices = where(binary("less", indices, 0), add(indices, count), indices)
        places = along_axis(count_up(0, count), axis, indices.rank + 1)
        return where(binary("equal", unsqueeze(indices, axis), places), on, off)


@frozen
class EyeLike(ShapePreserving):
    """Gives a matrix of its input's shape, with ones on a diagonal and zeros elsewhere."""

    diagonal: int
    to: DType

    reads_data = False

    def dtype(self, *inputs: Value) -> DType:
        return self.to

    def decompose(self, x: Value) -> Value:
        rows, columns = x.shape_of_rank(2)
        crossings = add(count_up(0, rows), clamp(self.diagonal, -FAR, FAR))
        return cast(binary("equal", unsqueeze(crossings, 1), count_up(0, columns)), self.to)


@frozen
class Hardmax(ShapePreserving):
    """Gives 1 at the first greatest element along an axis, and 0 elsewhere."""

    axis: int
    joins_later_axes: bool

    def decompose(self, x: Value) -> Value:
        axis = axis_of(self.axis, x.rank)
        if not x.size:
            return x
        stop = x.rank if self.joins_later_axes else axis + 1
        rows = reshape(x, [math.prod(sizes) for sizes in (x.shape[:axis], x.shape[axis:stop], x.shape[stop:])])
        places = reshape(count_up(0, rows.shape[1]), (-1, 1))
        is_greatest = binary("equal", apply(ArgTopK(1, 1, "max"), rows), places)
        return reshape(cast(is_greatest, x.dtype), x.shape)
