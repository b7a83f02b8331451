"""The way from a graph to what runs it: one plan, a compiler of templates, or a flow."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from micrort.compiler.analysis.dependence import needs_a_flow
from micrort.compiler.analysis.support import unsupported
from micrort.compiler.block import Block, decompose
from micrort.compiler.passes.weights import FULL_PRECISION, Precision, gather_weights
from micrort.compiler.plan.plan import Plan
from micrort.errors import InputError, refusal
from micrort.ir.dim import DeclaredShape, Shape, ShapeError, Undecided
from micrort.ir.graph import Graph
from micrort.ir.trace import Trace
from micrort.runtime.contents import Contents, OnePlan
from micrort.runtime.signature import describe_inputs
from micrort.runtime.templates import Template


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
    compiler = Compiler(graph, input_shapes, precision)
    return OnePlan(compiler.static_plan()) if compiler.is_static else compiler


class Compiler(Block):
    """A model that is one block, and whose sizes all follow from the shapes of its inputs."""

    def __init__(
        self,
        graph: Graph,
        input_shapes: Mapping[str, DeclaredShape] | None = None,
        precision: Precision = FULL_PRECISION,
    ) -> None:
        super().__init__(graph, input_shapes or dict.fromkeys(graph.inputs), precision)
        self.weights = gather_weights(graph)

    def plan_for(self, shapes: Mapping[str, Shape]) -> Plan:
        with _blaming(shapes):
            return self.exact_plan(shapes)

    def template_for(self, shapes: Mapping[str, Shape]) -> Template | None:
        """Make a template that fits these shapes, unless the model needs a plan for each."""
        try:
            with _blaming(shapes):
                return self.trace(trace := Trace(), self.symbolic_inputs(trace, shapes, {})).template
        except Undecided:
            return None

    def templates_for_all_sizes(self) -> list[Template]:
        from micrort.compiler.coverage import Search

        return Search(self).run()


@contextmanager
def _blaming(shapes: Mapping[str, Shape]) -> Iterator[None]:
    try:
        yield
    except ShapeError as error:
        raise error.within(f"the model cannot run on inputs {describe_inputs(shapes)}", InputError) from None
