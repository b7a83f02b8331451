"""Copies a graph for other inputs, by applying its operators afresh.

This one function fixes free dimensions, folds shape arithmetic, decomposes what waited for sizes and takes branches.
Given constants for all inputs it folds the whole graph, which is the reference backend.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from micrort.errors import InputError, MicrortError
from micrort.ir.dim import ShapeError
from micrort.ir.dtypes import Array
from micrort.ir.graph import Graph, Node, Value, constant, set_origins
from micrort.ir.op import Failure, apply_all, failure
from micrort.ir.trace import Trace


def specialise(graph: Graph, bindings: Mapping[Value, Value], trace: Trace | None = None) -> dict[str, Value]:
    """Return the outputs for these inputs, or raise the first error that one depends on. The graph stays as it is."""
    copies = dict(bindings)
    reads_left = Counter(graph.reads())
    # A trace stops at its first error, so that its guards say no more than what led there.
    stops_at_once = trace is not None and not any(node.op.is_branch for node in graph.nodes)
    for node in graph.nodes:
        if trace:
            trace.node = node.origin
        results = reapply(node, [copies.get(value, value) for value in node.inputs])
        if stops_at_once and isinstance(failed := results[0].op, Failure):
            raise failed.error.within(None)
        for output, result in zip(node.outputs, results):
            if output and output in reads_left:
                copies[output] = result
                result.name = result.name or output.name
        for value in node.inputs:
            reads_left[value] -= 1
            if not reads_left[value] and value.producer is not None:
                del copies[value]  # which frees a folded tensor
    outputs = {name: copies.get(value, value) for name, value in graph.outputs.items()}
    for value in outputs.values():
        if isinstance(value.op, Failure):
            raise value.op.error.within(None)
    return outputs


def raise_failures(graph: Graph) -> None:
    """Raise the error of any node that is wrong, unless it is in a branch that may not be taken."""
    if any(isinstance(node.op, Failure) for node in graph.nodes):
        specialise(graph, {})


def evaluate(graph: Graph, feeds: Mapping[str, Array]) -> dict[str, Array]:
    """Compute a graph's outputs in NumPy, accumulating in float64."""
    try:
        outputs = specialise(graph, {value: constant(feeds[name]) for name, value in graph.inputs.items()})
    except ShapeError as error:
        raise error.within("the model cannot run on these inputs", InputError) from None
    return {name: np.array(value.array, order="C") for name, value in outputs.items()}


def reapply(node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
    """Apply a node's operator to these inputs. An error makes failures."""
    needed = inputs[:1] if node.op.is_branch else inputs
    for op in (node.op, *(value.op for value in needed)):
        if isinstance(op, Failure):
            return [failure(op.error, output.dtype) for output in node.outputs]
    try:
        results = apply_all(node.op, *inputs)
    except MicrortError as error:
        return [failure(error.at(node.origin), output.dtype) for output in node.outputs]
    for result in results:
        set_origins(result, node.origins)
    return results
