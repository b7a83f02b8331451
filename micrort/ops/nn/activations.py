"""Activations that are not simply one of the engine's functions."""

from __future__ import annotations

import math

from micrort.errors import UnsupportedError
from micrort.ir.dim import broadcast_to
from micrort.ir.dtypes import FLOAT32
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value
from micrort.ir.op import ShapePreserving
from micrort.ops.math.elementwise import binary, mul, unary, where
from micrort.ops.tensor.reshaping import reshape


@frozen
class Clip(ShapePreserving):
    """Clips to bounds that are inputs, and may be absent."""

    def decompose(self, x: Value, low: Value, high: Value) -> Value:
        if x.dtype == FLOAT32 and low.data is not None and high.data is not None:
            lowest = float(low.item()) if low else -math.inf
            highest = float(high.item()) if high else math.inf
            return unary("clip", x, lowest, highest)
        x = binary("max", x, reshape(low, ())) if low else x
        return binary("min", x, reshape(high, ())) if high else x


@frozen
class PRelu(ShapePreserving):
    """Multiplies each negative element by a slope, which is broadcast."""

    def decompose(self, x: Value, slope: Value) -> Value:
        if x.known_shape is not None and slope.known_shape is not None:
            broadcast_to(slope.shape, x.shape, "the slope")
        return binary("prelu", x, slope)


@frozen
class Selu(ShapePreserving):
    """An ELU with `alpha`, multiplied by `gamma`."""

    alpha: float
    gamma: float

    def decompose(self, x: Value) -> Value:
        return mul(unary("elu", x, self.alpha, 1.0), self.gamma)


@frozen
class ThresholdedRelu(ShapePreserving):
    """Keeps the elements above a threshold, and makes the others zero."""

    threshold: float

    def decompose(self, x: Value) -> Value:
        return where(binary("less", self.threshold, x), x, 0)


@frozen
class Dropout(ShapePreserving):
    """Passes its input on, once it is known not to be in training."""

    static_inputs = (1,)

    def decompose(self, x: Value, training: Value) -> Value:
        if training and training.item():
            raise UnsupportedError("training mode")
        return x
