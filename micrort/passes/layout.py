"""Finds the inputs and outputs that are channels-first images, for callers who would rather have them NHWC."""

from __future__ import annotations

from collections import defaultdict

from micrort.graph import Graph, Node
from micrort.ops.constants import Select

TO_CHANNELS_LAST = (0, 2, 3, 1)
TO_CHANNELS_FIRST = (0, 3, 1, 2)


def images(graph: Graph) -> set[Node]:
    """The tensors whose axes are those of some convolution or pool, with nothing between that renames them."""
    neighbours: dict[Node, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        if node.op and (node.op.keeps_axes or isinstance(node.op, Select)):
            for index, source in enumerate(node.inputs[:1] if node.op.reads_image else node.inputs):
                if source.data is None and index not in node.op.static_inputs and _may_be_4d(source):
                    neighbours[node].append(source)
                    neighbours[source].append(node)
    stack = [node for node in graph.nodes if node.op and node.op.reads_image and _may_be_4d(node)]
    found = set(stack)
    while stack:
        fresh = [node for node in neighbours[stack.pop()] if node not in found]
        found.update(fresh)
        stack += fresh
    return found


def _may_be_4d(node: Node) -> bool:
    return node.known_shape is None or node.rank == 4
