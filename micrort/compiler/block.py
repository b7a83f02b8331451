"""Compiles a straight line of nodes: a whole model without a flow, or one block of a flow."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

from micrort.compiler.analysis.dependence import find_shape_inputs
from micrort.compiler.passes import decompose, for_a_model, for_a_plan, run_passes
from micrort.compiler.passes.weights import Precision
from micrort.compiler.plan.plan import Plan, is_undecided, make_plan, make_schedule
from micrort.compiler.symbols import Axis, SymbolicInputs, exact_inputs, symbolic_inputs
from micrort.errors import InputError, UnsupportedError
from micrort.host.collector import collector_paused
from micrort.host.tuples import NamedTuple
from micrort.ir.dim import DeclaredShape, Shape, Undecided, is_fixed, typical
from micrort.ir.dtypes import Array, DType
from micrort.ir.graph import Graph, Value, constant
from micrort.ir.limits import MAX_SHAPE_INPUT_SIZE, budget
from micrort.ir.specialise import specialise
from micrort.ir.trace import Trace
from micrort.ops.tensor.movement import Concat
from micrort.runtime.templates import Template


class Traced(NamedTuple):
    """A template, with what the search for more needs to know of it."""

    template: Template
    output_shapes: list[Shape]  # with expressions
    work_bytes: int  # of its arena and tables, for typical sizes
    output_bytes: int


class Block:
    """An optimised graph with packed weights, which gives templates or plans for any input shapes."""

    weights: Array  # in which its owner has gathered its constants

    def __init__(
        self, graph: Graph, input_shapes: Mapping[str, DeclaredShape], precision: Precision, is_in_flow: bool = False
    ) -> None:
        """Take a canonical graph over. It is rewritten in place, so that each weight is freed once it is packed."""
        self.graph, self.input_shapes, self._precision = graph, dict(input_shapes), precision
        run_passes(graph, for_a_model(precision))
        # By name, each with a node whose shape it decides.
        self.shape_inputs = {name: node.origin for name, node in find_shape_inputs(graph).items()} if is_in_flow else {}
        self._may_be_empty = _only_joined(graph) if is_in_flow else set()

    @property
    def is_static(self) -> bool:
        """Whether one plan serves every run."""
        return not self.shape_inputs and all(is_fixed(value.known_shape) for value in self.graph.inputs.values())

    def static_template(self) -> Template:
        return self._exact_template({name: value.shape for name, value in self.graph.inputs.items()}, {})

    @collector_paused()
    @budget()
    def exact_plan(self, shapes: Mapping[str, Shape]) -> Plan:
        """Make a plan for these shapes alone."""
        graph = self._specialised(exact_inputs(shapes, {}), None)
        run_passes(graph, for_a_plan(self._precision))
        return make_plan(graph, self.weights)

    def any_template(self, feeds: Mapping[str, Array]) -> Template:
        """Make a template that fits these feeds: for other sizes too if it can, and otherwise for these alone."""
        shapes = {name: x.shape for name, x in feeds.items()}
        for name, origin in self.shape_inputs.items():
            if feeds[name].size > MAX_SHAPE_INPUT_SIZE:
                reason = f'"{name}" decides a shape, so it may have {MAX_SHAPE_INPUT_SIZE} elements at most'
                raise InputError(reason).at(origin)
        elements = {name: feeds[name].copy() for name in self.shape_inputs}
        with suppress(Undecided):
            template = self.trace(trace := Trace(), self.symbolic_inputs(trace, shapes, elements)).template
            if template.fits(list(feeds.values())):  # or else the engine's registers are too small for its formulas
                return template
        return self._exact_template(shapes, elements)

    def symbolic_inputs(
        self, trace: Trace, shapes: Mapping[str, Shape], elements: Mapping[str, Array]
    ) -> SymbolicInputs:
        return symbolic_inputs(trace, shapes, self.input_shapes, elements, self._may_be_empty)

    @collector_paused()
    @budget()
    def trace(self, trace: Trace, inputs: SymbolicInputs) -> Traced:
        """Compile with symbolic sizes. If a node needs numbers, raise Undecided and leave that node in the trace."""
        from micrort.compiler.plan.template import make_template

        graph = self._specialised(inputs, trace)
        for node in (node for node in graph.nodes if node.op.is_branch or is_undecided(node)):
            trace.node = node.origin
            raise Undecided
        trace.node = None
        run_passes(graph, for_a_plan(self._precision))
        schedule = make_schedule(graph, self.weights, trace)
        template = make_template(graph, schedule, trace, inputs)
        outputs = graph.outputs.values()
        work_bytes = typical(schedule.arena_bytes) + typical(schedule.tables.place_samplings())
        output_bytes = sum(typical(y.size) * y.dtype.itemsize for y in outputs)
        return Traced(template, [y.shape for y in outputs], work_bytes, output_bytes)

    def _exact_template(self, shapes: Mapping[str, Shape], elements: Mapping[str, Array]) -> Template:
        try:
            return self.trace(trace := Trace(), exact_inputs(shapes, elements)).template
        except Undecided:
            raise UnsupportedError("its shape depends on data").at(trace.node) from None

    def _specialised(self, given: SymbolicInputs, trace: Trace | None) -> Graph:
        """Copy the graph for these shapes, and for these elements of the inputs that decide shapes."""
        own = self.graph.inputs
        inputs = {name: Value(value.dtype, given.shapes[name], name=name) for name, value in own.items()}
        known = {name: _known(elements, own[name].dtype) for name, elements in given.elements.items()}
        bindings = {own[name]: value for name, value in (inputs | known).items()}
        graph = Graph(inputs, specialise(self.graph, bindings, trace))
        decompose(graph)
        return graph


def _known(elements: Array, dtype: DType) -> Value:
    return Value(dtype, elements.shape, symbolic=elements) if elements.dtype == object else constant(elements)


def _only_joined(graph: Graph) -> set[Axis]:
    """Find the inputs that are only joined with others, each with that axis.

    One template serves whether or not such an axis is empty. Joining the boxes of 80 classes would else take 2⁸⁰.
    """
    axes: dict[Value, set[int | None]] = {value: set() for value in graph.inputs.values()}
    for node in graph.nodes:
        for value in axes.keys() & node.inputs:
            axes[value].add(node.op.axis if isinstance(node.op, Concat) else None)
    for value in axes.keys() & graph.outputs.values():
        axes[value].add(None)
    single = {name: axes[value].pop() for name, value in graph.inputs.items() if len(axes[value]) == 1}
    return {(name, axis) for name, axis in single.items() if axis is not None}
