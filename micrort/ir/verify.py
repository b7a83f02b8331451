"""Checks that a graph is well formed. The tests do so after every pass."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterator
from typing import Any

from micrort.errors import MicrortError
from micrort.ir.dim import may_be_same
from micrort.ir.graph import Graph, Node, Value
from micrort.ir.op import Failure, inferred_shapes
from micrort.ir.rewrite import RewriteError, Rewriter


def verify(rewriter: Rewriter) -> None:
    """Raise a RewriteError that lists all that is wrong with the rewriter's graph, or with what it knows of it."""
    graph = rewriter.graph
    faults = list(_faults(graph))
    faults += [
        f"{value!r} is read {count} times, but the rewriter counts {rewriter.uses(value)}"
        for value, count in Counter(graph.reads()).items()
        if value and rewriter.uses(value) != count
    ]
    if faults:
        raise RewriteError("\n".join(faults))


def is_data(thing: Any) -> bool:
    """Tell whether nothing in an operator, at any depth, can be called or assigned to."""
    if callable(thing):
        return False
    if isinstance(thing, Graph):  # Nothing rewrites one that an operator owns.
        return all(is_data(node.op) for node in thing.nodes)
    if dataclasses.is_dataclass(thing):
        is_frozen = thing.__dataclass_params__.frozen  # type: ignore[union-attr]
        return is_frozen and all(is_data(getattr(thing, field.name)) for field in dataclasses.fields(thing))
    parts = thing.values() if isinstance(thing, dict) else thing if isinstance(thing, tuple | list) else ()
    return all(map(is_data, parts))


def _faults(graph: Graph) -> Iterator[str]:
    defined = set(graph.inputs.values())
    for node in graph.nodes:
        for value in node.inputs:
            yield from _faults_of_read(value, defined)
        yield from _faults_of_node(node)
        defined.update(node.outputs)
    for value in graph.outputs.values():
        yield from _faults_of_read(value, defined)


def _faults_of_read(value: Value, defined: set[Value]) -> Iterator[str]:
    if value.data is None:
        if value not in defined and value.symbolic is None:
            yield f"{value!r} is read before it is made, or is an input that the graph doesn't list"
    elif value.producer is not None or (value.data.dtype, value.data.shape) != (value.dtype, value.known_shape):
        yield f"{value!r} is a constant, but has a producer or holds {value.data.dtype}{value.data.shape}"


def _faults_of_node(node: Node) -> Iterator[str]:
    if not (dataclasses.is_dataclass(node.op) and is_data(node.op)):
        yield f"{node!r} is not a frozen dataclass of plain data"
    if isinstance(node.op, Failure) or any(isinstance(value.op, Failure) for value in node.inputs):
        return
    dtypes = node.op.dtypes(*node.inputs)
    try:
        shapes = inferred_shapes(node.op, node.inputs, dtypes)
    except MicrortError as error:
        yield f"{node!r} does not take its inputs: {error}"
        return
    for value, dtype, shape in zip(node.outputs, dtypes, shapes, strict=True):
        if value and (value.dtype != dtype or not may_be_same(value.known_shape, shape)):
            yield f"{value!r} should be {dtype}{shape}"
