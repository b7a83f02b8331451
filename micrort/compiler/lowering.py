"""Lowers a graph whose shapes are all known to a list of steps."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from micrort.errors import MicrortError
from micrort.ir.dtypes import Array
from micrort.ir.graph import Graph, Node, Value, origins_of
from micrort.ops.lowering.builder import Builder, Part
from micrort.ops.lowering.views import Buffer, View, dense_strides, row_major
from micrort.ops.tensor.reshaping import Reshaping
from micrort.ops.tensor.views import Transpose

if TYPE_CHECKING:
    from micrort.ir.trace import Trace


def lower(graph: Graph, weights: Array, trace: Trace | None = None) -> Builder:
    """Return a builder that holds the steps and their tables."""
    b = Builder(weights)
    for number, value in enumerate(graph.inputs.values()):
        b.bind(value, _callers_buffer(value, number))
    outputs = enumerate(graph.outputs.values(), len(graph.inputs))
    results = [(value, _callers_buffer(value, number)) for number, value in outputs]
    _find_aliases(b, graph, results)

    for node in graph.nodes:
        if trace:
            trace.node = node.origin
        _lower_node(b, node)
    for value, view in results:
        b.origins = origins_of([value])
        b.copy(view, b.view(value), "output")
    return b


def _lower_node(b: Builder, node: Node) -> None:
    b.origins, outputs = node.origins, node.outputs
    if not any(value and value.size for value in outputs):
        for value in filter(None, outputs):
            b.bind(value, b.temporary(value.shape, value.dtype))
        return
    try:
        node.op.lower(b, *outputs, *node.inputs)
    except MicrortError as error:
        raise error.at(node.origin) from None


def _find_aliases(b: Builder, graph: Graph, results: list[tuple[Value, View]]) -> None:
    """Give each value its output alias: the caller's buffer, or else its place in the last value that holds it."""
    for value, view in results:
        for source, place in _seen_through(value, view):
            b.aliases.setdefault(source, place)
    for node in reversed(graph.nodes):
        outputs = node.outputs
        for position, corner in node.op.offsets(*outputs, *node.inputs).items():
            b.aliases.setdefault(node.inputs[position], Part(outputs[0], corner))


def _seen_through(value: Value, view: View | None) -> Iterator[tuple[Value, View]]:
    """Yield the value and each that it only transposes or reshapes, as they would lie if it lay in this view."""
    while view is not None:
        yield value, view
        if isinstance(value.op, Transpose):
            view = view.transpose(list(map(value.op.axes.index, range(value.rank))))
        elif isinstance(value.op, Reshaping):
            view = view.reshape(value.inputs[0].shape)
        else:
            return
        value = value.inputs[0]


def _callers_buffer(value: Value, number: int) -> View:
    buffer = Buffer("ports", value.size * value.dtype.itemsize, number=number)
    return View(buffer, value.dtype, value.shape, dense_strides(value.shape, row_major(value.rank)))
