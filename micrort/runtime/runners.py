"""The ways to run a prepared model on checked feeds."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from micrort import engine
from micrort.errors import Problem, UnsupportedError, refusal
from micrort.host.memory import check_memory
from micrort.ir.dtypes import Array
from micrort.runtime.contexts import Contexts
from micrort.runtime.executable import Executable
from micrort.runtime.plans import AnyPlan, SavedPlan
from micrort.runtime.signature import TensorInfo, describe

if TYPE_CHECKING:
    from micrort.ir.graph import Graph


MAX_PLANS = 8

Shortcut = Callable[[Any], dict[str, Array] | None]


class Planner(Protocol):
    """Makes plans for a model whose shapes are free. The compiler is one."""

    weights: Array
    tail: Graph | None
    shape_inputs: tuple[str, ...]

    def key(self, feeds: Mapping[str, Array]) -> Hashable: ...

    def plan_for(self, feeds: Mapping[str, Array]) -> AnyPlan: ...


class OnePlan(NamedTuple):
    plan: AnyPlan
    tail: Graph | None = None


class ReferenceGraph(NamedTuple):
    graph: Graph


Contents = OnePlan | Planner | ReferenceGraph  # what a runner is made from


def no_shortcut(feeds: Any) -> None:
    return None


class Runner(ABC):
    latest: Executable | None = None
    _contexts: Contexts | None = None
    # Runs feeds that need no checking or conversion, for the latest plan, and gives None for any others.
    shortcut: Shortcut = staticmethod(no_shortcut)

    def executable(self, feeds: Mapping[str, Array]) -> Executable:
        raise UnsupportedError("the reference backend has no plan")

    def run(self, feeds: Mapping[str, Array], out: Mapping[str, Array]) -> dict[str, Array]:
        return self.executable(feeds).run(feeds, out)

    @abstractmethod
    def contents(self) -> Contents: ...

    @abstractmethod
    def plan_to_save(self, inputs: Sequence[TensorInfo]) -> SavedPlan:
        """Return the one plan that serves every run, or else raise an error that says how to get one."""

    def free_contexts(self) -> None:
        if self._contexts:
            self._contexts.idle.clear()

    def trim(self) -> None:
        self.free_contexts()


class Reference(Runner):
    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def run(self, feeds: Mapping[str, Array], out: Mapping[str, Array]) -> dict[str, Array]:
        from micrort.ir.specialise import evaluate

        return evaluate(self._graph, feeds)

    def contents(self) -> Contents:
        return ReferenceGraph(self._graph)

    def plan_to_save(self, inputs: Sequence[TensorInfo]) -> SavedPlan:
        raise UnsupportedError('the reference backend has no plan to save; load the model with backend="native"')


class Static(Runner):
    """One plan, and nothing of the graph."""

    def __init__(self, executable: Executable, contexts: Contexts) -> None:
        self.latest = self._only = executable
        self._contexts = contexts
        self.shortcut = executable.shortcut() or no_shortcut

    def executable(self, feeds: Mapping[str, Array]) -> Executable:
        return self._only

    def contents(self) -> Contents:
        return OnePlan(self._only.saved(), self._only.tail)

    def plan_to_save(self, inputs: Sequence[TensorInfo]) -> SavedPlan:
        _refuse_to_save(self._only.tail)
        return self._only.saved()


class Dynamic(Runner):
    """A plan for each of the latest few sets of input shapes. Two threads that race to make one both succeed."""

    _contexts: Contexts

    def __init__(self, planner: Planner, threads: int, contexts: Contexts) -> None:
        check_memory(planner.weights.nbytes, 0, contexts.max_memory)
        self._planner, self._threads, self._contexts = planner, threads, contexts
        self._plans: dict[Hashable, Executable] = {}

    def executable(self, feeds: Mapping[str, Array]) -> Executable:
        planner = self._planner
        key = planner.key(feeds)
        executable = self._plans.pop(key, None)
        executable = executable or Executable(planner.plan_for(feeds), planner.tail, self._threads, self._contexts)
        self._plans[key] = self.latest = executable
        for oldest in list(self._plans)[:-MAX_PLANS]:
            self._plans.pop(oldest, None)
        self.shortcut = (not planner.shape_inputs and executable.shortcut()) or no_shortcut
        return executable

    def contents(self) -> Contents:
        return self._planner

    def plan_to_save(self, inputs: Sequence[TensorInfo]) -> SavedPlan:
        _refuse_to_save(self._planner.tail)
        reasons = []
        for info in inputs:
            if info.name in self._planner.shape_inputs:
                remedy = f'fix its value with constants={{"{info.name}": …}} (--constant)'
                reasons.append(f'input "{info.name}" decides a shape or a branch; {remedy}')
            elif info.shape is None or not all(isinstance(size, int) for size in info.shape):
                remedy = f'fix them with shapes={{"{info.name}": …}} (--shape)'
                reasons.append(f'input "{info.name}" has free dimensions {describe(info.shape or [None])}; {remedy}')
        raise refusal(map(Problem, reasons), "cannot save this model")

    def trim(self) -> None:
        self.latest, self.shortcut = None, no_shortcut
        self._plans.clear()
        self.free_contexts()
        engine.release_free_memory()


def _refuse_to_save(tail: Graph | None) -> None:
    if tail:
        node = next((node for node in tail.nodes if node.op.shapes_by_data), tail.nodes[0])
        error = UnsupportedError(
            f"cannot save a model that needs NumPy: the shape of {node.origin or 'a node'} depends on data. "
            "Name the tensors that lead to it in outputs=[…] (--outputs), and do the rest yourself"
        )
        error.node = node.origin
        raise error


def runner_for(contents: Contents, threads: int, max_memory: int | None) -> Runner:
    if isinstance(contents, ReferenceGraph):
        return Reference(contents.graph)
    contexts = Contexts(max_memory)
    if isinstance(contents, OnePlan):
        return Static(Executable(contents.plan, contents.tail, threads, contexts), contexts)
    return Dynamic(contents, threads, contexts)


def weights_of(contents: Contents) -> Array:
    """Return the block of packed weights, which the reference backend lacks."""
    if isinstance(contents, ReferenceGraph):
        return np.empty(0, np.uint8)
    return contents.plan.records.weights if isinstance(contents, OnePlan) else contents.weights
