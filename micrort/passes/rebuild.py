"""Applies a graph's operators afresh to other inputs.

This one function fixes free dimensions, folds shape arithmetic and takes branches. Given constants for all
inputs it folds the whole graph, which is the reference backend.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

from micrort.errors import MicrortError
from micrort.graph import Graph, Node
from micrort.ops.base import Failure, apply, credit, failure
from micrort.ops.constants import Select


def reapply(node: Node, inputs: list[Node]) -> Node:
    assert node.op is not None
    return apply(node.op, *inputs)


def rebuild(
    graph: Graph, bindings: Mapping[Node, Node], remake: Callable[[Node, list[Node]], Node] = reapply
) -> dict[str, Node]:
    """The new outputs. Raises the first error that one of them depends on."""
    new, uses = dict(bindings), graph.uses()
    for node in graph.nodes:
        if node not in new:
            new[node] = _remade(node, [new.get(source, source) for source in node.inputs], remake)
        for source in node.inputs:
            uses[source] -= 1
            if not uses[source] and source.op is not None:
                del new[source]
    outputs = {name: new.get(node, node) for name, node in graph.outputs.items()}
    for node in outputs.values():
        if isinstance(node.op, Failure):
            raise node.op.kind(node.op.message)
    return outputs


def _remade(node: Node, inputs: list[Node], remake: Callable[[Node, list[Node]], Node]) -> Node:
    for source in (node, *(inputs[:1] if isinstance(node.op, Select) else inputs)):
        if isinstance(source.op, Failure):
            return Node(node.dtype, op=source.op)
    try:
        result = remake(node, inputs)
    except MicrortError as error:
        return failure(error, node.dtype, node.origins[0] if node.origins else None)
    credit(result, node.origins)
    return result
