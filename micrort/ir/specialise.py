"""Copies a graph for other inputs, by applying its operators afresh.

This one function fixes free dimensions, folds shape arithmetic, decomposes what waited for sizes and takes branches.
Given constants for all inputs it folds the whole graph, which is the reference backend.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING

import numpy as np

from micrort.errors import InputError, MicrortError, ModelError
from micrort.host.tuples import NamedTuple
from micrort.ir.branches import Nesting, find_branches
from micrort.ir.dim import ShapeError
from micrort.ir.dtypes import Array
from micrort.ir.graph import Graph, Node, Value, constant, set_origins
from micrort.ir.op import Failure, apply_all, failure

if TYPE_CHECKING:
    from micrort.ir.trace import Trace


class Randomness(NamedTuple):
    """All that a run's random numbers depend on, as `engine/core/run.pxi` has it."""

    seed: int = 0
    entropy: int = 0
    runs: int = 0


# While the reference backend is running, this holds its run's randomness.
evaluation = ContextVar[Randomness | None]("evaluation", default=None)


def specialise(graph: Graph, bindings: Mapping[Value, Value], trace: Trace | None = None) -> dict[str, Value]:
    """Return the outputs for these inputs, or raise the first error that one depends on. The graph stays as it is."""
    outputs = with_failures(graph, bindings, trace)
    for value in outputs.values():
        if isinstance(value.op, Failure):
            raise value.op.error.within(None)
    return outputs


def with_failures(graph: Graph, bindings: Mapping[Value, Value], trace: Trace | None = None) -> dict[str, Value]:
    """Return the outputs for these inputs, of which some may be failures."""
    copies = dict(bindings)
    reads_left = Counter(graph.reads())
    has_branches = any(node.op.is_branch for node in graph.nodes)
    nestings = find_branches(graph.nodes, graph.outputs.values()).nestings if has_branches else None
    for node in graph.nodes:
        if trace:
            trace.node = node.origin
        is_needed = True if nestings is None else _is_taken(nestings.get(node), copies)
        if is_needed is False:
            results = _failures(node, ModelError("nothing needs it"))
        else:
            results = reapply(node, [copies.get(value, value) for value in node.inputs])
        if trace and is_needed and isinstance(failed := results[0].op, Failure) and not node.op.is_branch:
            raise failed.error.within(None)  # at once, so that its guards say no more than what led there
        for output, result in zip(node.outputs, results):
            if output and output in reads_left:
                copies[output] = result
                result.name = result.name or output.name
        for value in node.inputs:
            reads_left[value] -= 1
            if not reads_left[value] and value.producer is not None:
                del copies[value]  # which frees a folded tensor
    return {name: copies.get(value, value) for name, value in graph.outputs.items()}


def _is_taken(nesting: Nesting | None, copies: Mapping[Value, Value]) -> bool | None:
    """Tell whether all these branches are taken, or return None while that is open."""
    if nesting is None:
        return False
    is_taken: bool | None = True
    for node, condition in nesting:
        given = copies.get(node.inputs[0], node.inputs[0]).data
        if given is None or given.size != 1:
            is_taken = None
        elif bool(given.item()) != condition:
            return False
    return is_taken


def raise_failures(graph: Graph) -> None:
    """Raise the error of any node that is wrong, unless it is in a branch that may not be taken."""
    if any(isinstance(node.op, Failure) for node in graph.nodes):
        specialise(graph, {})


def evaluate(graph: Graph, feeds: Mapping[str, Array], randomness: Randomness | None = None) -> dict[str, Array]:
    """Compute a graph's outputs in NumPy, accumulating in float64."""
    token = evaluation.set(randomness or Randomness())
    try:
        outputs = specialise(graph, {value: constant(feeds[name]) for name, value in graph.inputs.items()})
    except ShapeError as error:
        raise error.within("the model cannot run on these inputs", InputError) from None
    finally:
        evaluation.reset(token)
    return {name: np.array(value.array, order="C") for name, value in outputs.items()}


def reapply(node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
    """Apply a node's operator to these inputs. An error makes failures."""
    needed = inputs[:1] if node.op.is_branch else inputs
    for op in (node.op, *(value.op for value in needed)):
        if isinstance(op, Failure):
            return _failures(node, op.error)
    try:
        results = apply_all(node.op, *inputs)
    except MicrortError as error:
        return _failures(node, error.at(node.origin))
    for result in results:
        set_origins(result, node.origins)
    return results


def _failures(node: Node, error: MicrortError) -> Sequence[Value]:
    return [failure(error, output.dtype) for output in node.outputs]
