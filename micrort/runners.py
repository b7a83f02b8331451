"""The ways to run a prepared model on checked feeds."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from micrort.dtypes import Array, dtype_named
from micrort.engine import _native
from micrort.engine.contexts import Contexts
from micrort.errors import UnsupportedError
from micrort.executable import Executable
from micrort.limits import check_memory
from micrort.saved import SavedPlan
from micrort.signature import TensorInfo, describe

if TYPE_CHECKING:
    from micrort.compiler import Compiler
    from micrort.graph import Graph
    from micrort.plan import Plan

MAX_PLANS = 8

Shortcut = Callable[[Any], dict[str, Array] | None]
# What a runner is made from: a plan and its tail, a compiler, or the reference backend's graph.
Contents: TypeAlias = "tuple[Plan | SavedPlan, Graph | None] | Compiler | Graph"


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
        """The one plan that serves every run, or else an error that says how to get one."""

    def free_contexts(self) -> None:
        if self._contexts:
            self._contexts.idle.clear()

    def trim(self) -> None:
        self.free_contexts()


class Reference(Runner):
    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def run(self, feeds: Mapping[str, Array], out: Mapping[str, Array]) -> dict[str, Array]:
        from micrort.reference import evaluate

        return evaluate(self._graph, feeds)

    def contents(self) -> Contents:
        return self._graph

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
        return self._only.saved(), self._only.tail

    def plan_to_save(self, inputs: Sequence[TensorInfo]) -> SavedPlan:
        _refuse_to_save(self._only.tail)
        return self._only.saved()


class Dynamic(Runner):
    """A plan for each of the latest few sets of input shapes. Two threads that race to make one both succeed."""

    _contexts: Contexts

    def __init__(self, compiler: Compiler, threads: int, contexts: Contexts) -> None:
        check_memory(compiler.weights.nbytes, 0, contexts.max_memory)
        self._compiler, self._threads, self._contexts = compiler, threads, contexts
        self._plans: dict[Hashable, Executable] = {}

    def executable(self, feeds: Mapping[str, Array]) -> Executable:
        compiler = self._compiler
        key = compiler.key(feeds)
        executable = self._plans.pop(key, None)
        executable = executable or Executable(compiler.plan_for(feeds), compiler.tail, self._threads, self._contexts)
        self._plans[key] = self.latest = executable
        for oldest in list(self._plans)[:-MAX_PLANS]:
            self._plans.pop(oldest, None)
        self.shortcut = (not compiler.deciding and executable.shortcut()) or no_shortcut
        return executable

    def contents(self) -> Contents:
        return self._compiler

    def plan_to_save(self, inputs: Sequence[TensorInfo]) -> SavedPlan:
        _refuse_to_save(self._compiler.tail)
        reasons = []
        for info in inputs:
            if info.name in self._compiler.deciding:
                remedy = f'fix its value with constants={{"{info.name}": …}} (--constant)'
                reasons.append(f'input "{info.name}" decides a shape or a branch; {remedy}')
            elif info.shape is None or not all(isinstance(size, int) for size in info.shape):
                remedy = f'fix them with shapes={{"{info.name}": …}} (--shape)'
                reasons.append(f'input "{info.name}" has free dimensions {describe(info.shape or [None])}; {remedy}')
        raise UnsupportedError("cannot save this model:\n  " + "\n  ".join(reasons))

    def trim(self) -> None:
        self.latest, self.shortcut = None, no_shortcut
        self._plans.clear()
        self.free_contexts()
        _native.release_free_memory()


def _refuse_to_save(tail: Graph | None) -> None:
    if tail:
        node = next((node for node in tail.nodes if node.op and node.op.shapes_by_data), tail.nodes[0])
        raise UnsupportedError(
            f"cannot save a model that needs NumPy: the shape of {node.label} depends on data. "
            "Name the tensors that lead to it in outputs=[…] (--outputs), and do the rest yourself"
        )


def compiled(graph: Graph, weights: str | None) -> Contents:
    from micrort.compiler import Compiler
    from micrort.passes.weights import hold_weights_in

    if weights:
        hold_weights_in(graph, dtype_named(weights))
    compiler = Compiler(graph)
    return (compiler.static_plan(), compiler.tail) if compiler.is_static else compiler


def runner_for(contents: Contents, threads: int, max_memory: int | None) -> Runner:
    contexts = Contexts(max_memory)
    if isinstance(contents, tuple):
        return Static(Executable(*contents, threads, contexts), contexts)
    from micrort.graph import Graph

    return Reference(contents) if isinstance(contents, Graph) else Dynamic(contents, threads, contexts)
