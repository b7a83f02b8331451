"""A loaded model, as its callers see it."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from numbers import Integral
from types import MappingProxyType
from typing import Any

from micrort import engine
from micrort.errors import InputError
from micrort.host.collector import collector_paused
from micrort.host.sources import SourceFile, recording
from micrort.host.threads import thread_count
from micrort.host.tuples import NamedTuple
from micrort.ir.dtypes import Array
from micrort.runtime.contents import Contents, Flow, OnePlan, ReferenceGraph, Templates
from micrort.runtime.contexts import Contexts
from micrort.runtime.executable import Executable
from micrort.runtime.feeds import check_feeds, check_target_shape, check_targets, form_of
from micrort.runtime.info import Header, PlanInfo, StepInfo
from micrort.runtime.runners import Reference, Runner, Static
from micrort.runtime.signature import TensorInfo, describe, quoted


class Settings(NamedTuple):
    """The options of `load` that outlast it, as they were given."""

    threads: int | None
    layout: str | None
    max_memory: int | None


class Description(NamedTuple):
    """All that a model says of itself."""

    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    metadata: dict[str, str]
    header: Header = Header()


class Model(engine.Runnable):
    """What `micrort.load` returns. Any number of threads may use one at once, and it can be pickled."""

    def __init__(
        self, contents: Contents, description: Description, settings: Settings, sources: Collection[SourceFile] = ()
    ) -> None:
        self._runner = _runner_for(contents, thread_count(settings.threads), settings.max_memory)
        self._shortcut = self._runner.shortcut
        self._settings, self._layout = settings, settings.layout
        self._description = description
        self._inputs, self._outputs, self._metadata, _ = description
        self._input_names = [info.name for info in self._inputs]
        self._output_names = [info.name for info in self._outputs]  # One may be listed twice.
        self._sources = sorted(sources)
        self._checked_form: list[object] | None = None  # of the last run's inputs

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        return self._inputs

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return self._outputs

    @property
    def metadata(self) -> Mapping[str, str]:
        """The file's key/value strings."""
        return MappingProxyType(self._metadata)

    @property
    def header(self) -> Header:
        """What the ONNX file says of itself, such as what produced it. A .mrt file says nothing."""
        return self._description.header

    @property
    def plan(self) -> PlanInfo | None:
        """The plan for the fixed shapes, or else the latest. None before there is one, or on the reference backend."""
        return self._runner.plan()

    def _check_and_run(self, feeds: Mapping[str, Any], out: Mapping[str, Array] | None) -> dict[str, Array]:
        if type(feeds) is dict and form_of(feeds) == self._checked_form:
            arrays = feeds
        else:
            arrays = check_feeds(self._inputs, feeds, self._layout)
            self._checked_form = form_of(arrays)
        if out is None:
            return self._runner.run(arrays, {})
        check_targets(self._outputs, out)
        results = self._runner.run(arrays, out)
        for name, target in out.items():
            check_target_shape(name, target, results[name].shape)
        for name, target in out.items():
            if results[name] is not target:
                target[...], results[name] = results[name], target
        return results

    def __call__(self, *inputs: Any) -> Any:
        """Run on inputs by position. Returns one array, or a tuple if the model has several outputs."""
        if len(inputs) == 1 and type(inputs[0]) is dict:
            raise InputError("model(x) takes the inputs by position; to pass them by name, call model.run(feeds)")
        if len(inputs) != len(self._input_names):
            raise InputError(f"{len(inputs)} inputs were given, but the model takes {quoted(self._input_names)}")
        results = self.run(dict(zip(self._input_names, inputs)))
        names = self._output_names
        return results[names[0]] if len(names) == 1 else tuple(results[name] for name in names)

    def profile(self, feeds: Mapping[str, Any]) -> list[StepInfo]:
        """Run once, and return the plan's steps with their times."""
        arrays = check_feeds(self._inputs, feeds, self._layout)
        return self._runner.profile(arrays)

    def seed(self, seed: int) -> None:
        """Start the model's random numbers afresh. One seed always gives one sequence of runs."""
        self._runner.generator.seed(checked_seed(seed))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .mrt file, which `load` and the C library take on any CPU. Free sizes stay free.

        A file that is there already is replaced only once the new one is whole. An ONNX model, or a file that
        this model was read from, is never replaced.
        """
        from micrort.formats import mrt

        if not isinstance(path, str | os.PathLike):
            raise InputError(f"save takes a path, not {type(path).__name__}")
        with collector_paused():
            plan = self._runner.to_save(self._inputs)
        with recording(self._sources):
            mrt.write(path, mrt.Compiled(plan, self._inputs, self._outputs, self._metadata))

    def trim(self, *, plans: bool = True) -> None:
        """Give back idle contexts and, unless `plans` is false, cached plans. They are made again when needed."""
        if plans:
            self._runner.trim()
        else:
            self._runner.free_contexts()

    def __reduce__(self) -> tuple[Any, ...]:
        from micrort.formats.pickling import PickleWrapper

        contents = PickleWrapper(self._runner.contents())
        return Model, (contents, self._description, self._settings, self._sources)

    def __copy__(self) -> Model:
        return self  # Nothing about it can change, but its place in the random numbers.

    def __deepcopy__(self, memo: Any) -> Model:
        return self

    def __repr__(self) -> str:
        def listed(infos: Sequence[TensorInfo]) -> str:
            return ", ".join(f"{i.name}: {i.dtype}{'' if i.shape is None else describe(i.shape)}" for i in infos)

        return f"<micrort.Model {listed(self._inputs)} → {listed(self._outputs)}>"


def checked_seed(seed: Any) -> int:
    """Return a seed as the engine takes it, which is modulo 2⁶⁴."""
    if not isinstance(seed, Integral) or isinstance(seed, bool):
        raise InputError(f"a seed must be a whole number, not {seed!r:.60}")
    return int(seed) % 2**64


def _runner_for(contents: Contents, threads: int, max_memory: int | None) -> Runner:
    if isinstance(contents, ReferenceGraph):
        return Reference(contents.graph)
    if isinstance(contents, Flow):
        from micrort.runtime.flows import FlowRunner

        return FlowRunner(contents, threads, max_memory)
    contexts = Contexts(max_memory)
    if isinstance(contents, OnePlan):
        return Static(Executable(contents.plan, threads, contexts), contexts)
    from micrort.runtime.free_sizes import Compiling, FromTemplates

    if isinstance(contents, Templates):
        return FromTemplates(contents, threads, contexts)
    return Compiling(contents, threads, contexts)
