"""An optimised graph with its packed weights, which gives a plan for any input shapes."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from micrort.dtypes import Array
from micrort.errors import InputError
from micrort.graph import Graph, Node, constant
from micrort.limits import budget
from micrort.passes import ONCE, PER_SHAPE, run_passes
from micrort.passes.dependence import MAX_DECIDING_ELEMENTS, deciding_inputs, split_off_tail
from micrort.passes.rebuild import rebuild
from micrort.passes.weights import gather_weights
from micrort.plan import Plan, make_plan
from micrort.shapes import ShapeError, is_fixed


class Compiler:
    def __init__(self, graph: Graph) -> None:
        """It takes the graph over, and rewrites it."""
        self.graph, self.tail = split_off_tail(graph)
        self.deciding = tuple(deciding_inputs(self.graph))
        run_passes(self.graph, ONCE)
        self.weights = gather_weights(self.graph)

    @property
    def is_static(self) -> bool:
        """Whether one plan serves every run."""
        return not self.deciding and all(is_fixed(node.known_shape) for node in self.graph.inputs.values())

    def key(self, feeds: Mapping[str, Array]) -> Hashable:
        """All about the feeds that a plan depends on."""
        for name in self.deciding:
            if feeds[name].size > MAX_DECIDING_ELEMENTS:
                raise InputError(
                    f'input "{name}" decides a shape, so it may have {MAX_DECIDING_ELEMENTS} elements at most'
                )
        return *(array.shape for array in feeds.values()), *(feeds[name].tobytes() for name in self.deciding)

    def static_plan(self) -> Plan:
        """This uses the graph up."""
        return self._plan(self.graph)

    @budget()
    def plan_for(self, feeds: Mapping[str, Array]) -> Plan:
        inputs = {name: Node(array.dtype, array.shape) for name, array in feeds.items() if name not in self.deciding}
        given = inputs | {name: constant(feeds[name].copy()) for name in self.deciding}
        try:
            outputs = rebuild(self.graph, {node: given[name] for name, node in self.graph.inputs.items()})
        except ShapeError as error:
            shapes = ", ".join(f'"{name}" {array.shape}' for name, array in feeds.items())
            raise InputError(f"the model cannot run on inputs {shapes}: {error}") from None
        return self._plan(Graph(inputs, outputs))

    def _plan(self, graph: Graph) -> Plan:
        run_passes(graph, PER_SHAPE)
        return make_plan(graph, self.weights)
