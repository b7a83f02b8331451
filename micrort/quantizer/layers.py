"""Convolutions and matrix products with constant weights, and what can be folded into those."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from onnx import NodeProto

from micrort.compiler.analysis.channels import per_channel
from micrort.ir.dtypes import FLOAT32, Array
from micrort.ir.graph import ABSENT, Value
from micrort.ir.window import Window
from micrort.ops.nn.conv_transpose import ConvTranspose
from micrort.quantizer.nodes import attribute, operator_of, set_attributes

MAX_CONV_RANK = 4  # of the weights of an integer step
DEFAULT_EPSILON = 1e-5  # of BatchNormalization


@dataclass(frozen=True, eq=False)
class Layer:
    """A node's operator and attributes, with the weights and the bias that now stand for its constant inputs."""

    node: NodeProto
    weights: Array
    bias: Array
    axis: int  # of the weights, along which the output channels lie
    output: str

    @property
    def input(self) -> str:
        return self.node.input[0]

    @property
    def later_axes(self) -> int:
        """How many axes of the result follow its channels."""
        return self.weights.ndim - 2

    @property
    def products_per_input(self) -> float:
        """How many weights an element of the input meets, on average."""
        inputs: int = self.weights.shape[1 - self.axis] * attribute(self.node, "group", 1)
        return self.weights.size / inputs / (self._stride if self.node.op_type == "Conv" else 1)

    @property
    def products_per_element(self) -> float:
        """How many products there are for each element of the input and of the result together."""
        taps: int = self.weights.size // self.weights.shape[self.axis]
        products_per_output = taps / (1 if self.node.op_type == "Conv" else self._stride)
        return 1 / (1 / self.products_per_input + 1 / products_per_output)

    @property
    def _stride(self) -> int:
        """The strides of all axes, multiplied."""
        strides: list[int] = attribute(self.node, "strides", [])
        return math.prod(strides)

    @property
    def is_depthwise(self) -> bool:
        groups: int = attribute(self.node, "group", 1)
        return groups > 1 and self.weights.shape[1:2] == (1,)

    def along_weights(self, numbers: Array) -> Array:
        """Shape one number for each output channel to broadcast over the weights."""
        return numbers.reshape([-1 if axis == self.axis else 1 for axis in range(self.weights.ndim)])


def read_layer(node: NodeProto, values: Mapping[str, Value]) -> Layer | None:
    """Return a node as a layer, if micrort has an integer step for it."""
    operator = operator_of(node)
    if operator not in ("Conv", "ConvTranspose", "Gemm", "MatMul") or node.output[0] not in values:
        return None
    x, w, bias = (values.get(name, ABSENT) for name in [*node.input, ""][:3])
    if x.data is not None or w.data is None or bias.data is None or w.dtype != FLOAT32 or not w.size:
        return None
    if w.rank > MAX_CONV_RANK or (operator == "MatMul" and w.rank != 2):
        return None
    if operator == "ConvTranspose" and not _has_integer_phases(node, w):
        return None
    axis = 0 if operator == "Conv" or attribute(node, "transB", 0) else 1
    channels = w.shape[axis]
    biases = per_channel(bias, values[node.output[0]], channels, 0) if bias else np.zeros(channels, FLOAT32)
    if biases is None:
        return None
    plain = NodeProto()
    plain.CopyFrom(node)
    set_attributes(plain, alpha=None, beta=None)
    layer = Layer(plain, w.data, biases * attribute(node, "beta", 1.0), axis, node.output[0])
    return _finite(replace(layer, weights=w.data * attribute(node, "alpha", 1.0)) if operator == "Gemm" else layer)


def _has_integer_phases(node: NodeProto, w: Value) -> bool:
    """Tell whether a transposed convolution is of the kind that the pass `convolve_phases` takes."""
    strides, dilations = (tuple(attribute(node, name, (1, 1))) for name in ("strides", "dilations"))
    if w.rank != 4:
        return False
    window = Window(w.shape[2:], strides, dilations)
    op = ConvTranspose(window, attribute(node, "group", 1), (0, 0), tuple(attribute(node, "output_shape", ())))
    return op.has_integer_phases


def folded(layer: Layer, node: NodeProto, values: Mapping[str, Value]) -> Layer | None:
    """Fold the only node that reads a layer into it, if that just scales and shifts each channel."""
    with np.errstate(all="ignore"):
        if node.output[0] not in values or not (affine := _scale_and_shift(layer, node, values)):
            return None
        scale, shift = affine
        weights = layer.weights if (scale == 1).all() else layer.weights * layer.along_weights(scale)
        return _finite(replace(layer, weights=weights, bias=layer.bias * scale + shift, output=node.output[0]))


def _scale_and_shift(layer: Layer, node: NodeProto, values: Mapping[str, Value]) -> tuple[Array, Array] | None:
    operator, y = operator_of(node), values[layer.output]
    others = [values.get(name, ABSENT) for name in node.input if name != layer.output]
    comes_first = node.input[0] == layer.output
    if operator == "BatchNormalization":
        has_channels_second = layer.node.op_type != "MatMul" or len(y.known_shape or ()) == 2
        are_known = all(value.data is not None and value.shape == layer.bias.shape for value in others)
        if not (comes_first and has_channels_second and are_known) or attribute(node, "training_mode", 0):
            return None
        gain, offset, mean, variance = (value.array.astype(FLOAT32) for value in others)
        scale = gain / np.sqrt(variance + attribute(node, "epsilon", DEFAULT_EPSILON))
        return scale, offset - mean * scale
    if len(others) != 1 or (numbers := per_channel(others[0], y, len(layer.bias), layer.later_axes)) is None:
        return None
    if layer.node.op_type == "MatMul" and others[0].rank > len(y.known_shape or [1]):  # It might add an axis.
        return None
    ones, zeros = np.ones_like(numbers), np.zeros_like(numbers)
    if comes_first:
        forms = {"Add": (ones, numbers), "Mul": (numbers, zeros), "Sub": (ones, -numbers), "Div": (1 / numbers, zeros)}
    else:
        forms = {"Add": (ones, numbers), "Mul": (numbers, zeros), "Sub": (-ones, numbers)}
    return forms.get(operator)


def _finite(layer: Layer) -> Layer | None:
    return layer if np.isfinite(layer.weights).all() and np.isfinite(layer.bias).all() else None
