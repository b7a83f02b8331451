"""The ways to run a prepared model on checked feeds."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from micrort.engine import Generator, Shortcut
from micrort.errors import Problem, UnsupportedError, refusal
from micrort.ir.dtypes import Array
from micrort.runtime.contents import Contents, Flow, OnePlan, ReferenceGraph, Templates
from micrort.runtime.contexts import Contexts
from micrort.runtime.executable import Executable
from micrort.runtime.info import PlanInfo, StepInfo
from micrort.runtime.plans import SavedPlan
from micrort.runtime.signature import TensorInfo

if TYPE_CHECKING:
    from micrort.ir.graph import Graph


class Runner(ABC):
    """What a `Model` asks of whatever runs it."""

    generator: Generator
    shortcut = Shortcut()  # It stays empty, unless the runner has one of its own.

    @abstractmethod
    def run(self, feeds: Mapping[str, Array], out: Mapping[str, Array]) -> dict[str, Array]: ...

    @abstractmethod
    def profile(self, feeds: Mapping[str, Array]) -> list[StepInfo]: ...

    @abstractmethod
    def plan(self) -> PlanInfo | None: ...

    @abstractmethod
    def contents(self) -> Contents: ...

    @abstractmethod
    def to_save(self, inputs: Sequence[TensorInfo]) -> SavedPlan | Templates | Flow:
        """Return what serves every run, or else raise an error that says how to get that."""

    @abstractmethod
    def free_contexts(self) -> None: ...

    def trim(self) -> None:
        self.free_contexts()


class Reference(Runner):
    """Computes the graph with NumPy."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self.generator = graph, Generator()

    def run(self, feeds: Mapping[str, Array], out: Mapping[str, Array]) -> dict[str, Array]:
        from micrort.ir.specialise import Randomness, evaluate

        return evaluate(self._graph, feeds, Randomness(*self.generator.next_run()))

    def profile(self, feeds: Mapping[str, Array]) -> list[StepInfo]:
        raise UnsupportedError("the reference backend has no plan")

    def plan(self) -> None:
        return None

    def contents(self) -> Contents:
        return ReferenceGraph(self._graph)

    def to_save(self, inputs: Sequence[TensorInfo]) -> SavedPlan:
        raise UnsupportedError('the reference backend has no plan to save; load the model with backend="native"')

    def free_contexts(self) -> None:
        """Do nothing, since it keeps no memory between runs."""


class PlanRunner(Runner):
    """Gives each run to one plan, which a subclass chooses."""

    def __init__(self, contexts: Contexts) -> None:
        self._contexts, self.generator = contexts, contexts.generator
        self._latest: Executable | None = None
        self.shortcut = Shortcut()

    @abstractmethod
    def _executable(self, feeds: Mapping[str, Array]) -> Executable: ...

    def run(self, feeds: Mapping[str, Array], out: Mapping[str, Array]) -> dict[str, Array]:
        return self._executable(feeds).run(feeds, out)

    def profile(self, feeds: Mapping[str, Array]) -> list[StepInfo]:
        return self._executable(feeds).profile(feeds)

    def plan(self) -> PlanInfo | None:
        latest = self._latest
        return latest.summary() if latest else None

    def free_contexts(self) -> None:
        self._contexts.idle.clear()


class Static(PlanRunner):
    """One plan, and nothing of the graph."""

    def __init__(self, executable: Executable, contexts: Contexts) -> None:
        super().__init__(contexts)
        self._latest = self._only = executable
        self.shortcut.program = executable.program

    def _executable(self, feeds: Mapping[str, Array]) -> Executable:
        return self._only

    def contents(self) -> Contents:
        return OnePlan(self._only.saved())

    def to_save(self, inputs: Sequence[TensorInfo]) -> SavedPlan:
        return self._only.saved()


def need_ranks(inputs: Sequence[TensorInfo]) -> None:
    """Refuse to save a model that doesn't say how many axes its inputs have."""
    names = [info.name for info in inputs if info.shape is None]
    if reasons := [
        f'input "{name}" has no stated rank; fix it with shapes={{"{name}": …}} (--shape)' for name in names
    ]:
        raise refusal(map(Problem, reasons), "cannot save this model")
