"""Collects the steps of one plan, and knows where each value lives.

Layout is decided here, as the nodes go by. An operator asks for its result in the order that suits it, and
whatever doesn't care keeps the order of its input, so channels-last spreads from the convolutions.

A value may have an alias: a part of a later Concat or Pad, or one of the caller's buffers. It is then made there at
once if the orders agree, and the later copy finds nothing to do.
"""

from __future__ import annotations

import math
from operator import methodcaller

import numpy as np

from micrort.engine import MAX_STEP_RANK
from micrort.errors import Origin, UnsupportedError
from micrort.host.tuples import NamedTuple
from micrort.ir.dim import Shape, generic, is_one, is_same, is_surely_positive
from micrort.ir.dtypes import FLOAT32, FLOAT64, INT64, Array, DType
from micrort.ir.graph import Value
from micrort.ops.lowering.steps import Activation, AxisStep, Band, CopyStep, Float64MapStep, Instruction, Step
from micrort.ops.lowering.tables import Tables
from micrort.ops.lowering.views import Buffer, Order, View, dense_strides, row_major, without_repeats

# The steps that take float64.
FLOAT64_KINDS = ("copy", "float64_map", "scan", "top_k", "sort", "gather", "scatter", "fft", "random")


class Part(NamedTuple):
    """A place within a later value."""

    whole: Value
    corner: Shape


