"""Finds the inputs and outputs that are channels-first images, for callers who would rather have them NHWC."""

from __future__ import annotations

from collections import defaultdict

from micrort.ir.graph import Graph, Value

TO_CHANNELS_LAST = (0, 2, 3, 1)
TO_CHANNELS_FIRST = (0, 3, 1, 2)


def find_images(graph: Graph) -> set[Value]:
    """Find the values whose axes are those of some convolution or pool, with nothing between that renames them."""
    neighbours: dict[Value, list[Value]] = defaultdict(list)
    stack = []
    for node in graph.nodes:
        op, y = node.op, node.outputs[0]
        if not (op.keeps_axes or op.is_branch):
            continue
        for position, x in enumerate(node.inputs[:1] if op.reads_image else node.inputs):
            if x.data is None and position not in op.static_inputs and _may_be_4d(x):
                neighbours[y].append(x)
                neighbours[x].append(y)
        if op.reads_image and _may_be_4d(y):
            stack.append(y)
    found = set(stack)
    while stack:
        fresh = [value for value in neighbours[stack.pop()] if value not in found]
        found.update(fresh)
        stack += fresh
    return found


def _may_be_4d(value: Value) -> bool:
    return value.known_shape is None or value.rank == 4
