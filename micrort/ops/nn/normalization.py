"""The normalisations. Only LayerNorm has a step of its own."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from micrort.ir.dim import Shape, ShapeError, Undecided, agree, axis_of, broadcast_to, is_fixed, is_free
from micrort.ir.dtypes import Array, DType, widened
from micrort.ir.frozen import frozen
from micrort.ir.graph import ABSENT, Value, constant
from micrort.ir.op import Composite, Op, ShapePreserving, apply
from micrort.ir.window import Window
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.steps import LayerNormStep
from micrort.ops.math.elementwise import add, binary, div, mul, sub, unary, where
from micrort.ops.math.reduce import Reduce, p_norm, reduce_over
from micrort.ops.nn.pool import pool
from micrort.ops.tensor.reshaping import reshape, unsqueeze
from micrort.ops.tensor.views import expand, transpose


@frozen
class LayerNorm(Op):
    """Normalises along the last axis. Without centering, it is RMS normalisation."""

    epsilon: float
    centered: bool = True

    keeps_axes = True

    def infer(self, x: Value, scale: Value, bias: Value) -> Shape:
        axis_of(-1, x.rank)
        broadcast_to(scale.shape, x.shape, "the scale")
        broadcast_to(bias.shape, x.shape, "the bias")
        return x.shape

    def compute(self, x: Array, scale: Array, bias: Array | None) -> Any:
        deviation = widened(x) - (widened(x).mean(-1, keepdims=True) if self.centered else 0)
        y = deviation / np.sqrt((deviation**2).mean(-1, keepdims=True) + self.epsilon) * widened(scale)
        return y if bias is None else y + widened(bias)

    def lower(self, b: Builder, y: Value, *inputs: Value) -> None:
        last = y.rank - 1
        views = [b.view(value) for value in inputs if value]
        views = [view.expand((*view.shape[:-1], y.shape[-1])) for view in views]
        views = [b.dense_along(view, view.rank - 1).expand(y.shape) for view in views]
        order = (*(axis for axis in views[0].order if axis != last), last)
        target = b.dense_along(b.output(y, order), last)
        x, scale, *bias = views
        step = LayerNormStep(
            y=target,
            x=x,
            scale=scale,
            bias=bias[0] if bias else None,
            function="sub" if self.centered else "identity",
            epsilon=self.epsilon,
        )
        b.emit_walk(step)


class Normalization(ShapePreserving):
    """A normalisation that is spelled in other operators, but only after the passes have seen it whole."""

    stays_whole = True


@frozen
class AnyLayerNorm(Normalization):
    """Normalises over all the axes from one on."""

    axis: int
    along_last: LayerNorm

    def decompose(self, x: Value, scale: Value, bias: Value) -> Value:
        axis = axis_of(self.axis, x.rank)
        if axis == x.rank - 1:
            return apply(self.along_last, x, scale, bias)
        self.along_last.infer(x, scale, bias)  # which checks the shapes while they are still the model's

        def merged(value: Value) -> Value:
            value = expand(value, x.shape[axis:])
            return reshape(value, (*value.shape[: axis - x.rank], math.prod(x.shape[axis:])))

        return reshape(apply(self.along_last, merged(x), merged(scale), bias and merged(bias)), x.shape)


@frozen
class Moments(Composite):
    """The mean, and the inverse of the standard deviation, over all the axes from one on."""

    axis: int
    epsilon: float

    def dtypes(self, *inputs: Value) -> Sequence[DType]:
        return [inputs[0].dtype] * 2

    def decompose(self, x: Value) -> Sequence[Value]:
        return moments(x, range(axis_of(self.axis, x.rank), x.rank), self.epsilon)


@frozen
class BatchNorm(Normalization):
    """Normalises by given statistics: one for each channel or, if it is not `spatial`, perhaps for each element."""

    epsilon: float
    spatial: bool

    def decompose(self, x: Value, scale: Value, bias: Value, mean: Value, variance: Value) -> Value:
        for value in (bias, mean, variance):
            if is_fixed(value.known_shape) and is_fixed(scale.known_shape) and value.shape != scale.shape:
                raise ShapeError(f"its parameters differ in shape: {scale.shape} and {value.shape}")
        factor = div(scale, unary("sqrt", add(variance, self.epsilon)))
        shift = sub(bias, mul(mean, factor))
        if self.spatial or scale.rank <= 1:
            factor, shift = by_channel(factor, x), by_channel(shift, x)
        elif not is_fixed(x.known_shape):
            raise Undecided
        else:
            broadcast_to(factor.shape, x.shape, "its parameters")
        return add(mul(x, factor), shift)


@frozen
class InstanceNorm(Normalization):
    """Normalises each channel of each sample."""

    epsilon: float

    def decompose(self, x: Value, scale: Value, bias: Value) -> Value:
        return standardized(x, self.epsilon, by_channel(scale, x), by_channel(bias, x))


@frozen
class GroupNorm(Normalization):
    """Normalises each group of channels of each sample."""

    groups: int
    epsilon: float
    scales_by_group: bool  # or else by channel

    def decompose(self, x: Value, scale: Value, bias: Value) -> Value:
        if x.rank < 2 or self.groups < 1 or x.shape[1] % self.groups:
            raise ShapeError(f"{self.groups} groups don't divide the channels of shape {x.shape}")
        batch, channels, *sizes = x.shape
        grouped = reshape(x, (batch, self.groups, channels // self.groups, *sizes))
        scales_in_group = 1 if self.scales_by_group else channels // self.groups
        shape = (self.groups, scales_in_group, *[1] * len(sizes))
        y = standardized(grouped, self.epsilon, reshape(scale, shape), reshape(bias, shape))
        return reshape(y, x.shape)


@frozen
class LpNorm(Normalization):
    """Divides by the p-norm along an axis, unless that is zero."""

    axis: int
    p: int

    def decompose(self, x: Value) -> Value:
        norm = p_norm(x, self.p, lambda powers: reduce_over("add", powers, [self.axis]))
        return div(x, where(binary("equal", norm, 0), constant(1, x.dtype), norm))


@frozen
class LocalResponseNorm(Normalization):
    """Divides each element by a power of the mean square of its neighbours along the channels."""

    size: int
    alpha: float
    beta: float
    bias: float

    def decompose(self, x: Value) -> Value:
        if x.rank < 2:
            raise ShapeError(f"shape {x.shape} has no channels")
        if not x.size:
            return x
        before, after = (self.size - 1) // 2, self.size // 2
        window = Window((self.size,), (1,), (1,), ((before, after),))
        squares = transpose(reshape(mul(x, x), (*x.shape[:2], math.prod(x.shape[2:]))), (0, 2, 1))
        means = reshape(transpose(pool(squares, "mean", window, count_padding=True), (0, 2, 1)), x.shape)
        return div(x, binary("pow", unary("affine", means, self.alpha, self.bias), self.beta))


def by_channel(parameters: Value, x: Value) -> Value:
    """Shape one parameter for each channel to broadcast over `x`."""
    channels = x.shape[1] if x.rank > 1 else 1
    if is_free(count := parameters.shape_of_rank(1)[0]) or is_free(channels):
        raise Undecided
    agree(count, channels, "the channels of the input and of its parameters")
    return unsqueeze(parameters, *range(1, x.rank - 1))


def moments(x: Value, axes: range, epsilon: float) -> tuple[Value, Value]:
    """Return the mean over some axes, and the inverse of the standard deviation."""
    mean = apply(Reduce("mean", tuple(axes), centers=True), x, ABSENT)
    variance = reduce_over("mean", x, axes, center=mean)
    return mean, div(1, unary("sqrt", add(variance, epsilon)))


def standardized(x: Value, epsilon: float, scale: Value, bias: Value) -> Value:
    """Normalise over all the axes but the first two, and then scale and shift."""
    mean, inverse_deviation = moments(x, range(2, x.rank), epsilon)
    return add(mul(sub(x, mean), mul(inverse_deviation, scale)), bias)
