"""Finds the inputs and outputs that are channels-first images, for callers who would rather have them NHWC."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from micrort.ir.graph import Graph, Node, Value

TO_CHANNELS_LAST = (0, 2, 3, 1)
TO_CHANNELS_FIRST = (0, 3, 1, 2)


def find_images(graph: Graph) -> set[Value]:
    """Find the values whose axes are those of some convolution or pool, with nothing between that renames them."""
    neighbours: dict[Value, list[Value]] = defaultdict(list)
    stack = []
    for node in graph.nodes:
        for x, y in _with_same_axes(node):
            if y and x.data is None and _may_be_4d(x):
                neighbours[y].append(x)
                neighbours[x].append(y)
        if node.op.keeps_axes and node.op.reads_image and _may_be_4d(node.outputs[0]):
            stack.append(node.outputs[0])
    found = set(stack)
    while stack:
        fresh = [value for value in neighbours[stack.pop()] if value not in found]
        found.update(fresh)
        stack += fresh
    return found


def _with_same_axes(node: Node) -> Iterable[tuple[Value, Value]]:
    """Pair each input with the output in which its axes mean the same."""
    op, outputs = node.op, node.outputs
    if op.is_branch:
        return zip(node.inputs[1:], outputs * 2)
    inputs = enumerate(node.inputs[:1] if op.reads_image else node.inputs) if op.keeps_axes else ()
    return [(x, outputs[0]) for position, x in inputs if position not in op.static_inputs]


def _may_be_4d(value: Value) -> bool:
    return value.known_shape is None or value.rank == 4
