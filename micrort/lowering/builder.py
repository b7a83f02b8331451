"""Collects the steps of one plan, and knows where each node's tensor lives.

Layout is decided here, as the nodes go by. An operator asks for its result in the order that suits it, and
whatever doesn't care keeps the order of its input, so channels-last spreads from the convolutions.

A node may have a home: a part of a later Concat or Pad, or one of the caller's buffers. Its result is then
made there at once if the orders agree, and the later copy finds nothing to do.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from micrort.dtypes import FLOAT32, Array, DType
from micrort.graph import Node, Origin
from micrort.lowering.steps import ALIGNMENT, MAX_RANK, Band, Step
from micrort.lowering.views import Buffer, Order, View, dense_strides, row_major
from micrort.shapes import Shape, round_up


class Part(NamedTuple):
    """A place within a later node's result."""

    whole: Node
    corner: Shape


class Builder:
    def __init__(self, weights: Array) -> None:
        self.steps: list[Step] = []
        self.homes: dict[Node, View | Part] = {}
        self.tables: list[tuple[int, Array]] = []
        self.table_bytes = 0
        self.origins: tuple[Origin, ...] = ()
        self._views: dict[Node, View] = {}
        self._copies: dict[tuple[View, Order], View] = {}
        self._weights = weights
        self._weights_buffer = Buffer("weights", weights.nbytes)
        self._weights_address = weights.ctypes.data

    def view(self, node: Node) -> View:
        if node not in self._views:
            self._views[node] = self.constant(node.value)
        return self._views[node]

    def bind(self, node: Node, view: View) -> None:
        self._views[node] = view

    def output(self, node: Node, order: Order | None = None) -> View:
        """Room for a node's result, in the given order or else row-major."""
        order = row_major(node.rank) if order is None else order
        unplaced, outer = [], node  # Homes may nest thousands deep.
        while outer not in self._views:
            unplaced.append(outer)
            if not isinstance(home := self.homes.get(outer), Part):
                break
            outer = home.whole
        for part in reversed(unplaced):
            if isinstance(home := self.homes.get(part), Part):
                home = self._views[home.whole].box(home.corner, part.shape)
            fits = home is not None and home.follows(order)
            self._views[part] = home if home is not None and fits else self.temporary(part.shape, part.dtype, order)
        return self._views[node]

    def temporary(self, shape: Shape, dtype: DType = FLOAT32, order: Order | None = None) -> View:
        strides = dense_strides(shape, row_major(len(shape)) if order is None else order)
        return View(Buffer("arena", math.prod(shape) * dtype.itemsize), dtype, shape, strides)

    def constant(self, array: Array) -> View:
        """In the model's weights if it is there already, and otherwise in this plan's tables."""
        if array.base is not None and np.may_share_memory(array, self._weights):
            strides = tuple(stride // array.itemsize for stride in array.strides)
            offset = (array.ctypes.data - self._weights_address) // array.itemsize
            return View(self._weights_buffer, array.dtype, array.shape, strides, offset)
        stored = without_repeats(array)
        buffer = Buffer("tables", stored.nbytes, self.table_bytes)
        self.tables.append((self.table_bytes, stored))
        self.table_bytes += round_up(stored.nbytes, ALIGNMENT)
        strides = dense_strides(stored.shape, row_major(stored.ndim))
        return View(buffer, array.dtype, stored.shape, strides).expand(array.shape)

    def emit(self, kind: str, operands: list[View | None], options: dict[str, Any] | None = None, **more: Any) -> None:
        step = Step(kind, operands, options or {}, origins=self.origins, **more)
        if step.result.size:
            self.steps.append(step)

    def emit_walk(
        self, kind: str, operands: Sequence[View | None], options: dict[str, Any], *, line: bool = False, **more: Any
    ) -> None:
        """A step whose operands have the same axes, to be walked in the order of the first one's memory.

        A line step keeps its last axis for itself. Beyond the engine's rank, there is a step for each outer index.
        """
        y = operands[0]
        assert y is not None
        last = y.rank - 1 if line else y.rank
        guide = operands[1] if line else y
        assert guide is not None
        axes = [axis for axis in guide.order if axis < last and (y.shape[axis] != 1 or axis == 0)]
        axes += range(last, y.rank)
        if axes != list(range(y.rank)):
            operands = [view and view.transpose(axes) for view in operands]
        if len(axes) <= MAX_RANK:
            self.emit(kind, list(operands), options, **more)
            return
        more.pop("band", None)
        shortest = min(range(len(axes) - 1), key=lambda axis: y.shape[axes[axis]])
        for index in range(y.shape[axes[shortest]]):
            self.emit_walk(kind, [view and view.at(shortest, index) for view in operands], options, line=line, **more)

    def copy(self, y: View, x: View, method: str = "") -> None:
        x = x.expand(y.shape)
        in_place = x.buffer is y.buffer and x.offset == y.offset
        if not (in_place and all(a == b or size == 1 for a, b, size in zip(x.strides, y.strides, y.shape))):
            self.emit_walk("copy", [y, x], {}, band=Band(), method=method)

    def fill(self, y: View, value: float) -> None:
        self.copy(y, self.constant(np.array(value, y.dtype)), "fill")

    def rearranged(self, x: View, order: Order | None = None) -> View:
        """A dense copy in that order, made once however often it is asked for."""
        order = row_major(x.rank) if order is None else order
        if (x, order) not in self._copies:
            self._copies[x, order] = self.temporary(x.shape, x.dtype, order)
            self.copy(self._copies[x, order], x, "layout")
        return self._copies[x, order]

    def dense_along(self, x: View, axis: int) -> View:
        """`x`, or a copy in which this axis is innermost."""
        if x.is_dense_along(axis):
            return x.laid(x.shape, (*x.strides[:axis], 1, *x.strides[axis + 1 :]))
        return self.rearranged(x, (*(other for other in range(x.rank) if other != axis), axis))

    def reshaped(self, x: View, shape: Shape) -> View:
        return x.reshape(shape) or self.rearranged(x).reshaped(shape)


def without_repeats(array: Array) -> Array:
    """One element along each axis that is broadcast."""
    if 0 not in array.strides:
        return array
    return np.asarray(array[tuple(slice(0, 1) if stride == 0 else slice(None) for stride in array.strides)])
