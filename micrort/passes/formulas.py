"""Runs of elementwise operators become one pass over the data."""

from __future__ import annotations

from collections import Counter

from micrort.dtypes import BOOL, FLOAT32
from micrort.graph import Graph, Node
from micrort.lowering.steps import MAX_INSTRUCTIONS, MAX_OPERANDS
from micrort.ops.elementwise import Formula, Mapping, is_number


def fuse_elementwise(graph: Graph) -> None:
    """From the end, a formula takes in each mapping that nothing outside it reads, while the program has room."""
    uses, position, taken = graph.uses(), {node: index for index, node in enumerate(graph.nodes)}, set()
    for root in reversed(graph.nodes):
        if root in taken or not _in_floats(root):
            continue
        members = [root]
        while candidate := _next_member(members, uses):
            members.append(candidate)
        if len(members) > 1:
            taken.update(members)
            _become_formula(root, sorted(members, key=position.__getitem__))
    if taken:
        graph.sort()


def _in_floats(node: Node) -> bool:
    """Whether float32 registers give the result that its own step would."""
    if not isinstance(node.op, Mapping) or isinstance(node.op, Formula):
        return False
    return node.dtype == FLOAT32 or all(source.dtype == FLOAT32 for source in node.inputs)


def _outside(members: list[Node]) -> list[Node]:
    return list(dict.fromkeys(source for node in members for source in node.inputs if source not in members))


def _next_member(members: list[Node], uses: Counter[Node]) -> Node | None:
    reads = Counter(source for node in members for source in node.inputs)
    for node in _outside(members):
        # A smaller tensor is cheaper to compute before it is broadcast.
        if not (_in_floats(node) and reads[node] == uses[node] and node.shape == members[0].shape):
            continue
        if node.dtype != FLOAT32 and not (node.dtype == BOOL and len(node.inputs) == 2):
            continue  # It rounds as it is stored.
        inputs = _outside([*members, node])
        operands = [source for source in inputs if not is_number(source)]
        if 0 < len(operands) < MAX_OPERANDS and len(members) + 1 + len(inputs) - len(operands) <= MAX_INSTRUCTIONS:
            return node
    return None


def _become_formula(root: Node, members: list[Node]) -> None:
    inputs = _outside(members)
    numbers = {node: number for number, node in enumerate([*inputs, *members])}
    parts = [
        (node.op, tuple(map(numbers.__getitem__, node.inputs))) for node in members if isinstance(node.op, Mapping)
    ]
    root.become(Formula(tuple(parts)), *inputs, absorbing=members)
