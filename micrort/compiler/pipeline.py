"""The way from a graph to what runs it: one plan, a compiler of templates, or a flow."""

from __future__ import annotations

from collections.abc import Mapping

from micrort.compiler.analysis.dependence import needs_a_flow
from micrort.compiler.analysis.support import unsupported
from micrort.compiler.passes import decompose, for_a_model, for_a_plan, run_passes
from micrort.compiler.passes.weights import FULL_PRECISION, Precision, gather_weights
from micrort.compiler.plan.plan import Plan, make_plan
from micrort.errors import refusal
from micrort.ir.dim import DeclaredShape, is_fixed
from micrort.ir.graph import Graph
from micrort.runtime.contents import Contents, OnePlan


def canonicalise(graph: Graph) -> None:
    """Decompose what can be, and refuse a graph that is wrong or that the engine cannot run."""
    decompose(graph)
    if problems := unsupported(graph):
        raise refusal(problems)


def compile_graph(graph: Graph, input_shapes: Mapping[str, DeclaredShape], precision: Precision) -> Contents:
    """Take a canonical graph over, and compile as much of it as can be before its inputs are known."""
    if needs_a_flow(graph):
        from micrort.compiler.flow.compiler import FlowCompiler

        return FlowCompiler(graph, input_shapes, precision).flow()
    if all(is_fixed(value.known_shape) for value in graph.inputs.values()):
        return OnePlan(static_plan(graph, precision))
    from micrort.compiler.free_sizes import Compiler

    return Compiler(graph, input_shapes, precision)


def static_plan(graph: Graph, precision: Precision = FULL_PRECISION) -> Plan:
    """Make the one plan of a canonical graph whose inputs have fixed shapes. The graph is rewritten in place."""
    run_passes(graph, for_a_model(precision))
    weights = gather_weights(graph)
    run_passes(graph, for_a_plan(precision))
    return make_plan(graph, weights)
