"""Picks chains for the least memory, as a microcontroller wants them.

Dynamic programming first finds the lowest peak, and then the fewest chained steps that stay within it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cache

from micrort.compiler.plan.arena import bytes_alive, lifetimes
from micrort.compiler.plan.chain_cost import ChainCost, StepCost
from micrort.compiler.plan.chain_rules import links_back_from, possible_rings
from micrort.ops.lowering.steps import Step

JOB_BYTES = 1200  # about what the engine keeps for each step of the chain that is running, and for the chain


def leanest_starts(steps: list[Step]) -> list[int]:
    """Return, for each step, where the best run that ends with it starts."""
    runs = list(_runs(steps))
    peaks = [0.0]
    for ending_here in runs:
        peaks.append(min(max(peaks[start], size) for start, size in ending_here.items()))

    chained, starts = [0.0], []
    for last, ending_here in enumerate(runs):
        allowed = [(chained[start] + last - start, start) for start, size in ending_here.items() if size <= peaks[-1]]
        count, start = min(allowed, default=(float("inf"), last))
        chained.append(count)
        starts.append(start)
    return starts


def _runs(steps: list[Step]) -> Iterator[dict[int, float]]:
    """Yield, for each step, the bytes that each run which ends with it takes, by its start."""
    rings, cost_of, blocks = possible_rings(steps), cache(StepCost.of), lifetimes(steps)
    alive = dict(enumerate(bytes_alive(blocks)))
    sizes = {block.buffers[0]: block.size for block in blocks if len(block.buffers) == 1}
    dying: Counter[int] = Counter()
    for block in blocks:
        dying[block.last] += block.size

    for last in range(len(steps)):
        arena, cost, unheld = alive.get(last, 0), ChainCost(), {}
        runs: dict[int, float] = {last: arena + JOB_BYTES}
        for link in links_back_from(last, steps, rings):
            cost.add(link, cost_of(link.step))
            if link.position < last:
                arena += dying[link.position]
            if link.fills_ring:
                unheld[link.step.y.buffer] = sizes.get(link.step.y.buffer, 0)
            if link.may_start:
                jobs = last - link.position + 2
                runs[link.position] = arena - sum(unheld.values()) + cost.least_ring_bytes + jobs * JOB_BYTES
        yield runs