class Builder:
    """Takes the steps that operators emit, and gives them views of their operands."""

    def __init__(self, weights: Array) -> None:
        self.steps: list[Step] = []
        self.aliases: dict[Value, View | Part] = {}
        self.tables = Tables()
        self.origins: tuple[Origin, ...] = ()  # of the node that is being lowered
        self._views: dict[Value, View] = {}
        self._copies: dict[tuple[View, Order], View] = {}
        self._weights = weights
        self._weights_buffer = Buffer("weights", weights.nbytes)
        self._weights_address = weights.ctypes.data

    def view(self, value: Value) -> View:
        """Return where a value lives. It has been made already, or is a constant."""
        if value not in self._views:
            self._views[value] = self.constant(value.array) if value.symbolic is None else self._sizes(value)
        return self._views[value]

    def _sizes(self, value: Value) -> View:
        """Put a tensor of sizes in the tables. A template has no blanks for float64, so a step converts those."""
        if value.dtype != FLOAT64:
            return self.tables.add(value.elements, value.dtype)
        whole, y = self.tables.add(value.elements, INT64), self.temporary(value.shape, FLOAT64)
        self.emit_walk(Float64MapStep(y=y, x=whole, program=[Instruction(Activation(), [1])]))
        return y

    def bind(self, value: Value, view: View) -> None:
        """Say where a value lives, without a step that makes it."""
        self._views[value] = view

    def output(self, value: Value, order: Order | None = None) -> View:
        """Find room for a node's result, in the given order or else row-major."""
        order = row_major(value.rank) if order is None else order
        unplaced, outer = [], value  # Aliases may nest thousands deep.
        while outer not in self._views:
            unplaced.append(outer)
            if not isinstance(alias := self.aliases.get(outer), Part):
                break
            outer = alias.whole
        for part in reversed(unplaced):
            if isinstance(alias := self.aliases.get(part), Part):
                alias = self._views[alias.whole].box(alias.corner, part.shape)
            if alias is None or not alias.follows(order):
                alias = self.temporary(part.shape, part.dtype, order)
            self._views[part] = alias
        return self._views[value]

    def callers_order(self, value: Value) -> Order | None:
        """Return the order in which a value must end up, if it is an output of the plan."""
        alias = self.aliases.get(value)
        return alias.order if isinstance(alias, View) else None

    def temporary(self, shape: Shape, dtype: DType = FLOAT32, order: Order | None = None) -> View:
        """Make a dense buffer in the arena, in the given order or else row-major."""
        strides = dense_strides(shape, row_major(len(shape)) if order is None else order)
        return View(Buffer("arena", math.prod(shape) * dtype.itemsize), dtype, shape, strides)

    def constant(self, array: Array) -> View:
        """View an array in the model's weights if it is there already, and otherwise put it in this plan's tables."""
        if array.base is not None and np.may_share_memory(array, self._weights):
            strides = tuple(stride // array.itemsize for stride in array.strides)
            offset = (array.ctypes.data - self._weights_address) // array.itemsize
            return View(self._weights_buffer, array.dtype, array.shape, strides, offset)
        return self.tables.add(without_repeats(array), array.dtype).expand(array.shape)

    def emit(self, step: Step) -> None:
        """Add a step, unless it has nothing to make. One that has nothing for only some sizes can't join a chain."""
        if any(is_same(size, 0) for size in step.y.shape):
            return
        if step.kind not in FLOAT64_KINDS and any(view.dtype == FLOAT64 for view in step.operands.values()):
            raise UnsupportedError("type float64")
        if not all(map(is_surely_positive, step.y.shape)):
            step.band = None
        step.origins = self.origins
        self.steps.append(step)

    def emit_walk(self, step: Step) -> None:
        """Add a step whose operands have the same axes, so that it walks them in the order of memory.

        An axis step keeps its last axis for itself. Beyond the engine's rank, there is a step for each outer index.
        """
        y = step.y
        guide, walked = (step.x, y.rank - 1) if isinstance(step, AxisStep) else (y, y.rank)
        axes = [axis for axis in guide.order if axis < walked and (axis == 0 or not is_one(y.shape[axis]))]
        axes += range(walked, y.rank)
        if axes != list(range(y.rank)):
            step = step.with_views(methodcaller("transpose", axes))
        if len(axes) <= MAX_STEP_RANK:
            self.emit(step)
            return
        step.band = None
        shortest = min(range(len(axes) - 1), key=lambda axis: generic(step.y.shape[axis]))
        for index in range(step.y.shape[shortest]):
            self.emit_walk(step.with_views(methodcaller("at", shortest, index)))

    def emit_along(self, axis: int, step: AxisStep) -> None:
        """Add a step that works along this axis of its operands."""
        self.emit_walk(step if axis == step.y.rank - 1 else step.with_views(methodcaller("move_last", axis)))

    def copy(self, y: View, x: View, method: str = "") -> None:
        """Copy `x`, broadcast, to `y`, unless it lies there already. `method` says why, for profiles."""
        x = x.expand(y.shape)
        if not (x.buffer is y.buffer and x.lies_on(y)):
            self.emit_walk(CopyStep(y=y, x=x, band=Band(), method=method))

    def fill(self, y: View, number: float) -> None:
        self.copy(y, self.constant(np.array(number, y.dtype)), "fill")

    def rearranged(self, x: View, order: Order | None = None) -> View:
        """Return a dense copy in that order, which is made once however often it is asked for."""
        order = row_major(x.rank) if order is None else order
        if (x, order) not in self._copies:
            self._copies[x, order] = self.temporary(x.shape, x.dtype, order)
            self.copy(self._copies[x, order], x, "layout")
        return self._copies[x, order]

    def dense_along(self, x: View, axis: int) -> View:
        """Return `x`, or a copy in which this axis is innermost."""
        if x.is_dense_along(axis):
            return x.laid(x.shape, (*x.strides[:axis], 1, *x.strides[axis + 1 :]))
        return self.rearranged(x, (*(other for other in range(x.rank) if other != axis), axis))

    def optional(self, value: Value, dense_axis: int) -> View | None:
        """Return the view of an optional input, dense along an axis, or None if it is absent."""
        return self.dense_along(self.view(value), dense_axis) if value else None

    def reshaped(self, x: View, shape: Shape) -> View:
        """Return `x` in another shape, copied if no strides can give that."""
        return x.reshape(shape) or self.rearranged(x).reshaped(shape)
