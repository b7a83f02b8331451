"""Picks the runs of steps that the engine will carry through band by band.

What passes between the steps of a chain becomes a ring of a few rows, and leaves the arena. `chain_rules.py` says which
runs may be chains, and `chain_cost.py` what each would gain. The best set of runs follows by dynamic programming.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from micrort.compiler.plan.chain_cost import ChainCost, StepCost
from micrort.compiler.plan.chain_rules import links_back_from, possible_rings
from micrort.compiler.plan.lean_chains import leanest_starts
from micrort.host.tuples import NamedTuple
from micrort.ops.lowering.steps import Chain, Step

MAX_LOSSES = 4  # of ever longer runs to the best so far, after which no still longer one is tried

_is_lean = ContextVar("is_lean", default=False)


@contextmanager
def lean_planning() -> Iterator[None]:
    """Have the plans that are made meanwhile take the least memory, and not the least time."""
    token = _is_lean.set(True)
    try:
        yield
    finally:
        _is_lean.reset(token)


class Choice(NamedTuple):
    """The best that can be done with the first so many steps."""

    gain: float
    last_start: int  # where its last run, or its last single step, starts


def form_chains(steps: list[Step]) -> list[Step | Chain]:
    """Return the same steps, with the runs that pay as chains."""
    starts = leanest_starts(steps) if _is_lean.get() else _quickest_starts(steps)
    items: list[Step | Chain] = []
    stop = len(steps)
    while stop:
        start = starts[stop - 1]
        items.append(_chain(steps[start:stop]) if stop - start > 1 else steps[start])
        stop = start
    return items[::-1]


def _quickest_starts(steps: list[Step]) -> list[int]:
    """Return, for each step, where the best run that ends with it starts."""
    rings = possible_rings(steps)
    cost_of = cache(StepCost.of)
    best = [Choice(0.0, 0)]
    for last in range(len(steps)):
        choice, cost, losses = Choice(best[last].gain, last), ChainCost(), 0
        for link in links_back_from(last, steps, rings):
            cost.add(link, cost_of(link.step))
            if not link.may_start:
                continue
            if (gain := best[link.position].gain + cost.gain()) > choice.gain:
                choice, losses = Choice(gain, link.position), 0
            elif (losses := losses + 1) == MAX_LOSSES:
                break
        best.append(choice)
    return [choice.last_start for choice in best[1:]]


def _chain(steps: list[Step]) -> Chain:
    read = {view.buffer for step in steps for view in step.inputs}
    for number, buffer in enumerate(dict.fromkeys(step.y.buffer for step in steps if step.y.buffer in read)):
        buffer.space, buffer.number = "ring", number
    return Chain(steps)
