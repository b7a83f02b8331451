"""Gives each node of a graph its block, and lays out the branches and loops between the blocks.

A node goes into the first block in which all that it needs is there. Data that decides a size can be read only by a
later block than the one that makes it, so a new one is opened for it. That leaves each block few sizes to vary in.

Arithmetic on sizes has no block of its own. It floats: each block that needs it gets a copy, and works it out while it
is traced. So do the branches of an If that shapes alone decide.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import field

from micrort.compiler.analysis.dependence import Dependence, static_inputs
from micrort.compiler.flow.commands import Assign, Item, Jump, Label, RunBlock, Variable
from micrort.ir.branches import Branch, Nesting, find_branches, results_of
from micrort.ir.dim import is_free
from micrort.ir.dtypes import INT64
from micrort.ir.frozen import mutable
from micrort.ir.graph import Graph, Node, Value, constant, integers, sorted_nodes
from micrort.ir.op import apply
from micrort.ops.control.loops import Loop
from micrort.ops.tensor.constants import ShapeOf
from micrort.ops.tensor.movement import concat
from micrort.ops.tensor.views import Expand


@mutable
class Place:
    """A block, while its nodes are not known yet."""

    number: int  # in the order of the commands
    is_conditional: bool  # whether it lies in a branch or a loop
    run: RunBlock = field(default_factory=RunBlock)
    gives: dict[Value, Variable] = field(default_factory=dict)

    def give(self, value: Value) -> Variable:
        return self.gives.setdefault(value, Variable())


class Placement:
    def __init__(self, graph: Graph) -> None:
        self.items: list[Item] = []
        self.places: list[Place] = []
        self.place_of: dict[Node, Place] = {}  # of the nodes that don't float
        self.variables = {value: Variable() for value in graph.inputs.values()}  # of values that no block makes
        self.needed: set[Value] = set()
        self._dependence = Dependence()
        self._members: dict[Branch, list[Node]] = defaultdict(list)
        self._ready: dict[Node, int] = {}  # the first block that can read its outputs
        self._as_shape_input: dict[Value, int] = {}  # the first that can take it as a shape input
        self._known: set[Node] = set()
        self._depth = 0

        self.inputs = list(self.variables.values())
        self.outputs = [Variable() for _ in graph.outputs]
        self._add(self._take_in(graph.nodes, list(graph.outputs.values())))
        self._assign(self.outputs, list(graph.outputs.values()))

    def _take_in(self, nodes: Sequence[Node], results: Sequence[Value]) -> list[Node]:
        """Learn of the nodes of a graph or a body, and return those that lie in none of its branches."""
        nestings, needed = find_branches(nodes, results)
        self.needed |= needed
        self._dependence.add(nodes)
        self._known.update(nodes)
        outside: list[Node] = []
        for node in nodes:
            nesting: Nesting | None = nestings.get(node)
            if nesting is not None:
                (self._members[nesting[-1]] if nesting else outside).append(node)
        return outside

    def _open(self) -> Place:
        self.places.append(place := Place(len(self.places), self._depth > 0))
        self.items.append(place.run)
        return place

    def _add(self, nodes: Sequence[Node]) -> None:
        """Place the nodes of the graph, a branch or a body."""
        first = self._open().number
        for node in nodes:
            if isinstance(node.op, Loop):
                self._add_loop(node, node.op)
            elif node.op.is_branch and not self._is_decided_by_shapes(node):
                self._add_branches(node)
            else:
                self._ready[node] = max(self._earliest(own, first) for own in (*self._within(node), node))
                self.place_of[node] = self.places[self._ready[node]]

    def _within(self, node: Node) -> Iterator[Node]:
        """Yield the nodes of both branches of an If, at any depth, in order."""
        for condition in (True, False) if node.op.is_branch else ():
            for member in self._members[Branch(node, condition)]:
                yield from self._within(member)
                yield member

    def _is_decided_by_shapes(self, node: Node) -> bool:
        nodes = [*self._within(node), node]
        shape_inputs = (value for own in nodes for value in static_inputs(own))
        return not any(own.op.is_loop for own in nodes) and all(map(self._dependence.is_sized, shape_inputs))

    def _earliest(self, node: Node, first: int) -> int:
        """Return the first block, from `first` on, that a node can be in. Its arithmetic on sizes starts to float."""
        cone = self._dependence.cone(node)
        for own in cone.nodes:
            self.place_of.pop(own, None)
        numbers = [self._ready.get(value.producer, 0) for value in node.inputs if value.producer]
        for value in cone.data:
            if value.producer in self.place_of and self.place_of[value.producer].number >= first:
                self._as_shape_input[value] = self._as_shape_input.get(value) or self._open().number
                numbers.append(self._as_shape_input[value])
        return max([first, *numbers])

    def _variable(self, value: Value) -> Variable:
        """Return a variable that holds a value after the latest block."""
        if value in self.variables:
            return self.variables[value]
        place = self.place_of.get(value.producer) if value.producer else None
        return (place or self.places[-1]).give(value)

    def _assign(self, targets: Sequence[Variable], values: Sequence[Value]) -> None:
        self.items += [Assign(target, self._variable(value)) for target, value in zip(targets, values, strict=True)]

    def _add_branches(self, node: Node) -> None:
        otherwise, end = Label(), Label()
        targets = {output: Variable() for output in node.outputs if output in self.needed}
        self.items.append(Jump(otherwise, self._variable(node.inputs[0]), node.origin))
        self._depth += 1
        for condition in (True, False):
            self._add(self._members[Branch(node, condition)])
            pairs = list(results_of(Branch(node, condition), self.needed))
            self._assign([targets[output] for output, _ in pairs], [result for _, result in pairs])
            self.items += [Jump(end), otherwise] if condition else [end]
        self._depth -= 1
        self.variables |= targets
        self._ready[node] = self._open().number

    def _add_loop(self, node: Node, loop: Loop) -> None:
        top, end = Label(), Label()
        turn, outputs = loop.any_turn(*node.inputs[1:]), node.outputs
        going, *carried = state = [Variable() for _ in range(1 + loop.carried_count)]
        scanned = {y: item for y, item in zip(outputs[loop.carried_count :], turn.scanned) if y in self.needed}
        stacks = [Variable() for _ in scanned]
        self._assign(state, node.inputs[: len(state)])
        self._assign(stacks, [_empty_stack(item, node.inputs) for item in scanned.values()])
        self.variables |= dict(zip(turn.given, carried))

        self.items += [top, Jump(end, going, node.origin)]
        self._depth += 1
        results = [turn.going, *turn.carried]
        body = sorted_nodes([*results, *scanned.values()], self._known)
        self._add(self._take_in(body, [*results, *scanned.values()]))
        for stack, item in zip(stacks, scanned.values()):
            self.items.append(Assign(stack, self._variable(item), appends=True, origin=node.origin))
        changes = [(own, value) for own, value in zip(state, results) if self.variables.get(value) is not own]
        staged = [Variable() for _ in changes]  # since one carried value may become another
        self._assign(staged, [value for _, value in changes])
        self.items += [*(Assign(own, source) for (own, _), source in zip(changes, staged)), Jump(top), end]
        self._depth -= 1

        self.variables |= {y: own for y, own in (*zip(outputs, carried), *zip(scanned, stacks)) if y}
        self._ready[node] = self._open().number


def _empty_stack(item: Value, inputs: Sequence[Value]) -> Value:
    """Make what a scan output is if no turn is taken. A free size that no input of the loop shares is then 0."""

    def size_of(size: int) -> Value:
        if not is_free(size):
            return integers([size])
        axes = ((x, axis) for x in inputs for axis, own in enumerate(x.known_shape or ()) if own is size)
        return next((apply(ShapeOf(axis, axis + 1), x) for x, axis in axes), integers([0]))

    shape = concat([constant([0], INT64), *map(size_of, item.known_shape or ())], 0)
    return apply(Expand(), constant(0, item.dtype), shape)
