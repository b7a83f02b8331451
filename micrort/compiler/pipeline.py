"""The order of the passes, and the way from a graph to its plans.

A pass leaves alone what it cannot yet decide, so the fusions that may need sizes run both once for a model, and again
for each set of input shapes.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial

from micrort.compiler.analysis.dependence import MAX_SHAPE_INPUT_SIZE, find_shape_inputs, split_off_tail
from micrort.compiler.analysis.support import unsupported
from micrort.compiler.passes.activations import recognise_activations
from micrort.compiler.passes.composites import decompose_composites
from micrort.compiler.passes.concats import extend_concats, rejoin_splits
from micrort.compiler.passes.elementwise import fuse_elementwise
from micrort.compiler.passes.epilogues import fuse_epilogues
from micrort.compiler.passes.norms import recognise_layer_norms
from micrort.compiler.passes.padding import fuse_padding
from micrort.compiler.passes.qdq import fuse_qdq
from micrort.compiler.passes.weights import gather_weights, pack_weights
from micrort.compiler.passes.windows import recognise_dilation, upsample_by_pixel_shuffle
from micrort.compiler.plan.plan import Plan, make_plan
from micrort.errors import InputError, refusal
from micrort.ir.dim import ShapeError, is_fixed
from micrort.ir.dtypes import FLOAT32, Array, DType
from micrort.ir.graph import Graph, Value, constant
from micrort.ir.limits import budget
from micrort.ir.op import Composite
from micrort.ir.printer import format_graph
from micrort.ir.rewrite import Rewriter
from micrort.ir.specialise import raise_failures, specialise
from micrort.ir.verify import verify

Pass = Callable[[Rewriter], None]

RECOGNITIONS: list[Pass] = [recognise_activations, recognise_layer_norms, recognise_dilation]
FUSIONS: list[Pass] = [fuse_padding, fuse_qdq, fuse_epilogues, upsample_by_pixel_shuffle]
WITH_ALL_SHAPES: list[Pass] = [rejoin_splits, extend_concats, fuse_elementwise]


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


class Compiler:
    """An optimised graph with its packed weights, which gives a plan for any input shapes."""

    def __init__(self, graph: Graph, weight_type: DType = FLOAT32) -> None:
        """Take a canonical graph over. It is rewritten in place, so that each weight is freed once it is packed."""
        self._graph, self.tail = split_off_tail(graph)
        self.shape_inputs = tuple(find_shape_inputs(self._graph))
        self._weight_type = weight_type
        run_passes(self._graph, [*RECOGNITIONS, *self._fusions()])
        self.weights = gather_weights(self._graph)

    @property
    def is_static(self) -> bool:
        """Whether one plan serves every run."""
        return not self.shape_inputs and all(is_fixed(value.known_shape) for value in self._graph.inputs.values())

    def static_plan(self) -> Plan:
        """Make the one plan of a static model. This uses the graph up."""
        return self._plan(self._graph)

    def key(self, feeds: Mapping[str, Array]) -> Hashable:
        """Return all about the feeds that a plan depends on."""
        for name in self.shape_inputs:
            if feeds[name].size > MAX_SHAPE_INPUT_SIZE:
                raise InputError(
                    f'input "{name}" decides a shape, so it may have {MAX_SHAPE_INPUT_SIZE} elements at most'
                )
        return *(array.shape for array in feeds.values()), *(feeds[name].tobytes() for name in self.shape_inputs)

    @budget()
    def plan_for(self, feeds: Mapping[str, Array]) -> Plan:
        """Make a plan for these feeds, from a copy of the graph."""
        known = {name: constant(feeds[name].copy()) for name in self.shape_inputs}
        inputs = {name: Value(x.dtype, x.shape, name=name) for name, x in feeds.items() if name not in known}
        bindings = {self._graph.inputs[name]: value for name, value in (inputs | known).items()}
        try:
            graph = Graph(inputs, specialise(self._graph, bindings))
            _decompose(graph)
        except ShapeError as error:
            shapes = ", ".join(f'"{name}" {array.shape}' for name, array in feeds.items())
            raise error.within(f"the model cannot run on inputs {shapes}", InputError) from None
        return self._plan(graph)

    def _fusions(self) -> list[Pass]:
        return [*FUSIONS, partial(pack_weights, weight_type=self._weight_type)]

    def _plan(self, graph: Graph) -> Plan:
        run_passes(graph, [*self._fusions(), *WITH_ALL_SHAPES])
        return make_plan(graph, self.weights)
