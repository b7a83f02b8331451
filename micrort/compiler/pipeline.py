"""The way from a graph to its plans."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from functools import partial

from micrort.compiler.analysis.dependence import find_shape_inputs, split_off_tail
from micrort.compiler.analysis.support import lacks_a_kernel, unsupported
from micrort.compiler.coverage import Search
from micrort.compiler.passes import Pass, for_a_model, for_a_plan
from micrort.compiler.passes.composites import decompose_composites
from micrort.compiler.passes.float64 import has_float64, spell_in_float64
from micrort.compiler.passes.weights import gather_weights
from micrort.compiler.plan.plan import Plan, is_undecided, make_plan, make_schedule
from micrort.compiler.plan.template import make_template
from micrort.compiler.symbols import SymbolicInputs, symbolic_inputs
from micrort.errors import InputError, refusal
from micrort.ir.dim import DeclaredShape, Shape, ShapeError, Undecided, is_fixed
from micrort.ir.dtypes import FLOAT32, Array, DType
from micrort.ir.graph import Graph, Value, constant
from micrort.ir.limits import budget
from micrort.ir.op import Composite
from micrort.ir.printer import format_graph
from micrort.ir.rewrite import Rewriter
from micrort.ir.specialise import raise_failures, specialise
from micrort.ir.trace import Trace
from micrort.ir.verify import verify
from micrort.runtime.signature import describe_inputs
from micrort.runtime.templates import Template


def run_passes(graph: Graph, passes: Sequence[Pass]) -> None:
    """Rewrite a graph in place. MICRORT_PRINT_GRAPH prints it after each pass, and MICRORT_VERIFY_GRAPH checks it."""
    rewriter = Rewriter(graph)
    for rewrite in passes:
        rewrite(rewriter)
        if os.environ.get("MICRORT_PRINT_GRAPH"):
            name = getattr(rewrite, "func", rewrite).__name__
            print(f"# after {name}\n{format_graph(rewriter.graph)}\n", file=sys.stderr)
        if os.environ.get("MICRORT_VERIFY_GRAPH"):
            verify(rewriter)
    rewriter.finish()


def canonicalise(graph: Graph) -> None:
    """Decompose what can be, and refuse a graph that is wrong or that the engine cannot run."""
    _decompose(graph)
    if problems := unsupported(graph):
        raise refusal(problems)


def _decompose(graph: Graph) -> None:
    if any(isinstance(node.op, Composite) and node.op.stays_whole for node in graph.nodes):
        run_passes(graph, [decompose_composites])
        raise_failures(graph)
    if has_float64(graph):
        run_passes(graph, [spell_in_float64])


class Compiler:
    """An optimised graph with its packed weights, which gives templates or plans for any input shapes."""

    def __init__(
        self, graph: Graph, input_shapes: Mapping[str, DeclaredShape] | None = None, weight_type: DType = FLOAT32
    ) -> None:
        """Take a canonical graph over. It is rewritten in place, so that each weight is freed once it is packed."""
        self._input_shapes = dict(input_shapes or dict.fromkeys(graph.inputs))
        self._graph, self.tail = split_off_tail(graph)
        self.shape_inputs = tuple(find_shape_inputs(self._graph))
        self._weight_type = weight_type
        run_passes(self._graph, for_a_model(weight_type))
        self.weights = gather_weights(self._graph)

    @property
    def is_static(self) -> bool:
        """Whether one plan serves every run."""
        return not self.shape_inputs and all(is_fixed(value.known_shape) for value in self._graph.inputs.values())

    def static_plan(self) -> Plan:
        """Make the one plan of a static model. This uses the graph up."""
        return self._plan(self._graph)

    @budget()
    def plan_for(self, feeds: Mapping[str, Array]) -> Plan:
        """Make a plan for these feeds alone."""
        return self._plan(self._specialised({name: x.shape for name, x in feeds.items()}, feeds, None))

    def template_for(self, feeds: Mapping[str, Array]) -> Template | None:
        """Make a template that fits these feeds, unless the model needs a plan for each shape."""
        examples = {name: x.shape for name, x in feeds.items() if name not in self.shape_inputs}
        if all(is_fixed(self._graph.inputs[name].known_shape) for name in examples):
            return None
        try:
            return self._template(trace := Trace(), symbolic_inputs(trace, examples, self._input_shapes), feeds)
        except Undecided:
            return None

    def templates_for_all_sizes(self) -> list[Template]:
        return Search(partial(self._template, feeds={}), self._input_shapes).run()

    @budget()
    def _template(self, trace: Trace, inputs: SymbolicInputs, feeds: Mapping[str, Array]) -> Template:
        """Compile with symbolic sizes. If a node needs numbers, raise Undecided and leave that node in the trace."""
        graph = self._specialised(inputs.shapes, feeds, trace)
        for node in graph.nodes:
            if is_undecided(node) or lacks_a_kernel(node):
                trace.node = node.origin
                raise Undecided
        trace.node = None
        run_passes(graph, for_a_plan(self._weight_type))
        return make_template(graph, make_schedule(graph, self.weights, trace), trace, inputs)

    def _specialised(self, shapes: Mapping[str, Shape], feeds: Mapping[str, Array], trace: Trace | None) -> Graph:
        """Copy the graph for these shapes, and for the elements of those feeds that decide shapes."""
        own = self._graph.inputs
        known = {name: constant(feeds[name].copy()) for name in self.shape_inputs}
        inputs = {name: Value(own[name].dtype, shapes[name], name=name) for name in own if name not in known}
        bindings = {own[name]: value for name, value in (inputs | known).items()}
        try:
            graph = Graph(inputs, specialise(self._graph, bindings, trace))
            _decompose(graph)
        except ShapeError as error:
            given = describe_inputs({name: bindings[value].shape for name, value in own.items()})
            raise error.within(f"the model cannot run on inputs {given}", InputError) from None
        return graph

    def _plan(self, graph: Graph) -> Plan:
        run_passes(graph, for_a_plan(self._weight_type))
        return make_plan(graph, self.weights)
