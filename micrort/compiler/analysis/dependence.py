"""What depends on what: which values follow from shapes alone, and which data decides a shape or a branch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from micrort.host.tuples import NamedTuple
from micrort.ir.graph import Graph, Node, Value
from micrort.ir.op import Composite, Failure, Op
from micrort.ops.math.elementwise import Binary, Cast, Unary
from micrort.ops.math.sizes import ON_INTEGERS
from micrort.ops.tensor.movement import Concat
from micrort.ops.tensor.reshaping import Reshaping


class Cone(NamedTuple):
    """How the static inputs of a node come about."""

    nodes: list[Node]  # the arithmetic on sizes, which a trace works out
    data: list[Value]  # that it starts from, beside shapes and constants


class Dependence:
    """Knows which values a trace can work out from shapes and constants alone."""

    def __init__(self, nodes: Iterable[Node] = ()) -> None:
        self._sized: set[Node] = set()
        self.add(nodes)

    def add(self, nodes: Iterable[Node]) -> None:
        """Take in more nodes, which are sorted."""
        for node in nodes:
            if not node.op.reads_data or (_works_on_sizes(node.op) and all(map(self.is_sized, node.inputs))):
                self._sized.add(node)

    def is_sized(self, value: Value) -> bool:
        return value.data is not None or value.producer in self._sized

    def cone(self, node: Node) -> Cone:
        """Follow a node's static inputs back. Go through integer arithmetic on data, to keep its terms apart."""
        cone, seen = Cone([], []), set()
        stack = list(static_inputs(node))
        while stack:
            value = stack.pop()
            if value.data is not None or value in seen:
                continue
            seen.add(value)
            if value.producer is not None and (self.is_sized(value) or _is_size_arithmetic(value)):
                cone.nodes.append(value.producer)
                stack += value.inputs if value.producer.op.reads_data else ()
            else:
                cone.data.append(value)
        return cone


def static_inputs(node: Node) -> Iterator[Value]:
    return (node.inputs[position] for position in node.op.static_inputs)


def needs_a_flow(graph: Graph) -> bool:
    """Tell whether a graph has a loop, or a size or a branch that its shapes don't decide."""
    if any(node.op.is_loop for node in graph.nodes):
        return True
    waiting = [value for node in graph.nodes for value in static_inputs(node) if value.data is None]
    return bool(waiting) and not all(map(Dependence(graph.nodes).is_sized, waiting))


def find_shape_inputs(graph: Graph) -> dict[str, Node]:
    """Find the inputs whose elements decide a shape, each with a node that needs it so."""
    needed_by: dict[Value | Node, Node] = {}
    for node in reversed(graph.nodes):
        if node in needed_by and node.op.reads_data:
            needed, user = node.inputs, needed_by[node]
        else:
            needed, user = list(static_inputs(node)), node
        for value in needed:
            needed_by[value.producer or value] = user
    return {name: needed_by[value] for name, value in graph.inputs.items() if value in needed_by}


def _works_on_sizes(op: Op) -> bool:
    if isinstance(op, Unary | Binary):
        return op.function in ON_INTEGERS or op.function == "pow"
    has_rule = op.only_moves or type(op).compute_sizes is not Op.compute_sizes
    return has_rule or op.is_branch or isinstance(op, Composite | Failure)


def _is_size_arithmetic(value: Value) -> bool:
    """Tell whether a value is made of integers that are no more than it has itself."""
    op = value.op
    is_exact = isinstance(op, Reshaping | Concat | Cast) or (
        isinstance(op, Unary | Binary) and op.function in ON_INTEGERS
    )
    return is_exact and all(own.dtype.kind == "i" and own.dtype.itemsize >= 4 for own in (value, *value.inputs) if own)
