"""Small helpers for ONNX's nodes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count
from typing import Any

from onnx import GraphProto, NodeProto, helper

from micrort.frontend.fields import domain_of
from micrort.frontend.scopes import outer_names


def operator_of(node: NodeProto) -> str:
    """Return a node's operator, with its domain unless that is the standard one."""
    return f"{node.domain}.{node.op_type}" if domain_of(node) else node.op_type


def attribute(node: NodeProto, name: str, default: Any) -> Any:
    return next((helper.get_attribute_value(own) for own in node.attribute if own.name == name), default)


def set_attributes(node: NodeProto, **values: Any) -> None:
    """Give a node these attributes in place of any that it has by their names. None only removes one."""
    for own in [own for own in node.attribute if own.name in values]:
        node.attribute.remove(own)
    node.attribute.extend(helper.make_attribute(name, value) for name, value in values.items() if value is not None)


def reads_of(node: NodeProto) -> list[str]:
    """List the tensors that a node reads, with those that its graphs take from outside."""
    inner = (name for own in node.attribute if own.HasField("g") for name in outer_names(own.g, 0))
    return [name for name in chain(node.input, inner) if name]


def graphs_in(graph: GraphProto) -> Iterator[GraphProto]:
    """Yield a graph, and all that lie inside it."""
    yield graph
    for node in graph.node:
        for own in node.attribute:
            if own.HasField("g"):
                yield from graphs_in(own.g)


def needed_nodes(nodes: Iterable[NodeProto], outputs: Sequence[str]) -> list[NodeProto]:
    """List the nodes that these tensors need, each after the producers of its inputs."""
    producers = {name: node for node in nodes for name in node.output if name}
    ordered, seen = [], set[str]()
    stack = [(name, False) for name in reversed(outputs)]
    while stack:
        name, is_ready = stack.pop()
        if is_ready:
            ordered.append(producers[name])
        elif name in producers and name not in seen:
            seen.update(producers[name].output)
            stack.append((name, True))
            stack += [(source, False) for source in reversed(reads_of(producers[name]))]
    return ordered


def names_in(graph: GraphProto) -> set[str]:
    """Return the names of all tensors and nodes, at any depth."""
    names = set[str]()
    for own in graphs_in(graph):
        names.update(value.name for value in own.input)
        names.update(tensor.name for tensor in own.initializer)
        names.update(tensor.values.name for tensor in own.sparse_initializer)
        names.update(name for node in own.node for name in (node.name, *node.output))
    return names


def fresh_name(wanted: str, taken: set[str]) -> str:
    """Return `wanted`, with a number if it is taken, and add it to those that are."""
    numbered = (f"{wanted}_{number}" for number in count(2))
    name = next(name for name in chain([wanted], numbered) if name not in taken)
    taken.add(name)
    return name
