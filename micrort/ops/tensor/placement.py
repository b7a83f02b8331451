"""Operators that put elements in places which follow from lengths, offsets or a window."""

from __future__ import annotations

import math

from micrort.ir.dim import Shape, ShapeError, Undecided, agree, axes_of, axis_of, free, is_fixed, minimum
from micrort.ir.dtypes import BOOL, INT64
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value, constant
from micrort.ir.limits import MAX_RANK
from micrort.ir.op import Composite, ShapePreserving, apply
from micrort.ir.window import WindowOptions
from micrort.ops.math.elementwise import add, binary, cast, mul, sub, where
from micrort.ops.tensor.axes import along_axis, places_along, without_wrapping
from micrort.ops.tensor.constants import count_up
from micrort.ops.tensor.indexing import Addressing, Gather, Scatter
from micrort.ops.tensor.pad import pad
from micrort.ops.tensor.reshaping import reshape, unsqueeze
from micrort.ops.tensor.views import expand, slice_axis


def by_sample(rank: int, batch_axis: int, axis: int) -> Addressing:
    """Address slices across an axis, by a matrix of indices that has the batch and that axis in their own order."""
    listed = sorted((batch_axis, axis))
    data_axes = tuple(None if own == axis else own for own in range(rank))
    return Addressing(axis, data_axes, tuple(listed.index(own) if own in listed else None for own in range(rank)))


def gather_by_sample(data: Value, indices: Value, axis: int, batch_axis: int = 0) -> Value:
    """Take slices across an axis, with a list of indices for each sample."""
    return apply(Gather(by_sample(data.rank, batch_axis, axis)), data, unsqueeze(indices, -1))


@frozen
class ReverseSequence(ShapePreserving):
    """Reverses the first so many times of each sample. The first two axes are the time and the batch."""

    batch_axis: int

    def decompose(self, x: Value, lengths: Value) -> Value:
        if x.rank < 2:
            raise ShapeError(f"shape {x.shape} lacks a batch or a time")
        if not is_fixed((*x.shape[:2], *lengths.shape)):
            raise Undecided
        agree(lengths.shape_of_rank(1)[0], x.shape[self.batch_axis], "the numbers of lengths and of sequences")
        time_axis = 1 - self.batch_axis
        times = along_axis(places_along(x, time_axis), time_axis, 2)
        lengths = unsqueeze(cast(lengths, INT64), time_axis)
        # A length that is negative or too long gives an index out of range, which the gather refuses.
        is_kept = mul(binary("less_equal", 0, lengths), binary("less_equal", lengths, times))
        sources = where(is_kept, times, sub(sub(lengths, 1), times))
        return gather_by_sample(x, without_wrapping(sources), time_axis, self.batch_axis)


@frozen
class TensorScatter(ShapePreserving):
    """Writes an update into a cache along an axis, from a place that each sample has of its own."""

    axis: int
    is_circular: bool

    def decompose(self, cache: Value, update: Value, starts: Value) -> Value:
        axis = axis_of(self.axis, cache.rank)
        if axis == 0:
            raise ShapeError("the axis of the sequence cannot be that of the batch")
        if not is_fixed((*cache.shape, *starts.shape)):
            raise Undecided
        capacity, count = cache.shape[axis], update.shape_of_rank(cache.rank)[axis]
        if count > capacity:
            raise ShapeError(f"an update of shape {update.shape} does not fit in a cache of shape {cache.shape}")
        starts = cast(starts, INT64) if starts else expand(constant(0, INT64), cache.shape[:1])
        agree(starts.shape_of_rank(1)[0], cache.shape[0], "the numbers of write indices and of samples")
        places = add(unsqueeze(starts, 1), count_up(0, count))
        places = binary("mod", places, capacity) if self.is_circular else without_wrapping(places)
        return apply(Scatter(by_sample(cache.rank, 0, axis), "identity"), cache, unsqueeze(places, -1), update)


@frozen
class CenterCropPad(Composite):
    """Crops some axes, or pads them with zeros, to the sizes that its second input lists. The middle stays in place."""

    axes: tuple[int, ...]  # all of them, if it is empty

    keeps_axes = True
    static_inputs = (1,)

    def infer(self, x: Value, sizes: Value) -> Shape:
        wanted = self._wanted(x, sizes.ints() if sizes.is_known else [free() for _ in range(sizes.size)])
        return tuple(wanted.get(axis, size) for axis, size in enumerate(x.shape))

    def decompose(self, x: Value, sizes: Value) -> Value:
        if not is_fixed(x.shape):
            raise Undecided
        pads = [(0, 0)] * x.rank
        for axis, wanted in self._wanted(x, sizes.ints()).items():
            if wanted < 0:
                raise ShapeError(f"{sizes.ints()} is not a shape")
            kept = minimum(x.shape[axis], wanted)
            x = slice_axis(x, axis, (x.shape[axis] - kept) // 2, kept)
            before = (wanted - kept) // 2
            pads[axis] = before, wanted - kept - before
        return pad(x, pads)

    def _wanted(self, x: Value, sizes: list[int]) -> dict[int, int]:
        axes = axes_of(self.axes or range(x.rank), x.rank)
        if len(sizes) != len(axes):
            raise ShapeError(f"{len(sizes)} sizes for {len(axes)} axes")
        return dict(zip(axes, sizes))


@frozen
class Col2Im(Composite):
    """Adds the columns of [batch, channels · block, windows] into an image, each where its window lies."""

    window: WindowOptions

    static_inputs = (1, 2)

    def infer(self, x: Value, image: Value, block: Value) -> Shape:
        batch, rows, _ = x.shape_of_rank(3)
        channels = rows // math.prod(self.window.for_kernel(block.ints(), MAX_RANK).kernel)
        return batch, channels, *(image.ints() if image.is_known else [free() for _ in range(block.size)])

    def decompose(self, x: Value, image: Value, block: Value) -> Value:
        window, sizes = self.window.for_kernel(block.ints(), MAX_RANK), image.ints()
        if len(sizes) != window.rank or any(size < 0 for size in sizes):
            raise ShapeError(f"{sizes} is not the shape of an image with blocks of {list(window.kernel)}")
        batch, rows, columns = x.shape_of_rank(3)
        counts, taps = window.output(sizes), math.prod(window.kernel)
        if rows % taps or columns != math.prod(counts):
            raise ShapeError(f"shape {x.shape} does not hold {math.prod(counts)} blocks of {list(window.kernel)}")
        pads = window.pads(sizes)
        padded = [size + before + after for size, (before, after) in zip(sizes, pads)]
        offsets, corners = _grid(window.kernel, window.dilations, padded), _grid(counts, window.strides, padded)
        places = reshape(add(unsqueeze(offsets, 1), corners), (taps * columns, 1))

        planes = (batch, rows // taps)
        zeros = expand(constant(0, x.dtype), (*planes, math.prod(padded)))
        scatter = Scatter(Addressing(2, (0, 1, None), (None, None, 0)), "max" if x.dtype == BOOL else "add")
        y = reshape(apply(scatter, zeros, places, reshape(x, (*planes, taps * columns))), (*planes, *padded))
        for axis, (size, (before, _)) in enumerate(zip(sizes, pads), 2):
            y = slice_axis(y, axis, before, size)
        return y


def _grid(counts: Shape, steps: Shape, sizes: list[int]) -> Value:
    """List where the points of a grid lie in a flattened image of these sizes."""
    places = constant([0], INT64)
    for count, step, size in zip(counts, steps, sizes):
        places = reshape(add(unsqueeze(mul(places, size), 1), mul(count_up(0, count), step)), [-1])
    return places
