"""From the engine's clocks to the time of each step."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice
from operator import attrgetter

from micrort.runtime.info import StepInfo


def timed(steps: Sequence[StepInfo], clocks: Sequence[tuple[int, int]]) -> Iterator[StepInfo]:
    """Give the steps their times, from the nanoseconds at which each record finished and for which it was busy.

    A chain has a record of its own, before those of its steps. Its time is shared out by how busy each of them was.
    """
    records, start = iter(clocks), 0
    for chain, group in groupby(steps, attrgetter("chain")):
        for members in [list(group)] if chain is not None else ([step] for step in group):
            own_clocks = list(islice(records, len(members) + (chain is not None)))
            finish = max(finished_at for finished_at, _ in own_clocks)
            shares = [busy + 1 for _, busy in own_clocks[-len(members) :]]
            for step, share in zip(members, shares):
                yield replace(step, seconds=max(finish - start, 0) * 1e-9 * share / sum(shares))
            start = finish
