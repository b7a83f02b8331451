"""The one way to change a graph: build a new value with `apply`, and put it in the place of an old one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from micrort.ir.dim import Undecided, may_be_same
from micrort.ir.graph import ABSENT, Graph, Node, Value, origins_of, set_origins

Use = tuple[Node, int] | tuple[None, str]  # a node's input by position, or the graph's output by name


class RewriteError(AssertionError):
    """A pass has broken the graph. It is a fault in micrort, whatever the model."""


class Rewriter:
    """Knows who reads each value of a graph, and keeps that true through each replacement."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._uses: dict[Value, dict[Use, None]] = defaultdict(dict)  # as ordered sets
        self._nodes: set[Node] = set()
        self.op_types: set[type] = set()  # of all the nodes that it has had
        self.functions: set[str | None] = set()  # of their operators, likewise
        self._is_sorted = True
        for node in graph.nodes:
            self._add(node)
        for name, value in graph.outputs.items():
            self._uses[value][None, name] = None

    @property
    def graph(self) -> Graph:
        """The graph as it is now, with its nodes in order."""
        self.finish()
        return self._graph

    def finish(self) -> None:
        """Put the graph's nodes in order, as they must be before anything but the rewriter looks at it."""
        if not self._is_sorted:
            self._graph.sort()
            self._is_sorted = True

    def values(self, *op_types: type, backwards: bool = False) -> Iterator[Value]:
        """Yield the outputs of the nodes, or of those with such an operator, skipping any that a pass has replaced.

        Nodes that are made meanwhile are not visited.
        """
        kinds = {kind for kind in self.op_types if issubclass(kind, op_types or object)}
        nodes = [node for node in self.graph.nodes if type(node.op) in kinds] if kinds else []
        if not backwards:
            nodes.reverse()
        while nodes:  # They are popped, so that one that is replaced lets go of its weights.
            for value in nodes.pop().outputs:
                if value in self._uses:
                    yield value

    def read_values(self) -> Iterable[Value]:
        """Return the values that anything reads, in no order. They last only until the next replacement."""
        return self._uses.keys()

    def uses(self, value: Value) -> int:
        """Count how often a value is read, by nodes or as an output of the graph."""
        return len(self._uses.get(value, ()))

    def consumers(self, value: Value) -> list[Node]:
        """List the nodes that read a value, each once."""
        return list(dict.fromkeys(node for node, _ in self._uses.get(value, ()) if node is not None))

    def replace(self, old: Value, new: Value, absorbing: Iterable[Value] = ()) -> None:
        """Make all that reads `old` read `new`, which must not depend on it, and drop what is then unread.

        The nodes just made for `new` get the origins of the values that they are `absorbing`, and then those of `old`.
        """
        if new is old:
            return
        if new.dtype != old.dtype or not may_be_same(new.known_shape, old.known_shape):
            raise RewriteError(f"{new!r} cannot stand for {old!r}")
        if new.producer is not None and new.producer not in self._nodes:
            if old.known_shape is not None:
                new.known_shape = old.known_shape  # whose free dimensions other values share
            set_origins(new, origins_of([*absorbing, old]))
        new.name = new.name or old.name
        uses = self._uses.pop(old)
        self._add_producers(new)
        for use in uses:
            if use[0] is None:
                self._graph.outputs[use[1]] = new
            else:
                use[0].inputs[use[1]] = new
        self._uses[new].update(uses)
        self._drop_unread(old)
        self._graph.nodes, self._is_sorted = [], False

    def simplify(self, value: Value) -> None:
        """Let a value's operator simplify itself again, now that its inputs may have been replaced."""
        node = value.producer
        if node is not None and node.output_count == 1:
            with suppress(Undecided):
                if isinstance(simpler := node.op.simplify(*node.inputs), Value):
                    self.replace(value, simpler)

    def simplify_consumers(self, value: Value) -> None:
        for node in self.consumers(value):
            if node in self._nodes:
                self.simplify(node.outputs[0])

    def _add(self, node: Node) -> None:
        self._nodes.add(node)
        self.op_types.add(type(node.op))
        self.functions.add(getattr(node.op, "function", None))
        for position, value in enumerate(node.inputs):
            if value is not ABSENT:
                self._uses[value][node, position] = None

    def _add_producers(self, result: Value) -> None:
        stack = [result]
        while stack:
            node = stack.pop().producer
            if node is not None and node not in self._nodes:
                self._add(node)
                stack += node.inputs

    def _drop_unread(self, value: Value) -> None:
        """Forget the value's producer if nothing reads it, and likewise the producers of its inputs."""
        stack = [value.producer]
        while stack:
            node = stack.pop()
            if node is None or node not in self._nodes or not self._uses.keys().isdisjoint(node.outputs):
                continue
            self._nodes.remove(node)
            for position, source in enumerate(node.inputs):
                if source is ABSENT:
                    continue
                uses = self._uses[source]
                del uses[node, position]
                if not uses:
                    del self._uses[source]
                    stack.append(source.producer)
