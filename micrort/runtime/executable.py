"""A plan that the engine has taken, and whatever follows it in NumPy."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from micrort import engine
from micrort.errors import InputError, LimitError, Origin
from micrort.host.memory import check_memory, machine_memory
from micrort.host.threads import reachable_cores
from micrort.ir.dtypes import Array
from micrort.runtime.contexts import Contexts
from micrort.runtime.info import PlanInfo, StepInfo
from micrort.runtime.plans import AnyPlan, SavedPlan, encode_notes
from micrort.runtime.profiling import timed
from micrort.runtime.records import decode_ports
from micrort.runtime.signature import check_target_shape

if TYPE_CHECKING:
    from micrort.ir.graph import Graph

DIVISIONS = ("Div", "Mod")


class Executable:
    def __init__(self, plan: AnyPlan, tail: Graph | None, threads: int, contexts: Contexts) -> None:
        self.plan, self.tail = plan, tail
        records = plan.records
        self.inputs, self.outputs = decode_ports(records.ports)
        self.weight_bytes = records.weights.nbytes + records.tables.nbytes
        threads = min(threads, reachable_cores())
        memory = max(machine_memory(), contexts.max_memory or 0)
        try:
            self.program = engine.Program(records, self.inputs, self.outputs, threads, engine.isa(), contexts, memory)
        except engine.StepTooLarge as error:
            step_number, reason = error.args
            origins = plan.origins(step_number)
            raise LimitError(reason).at(origins[0] if origins else None) from None
        check_memory(self.weight_bytes, self.program.context_bytes, contexts.max_memory)

    def saved(self) -> SavedPlan:
        if isinstance(self.plan, SavedPlan):
            return self.plan
        return SavedPlan(self.plan.records, encode_notes(self._steps()))

    def run(
        self, feeds: Mapping[str, Array], out: Mapping[str, Array], clocks: list[tuple[int, int]] | None = None
    ) -> dict[str, Array]:
        """Run on feeds that have been checked. The engine fills those arrays of `out` that it safely can."""
        inputs = {port.name: feeds[port.name] for port in self.inputs}
        try:
            results = self.program.run(inputs, self._fillable(out, inputs), clocks)
        except engine.BadInput as error:
            raise self._blame(*error.args) from None
        assert results is not None
        if self.tail is None:
            return results
        from micrort.ir.specialise import evaluate

        return evaluate(self.tail, results)

    def shortcut(self) -> Callable[[Any], dict[str, Array] | None] | None:
        return None if self.tail else self.program.run

    def summary(self) -> PlanInfo:
        steps = (*self._steps(), *self._tail_steps())
        macs, arena_bytes = sum(step.macs for step in steps), self.program.single_context_bytes
        return PlanInfo(steps, arena_bytes, self.weight_bytes, macs, self.program.threads, self.plan.allocations())

    def profile(self, feeds: Mapping[str, Array]) -> list[StepInfo]:
        clocks: list[tuple[int, int]] = []
        start = time.perf_counter()
        self.run(feeds, {}, clocks)
        elapsed = time.perf_counter() - start
        steps = list(timed(self._steps(), clocks))
        return steps + self._tail_steps(max(elapsed - sum(step.seconds or 0 for step in steps), 0))

    def _fillable(self, out: Mapping[str, Array], inputs: Mapping[str, Array]) -> dict[str, Array]:
        fillable = {}
        for port in self.outputs if out and not self.tail else ():
            if (array := out.get(port.name)) is not None:
                check_target_shape(port.name, array, port.shape)
                if _is_plain(array) and not any(np.may_share_memory(array, x) for x in inputs.values()):
                    fillable[port.name] = array
        return fillable

    def _blame(self, step_number: int, fault: str) -> InputError:
        """Name the node that met bad input in this step. Of nodes that were fused, only a division can have."""
        step = self._steps()[step_number]
        first = Origin(step.operators[0], step.name) if step.operators else None
        divisions = [origin for origin in self.plan.origins(step_number) or () if origin.operator in DIVISIONS]
        fused = [operator for operator in step.operators[1:] if operator in DIVISIONS]
        if divisions:
            first, culprit = divisions[0], " or ".join(map(str, divisions))
        elif fused:  # A saved plan has the name of a step's first node alone.
            culprit = f"{first} or the {fused[0]} fused with it"
        else:
            culprit = str(first or "a step")
        error = InputError(f"{culprit} {fault}")
        error.node = first
        return error

    def _steps(self) -> list[StepInfo]:
        return self.plan.describe(self.program.outline())

    def _tail_steps(self, seconds: float | None = None) -> list[StepInfo]:
        origins = list(dict.fromkeys(o for node in self.tail.nodes for o in node.origins)) if self.tail else []
        operators = tuple(origin.operator for origin in origins)
        return [StepInfo("numpy", "", origins[0].name, operators, (), 0, 0, None, seconds)] if origins else []


def _is_plain(array: Array) -> bool:
    return type(array) is np.ndarray and array.flags.c_contiguous and array.flags.aligned
