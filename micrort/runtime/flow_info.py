"""Accounts of a flow: the plans of its blocks as one, and the time of each step over all its runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from micrort.errors import Origin
from micrort.host.tuples import NamedTuple
from micrort.runtime.contents import Flow
from micrort.runtime.contexts import Contexts
from micrort.runtime.executable import Executable
from micrort.runtime.info import Allocation, BlockInfo, PlanInfo, StepInfo
from micrort.runtime.plans import StepOutlines
from micrort.runtime.profiling import timed
from micrort.runtime.records import decode_ports
from micrort.runtime.templates import Specialisation, Template


class BlockPlan(NamedTuple):
    specialisation: Specialisation
    steps: list[StepInfo]
    context_bytes: int
    threads: int

    @classmethod
    def of(
        cls,
        templates: Sequence[Template],
        offset: int,
        registers: bytes,
        outline: StepOutlines,
        size: int,
        threads: int,
    ) -> BlockPlan:
        """Describe a plan from what the engine says of it."""
        offsets = list(accumulate((template.block.size for template in templates), initial=0))
        specialisation = Specialisation(templates[offsets.index(offset)], np.frombuffer(registers, np.int64))
        return cls(specialisation, specialisation.describe(outline), size, threads)

    def origins(self, step_number: int) -> tuple[Origin, ...] | None:
        return self.specialisation.origins(step_number)


def first_plans(flow: Flow, threads: int) -> dict[int, BlockPlan]:
    """Return the plans of the blocks that have only one, which are known before any run."""
    plans = {}
    for block, templates in enumerate(flow.templates):
        if len(templates) == 1 and not templates[0].has_blanks:
            shapes = [port.shape for port in decode_ports(templates[0].ports)[0]]
            if plan := templates[0].specialise(shapes, flow.weights):
                info = Executable(plan, threads, Contexts()).summary()
                plans[block] = BlockPlan(plan, list(info.steps), info.arena_bytes, info.threads)
    return plans


def summary(flow: Flow, plans: Mapping[int, BlockPlan]) -> PlanInfo:
    """Join the plans of some blocks. They take turns in one arena."""
    steps: list[StepInfo] = []
    allocations: list[Allocation] = []
    for block, plan in sorted(plans.items()):
        start = len(steps)
        for own in plan.specialisation.allocations() or ():
            allocations.append(replace(own, first=start + own.first, last=start + own.last, maker=start + own.maker))
        _extend(steps, block, plan.steps)
    nestings = flow.code.nestings()
    return PlanInfo(
        tuple(steps),
        max((plan.context_bytes for plan in plans.values()), default=0),
        flow.weights.nbytes,
        sum(step.macs for step in steps),
        max((plan.threads for plan in plans.values()), default=1),
        tuple(allocations) if flow.planner else None,
        tuple(BlockInfo(nestings.get(block, ()), block in plans) for block in range(len(flow.templates))),
    )


class FlowProfile:
    """Adds up the steps of each block over all its runs. A block that takes several templates has the steps of each."""

    def __init__(self) -> None:
        self._totals: dict[tuple[int, Template], list[StepInfo]] = {}

    def add(self, block: int, templates: Sequence[Template], found: Any, clocks: Sequence[tuple[int, int]]) -> None:
        plan = BlockPlan.of(templates, *found)
        steps = list(timed(plan.steps, clocks))
        key = block, plan.specialisation.template
        self._totals[key] = list(map(_added, self._totals[key], steps)) if key in self._totals else steps

    def steps(self) -> list[StepInfo]:
        steps: list[StepInfo] = []
        for (block, _), own in sorted(self._totals.items(), key=lambda item: item[0][0]):
            _extend(steps, block, own)
        return steps


def _extend(steps: list[StepInfo], block: int, more: Sequence[StepInfo]) -> None:
    """Add a block's steps, and number their chains on from the last."""
    first = 1 + max((step.chain for step in steps if step.chain is not None), default=-1)
    steps += [replace(step, block=block, chain=None if step.chain is None else first + step.chain) for step in more]


def _added(total: StepInfo, step: StepInfo) -> StepInfo:
    seconds = (total.seconds or 0) + (step.seconds or 0)
    return replace(
        step, macs=total.macs + step.macs, bytes=total.bytes + step.bytes, seconds=seconds, runs=total.runs + 1
    )
