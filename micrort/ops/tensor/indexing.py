"""Gathers and scatters. All are one pair of steps, told apart only by their strides."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np

from micrort.engine import MAX_STEP_RANK
from micrort.errors import UnsupportedError
from micrort.ir.dim import (
    Shape,
    ShapeError,
    Undecided,
    agree,
    axis_of,
    generic,
    is_fixed,
    is_free,
    is_same,
    is_symbolic,
)
from micrort.ir.dtypes import INT64, Array, is_floating
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value, constant
from micrort.ir.limits import MAX_LIST
from micrort.ir.op import Composite, Op, ShapePreserving, apply
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.steps import GatherStep, Indexing, ScatterStep
from micrort.ops.lowering.views import View, row_major, without_repeats
from micrort.ops.math.elementwise import binary, cast, div, sub
from micrort.ops.math.reduce import UFUNCS
from micrort.ops.tensor.reshaping import squeeze, unsqueeze
from micrort.ops.tensor.views import expand, slice_axis


@frozen
class Addressing:
    """How each element of a result finds its place in the data.

    The indices end in an axis of coordinates, one for each of the data's axes from `first` on. Each axis of the
    result runs along an axis of the data, of the indices, or of both; None stands for neither.
    """

    first: int
    data_axes: tuple[int | None, ...]
    index_axes: tuple[int | None, ...]

    def shape(self, data: Value, indices: Value) -> Shape:
        """Return the shape of what the indices address."""
        pairs = zip(self.data_axes, self.index_axes)
        return tuple(indices.shape[i] if i is not None else data.shape[d or 0] for d, i in pairs)

    def check(self, data: Value, indices: Value) -> None:
        """Check, as far as is known, that the indices stay inside the data."""
        for d, i in zip(self.data_axes, self.index_axes):
            if d is None or i is None:
                continue
            listed, available = indices.shape[i], data.shape[d]
            if is_fixed((listed, available)) and listed > available:
                raise ShapeError(f"indices of shape {indices.shape[:-1]} reach outside data of shape {data.shape}")
        if indices.data is not None:
            with suppress(Undecided):
                self._coordinates(data.shape, without_repeats(indices.data), indices.shape[-1])
        elif indices.symbolic is not None and is_fixed(data.shape):
            for place, index in np.ndenumerate(indices.symbolic):
                if not -(extent := data.shape[self.first + place[-1]]) <= index < extent:
                    raise ShapeError(f"index {index} is out of range for shape {data.shape}")

    def _coordinates(self, shape: Shape, indices: Array, depth: int) -> Array:
        """Return the indices, having checked each against the extent of its axis."""
        extents = shape[self.first : self.first + depth]
        if not is_fixed(extents):
            raise Undecided
        for column, extent in zip(np.moveaxis(np.broadcast_to(indices, (*indices.shape[:-1], depth)), -1, 0), extents):
            for index in (int(column.min()), int(column.max())) if column.size else ():
                if not -extent <= index < extent:
                    raise ShapeError(f"index {index} is out of range for shape {shape}")
        return indices

    def places(self, data: Array, indices: Array, shape: Shape) -> tuple[Array, ...]:
        """Return a NumPy index array for each axis of the data."""
        grid = np.indices(shape, sparse=True)
        along_indices = tuple(grid[axis] for axis, i in enumerate(self.index_axes) if i is not None)
        coordinates = np.moveaxis(self._coordinates(data.shape, indices, indices.shape[-1])[along_indices], -1, 0)
        places = {d: grid[axis] for axis, d in enumerate(self.data_axes) if d is not None}
        places.update(enumerate(coordinates, self.first))
        return tuple(np.broadcast_to(places[axis], shape) for axis in range(data.ndim))

    def operands(self, data: View, indices: View, shape: Shape) -> tuple[View, View, Indexing]:
        """View the data and the indices along the axes of the result, and say how coordinates move the former."""
        depth = indices.shape[-1]
        if depth > MAX_STEP_RANK:
            raise UnsupportedError(f"indices with more than {MAX_STEP_RANK} coordinates")

        def spread(view: View, axes: Sequence[int | None]) -> View:
            return view.laid(shape, [0 if axis is None else view.strides[axis] for axis in axes])

        indexed = slice(self.first, self.first + depth)
        indexing = Indexing(data.strides[indexed], data.shape[indexed], indices.strides[-1])
        return spread(data, self.data_axes), spread(indices, self.index_axes), indexing


@frozen
class Gather(Op):
    """Reads the elements that the indices address."""

    addressing: Addressing

    def axes_from(self, position: int, source: Value) -> Sequence[int | None]:
        return self.addressing.index_axes if position else self.addressing.data_axes

    def infer(self, data: Value, indices: Value) -> Shape:
        self.addressing.check(data, indices)
        return self.addressing.shape(data, indices)

    def compute(self, data: Array, indices: Array) -> Any:
        return data[self.addressing.places(data, indices, self.infer(constant(data), constant(indices)))]

    def compute_sizes(self, data: Array, indices: Array) -> Any:
        if indices.dtype == object:
            raise Undecided
        return self.compute(data, indices)

    def lower(self, b: Builder, y: Value, data: Value, indices: Value) -> None:
        source = b.view(data)
        x, places, indexing = self.addressing.operands(source, b.view(indices), y.shape)
        # An indexed axis of the result takes the place in memory of the axis that it indexes.
        spans = [source.strides[self.addressing.first if d is None else d] for d in self.addressing.data_axes]
        spans = [abs(generic(span)) or generic(source.size) for span in spans]  # A broadcast axis goes outermost.
        order = tuple(sorted(range(y.rank), key=lambda axis: -spans[axis]))
        b.emit_walk(GatherStep(y=b.output(y, order), x=x, indices=places, indexing=indexing))


@frozen
class Scatter(Op):
    """Copies the data, and combines updates with the elements that the indices address."""

    addressing: Addressing
    function: str

    def infer(self, data: Value, indices: Value, updates: Value) -> Shape:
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

    def compute_sizes(self, data: Array, indices: Array, updates: Array) -> Array:
        if indices.dtype == object or self.function != "identity":
            raise Undecided
        return self.compute(data.astype(object), indices, updates)

    def lower(self, b: Builder, y: Value, data: Value, indices: Value, updates: Value) -> None:
        result = b.output(y, row_major(y.rank))
        b.copy(result, b.view(data))
        target, places, indexing = self.addressing.operands(result, b.view(indices), updates.shape)
        b.emit_walk(ScatterStep(y=target, x=b.view(updates), indices=places, indexing=indexing, function=self.function))


def by_elements(data: Value, indices: Value, axis: int) -> Addressing:
    """Address an element for each index, which replaces its own coordinate along one axis."""
    if indices.rank != data.rank:
        raise ShapeError(f"indices of shape {indices.shape} don't address data of shape {data.shape}")
    axis = axis_of(axis, data.rank)
    return Addressing(axis, tuple(None if d == axis else d for d in range(data.rank)), row_major(data.rank))


def by_coordinates(data: Value, indices: Value, batch_axes: int) -> Addressing:
    """Address a slice for each row of coordinates, within the leading axes that both tensors share."""
    if not 0 <= batch_axes < indices.rank or not 0 < indices.shape[-1] <= data.rank - batch_axes:
        raise ShapeError(f"indices of shape {indices.shape} don't address data of shape {data.shape}")
    for own, listed in zip(data.shape[:batch_axes], indices.shape):
        agree(own, listed, "the batches of the data and of the indices")
    listed, rest = indices.rank - 1, range(batch_axes + indices.shape[-1], data.rank)
    data_axes = (*range(batch_axes), *[None] * (listed - batch_axes), *rest)
    return Addressing(batch_axes, data_axes, (*range(listed), *[None] * len(rest)))


def gather(data: Value, indices: Value, axis: int) -> Value:
    """Gather along one axis. Constant indices that are evenly spaced need only a view."""
    axis = axis_of(axis, data.rank)
    listed = indices.data is not None and indices.rank <= 1 and 0 < indices.size <= MAX_LIST
    if listed and not is_free(size := data.shape[axis]):
        taken = [index + size if index < 0 else index for index in indices.ints()]
        step = taken[1] - taken[0] if len(taken) > 1 else 1
        is_even = not is_symbolic(step) and step and all(is_same(b - a, step) for a, b in pairwise(taken))
        if is_even and all(0 <= index < size for index in (taken[0], taken[-1])):
            part = slice_axis(data, axis, taken[0], len(taken), step)
            return part if indices.rank else squeeze(part, axis)
    after = range(axis + 1, data.rank)
    data_axes = (*range(axis), *[None] * indices.rank, *after)
    index_axes = (*[None] * axis, *range(indices.rank), *[None] * len(after))
    return apply(Gather(Addressing(axis, data_axes, index_axes)), data, unsqueeze(indices, -1))


def gather_elements(data: Value, indices: Value, axis: int) -> Value:
    return apply(Gather(by_elements(data, indices, axis)), data, unsqueeze(indices, -1))


def gather_coordinates(data: Value, indices: Value, batch_axes: int) -> Value:
    return apply(Gather(by_coordinates(data, indices, batch_axes)), data, indices)


def scatter_elements(data: Value, indices: Value, updates: Value, axis: int, function: str = "identity") -> Value:
    return apply(Scatter(by_elements(data, indices, axis), function), data, unsqueeze(indices, -1), updates)


def scatter_coordinates(data: Value, indices: Value, updates: Value, function: str) -> Value:
    if indices.rank and indices.shape[-1] == 0:  # With no coordinates, each update addresses all of the data.
        firsts = expand(constant(0, INT64), (*indices.shape[:-1], 1))
        return squeeze(scatter_coordinates(unsqueeze(data, 0), firsts, updates, function), 0)
    return apply(Scatter(by_coordinates(data, indices, 0), function), data, indices, updates)


@frozen
class GatherAlongAxis(Composite):
    """Takes a whole slice across one axis for each index."""

    axis: int

    def decompose(self, data: Value, indices: Value) -> Value:
        return gather(data, indices, self.axis)


@frozen
class GatherElements(Composite):
    """Takes one element for each index, along one axis."""

    axis: int

    def decompose(self, data: Value, indices: Value) -> Value:
        return gather_elements(data, indices, self.axis)


@frozen
class GatherCoordinates(Composite):
    """Takes a slice for each row of coordinates."""

    batch_axes: int

    def decompose(self, data: Value, indices: Value) -> Value:
        return gather_coordinates(data, indices, self.batch_axes)


@frozen
class ScatterUpdates(ShapePreserving):
    """A scatter by elements along an axis or, without one, by coordinates. Its function may also be "mean"."""

    axis: int | None
    function: str

    def decompose(self, data: Value, indices: Value, updates: Value) -> Value:
        if self.function == "mean":
            return self._mean(data, indices, updates)
        return self._scatter(data, indices, updates, self.function)

    def _scatter(self, data: Value, indices: Value, updates: Value, function: str) -> Value:
        if self.axis is None:
            return scatter_coordinates(data, indices, updates, function)
        return scatter_elements(data, indices, updates, self.axis, function)

    def _mean(self, data: Value, indices: Value, updates: Value) -> Value:
        """Average each element with its updates. Integers are summed in 64 bits, and rounded down."""
        wide = data.dtype if is_floating(data.dtype) else INT64
        one = constant(1, wide)
        sums = self._scatter(cast(data, wide), indices, cast(updates, wide), "add")
        counts = self._scatter(expand(one, data.shape), indices, expand(one, updates.shape), "add")
        if wide == INT64:
            sums = sub(sums, binary("mod", sums, counts))
        return cast(div(sums, counts), data.dtype)
