"""Writes a network as an ONNX model, with some of its units between DequantizeLinear and QuantizeLinear."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from micrort.ir.dtypes import FLOAT32, INT8, INT32, UINT8, Array
from micrort.ir.quantization import QuantParams
from micrort.quantizer.layers import Layer
from micrort.quantizer.network import Network, Unit
from micrort.quantizer.nodes import fresh_name, needed_nodes, reads_of
from micrort.quantizer.placement import quantized_tensors
from micrort.quantizer.ranges import MIN_SCALE

MAX_WEIGHT = 127  # and −127 at the least, so that the sign of any weight can be turned
MAX_BIAS = 2**30  # which leaves half of int32 for the products


class Writer:
    """Collects nodes and constants. Each float tensor keeps its name, and its Q and DQ are named after it."""

    def __init__(self, network: Network, scales: Mapping[str, QuantParams]) -> None:
        self._network, self._scales = network, scales
        self._names = set(network.names)
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._dequantized: dict[str, str] = {}

    def add_network(self, integer: Collection[Unit] = (), corrections: Mapping[Unit, Array] | None = None) -> None:
        """Add all the units: these in integers, with the corrections added to their biases, and the others in float."""
        tensors = quantized_tensors(integer)
        made_in_integers = {name for name in tensors if self._network.makers.get(name) in integer}
        for unit in self._network.units:
            # An integer step has no float result for others to read. A float step has, and it is more exact.
            rounded = made_in_integers.union(unit.inputs) if unit in integer else made_in_integers
            nodes = unit.nodes
            if layer := unit.layer:
                if unit in integer:
                    self.add_integer_layer(layer, layer.bias + (corrections or {}).get(unit, 0), layer.output)
                else:
                    self._add_float_layer(layer, self._read(layer.input, rounded))
                nodes = nodes[[node.output[0] for node in nodes].index(layer.output) + 1 :]
            for node in nodes:
                self._add_copy(node, [self._read(name, rounded) for name in node.input], node.output)

    def add_integer_layer(self, layer: Layer, bias: Array, output: str) -> None:
        """Add a layer with symmetric weights, and a scale for each of its channels."""
        x_scale = np.float32(self._scales[layer.input].single()[0])
        other_axes = tuple(axis for axis in range(layer.weights.ndim) if axis != layer.axis)
        scales = np.abs(layer.weights).max(other_axes) / MAX_WEIGHT
        scales = np.maximum(scales, np.abs(bias) / x_scale / MAX_BIAS).clip(MIN_SCALE).astype(FLOAT32)
        weights = np.rint(layer.weights / layer.along_weights(scales)).astype(INT8)
        biases = np.rint(bias.astype(np.float64) / (scales * x_scale)).astype(INT32)
        w = self._add_stored(f"{output}_weights", weights, scales, layer.axis)
        b = self._add_stored(f"{output}_bias", biases, scales * x_scale, 0)
        self._add_product(layer, [self._rounded(layer.input), w, b], output)

    def add_node(self, operator: str, inputs: Sequence[str], output: str, **attributes: int) -> str:
        """Add a node with one output, and return the name that this has got."""
        name = self.fresh(output)
        self._nodes.append(helper.make_node(operator, inputs, [name], name, None, None, None, **attributes))
        return name

    def fresh(self, name: str) -> str:
        return fresh_name(name, self._names)

    def model(self, outputs: Sequence[str] | None = None) -> ModelProto:
        """Return the model, with its own outputs or else these, and without what they don't need."""
        source = self._network.model
        model = ModelProto(**{field.name: value for field, value in source.ListFields() if field.name != "graph"})
        graph = model.graph
        graph.name, graph.doc_string = source.graph.name or "main", source.graph.doc_string
        graph.metadata_props.extend(source.graph.metadata_props)
        graph.input.extend(source.graph.input)
        graph.output.extend(source.graph.output if outputs is None else [ValueInfoProto(name=own) for own in outputs])
        outputs = [value.name for value in graph.output]
        graph.node.extend(needed_nodes(self._nodes, outputs))
        read = {*outputs, *(name for node in graph.node for name in reads_of(node))}
        graph.initializer.extend(own for own in (*source.graph.initializer, *self._constants) if own.name in read)
        graph.sparse_initializer.extend(own for own in source.graph.sparse_initializer if own.values.name in read)
        return model

    def _read(self, name: str, rounded: Collection[str]) -> str:
        return self._rounded(name) if name in rounded else name

    def _rounded(self, name: str) -> str:
        """Return the name of a tensor once it has been quantized and dequantized."""
        if name not in self._dequantized:
            scale, zero_point = self._scales[name].single()
            parameters = [
                self._add_constant(f"{name}_scale", np.array(scale, FLOAT32)),
                self._add_constant(f"{name}_zero_point", np.array(zero_point, UINT8)),
            ]
            integers = self.add_node("QuantizeLinear", [name, *parameters], f"{name}_quantized")
            self._dequantized[name] = self.add_node("DequantizeLinear", [integers, *parameters], f"{name}_dequantized")
        return self._dequantized[name]

    def _add_float_layer(self, layer: Layer, x: str) -> None:
        w = self._add_constant(f"{layer.output}_weights", layer.weights)
        self._add_product(layer, [x, w, self._add_constant(f"{layer.output}_bias", layer.bias)], layer.output)

    def _add_product(self, layer: Layer, inputs: Sequence[str], output: str) -> None:
        if layer.node.op_type == "MatMul":  # which takes no bias
            product = self.fresh(f"{output}_product")
            self._add_copy(layer.node, inputs[:2], [product])
            self._nodes.append(helper.make_node("Add", [product, inputs[2]], [output], self.fresh(f"{output}_add")))
        else:
            self._add_copy(layer.node, inputs, [output])

    def _add_copy(self, node: NodeProto, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        copy = NodeProto()
        copy.CopyFrom(node)
        copy.input[:], copy.output[:] = inputs, outputs
        self._nodes.append(copy)

    def _add_stored(self, name: str, integers: Array, scales: Array, axis: int) -> str:
        """Add a quantized constant, and return the name of the floats that it stands for."""
        inputs = [self._add_constant(f"{name}_quantized", integers), self._add_constant(f"{name}_scale", scales)]
        if integers.dtype == INT8:  # ONNX Runtime runs a layer in integers only if its weights have zero points.
            inputs.append(self._add_constant(f"{name}_zero_point", np.zeros(len(scales), INT8)))
        return self.add_node("DequantizeLinear", inputs, name, axis=axis)

    def _add_constant(self, name: str, array: Array) -> str:
        self._constants.append(numpy_helper.from_array(array, self.fresh(name)))
        return self._constants[-1].name


def write(
    network: Network,
    integer: Collection[Unit] = (),
    scales: Mapping[str, QuantParams] | None = None,
    corrections: Mapping[Unit, Array] | None = None,
    outputs: Sequence[str] | None = None,
) -> ModelProto:
    """Return the network with these units in integers, and with its own outputs or else the given ones."""
    writer = Writer(network, scales or {})
    writer.add_network(dict.fromkeys(integer), corrections)
    return writer.model(outputs)
