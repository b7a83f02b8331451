"""Cuts a graph into the graphs of its blocks.

They are made last first, so that by the time of each it is known what the later ones ask of it.
"""

from __future__ import annotations

from micrort.compiler.analysis.discontinuities import HANDED
from micrort.compiler.flow.commands import RunBlock, Variable, encode
from micrort.compiler.flow.placement import Place, Placement
from micrort.host.tuples import NamedTuple
from micrort.ir.dtypes import BOOL
from micrort.ir.graph import ABSENT, Graph, Node, Value, constant, integers
from micrort.ir.op import apply, apply_like
from micrort.ops.tensor.constants import ShapeOf
from micrort.ops.tensor.movement import concat
from micrort.ops.tensor.views import Expand
from micrort.runtime.flow_code import FlowCode


class BlockGraph(NamedTuple):
    graph: Graph
    is_conditional: bool


def partition(graph: Graph) -> tuple[FlowCode, list[BlockGraph]]:
    """Return a graph's commands and blocks. The blocks share its constants."""
    placement = Placement(graph)
    carriers: dict[Value, Value] = {}
    blocks = [
        BlockGraph(_Copier(placement, place, carriers).graph(), place.is_conditional)
        for place in reversed(placement.places)
        if place.gives
    ]
    items = [item for item in placement.items if not isinstance(item, RunBlock) or item.outputs]
    return encode(items, placement.inputs, placement.outputs), blocks[::-1]


class _Copier:
    """Copies the nodes of one block. What they read of other blocks becomes its inputs."""

    def __init__(self, placement: Placement, place: Place, carriers: dict[Value, Value]) -> None:
        self._placement, self._place, self._carriers = placement, place, carriers
        self._copies: dict[Value, Value] = {}
        self._inputs: dict[Variable, Value] = {}

    def graph(self) -> Graph:
        outputs = list(map(self._copy, self._place.gives))
        self._place.run.inputs, self._place.run.outputs = list(self._inputs), list(self._place.gives.values())
        named = {f"{HANDED}{number}": value for number, value in enumerate(outputs)}
        return Graph(_named(list(self._inputs.values())), named)

    def _copy(self, wanted: Value) -> Value:
        stack = [wanted]
        while stack:
            value = stack.pop()
            if value in self._copies:
                continue
            if value.data is not None:
                self._copies[value] = value
            elif variable := self._variable(value):
                self._copies[value] = self._input(variable, value)
            else:
                assert value.producer is not None
                sources = self._sources(value.producer)
                if missing := [source for source in sources if source not in self._copies]:
                    stack += [value, *reversed(missing)]
                else:
                    self._copy_node(value.producer, sources)
        return self._copies[wanted]

    def _variable(self, value: Value) -> Variable | None:
        """Return the variable by which a value comes from outside, if it does."""
        if value in self._placement.variables:
            return self._placement.variables[value]
        owner = self._other_place(value)
        return owner.give(value) if owner else None

    def _other_place(self, value: Value) -> Place | None:
        owner = self._placement.place_of.get(value.producer) if value.producer else None
        return owner if owner is not self._place else None

    def _input(self, variable: Variable, like: Value) -> Value:
        return self._inputs.setdefault(variable, Value(like.dtype, like.known_shape, name=like.name, quant=like.quant))

    def _sources(self, node: Node) -> list[Value]:
        """Return what a node's copy reads: no more than it needs of an If's results, or of a tensor for its shape."""
        if node.op.is_branch:
            is_needed = [True, *[output in self._placement.needed for output in node.outputs] * 2]
            return [value if wanted else ABSENT for value, wanted in zip(node.inputs, is_needed)]
        if node.op.reads_data:
            return node.inputs
        return [self._shaped_like(x, owner) if (owner := self._other_place(x)) else x for x in node.inputs]

    def _shaped_like(self, x: Value, owner: Place) -> Value:
        """Return a stand-in with the shape of another block's tensor. That block gives only an empty (0, *shape)."""
        if x not in self._carriers:
            like = Value(BOOL, None if x.known_shape is None else (0, *x.shape))
            empty = apply_like(like, Expand(), constant(False), concat([integers([0]), apply(ShapeOf(), x)], 0))
            assert empty.producer is not None
            self._placement.place_of[empty.producer] = owner
            stand_in = apply_like(Value(BOOL, x.known_shape), Expand(), constant(False), apply(ShapeOf(1), empty))
            self._carriers |= {x: stand_in, empty: empty}
        return self._carriers[x]

    def _copy_node(self, node: Node, sources: list[Value]) -> None:
        copy = Node(node.op, [self._copies[source] for source in sources], node.output_count, node.origins)
        for y in filter(None, node.outputs):
            self._copies[y] = Value(y.dtype, y.known_shape, None, copy, y.index, y.name, y.quant)


def _named(values: list[Value]) -> dict[str, Value]:
    names: dict[str, Value] = {}
    for number, value in enumerate(values):
        names[value.name if value.name and value.name not in names else f"{value.name}#{number}"] = value
    return names
