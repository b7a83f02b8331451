"""A plan that the engine has taken."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from micrort import engine
from micrort.errors import InputError, LimitError, ModelError, Origin
from micrort.host.memory import check_memory, memory_ceiling
from micrort.host.threads import reachable_cores
from micrort.ir.dtypes import Array
from micrort.runtime.contexts import Contexts
from micrort.runtime.feeds import check_target_shape
from micrort.runtime.info import PlanInfo, StepInfo
from micrort.runtime.plans import AnyPlan, SavedPlan, encode_notes
from micrort.runtime.profiling import timed
from micrort.runtime.records import Port, decode_ports

DIVISIONS = ("Div", "Mod")


class Executable:
    def __init__(self, plan: AnyPlan, threads: int, contexts: Contexts) -> None:
        self.plan = plan
        records = plan.records
        names, dtypes, count = plan.signature
        self._input_names = names[:count]
        self.weight_bytes = records.weights.nbytes + records.tables.nbytes
        threads = min(threads, reachable_cores())
        memory, prepare = memory_ceiling(contexts.max_memory), engine.preparer_of(engine.isa())
        try:
            self.program = engine.Program(records, names, dtypes, threads, prepare, contexts, memory)
        except engine.StepTooLarge as error:
            step_number, reason = error.args
            origins = plan.origins(step_number)
            raise LimitError(reason).at(origins[0] if origins else None) from None
        check_memory(self.weight_bytes, self.program.context_bytes, contexts.max_memory)

    @cached_property
    def _outputs(self) -> list[Port]:
        return decode_ports(self.plan.records.ports)[1]

    def saved(self) -> SavedPlan:
        if isinstance(self.plan, SavedPlan):
            return self.plan
        return SavedPlan(self.plan.records, encode_notes(self._steps()))

    def run(
        self, feeds: Mapping[str, Array], out: Mapping[str, Array], clocks: list[tuple[int, int]] | None = None
    ) -> dict[str, Array]:
        """Run on feeds that have been checked. The engine fills those arrays of `out` that it safely can."""
        inputs = {name: feeds[name] for name in self._input_names}
        try:
            results = self.program.run(inputs, self._fillable(out, inputs), clocks, is_checked=True)
        except engine.BadInput as error:
            step_number, fault = error.args
            raise blame(self._steps()[step_number], self.plan.origins(step_number), fault) from None
        if results is None:
            raise ModelError("the file is damaged: a template makes a plan for other inputs or outputs")
        return results

    def summary(self) -> PlanInfo:
        steps = tuple(self._steps())
        macs, arena_bytes = sum(step.macs for step in steps), self.program.single_context_bytes
        return PlanInfo(steps, arena_bytes, self.weight_bytes, macs, self.program.threads, self.plan.allocations())

    def profile(self, feeds: Mapping[str, Array]) -> list[StepInfo]:
        clocks: list[tuple[int, int]] = []
        self.run(feeds, {}, clocks)
        return list(timed(self._steps(), clocks))

    def _fillable(self, out: Mapping[str, Array], inputs: Mapping[str, Array]) -> dict[str, Array]:
        fillable = {}
        for port in self._outputs if out else ():
            if (array := out.get(port.name)) is not None:
                check_target_shape(port.name, array, port.shape)
                if _is_plain(array) and not any(np.may_share_memory(array, x) for x in inputs.values()):
                    fillable[port.name] = array
        return fillable

    def _steps(self) -> list[StepInfo]:
        return self.plan.describe(self.program.outline())


def blame(step: StepInfo, origins: Sequence[Origin] | None, fault: str) -> InputError:
    """Name the node that met bad input in this step. Of nodes that were fused, only a division can have."""
    first = Origin(step.operators[0], step.name) if step.operators else None
    divisions = [origin for origin in origins or () if origin.operator in DIVISIONS]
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


def _is_plain(array: Array) -> bool:
    return type(array) is np.ndarray and array.flags.c_contiguous and array.flags.aligned
