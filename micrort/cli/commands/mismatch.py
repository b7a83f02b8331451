"""Finding the first mismatch: the earliest node of the model whose result is not the expected one."""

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
class Mismatch:
    operator: str
    node: str
    tensor: str
    distance: float


def first_mismatch(
    entries: Sequence[Entry],
    inputs: Collection[str],
    outputs: list[str],
    actual: Compute,
    oracle: Compute,
    tolerance: float,
    local: bool,
) -> Mismatch | None:
    """Bisect for the shortest start of the model whose results are over the tolerance.

    Asking for all the tensors at once would be quicker, but would undo the fusions, which may be what is wrong.
    """
    nodes = _between(entries, inputs, outputs)
    last_use = {name: index for index, node in enumerate(nodes) for name in node.inputs}
    last_use |= dict.fromkeys(outputs, len(nodes))
    producers = {name: index for index, node in enumerate(nodes) for name in node.outputs if name in last_use}
    if not producers:
        return None
    expected = oracle(list(producers))

    @cache
    def mismatch_at(cut: int) -> Mismatch | None:
        live = [name for name, producer in producers.items() if producer <= cut < last_use[name]]
        for name, result in actual(live).items():
            if (apart := distance(result, expected[name], local)) > tolerance:
                origin = nodes[producers[name]].origin
                return Mismatch(origin.operator, origin.name, name, apart)
        return None

    first_cut = bisect_left(range(len(nodes) - 1), True, key=lambda cut: mismatch_at(cut) is not None)
    return mismatch_at(first_cut)


def _between(entries: Sequence[Entry], inputs: Collection[str], outputs: Collection[str]) -> list[Entry]:
    """Return the nodes on the way from the inputs to the outputs, each after those that it reads."""
    producers = {name: entry for entry in entries for name in entry.outputs}
    sources: dict[Entry, list[Entry]] = {}
    stack = [producers[name] for name in outputs if name in producers]
    while stack:
        if (entry := stack.pop()) not in sources:
            sources[entry] = [producers[name] for name in entry.inputs if name in producers]
            stack += sources[entry]
    place = {entry: index for index, entry in enumerate(entries)}
    is_sorted = all(place[source] < place[entry] for entry in sources for source in sources[entry])
    order = sorted(sources, key=place.__getitem__) if is_sorted else TopologicalSorter(sources).static_order()

    reached, nodes = set(inputs), []
    for entry in order:
        if not reached.isdisjoint(entry.inputs):
            reached.update(entry.outputs)
            nodes.append(entry)
    return nodes
