"""A plan that the engine has taken, and whatever follows it in NumPy."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from micrort.describing import describe_steps, timed
from micrort.dtypes import Array
from micrort.engine import _native, isa
from micrort.engine.contexts import Contexts
from micrort.engine.records import decode_ports, encode
from micrort.errors import InputError
from micrort.limits import check_memory, machine_memory
from micrort.saved import SavedPlan, describe_saved, encode_notes
from micrort.signature import check_target_shape
from micrort.summary import PlanInfo, StepInfo
from micrort.threads import reachable_cores

if TYPE_CHECKING:
    from micrort.graph import Graph
    from micrort.plan import Plan

DIVISIONS = ("Div", "Mod")


class Executable:
    def __init__(self, plan: Plan | SavedPlan, tail: Graph | None, threads: int, contexts: Contexts) -> None:
        self.plan, self.tail = plan, tail
        self.records = plan.records if isinstance(plan, SavedPlan) else encode(plan)
        self.inputs, self.outputs = decode_ports(self.records.ports)
        self.weight_bytes = self.records.weights.nbytes + self.records.tables.nbytes
        kernel_set, memory = _native.kernel_sets().index(isa()), max(machine_memory(), contexts.max_memory or 0)
        threads = min(threads, reachable_cores())
        self.program = _native.Program(self.records, self.inputs, self.outputs, threads, kernel_set, contexts, memory)
        check_memory(self.weight_bytes, self.program.context_bytes, contexts.max_memory)

    def saved(self) -> SavedPlan:
        return self.plan if isinstance(self.plan, SavedPlan) else SavedPlan(self.records, encode_notes(self._steps()))

    def run(
        self, feeds: Mapping[str, Array], out: Mapping[str, Array], clocks: list[tuple[int, int]] | None = None
    ) -> dict[str, Array]:
        """Of checked feeds. The engine fills those arrays of `out` that it safely can; the rest are left alone."""
        inputs = {port.name: feeds[port.name] for port in self.inputs}
        direct = {}
        for name, shape, *_ in self.outputs if out and not self.tail else ():
            if (array := out.get(name)) is not None:
                check_target_shape(name, array, shape)
                if _is_plain(array) and not any(np.may_share_memory(array, x) for x in inputs.values()):
                    direct[name] = array
        try:
            results = self.program.run(inputs, direct, clocks)
        except _native.BadInput as error:
            number, fault = error.args
            raise InputError(f"{self._culprit(number)} {fault}") from None
        assert results is not None
        if self.tail is None:
            return results
        from micrort.reference import evaluate

        return evaluate(self.tail, results)

    def shortcut(self) -> Callable[[Any], dict[str, Array] | None] | None:
        return None if self.tail else self.program.run

    def summary(self) -> PlanInfo:
        steps = (*self._steps(), *self._tail_steps())
        return PlanInfo(steps, self.program.single_context_bytes, self.weight_bytes, sum(step.macs for step in steps))

    def profile(self, feeds: Mapping[str, Array]) -> list[StepInfo]:
        clocks: list[tuple[int, int]] = []
        start = time.perf_counter()
        self.run(feeds, {}, clocks)
        elapsed = time.perf_counter() - start
        steps = list(timed(self._steps(), clocks))
        return steps + self._tail_steps(max(elapsed - sum(step.seconds or 0 for step in steps), 0))

    def _culprit(self, number: int) -> str:
        """Name the node that met bad input in this step. Of nodes that were fused, only a division can have."""
        step = self._steps()[number]
        if not isinstance(self.plan, SavedPlan):
            origins = [own for own in self.plan.steps if own.kind != "chain"][number].origins
            if divisions := [origin for origin in origins if origin.operator in DIVISIONS]:
                return " or ".join(map(str, divisions))
        if not step.operators:
            return "a step"
        first = f'{step.operators[0]} "{step.name}"'
        # A saved plan has the name of a step's first node alone.
        fused = [operator for operator in step.operators[1:] if operator in DIVISIONS]
        return f"{first} or the {fused[0]} fused with it" if fused else first

    def _steps(self) -> list[StepInfo]:
        if isinstance(self.plan, SavedPlan):
            return describe_saved(self.plan, self.program.outline())
        return list(describe_steps(self.plan.steps))

    def _tail_steps(self, seconds: float | None = None) -> list[StepInfo]:
        origins = list(dict.fromkeys(o for node in self.tail.nodes for o in node.origins)) if self.tail else []
        operators = tuple(origin.operator for origin in origins)
        return [StepInfo("numpy", "", origins[0].name, operators, (), 0, 0, None, seconds)] if origins else []


def _is_plain(array: Array) -> bool:
    return type(array) is np.ndarray and array.flags.c_contiguous and array.flags.aligned
