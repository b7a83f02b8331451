"""Spells out the FusedConv nodes that ONNX Runtime's optimiser leaves in a file, so that they count as layers."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from micrort.quantizer.nodes import attribute, fresh_name, names_in, operator_of

# The attributes that an activation's parameters become. Clip takes its own as inputs.
ACTIVATIONS = {
    **dict.fromkeys(("", "Relu", "Sigmoid", "Tanh", "Clip"), ()),
    "LeakyRelu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"),
}


def unfuse(graph: GraphProto) -> None:
    """Rewrite a graph whose opset is at least 11."""
    floats = {tensor.name for tensor in graph.initializer if tensor.data_type == TensorProto.FLOAT}
    taken, nodes = names_in(graph), list[NodeProto]()
    for node in graph.node:
        is_fused = operator_of(node) == "com.microsoft.FusedConv" and node.input[1] in floats
        nodes += _parts(node, graph, taken) if is_fused and _activation_of(node) in ACTIVATIONS else [node]
    graph.ClearField("node")
    graph.node.extend(nodes)


def _activation_of(node: NodeProto) -> str:
    return str(attribute(node, "activation", b""), "utf-8")


def _parts(node: NodeProto, graph: GraphProto, taken: set[str]) -> list[NodeProto]:
    conv = helper.make_node("Conv", [name for name in node.input[:3] if name], [], node.name)
    conv.attribute.extend(own for own in node.attribute if not own.name.startswith("activation"))
    parts = [conv, *_later_parts(node, graph, taken)]
    for part, following in pairwise(parts):
        part.output.append(fresh_name(f"{node.output[0]}_{part.op_type}", taken))
        following.input.insert(0, part.output[0])
    parts[-1].output.append(node.output[0])
    return parts


def _later_parts(node: NodeProto, graph: GraphProto, taken: set[str]) -> Iterator[NodeProto]:
    """Yield the residual sum and the activation, still without their first inputs and their outputs."""
    if any(node.input[3:]):
        yield helper.make_node("Add", node.input[3:], [])
    activation, parameters = _activation_of(node), attribute(node, "activation_params", [])
    bounds = [
        numpy_helper.from_array(np.array(bound, np.float32), fresh_name(f"{node.output[0]}_bound", taken))
        for bound in (parameters[:2] if activation == "Clip" else ())
    ]
    graph.initializer.extend(bounds)
    if activation:
        attributes = dict(zip(ACTIVATIONS[activation], parameters))
        yield helper.make_node(activation, [bound.name for bound in bounds], [], **attributes)
