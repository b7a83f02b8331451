"""Compiles a model whose input shapes are free, once they are known."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from micrort.compiler.block import Block
from micrort.compiler.passes.weights import Precision, gather_weights
from micrort.compiler.plan.plan import Plan
from micrort.errors import InputError
from micrort.ir.dim import DeclaredShape, Shape, ShapeError, Undecided
from micrort.ir.graph import Graph
from micrort.ir.trace import Trace
from micrort.runtime.signature import describe_inputs
from micrort.runtime.templates import Template


class Compiler(Block):
    """A model that is one block, and whose sizes all follow from the shapes of its inputs."""

    def __init__(self, graph: Graph, input_shapes: Mapping[str, DeclaredShape], precision: Precision) -> None:
        super().__init__(graph, input_shapes, precision)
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
