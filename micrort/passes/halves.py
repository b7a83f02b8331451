"""16-bit floats are a way to store numbers, not to compute: inside the graph, they become float32."""

from __future__ import annotations

from micrort.dtypes import FLOAT32, is_half
from micrort.graph import Graph, Node
from micrort.ops.elementwise import cast
from micrort.passes.rebuild import reapply, rebuild


def widened(node: Node) -> Node:
    return cast(node, FLOAT32) if is_half(node.dtype) else node


def widen_halves(graph: Graph) -> Graph:
    """A Cast to 16 bits still rounds, and the inputs and outputs keep their types."""
    if not any(is_half(node.dtype) for node in graph.uses()):
        return graph
    sources = {node: widened(node) for node in graph.uses() if node.op is None}
    outputs = rebuild(graph, sources, lambda node, inputs: widened(reapply(node, inputs)))
    for name, node in graph.outputs.items():
        outputs[name] = cast(outputs[name], node.dtype)
    return Graph(graph.inputs, outputs)
