"""Lowers a graph whose shapes are all known."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from micrort.dtypes import Array, DType
from micrort.errors import MicrortError, UnsupportedError
from micrort.graph import Graph, Node
from micrort.lowering.builder import Builder, Part
from micrort.lowering.steps import Step
from micrort.lowering.views import Buffer, View, dense_strides, row_major
from micrort.memory import allocate
from micrort.ops.reshaping import Reshaping
from micrort.ops.views import Transpose
from micrort.plan.arena import place_buffers
from micrort.plan.chains import form_chains
from micrort.shapes import Shape, is_fixed


class Port(NamedTuple):
    """One of the caller's buffers, dense and row-major."""

    name: str
    shape: Shape
    dtype: DType


@dataclass(frozen=True)
class Plan:
    steps: list[Step]
    weights: Array
    tables: Array
    arena_bytes: int
    inputs: list[Port]
    outputs: list[Port]


def make_plan(graph: Graph, weights: Array) -> Plan:
    for node in graph.nodes:
        if not is_fixed(node.known_shape):
            raise UnsupportedError(f"{node.label}: its shape depends on data")
    b = Builder(weights)
    ports = [_port_view(node, n) for n, node in enumerate([*graph.inputs.values(), *graph.outputs.values()])]
    for node, view in zip(graph.inputs.values(), ports):
        b.bind(node, view)
    results = list(zip(graph.outputs.values(), ports[len(graph.inputs) :]))
    _find_homes(b, graph, results)

    for node in graph.nodes:
        _lower(b, node)
    for node, view in results:
        b.origins = node.origins
        b.copy(view, b.view(node), "output")

    steps = form_chains(b.steps)
    return Plan(steps, weights, _tables(b), place_buffers(steps), _ports(graph.inputs), _ports(graph.outputs))


def _lower(b: Builder, node: Node) -> None:
    assert node.op is not None
    b.origins = node.origins
    try:
        if node.size:
            node.op.lower(b, node, *node.inputs)
        else:
            b.bind(node, b.temporary(node.shape, node.dtype))
    except MicrortError as error:
        raise type(error)(f"{node.label}: {error}") from None


def _find_homes(b: Builder, graph: Graph, results: list[tuple[Node, View]]) -> None:
    """A node's home is the first found: the caller's buffer, or else its place in the last node that holds it."""
    for node, view in results:
        for source, place in _seen_through(node, view):
            b.homes.setdefault(source, place)
    for node in reversed(graph.nodes):
        assert node.op is not None
        for index, corner in node.op.offsets(node).items():
            b.homes.setdefault(node.inputs[index], Part(node, corner))


def _seen_through(node: Node, view: View | None) -> Iterator[tuple[Node, View]]:
    """The node and each one that it only transposes or reshapes, with how they would lie if it lay in this view."""
    while view is not None:
        yield node, view
        if isinstance(node.op, Transpose):
            view = view.transpose(list(map(node.op.axes.index, range(node.rank))))
        elif isinstance(node.op, Reshaping):
            view = view.reshape(node.inputs[0].shape)
        else:
            return
        node = node.inputs[0]


def _port_view(node: Node, number: int) -> View:
    buffer = Buffer("ports", node.size * node.dtype.itemsize, number=number)
    return View(buffer, node.dtype, node.shape, dense_strides(node.shape, row_major(node.rank)))


def _ports(nodes: dict[str, Node]) -> list[Port]:
    return [Port(name, node.shape, node.dtype) for name, node in nodes.items()]


def _tables(b: Builder) -> Array:
    block = allocate(b.table_bytes)
    for offset, table in b.tables:
        block[offset : offset + table.nbytes].view(table.dtype).reshape(table.shape)[...] = table
    return block
