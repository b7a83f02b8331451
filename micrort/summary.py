"""Read-only accounts of a plan. They may gain fields, and the words for kinds and methods are open sets."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from micrort.lowering.steps import Step
    from micrort.lowering.views import View


@dataclass(frozen=True)
class StepInfo:
    kind: str  # "conv", "depthwise", "pool", "map", "copy", …; "numpy" for one that the engine does not run
    method: str  # such as "3x3 winograd4", or why a copy is made
    name: str  # of the first node of the file that it stands for
    operators: tuple[str, ...]  # of all those nodes
    shape: tuple[int, ...]  # of its result, in the order of memory
    macs: int  # as the operator defines them, whatever the method saves
    bytes: int  # read and written
    chain: int | None = None  # steps with the same number run together, band by band
    seconds: float | None = None  # in a profile

    @property
    def gflops(self) -> float | None:
        return 2e-9 * self.macs / self.seconds if self.seconds else None


@dataclass(frozen=True)
class PlanInfo:
    steps: tuple[StepInfo, ...] = field(repr=False)
    arena_bytes: int  # the whole context of a run on one thread
    weight_bytes: int
    macs: int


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
