"""Gathers and scatters. All are one pair of steps, told apart only by their strides."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from micrort.dtypes import FLOAT32, INT64, Array, is_floating, is_half
from micrort.errors import UnsupportedError
from micrort.graph import Node, constant
from micrort.limits import MAX_LIST
from micrort.lowering.builder import Builder, without_repeats
from micrort.lowering.steps import MAX_RANK
from micrort.lowering.views import View, row_major
from micrort.ops.base import Op, apply, compose
from micrort.ops.elementwise import binary, cast, div, sub
from micrort.ops.reading import Call, need_integers, need_numbers, need_same_type, reads
from micrort.ops.reduce import UFUNCS
from micrort.ops.reshaping import squeeze, unsqueeze
from micrort.ops.views import expand, narrow
from micrort.shapes import Shape, ShapeError, agree, axis_of, is_fixed, is_free


@dataclass(frozen=True)
class Addressing:
    """How each element of a result finds its place in the data.

    The indices end in an axis of coordinates, one for each of the data's axes from `first` on. Each axis of the
    result runs along an axis of the data, of the indices, or of both; None stands for neither.
    """

    first: int
    data_axes: tuple[int | None, ...]
    index_axes: tuple[int | None, ...]

    def shape(self, data: Node, indices: Node) -> Shape:
        pairs = zip(self.data_axes, self.index_axes)
        return tuple(indices.shape[i] if i is not None else data.shape[d or 0] for d, i in pairs)

    def check(self, data: Node, indices: Node) -> None:
        for d, i in zip(self.data_axes, self.index_axes):
            known = d is not None and i is not None and is_fixed(sizes := (indices.shape[i], data.shape[d]))
            if known and sizes[0] > sizes[1]:
                raise ShapeError(f"indices of shape {indices.shape[:-1]} reach outside data of shape {data.shape}")
        if indices.data is not None:
            self._coordinates(data.shape, without_repeats(indices.data), indices.shape[-1])

    def _coordinates(self, shape: Shape, indices: Array, depth: int) -> Array:
        extents = np.array([int(size) for size in shape[self.first : self.first + depth]], np.int64)
        if (outside := (indices < -extents) | (indices >= extents)).any():
            index = np.broadcast_to(indices, outside.shape)[outside][0]
            raise ShapeError(f"index {index} is out of range for shape {shape}")
        return indices

    def places(self, data: Array, indices: Array, shape: Shape) -> tuple[Array, ...]:
        """For NumPy: an index array for each axis of the data."""
        grid = np.indices(shape, sparse=True)
        along_indices = tuple(grid[axis] for axis, i in enumerate(self.index_axes) if i is not None)
        coordinates = np.moveaxis(self._coordinates(data.shape, indices, indices.shape[-1])[along_indices], -1, 0)
        places = {d: grid[axis] for axis, d in enumerate(self.data_axes) if d is not None}
        places.update(enumerate(coordinates, self.first))
        return tuple(np.broadcast_to(places[axis], shape) for axis in range(data.ndim))

    def operands(self, data: View, indices: View, shape: Shape, function: str) -> tuple[View, View, dict[str, Any]]:
        depth = indices.shape[-1]
        if depth > MAX_RANK:
            raise UnsupportedError(f"indices with more than {MAX_RANK} coordinates")

        def padded(values: Sequence[int]) -> list[int]:
            return [*values[self.first : self.first + depth], *[0] * (MAX_RANK - depth)]

        def spread(view: View, axes: Sequence[int | None]) -> View:
            return view.laid(shape, [0 if axis is None else view.strides[axis] for axis in axes])

        options = {"strides": padded(data.strides), "extents": padded(data.shape), "depth": depth}
        options |= {"index_stride": indices.strides[-1], "function": function}
        return spread(data, self.data_axes), spread(indices, self.index_axes), {"index": options}


@dataclass(frozen=True)
class Gather(Op):
    addressing: Addressing

    def shape(self, data: Node, indices: Node) -> Shape:
        self.addressing.check(data, indices)
        return self.addressing.shape(data, indices)

    def compute(self, data: Array, indices: Array) -> Any:
        return data[self.addressing.places(data, indices, self.shape(constant(data), constant(indices)))]

    def lower(self, b: Builder, y: Node, data: Node, indices: Node) -> None:
        source = b.view(data)
        x, where, options = self.addressing.operands(source, b.view(indices), y.shape, "identity")
        # An indexed axis of the result takes the place in memory of the axis that it indexes.
        spans = [source.strides[self.addressing.first if d is None else d] for d in self.addressing.data_axes]
        order = tuple(sorted(range(y.rank), key=lambda axis: -abs(spans[axis]) or -source.size))
        b.emit_walk("gather", [b.output(y, order), x, where], options)


@dataclass(frozen=True)
class Scatter(Op):
    addressing: Addressing
    function: str

    def shape(self, data: Node, indices: Node, updates: Node) -> Shape:
        self.addressing.check(data, indices)
        expected = self.addressing.shape(data, indices)
        for size, wanted in zip(updates.shape_of_rank(len(expected)), expected):
            agree(size, wanted, "the sizes of the updates and of what the indices name")
        return data.shape

    def compute(self, data: Array, indices: Array, updates: Array) -> Array:
        y, places = data.copy(), self.addressing.places(data, indices, updates.shape)
        if self.function == "identity":
            y[places] = updates
        else:
            UFUNCS[self.function].at(y, places, updates)
        return y

    def lower(self, b: Builder, y: Node, data: Node, indices: Node, updates: Node) -> None:
        result = b.output(y, row_major(y.rank))
        b.copy(result, b.view(data))
        target, where, options = self.addressing.operands(result, b.view(indices), updates.shape, self.function)
        b.emit_walk("scatter", [target, b.view(updates), where], options)


def by_elements(data: Node, indices: Node, axis: int) -> Addressing:
    if indices.rank != data.rank:
        raise ShapeError(f"indices of shape {indices.shape} don't address data of shape {data.shape}")
    axis = axis_of(axis, data.rank)
    return Addressing(axis, tuple(None if d == axis else d for d in range(data.rank)), row_major(data.rank))


def by_coordinates(data: Node, indices: Node, batch_axes: int) -> Addressing:
    if not 0 <= batch_axes < indices.rank or not 0 < indices.shape[-1] <= data.rank - batch_axes:
        raise ShapeError(f"indices of shape {indices.shape} don't address data of shape {data.shape}")
    for own, listed in zip(data.shape[:batch_axes], indices.shape):
        agree(own, listed, "the batches of the data and of the indices")
    listed, rest = indices.rank - 1, range(batch_axes + indices.shape[-1], data.rank)
    data_axes = (*range(batch_axes), *[None] * (listed - batch_axes), *rest)
    return Addressing(batch_axes, data_axes, (*range(listed), *[None] * len(rest)))


def gather(data: Node, indices: Node, axis: int) -> Node:
    """Constant indices that are evenly spaced need only a view."""
    axis = axis_of(axis, data.rank)
    listed = indices.data is not None and indices.rank <= 1 and 0 < indices.size <= MAX_LIST
    if listed and not is_free(size := data.shape[axis]):
        taken = [index + size if index < 0 else index for index in indices.ints()]
        step = taken[1] - taken[0] if len(taken) > 1 else 1
        if step and min(taken) >= 0 and max(taken) < size and all(b - a == step for a, b in pairwise(taken)):
            part = narrow(data, axis, taken[0], len(taken), step)
            return part if indices.rank else squeeze(part, axis)
    after = range(axis + 1, data.rank)
    data_axes = (*range(axis), *[None] * indices.rank, *after)
    index_axes = (*[None] * axis, *range(indices.rank), *[None] * len(after))
    return apply(Gather(Addressing(axis, data_axes, index_axes)), data, unsqueeze(indices, -1))


def gather_elements(data: Node, indices: Node, axis: int) -> Node:
    return apply(Gather(by_elements(data, indices, axis)), data, unsqueeze(indices, -1))


def gather_coordinates(data: Node, indices: Node, batch_axes: int) -> Node:
    return apply(Gather(by_coordinates(data, indices, batch_axes)), data, indices)


def scatter_elements(data: Node, indices: Node, updates: Node, axis: int, function: str = "identity") -> Node:
    return apply(Scatter(by_elements(data, indices, axis), function), data, unsqueeze(indices, -1), updates)


def scatter_coordinates(data: Node, indices: Node, updates: Node, function: str) -> Node:
    if indices.rank and indices.shape[-1] == 0:  # With no coordinates, each update addresses all of the data.
        firsts = expand(constant(0, INT64), (*indices.shape[:-1], 1))
        return squeeze(scatter_coordinates(unsqueeze(data, 0), firsts, updates, function), 0)
    return apply(Scatter(by_coordinates(data, indices, 0), function), data, indices, updates)


def scatter_mean(scatter: Callable[..., Node], data: Node, indices: Node, updates: Node) -> Node:
    """Of each element and its updates. Integers are summed in 64 bits, and rounded down."""
    wide = INT64 if not is_floating(data.dtype) else FLOAT32 if is_half(data.dtype) else data.dtype
    one = constant(1, wide)
    sums = scatter(cast(data, wide), indices, cast(updates, wide), function="add")
    counts = scatter(expand(one, data.shape), indices, expand(one, updates.shape), function="add")
    return cast(div(sub(sums, binary("mod", sums, counts)) if wide == INT64 else sums, counts), data.dtype)


@reads("Gather", "GatherElements")
def read_gather(call: Call, data: Node, indices: Node) -> Node:
    """An index out of range is an error."""
    need_integers(indices)
    function, axis = gather if call.operator == "Gather" else gather_elements, call.get("axis", 0)
    return compose(lambda data, indices: function(data, indices, axis), data, indices)


@reads("GatherND")
def read_gather_nd(call: Call, data: Node, indices: Node) -> Node:
    """An index out of range is an error. Up to six coordinates."""
    need_integers(indices)
    batch_axes = call.get("batch_dims", 0)
    return compose(lambda data, indices: gather_coordinates(data, indices, batch_axes), data, indices)


@reads("ScatterElements", "Scatter", "ScatterND")
def read_scatter(call: Call, data: Node, indices: Node, updates: Node) -> Node:
    """An index out of range is an error. Up to six coordinates."""
    need_integers(indices)
    need_same_type(data, updates)
    reduction = call.choice("reduction", "none", "add", "mul", "max", "min", "mean")
    scatter = (
        scatter_coordinates if call.operator == "ScatterND" else partial(scatter_elements, axis=call.get("axis", 0))
    )
    if reduction == "mean":
        need_numbers(data)
        return compose(partial(scatter_mean, scatter), data, indices, updates, keeps_shape=True)
    function = "identity" if reduction == "none" else reduction
    return compose(partial(scatter, function=function), data, indices, updates, keeps_shape=True)
