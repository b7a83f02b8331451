"""Finds which nodes only one branch of an If needs.

Both branches of an If lie in the graph that holds it. A node belongs to a branch if nothing else needs it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence

from micrort.host.tuples import NamedTuple
from micrort.ir.graph import Node, Value


class Branch(NamedTuple):
    node: Node
    condition: bool  # for which it is taken


Nesting = tuple[Branch, ...]  # the outermost first


class Branches(NamedTuple):
    nestings: dict[Node, Nesting]  # of each node that is needed
    needed: set[Value]


def find_branches(nodes: Sequence[Node], results: Iterable[Value]) -> Branches:
    """Find, for each of these sorted nodes that the results need, the branches in which it lies."""
    found = Branches({}, set())

    def need(value: Value, nesting: Nesting) -> None:
        found.needed.add(value)
        if (node := value.producer) is not None:
            found.nestings[node] = _shared(found.nestings.get(node, nesting), nesting)

    for value in results:
        need(value, ())
    for node in reversed(nodes):
        if (nesting := found.nestings.get(node)) is None:
            continue
        for value in node.inputs[:1] if node.op.is_branch else node.inputs:
            need(value, nesting)
        for condition in (True, False) if node.op.is_branch else ():
            for _, value in results_of(Branch(node, condition), found.needed):
                need(value, (*nesting, Branch(node, condition)))
    return found


def results_of(branch: Branch, needed: Collection[Value]) -> Iterator[tuple[Value, Value]]:
    """Yield each needed output of the If, with the value that this branch gives it."""
    node = branch.node
    first = 1 if branch.condition else 1 + node.output_count
    return (pair for pair in zip(node.outputs, node.inputs[first:]) if pair[0] and pair[0] in needed)


def _shared(a: Nesting, b: Nesting) -> Nesting:
    if a is b:
        return a
    depth = next((depth for depth, (own, other) in enumerate(zip(a, b)) if own != other), min(len(a), len(b)))
    return a[:depth]
