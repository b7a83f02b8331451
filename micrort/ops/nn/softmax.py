"""Softmax and its logarithm."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from micrort.ir.dim import Shape, axis_of, is_one
from micrort.ir.dtypes import Array, widened
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value
from micrort.ir.op import Op, ShapePreserving, apply
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.steps import SoftmaxStep
from micrort.ops.lowering.views import order_for
from micrort.ops.tensor.reshaping import Flatten, reshape


@frozen
class Softmax(Op):
    """Softmax along one axis, or its logarithm."""

    axis: int
    logarithm: bool

    keeps_axes = True

    def infer(self, x: Value) -> Shape:
        axis_of(self.axis, x.rank)
        return x.shape

    def compute(self, x: Array) -> Any:
        shifted = widened(x) - widened(x).max(self.axis, keepdims=True, initial=-np.inf)
        logarithms = shifted - np.log(np.exp(shifted).sum(self.axis, keepdims=True))
        return logarithms if self.logarithm else np.exp(logarithms)

    def lower(self, b: Builder, y: Value, x: Value) -> None:
        source = b.view(x)
        target = b.output(y, order_for(y.shape, [source]))
        function = "log" if self.logarithm else "identity"
        b.emit_along(self.axis % x.rank, SoftmaxStep(y=target, x=source, function=function))


@frozen
class FlatSoftmax(ShapePreserving):
    """Softmax over all the axes from one on."""

    axis: int
    logarithm: bool

    def decompose(self, x: Value) -> Value:
        axis = axis_of(self.axis, x.rank)
        if axis == x.rank - 1 or is_one(math.prod(x.shape[axis + 1 :])):
            return apply(Softmax(axis, self.logarithm), x)
        return reshape(apply(Softmax(1, self.logarithm), apply(Flatten(axis), x)), x.shape)
