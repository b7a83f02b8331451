"""16-bit floats are a way to store numbers, not to compute: inside the graph, they become float32."""

from __future__ import annotations

from micrort.dtypes import is_half
from micrort.graph import Graph
from micrort.ops.elementwise import cast, precise
from micrort.passes.rebuild import reapply, rebuild


def widen_halves(graph: Graph) -> Graph:
    """A Cast to 16 bits still rounds, and the inputs and outputs keep their types."""
    if not any(is_half(node.dtype) for node in graph.uses()):
        return graph
    sources = {node: precise(node) for node in graph.uses() if node.op is None}
    outputs = rebuild(graph, sources, lambda node, inputs: precise(reapply(node, inputs)))
    for name, node in graph.outputs.items():
        outputs[name] = cast(outputs[name], node.dtype)
    return Graph(graph.inputs, outputs)
