"""Runs a model with a flow. The engine pauses it whenever it needs more memory, or a block needs another template."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from micrort import engine
from micrort.errors import InputError
from micrort.host.memory import allocate, check_memory, machine_memory, memory_ceiling
from micrort.host.threads import reachable_cores
from micrort.host.tuples import NamedTuple
from micrort.ir.dim import ShapeError
from micrort.ir.dtypes import Array, DType, dtype_named
from micrort.ir.frozen import mutable
from micrort.runtime.contents import Flow
from micrort.runtime.executable import blame
from micrort.runtime.flow_info import BlockPlan, FlowProfile, first_plans, summary
from micrort.runtime.info import PlanInfo, StepInfo
from micrort.runtime.records import encode_ports
from micrort.runtime.runners import Runner, need_ranks
from micrort.runtime.signature import TensorInfo
from micrort.runtime.templates import Template, joined

MAX_BLOCK_TEMPLATES = 64  # after which the block starts afresh
FIRST_CONTEXT_BYTES = 1 << 16

BlockTemplates = tuple[tuple[Template, ...], ...]  # of each block


class Version(NamedTuple):
    """The templates so far. A run holds on to one, so that others may add to them meanwhile."""

    interpreter: engine.Interpreter
    templates: BlockTemplates
    blocks: list[Array]  # the templates of each, joined


@mutable
class Context:
    memory: Array
    version: Version  # to which the plans in that memory belong


class Types(dict[int, DType]):
    """NumPy's types by the engine's numbers. Each is found when it is first needed, as bfloat16 is slow to import."""

    def __missing__(self, number: int) -> DType:
        return self.setdefault(number, dtype_named(engine.TYPE_NAMES[number]))


class FlowRunner(Runner):
    def __init__(self, flow: Flow, threads: int, max_memory: int | None) -> None:
        check_memory(flow.weights.nbytes, 0, max_memory)
        self._flow, self._threads, self._max_memory = flow, min(threads, reachable_cores()), max_memory
        self._code = flow.code.encode([0] * len(flow.templates))
        self._ports, self._types = encode_ports(flow.inputs, flow.outputs), Types()
        self._output_names = [port.name for port in flow.outputs]
        self._preparer = engine.preparer_of(engine.isa())
        self._first = self._version = self._new_version(flow.templates, list(map(joined, flow.templates)))
        self._idle: list[Context] = []
        self.generator = engine.Generator()

    def run(self, feeds: Mapping[str, Array], out: Mapping[str, Array]) -> dict[str, Array]:
        return self._run(list(feeds.values()))

    def profile(self, feeds: Mapping[str, Array]) -> list[StepInfo]:
        profile = FlowProfile()
        self._run(list(feeds.values()), profile)
        return profile.steps()

    def plan(self) -> PlanInfo | None:
        plans = first_plans(self._flow, self._threads)
        with suppress(IndexError):
            context = self._idle.pop()
            plans |= _plans_in(context)
            self._idle.append(context)
        return summary(self._flow, plans) if plans or not self._flow.templates else None

    def contents(self) -> Flow:
        return self._flow

    def to_save(self, inputs: Sequence[TensorInfo]) -> Flow:
        need_ranks(inputs)
        return self._flow.planner.flow_for_all_sizes() if self._flow.planner else self._flow

    def free_contexts(self) -> None:
        self._idle.clear()

    def trim(self) -> None:
        self._version = self._first
        self._idle.clear()
        engine.release_free_memory()

    def _run(self, arrays: list[Array], profile: FlowProfile | None = None) -> dict[str, Array]:
        """Run in a context, which is kept only if that succeeds. One that fails may have grown without bound."""
        try:
            context = self._idle.pop()
        except IndexError:
            context = self._new_context()
        results = self._run_in(context, arrays, profile)
        self._idle.append(context)
        return dict(zip(self._output_names, results))

    def _run_in(self, context: Context, arrays: list[Array], profile: FlowProfile | None) -> list[Array]:
        has_started = False
        while True:
            interpreter = context.version.interpreter
            on_block = _recorder(profile, context.version) if profile else None
            try:
                if not has_started:
                    interpreter.start(context.memory, arrays, self.generator)
                    has_started = True
                return interpreter.resume(context.memory, on_block)
            except engine.NeedsMemory as pause:
                self._grow(context, *pause.args)
            except engine.NeedsTemplate as pause:
                self._find_template(context, *pause.args)
            except engine.BlockFailed as failure:
                block, step_number, fault = failure.args
                plan = _plans_in(context)[block]
                raise blame(plan.steps[step_number], plan.origins(step_number), fault) from None
            except InputError as error:
                command = self._flow.code.commands[interpreter.next_command(context.memory)]
                raise error.at(command.origin) from None

    def _new_context(self) -> Context:
        version = self._version
        context = Context(allocate(version.interpreter.least_bytes), version)
        version.interpreter.clear(context.memory)
        return context

    def _grow(self, context: Context, needed: int) -> None:
        weight_bytes = self._flow.weights.nbytes
        check_memory(weight_bytes, needed, self._max_memory)
        if not self._max_memory:  # The old context is there too while it is copied.
            check_memory(weight_bytes, 2 * needed, None)
        allowed = (self._max_memory or machine_memory()) - weight_bytes
        larger = allocate(min(max(needed + needed // 2, FIRST_CONTEXT_BYTES), allowed))
        context.version.interpreter.move(context.memory, larger)
        context.memory = larger

    def _find_template(self, context: Context, block: int, reason: str) -> None:
        """Give the context the templates that others have added to the block or, if there are none, one more."""
        if self._version.templates[block] is context.version.templates[block]:
            if self._flow.planner is None:
                raise InputError(reason) from None
            try:
                arrays = context.version.interpreter.inputs_of(context.memory, block)
                template = self._flow.planner.template_for(block, arrays)
            except ShapeError as error:
                raise error.within("the model cannot run on these inputs", InputError) from None
            self._version = latest = self._with_template(self._version, block, template)
        else:
            latest = self._version
        for number, (old, new) in enumerate(zip(context.version.templates, latest.templates)):
            if new[: len(old)] != old:
                context.version.interpreter.forget_plan(context.memory, number)
        context.version = latest

    def _with_template(self, version: Version, block: int, template: Template) -> Version:
        templates, blocks = list(version.templates), list(version.blocks)
        templates[block] = (*templates[block], template) if len(templates[block]) < MAX_BLOCK_TEMPLATES else (template,)
        blocks[block] = joined(templates[block])
        return self._new_version(tuple(templates), blocks)

    def _new_version(self, templates: BlockTemplates, blocks: list[Array]) -> Version:
        memory = memory_ceiling(self._max_memory)
        parts = self._code, self._ports, blocks, self._flow.weights
        interpreter = engine.Interpreter(*parts, self._types, self._threads, self._preparer, memory)
        return Version(interpreter, templates, blocks)


def _plans_in(context: Context) -> dict[int, BlockPlan]:
    found = context.version.interpreter.plans(context.memory)
    return {block: BlockPlan.of(context.version.templates[block], *plan) for block, plan in found.items()}


def _recorder(profile: FlowProfile, version: Version) -> Callable[[int, Any, Any], None]:
    return lambda block, plan, clocks: profile.add(block, version.templates[block], plan, clocks)
