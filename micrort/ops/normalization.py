"""Softmax, and the normalisations."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from micrort.dtypes import Array, widened
from micrort.errors import ModelError, UnsupportedError
from micrort.graph import ABSENT, Node, constant
from micrort.lowering.builder import Builder
from micrort.lowering.lines import emit_lines
from micrort.lowering.terms import order_for
from micrort.ops.base import Op, apply, compose
from micrort.ops.elementwise import add, binary, cast, div, in_floats, mul, precise, sub, unary, where
from micrort.ops.pool import pool
from micrort.ops.reading import Call, need_floats, reads
from micrort.ops.reduce import Reduce, p_norm, reduce_over
from micrort.ops.reshaping import Flatten, reshape, unsqueeze
from micrort.ops.views import expand, transpose
from micrort.shapes import Shape, ShapeError, agree, axis_of, broadcast_to, is_fixed
from micrort.window import Window


@dataclass(frozen=True)
class Softmax(Op):
    axis: int
    logarithm: bool

    keeps_axes = True

    def shape(self, x: Node) -> Shape:
        axis_of(self.axis, x.rank)
        return x.shape

    def compute(self, x: Array) -> Any:
        shifted = widened(x) - widened(x).max(self.axis, keepdims=True, initial=-np.inf)
        logarithms = shifted - np.log(np.exp(shifted).sum(self.axis, keepdims=True))
        return logarithms if self.logarithm else np.exp(logarithms)

    def lower(self, b: Builder, y: Node, x: Node) -> None:
        operands = [b.output(y, order_for(y.shape, [b.view(x)])), b.view(x)]
        emit_lines(b, "softmax", operands, self.axis % x.rank, "log" if self.logarithm else "identity")


@dataclass(frozen=True)
class LayerNorm(Op):
    """Along the last axis. Without centering, it is RMS normalisation."""

    epsilon: float
    centered: bool = True

    keeps_axes = True

    def shape(self, x: Node, scale: Node, bias: Node) -> Shape:
        axis_of(-1, x.rank)
        broadcast_to(scale.shape, x.shape, "the scale")
        broadcast_to(bias.shape, x.shape, "the bias")
        return x.shape

    def compute(self, x: Array, scale: Array, bias: Array | None) -> Any:
        deviation = widened(x) - (widened(x).mean(-1, keepdims=True) if self.centered else 0)
        y = deviation / np.sqrt((deviation**2).mean(-1, keepdims=True) + self.epsilon) * widened(scale)
        return y if bias is None else y + widened(bias)

    def lower(self, b: Builder, y: Node, *inputs: Node) -> None:
        last = y.rank - 1
        views = [b.view(node) for node in inputs if node]
        views = [view.expand((*view.shape[:-1], y.shape[-1])) for view in views]
        views = [b.dense_along(view, view.rank - 1).expand(y.shape) for view in views]
        order = (*(axis for axis in views[0].order if axis != last), last)
        target = b.dense_along(b.output(y, order), last)
        emit_lines(b, "layer_norm", [target, *views], last, "sub" if self.centered else "identity", self.epsilon)


def by_channel(values: Node, x: Node) -> Node:
    """One value for each channel, shaped to broadcast over `x`."""
    agree(
        int(values.shape_of_rank(1)[0]),
        x.shape[1] if x.rank > 1 else 1,
        "the channels of the input and of its parameters",
    )
    return unsqueeze(values, *range(1, x.rank - 1))


def mean_and_inverse_deviation(x: Node, axes: range, epsilon: float) -> tuple[Node, Node]:
    mean = apply(Reduce("mean", tuple(axes), centers=True), x, ABSENT)
    return mean, div(1, unary("sqrt", add(reduce_over("mean", x, axes, center=mean), epsilon)))


def standardized(x: Node, axes: range, epsilon: float, scale: Node, bias: Node) -> Node:
    def normalize(x: Node) -> Node:
        mean, inverse = mean_and_inverse_deviation(x, axes, epsilon)
        return add(mul(sub(x, mean), mul(inverse, scale)), bias)

    return in_floats(normalize, x)


@reads("Softmax", "LogSoftmax")
def read_softmax(call: Call, x: Node) -> Node:
    need_floats(x)
    given, logarithm = call.get("axis", -1 if call.opset >= 13 else 1), call.operator == "LogSoftmax"

    def flattened(x: Node) -> Node:
        """Before opset 13, it ran over all the axes from that one on."""
        axis = axis_of(given, x.rank)
        if axis == x.rank - 1 or math.prod(x.shape[axis + 1 :]) == 1:
            return apply(Softmax(axis, logarithm), x)
        return reshape(apply(Softmax(1, logarithm), apply(Flatten(axis), x)), x.shape)

    return apply(Softmax(given, logarithm), x) if call.opset >= 13 else compose(flattened, x, keeps_shape=True)


@reads("BatchNormalization", since=7)
def read_batch_norm(call: Call, x: Node, scale: Node, bias: Node, mean: Node, variance: Node) -> Node:
    """Not in training mode."""
    need_floats(x, scale, bias, mean, variance)
    call.ignore("momentum")
    if call.get("training_mode", False) or call.output_count > 1:
        raise UnsupportedError("training mode")
    for node in (bias, mean, variance):
        if is_fixed(node.known_shape) and is_fixed(scale.known_shape) and node.shape != scale.shape:
            raise ShapeError(f"its parameters differ in shape: {scale.shape} and {node.shape}")
    factor = div(precise(scale), unary("sqrt", add(precise(variance), call.get("epsilon", 1e-5))))
    shift = sub(precise(bias), mul(precise(mean), factor))
    if not call.get("spatial", True) and len(scale.known_shape or ()) > 1:
        return add(mul(x, factor), shift)
    return compose(
        lambda x, factor, shift: add(mul(x, by_channel(factor, x)), by_channel(shift, x)),
        *(x, factor, shift),
        keeps_shape=True,
    )


@reads("InstanceNormalization")
def read_instance_norm(call: Call, x: Node, scale: Node, bias: Node) -> Node:
    need_floats(x, scale, bias)
    epsilon = call.get("epsilon", 1e-5)

    def normalize(x: Node, scale: Node, bias: Node) -> Node:
        return standardized(x, range(2, x.rank), epsilon, by_channel(scale, x), by_channel(bias, x))

    return compose(normalize, x, scale, bias, keeps_shape=True)


@reads("GroupNormalization")
def read_group_norm(call: Call, x: Node, scale: Node, bias: Node) -> Node:
    need_floats(x, scale, bias)
    call.ignore("stash_type")
    epsilon, groups = call.get("epsilon", 1e-5), call.require("num_groups", int)

    def normalize(x: Node, scale: Node, bias: Node) -> Node:
        if x.rank < 2 or groups < 1 or x.shape[1] % groups:
            raise ShapeError(f"{groups} groups don't divide the channels of shape {x.shape}")
        grouped = reshape(x, (x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]))
        shape = (groups, grouped.shape[2] if call.opset >= 21 else 1, *[1] * (x.rank - 2))  # by group before 21
        y = standardized(grouped, range(2, grouped.rank), epsilon, reshape(scale, shape), reshape(bias, shape))
        return reshape(y, x.shape)

    return compose(normalize, x, scale, bias, keeps_shape=True)


@reads("LayerNormalization", "RMSNormalization")
def read_layer_norm(call: Call, x: Node, scale: Node, bias: Node = ABSENT) -> list[Node]:
    need_floats(x, scale, bias)
    if call.operator == "RMSNormalization":
        call.refuse(bias)
    given, stash = call.get("axis", -1), call.element_type(call.get("stash_type", 1))
    op = LayerNorm(call.get("epsilon", 1e-5), call.operator == "LayerNormalization")

    def normalize(x: Node, *terms: Node) -> Node:
        axis = axis_of(given, x.rank)
        if axis == x.rank - 1:
            return apply(op, x, *terms)
        op.shape(x, *terms)

        def merged(node: Node) -> Node:
            node = expand(node, x.shape[axis:])
            return reshape(node, (*node.shape[: axis - x.rank], math.prod(x.shape[axis:])))

        return reshape(apply(op, merged(x), *(node and merged(node) for node in terms)), x.shape)

    def statistic(which: int) -> Node:
        def of(x: Node) -> Node:
            return mean_and_inverse_deviation(x, range(axis_of(given, x.rank), x.rank), op.epsilon)[which]

        return cast(compose(of, precise(x)), stash)

    y = compose(normalize, x, scale, bias, keeps_shape=True)
    return [y if op.centered else cast(y, scale.dtype), *map(statistic, range(min(call.output_count, 3) - 1))]


@reads("LpNormalization")
def read_lp_normalization(call: Call, x: Node) -> Node:
    need_floats(x)
    axis, p = call.get("axis", -1), call.choice("p", 2, 1)

    def normalize(x: Node) -> Node:
        norm = p_norm(x, p, lambda x: reduce_over("add", x, [axis]))
        return div(x, where(binary("equal", norm, 0), constant(1, x.dtype), norm))

    return compose(normalize, x, keeps_shape=True)


@reads("LRN")
def read_lrn(call: Call, x: Node) -> Node:
    need_floats(x)
    alpha, beta, bias = call.get("alpha", 1e-4), call.get("beta", 0.75), call.get("bias", 1.0)
    if (size := call.require("size", int)) < 1:
        raise ModelError(f"size is {size}")
    window = Window((size,), (1,), (1,), (((size - 1) // 2, size // 2),))

    def normalize(x: Node) -> Node:
        if x.rank < 2:
            raise ShapeError(f"shape {x.shape} has no channels")
        if not x.size:
            return x
        lines = transpose(reshape(mul(x, x), (*x.shape[:2], math.prod(x.shape[2:]))), (0, 2, 1))
        means = reshape(transpose(pool(lines, "mean", window, count_padding=True), (0, 2, 1)), x.shape)
        return div(x, binary("pow", unary("affine", means, alpha, bias), beta))

    return compose(partial(in_floats, normalize), x, keeps_shape=True)
