"""The blocks of a flow, with the weights that they share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress

from micrort.compiler.analysis.support import unsupported
from micrort.compiler.block import Block
from micrort.compiler.flow.partition import BlockGraph, partition
from micrort.compiler.flow.simulation import Simulation
from micrort.compiler.passes import decompose
from micrort.compiler.passes.weights import Precision, gather_weights
from micrort.errors import MicrortError, ModelError, refusal
from micrort.ir.dim import DeclaredShape, ShapeError, is_free
from micrort.ir.dtypes import Array
from micrort.ir.graph import Graph, Value
from micrort.runtime.contents import Flow
from micrort.runtime.records import FREE_SIZE, Port
from micrort.runtime.templates import Template


class FlowCompiler:
    """Makes a template for a block whenever none fits what the block is given."""

    def __init__(self, graph: Graph, input_shapes: Mapping[str, DeclaredShape], precision: Precision) -> None:
        """Take a canonical graph over, and use it up."""
        self._input_shapes = dict(input_shapes)
        self._inputs, self._outputs = _ports(graph.inputs), _ports(graph.outputs)
        names = _Names(graph, input_shapes)
        self._code, parts = partition(graph)
        graph.outputs = {}
        graph.sort()
        self._is_conditional = [part.is_conditional for part in parts]
        _canonicalise(parts)
        self._blocks = [Block(part.graph, names.shapes(part.graph), precision, is_in_flow=True) for part in parts]
        self._weights = gather_weights(*(part.graph for part in parts))
        for block in self._blocks:
            block.weights = self._weights

    def flow(self) -> Flow:
        """Return the flow, with a template for each block whose sizes are all fixed."""
        templates = list(map(_only_template, self._blocks, self._is_conditional))
        return Flow(self._code, self._inputs, self._outputs, tuple(templates), self._weights, self)

    def template_for(self, block: int, arrays: Sequence[Array]) -> Template:
        return self._blocks[block].any_template(dict(zip(self._blocks[block].input_shapes, arrays)))

    def flow_for_all_sizes(self) -> Flow:
        simulation = Simulation(self._code, self._blocks, self._input_shapes)
        templates = simulation.run()
        code = self._code._replace(typical_bytes=simulation.typical_bytes())
        return Flow(code, self._inputs, self._outputs, templates, self._weights)


def _canonicalise(parts: Sequence[BlockGraph]) -> None:
    """Do for the bodies of loops what has been done for the rest. An error in a branch waits until that is taken."""
    for part in parts:
        with suppress(ModelError):
            decompose(part.graph)
    if problems := [problem for part in parts for problem in unsupported(part.graph) if problem.node]:
        raise refusal(problems)


def _only_template(block: Block, is_conditional: bool) -> tuple[Template, ...]:
    if not block.is_static:
        return ()
    try:
        return (block.static_template(),)
    except MicrortError as error:
        if is_conditional:
            return ()
        raise error.within(None, ModelError if isinstance(error, ShapeError) else None) from None


def _ports(values: Mapping[str, Value]) -> tuple[Port, ...]:
    """Describe inputs or outputs as far as they are known. One of unknown rank has a single free axis."""

    def shape_of(value: Value) -> tuple[int, ...]:
        if value.known_shape is None:
            return (FREE_SIZE,)
        return tuple(FREE_SIZE if is_free(size) else size for size in value.shape)

    return tuple(Port(name, shape_of(value), value.dtype) for name, value in values.items())


class _Names:
    """Names the free dimensions, so that the inputs of a block can tell which they share."""

    def __init__(self, graph: Graph, declared: Mapping[str, DeclaredShape]) -> None:
        pairs = (zip(value.known_shape or (), declared[name] or ()) for name, value in graph.inputs.items())
        self._names = {size: stated for own in pairs for size, stated in own if is_free(size)}

    def shapes(self, graph: Graph) -> dict[str, DeclaredShape]:
        return {name: x.known_shape and tuple(map(self._name, x.shape)) for name, x in graph.inputs.items()}

    def _name(self, size: int) -> int | str | None:
        return self._names.setdefault(size, f"#{len(self._names)}") if is_free(size) else size
