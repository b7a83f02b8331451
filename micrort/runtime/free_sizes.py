"""Runs a model whose sizes are free: from templates that it compiles as it needs them, or from those of a file."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence

from micrort import engine
from micrort.host.memory import check_memory
from micrort.ir.dim import Shape
from micrort.ir.dtypes import Array
from micrort.runtime.contents import Contents, Planner, Templates
from micrort.runtime.contexts import Contexts
from micrort.runtime.executable import Executable
from micrort.runtime.plans import AnyPlan
from micrort.runtime.runners import PlanRunner, need_ranks
from micrort.runtime.signature import TensorInfo
from micrort.runtime.templates import Template

MAX_PLANS = 8
MAX_TEMPLATES = 32  # A model that needs more gains nothing by them, and its further shapes are planned one by one.


class PlanCache(PlanRunner):
    """Keeps the plans for the latest few sets of input shapes. Two threads that race to make one both succeed."""

    def __init__(self, weights: Array, threads: int, contexts: Contexts) -> None:
        check_memory(weights.nbytes, 0, contexts.max_memory)
        super().__init__(contexts)
        self._threads = threads
        self._plans: dict[tuple[Shape, ...], Executable] = {}

    @abstractmethod
    def _make(self, shapes: Mapping[str, Shape]) -> Executable: ...

    def _executable(self, feeds: Mapping[str, Array]) -> Executable:
        key = tuple(x.shape for x in feeds.values())
        executable = self._plans.pop(key, None) or self._make(dict(zip(feeds, key)))
        self._plans[key] = self._latest = executable
        for oldest in list(self._plans)[:-MAX_PLANS]:
            self._plans.pop(oldest, None)
        self.shortcut.program = executable.program
        return executable

    def trim(self) -> None:
        self._latest = self.shortcut.program = None
        self._plans.clear()
        self.free_contexts()
        engine.release_free_memory()


class Compiling(PlanCache):
    """Compiles another template whenever none fits."""

    def __init__(self, planner: Planner, threads: int, contexts: Contexts) -> None:
        super().__init__(planner.weights, threads, contexts)
        self._planner = planner
        self._templates: list[Template | None] = []  # None where the planner could make none

    def _make(self, shapes: Mapping[str, Shape]) -> Executable:
        return Executable(self._specialised(shapes) or self._planner.plan_for(shapes), self._threads, self._contexts)

    def _specialised(self, shapes: Mapping[str, Shape]) -> AnyPlan | None:
        sizes = list(shapes.values())
        for template in filter(None, self._templates):
            if plan := template.specialise(sizes, self._planner.weights):
                return plan
        if None in self._templates or len(self._templates) >= MAX_TEMPLATES:
            return None
        self._templates.append(made := self._planner.template_for(shapes))
        return made.specialise(sizes, self._planner.weights) if made else None

    def contents(self) -> Contents:
        return self._planner

    def to_save(self, inputs: Sequence[TensorInfo]) -> Templates:
        need_ranks(inputs)
        return Templates(tuple(self._planner.templates_for_all_sizes()), self._planner.weights)

    def trim(self) -> None:
        self._templates.clear()
        super().trim()


class FromTemplates(PlanCache):
    """Has only the templates that were saved."""

    def __init__(self, contents: Templates, threads: int, contexts: Contexts) -> None:
        super().__init__(contents.weights, threads, contexts)
        self._contents = contents
        if contents.default:
            self._latest = Executable(contents.default, threads, contexts)

    def _make(self, shapes: Mapping[str, Shape]) -> Executable:
        return Executable(self._contents.specialise(shapes), self._threads, self._contexts)

    def contents(self) -> Contents:
        return self._contents

    def to_save(self, inputs: Sequence[TensorInfo]) -> Templates:
        return self._contents
