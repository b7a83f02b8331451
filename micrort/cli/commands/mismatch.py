"""Finding the node of the model at which two results first part."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING

from micrort.cli.commands.distance import distance
from micrort.ir.dtypes import Array

if TYPE_CHECKING:
    from micrort.frontend.outline import Entry

Compute = Callable[[list[str]], dict[str, Array]]  # any of the model's tensors, by name


@dataclass(frozen=True)
class Departure:
    operator: str
    node: str
    tensor: str
    distance: float


def first_departure(
    entries: Sequence[Entry],
    inputs: Collection[str],
    outputs: list[str],
    native: Compute,
    oracle: Compute,
    limit: float,
    local: bool,
) -> Departure | None:
    """Bisects for the shortest start of the model whose results are over the limit.

    Asking for all the tensors at once would be quicker, but would undo the fusions, which may be what is wrong.
    """
    nodes = _between(entries, inputs, outputs)
    last_use = {name: index for index, node in enumerate(nodes) for name in node.inputs}
    last_use |= dict.fromkeys(outputs, len(nodes))
    makers = {name: index for index, node in enumerate(nodes) for name in node.outputs if name in last_use}
    if not makers:
        return None
    expected = oracle(list(makers))

    @cache
    def departure(cut: int) -> Departure | None:
        results = native([name for name, maker in makers.items() if maker <= cut < last_use[name]])
        for name, result in results.items():
            if (apart := distance(result, expected[name], local)) > limit:
                return Departure(*nodes[makers[name]].origin, name, apart)
        return None

    return departure(bisect_left(range(len(nodes) - 1), True, key=lambda cut: departure(cut) is not None))


def _between(entries: Sequence[Entry], inputs: Collection[str], outputs: Collection[str]) -> list[Entry]:
    """The nodes on the way from the inputs to the outputs, each after those that it reads."""
    makers = {name: entry for entry in entries for name in entry.outputs}
    sources: dict[Entry, list[Entry]] = {}
    stack = [makers[name] for name in outputs if name in makers]
    while stack:
        if (entry := stack.pop()) not in sources:
            sources[entry] = [makers[name] for name in entry.inputs if name in makers]
            stack += sources[entry]
    place = {entry: index for index, entry in enumerate(entries)}
    is_sorted = all(place[source] < place[entry] for entry in sources for source in sources[entry])
    reached, nodes = set(inputs), []
    for entry in sorted(sources, key=place.__getitem__) if is_sorted else TopologicalSorter(sources).static_order():
        if not reached.isdisjoint(entry.inputs):
            reached.update(entry.outputs)
            nodes.append(entry)
    return nodes
