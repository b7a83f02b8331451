"""Where a Concat has parts that already lie side by side, it takes the whole, which can then be made in place."""

from __future__ import annotations

from micrort.graph import Graph, Node
from micrort.ops.base import credit
from micrort.ops.movement import Concat
from micrort.ops.views import Narrow, narrow


def extend_concats(graph: Graph) -> None:
    """A dense block joins all earlier results at every layer. Each join becomes the one before and the new part."""
    latest: dict[tuple[Node, int], tuple[Node, tuple[Node, ...]]] = {}  # by first part and axis, with all its parts
    changed = False
    for node in graph.nodes:
        if isinstance(node.op, Concat):
            key, parts = (node.inputs[0], node.op.axis % node.rank), node.inputs
            earlier, shared = latest.get(key, (node, parts))
            if len(shared) < len(parts) and parts[: len(shared)] == shared:
                node.inputs, changed = (earlier, *parts[len(shared) :]), True
            latest[key] = node, parts
    if changed:
        graph.sort()


def rejoin_splits(graph: Graph) -> None:
    changed = False
    for node in graph.nodes:
        if not isinstance(node.op, Concat):
            continue
        parts: list[Node] = []
        for part in node.inputs:
            if parts and (whole := _joined(parts[-1], part, node.op.axis % node.rank)):
                credit(whole, part.origins)
                parts[-1], changed = whole, True
            else:
                parts.append(part)
        node.inputs = tuple(parts)
    if changed:
        graph.sort()


def _joined(first: Node, second: Node, axis: int) -> Node | None:
    a, b = first.op, second.op
    if not (isinstance(a, Narrow) and isinstance(b, Narrow) and first.inputs == second.inputs):
        return None
    if (a.axis, b.axis, a.step, b.step, b.start) != (axis, axis, 1, 1, a.start + a.count):
        return None
    return narrow(first.inputs[0], axis, a.start, a.count + b.count)
