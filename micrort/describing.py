"""From the planner's steps and the engine's clocks to the accounts in summary.py."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from micrort.summary import StepInfo

if TYPE_CHECKING:
    from micrort.lowering.steps import Step
    from micrort.lowering.views import View


def describe_steps(steps: Sequence[Step]) -> Iterator[StepInfo]:
    chain, left = -1, 0
    for step in steps:
        if step.kind == "chain":
            chain, left = chain + 1, step.options["chain"]["steps"]
            continue
        yield StepInfo(
            step.kind,
            step.method,
            step.origins[0].name if step.origins else "",
            tuple(origin.operator for origin in step.origins),
            step.result.shape,
            step.macs,
            sum(map(_distinct_bytes, step.views)),
            chain if left else None,
        )
        left = max(left - 1, 0)


def _distinct_bytes(view: View) -> int:
    return math.prod(size for size, stride in zip(view.shape, view.strides) if stride) * view.dtype.itemsize


def timed(steps: Sequence[StepInfo], clocks: Sequence[tuple[int, int]]) -> Iterator[StepInfo]:
    """From the engine's (finished at, busy) for each record. A chain's time is shared out by how busy each step was."""
    record, start, first = 0, 0, 0
    while first < len(steps):
        chain, count = steps[first].chain, 1
        while chain is not None and first + count < len(steps) and steps[first + count].chain == chain:
            count += 1
        finish, record = clocks[record][0], record + (chain is not None)
        busy = [clock[1] + 1 for clock in clocks[record : record + count]]
        for step, own in zip(steps[first : first + count], busy):
            yield replace(step, seconds=max(finish - start, 0) * 1e-9 * own / sum(busy))
        record, start, first = record + count, finish, first + count
