"""Runs a model whose sizes are free: from templates that it compiles as it needs them, or from those of a file."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Hashable, Mapping, Sequence

from micrort import engine
from micrort.errors import InputError, ModelError, Problem, refusal
from micrort.host.memory import check_memory
from micrort.ir.dim import Shape
from micrort.ir.dtypes import Array
from micrort.ir.limits import MAX_SHAPE_INPUT_SIZE
from micrort.runtime.contents import Contents, Planner, Templates
from micrort.runtime.contexts import Contexts
from micrort.runtime.executable import Executable
from micrort.runtime.plans import AnyPlan
from micrort.runtime.runners import Runner, no_shortcut, refuse_to_save_a_tail
from micrort.runtime.signature import TensorInfo
from micrort.runtime.templates import Template

MAX_PLANS = 8
MAX_TEMPLATES = 32  # A model that needs more gains nothing by them, and its further shapes are planned one by one.


class FreeSizes(Runner):
    """Keeps the plans for the latest few sets of input shapes. Two threads that race to make one both succeed."""

    _contexts: Contexts
    _shape_inputs: Sequence[str] = ()

    def __init__(self, weights: Array, threads: int, contexts: Contexts) -> None:
        check_memory(weights.nbytes, 0, contexts.max_memory)
        self._threads, self._contexts = threads, contexts
        self._plans: dict[Hashable, Executable] = {}

    @abstractmethod
    def _make(self, feeds: Mapping[str, Array], shapes: Sequence[Shape], elements: Hashable) -> Executable:
        """Make the plan for these feeds. `elements` are those of the shape inputs, and `shapes` those of the others."""

    def executable(self, feeds: Mapping[str, Array]) -> Executable:
        shapes = tuple(x.shape for name, x in feeds.items() if name not in self._shape_inputs)
        elements = tuple(_elements_of(name, feeds[name]) for name in self._shape_inputs)
        key = shapes, elements
        executable = self._plans.pop(key, None) or self._make(feeds, shapes, elements)
        self._plans[key] = self.latest = executable
        for oldest in list(self._plans)[:-MAX_PLANS]:
            self._plans.pop(oldest, None)
        self.shortcut = (not elements and executable.shortcut()) or no_shortcut
        return executable

    def trim(self) -> None:
        self.latest, self.shortcut = None, no_shortcut
        self._plans.clear()
        self.free_contexts()
        engine.release_free_memory()


def _elements_of(name: str, shape_input: Array) -> Hashable:
    if shape_input.size > MAX_SHAPE_INPUT_SIZE:
        raise InputError(f'input "{name}" decides a shape, so it may have {MAX_SHAPE_INPUT_SIZE} elements at most')
    return shape_input.shape, shape_input.tobytes()


class Compiling(FreeSizes):
    """Compiles another template whenever none fits."""

    def __init__(self, planner: Planner, threads: int, contexts: Contexts) -> None:
        super().__init__(planner.weights, threads, contexts)
        self._planner, self._shape_inputs = planner, planner.shape_inputs
        self._templates: list[tuple[Hashable, Template | None]] = []  # None where the planner could make none

    def _make(self, feeds: Mapping[str, Array], shapes: Sequence[Shape], elements: Hashable) -> Executable:
        plan = self._specialised(feeds, shapes, elements) or self._planner.plan_for(feeds)
        return Executable(plan, self._planner.tail, self._threads, self._contexts)

    def _specialised(self, feeds: Mapping[str, Array], shapes: Sequence[Shape], elements: Hashable) -> AnyPlan | None:
        known = [template for own, template in self._templates if own == elements]
        for template in filter(None, known):
            if plan := template.specialise(shapes, self._planner.weights):
                return plan
        if None in known or len(self._templates) >= MAX_TEMPLATES:
            return None
        made = self._planner.template_for(feeds)
        self._templates.append((elements, made))
        return made.specialise(shapes, self._planner.weights) if made else None

    def contents(self) -> Contents:
        return self._planner

    def to_save(self, inputs: Sequence[TensorInfo]) -> Templates:
        refuse_to_save_a_tail(self._planner.tail)
        reasons = []
        for info in inputs:
            if info.name in self._shape_inputs:
                remedy = f'fix its value with constants={{"{info.name}": …}} (--constant)'
                reasons.append(f'input "{info.name}" decides a shape or a branch; {remedy}')
            elif info.shape is None:
                remedy = f'fix it with shapes={{"{info.name}": …}} (--shape)'
                reasons.append(f'input "{info.name}" has no stated rank; {remedy}')
        if reasons:
            raise refusal(map(Problem, reasons), "cannot save this model")
        return Templates(tuple(self._planner.templates_for_all_sizes()), self._planner.weights)

    def trim(self) -> None:
        self._templates.clear()
        super().trim()


class FromTemplates(FreeSizes):
    """Has only the templates that were saved."""

    def __init__(self, contents: Templates, threads: int, contexts: Contexts) -> None:
        super().__init__(contents.weights, threads, contexts)
        self._contents = contents
        if contents.default:
            self.latest = Executable(contents.default, None, threads, contexts)

    def _make(self, feeds: Mapping[str, Array], shapes: Sequence[Shape], elements: Hashable) -> Executable:
        plan = self._contents.specialise(dict(zip(feeds, shapes)))
        executable = Executable(plan, None, self._threads, self._contexts)
        ports = [(port.name, port.dtype) for port in (*executable.inputs, *executable.outputs)]
        if ports != plan.template.signature or [port.shape for port in executable.inputs] != list(shapes):
            raise ModelError("the file is damaged: a template makes a plan for other inputs or outputs")
        return executable

    def contents(self) -> Contents:
        return self._contents

    def to_save(self, inputs: Sequence[TensorInfo]) -> Templates:
        return self._contents
