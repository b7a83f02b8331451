"""`InferenceSession`, and the descriptions that it gives of a model."""

from __future__ import annotations

import copy
import os
import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, field
from functools import partial
from typing import Any

import numpy as np

from micrort import engine
from micrort.errors import InputError, MicrortError
from micrort.formats import is_compiled
from micrort.frontend import Source, parse
from micrort.frontend.outline import Declaration, overridable_initializers
from micrort.ir.dtypes import Array
from micrort.ir.frozen import frozen
from micrort.loader import load
from micrort.model import Model
from micrort.runtime.info import Header
from micrort.runtime.signature import TensorInfo, check_names
from micrort.session import background
from micrort.session.options import RunOptions, SessionOptions
from micrort.session.overrides import Overrides
from micrort.session.process import CPU, seeded
from micrort.session.profiles import Profile
from micrort.session.values import IOBinding, OrtValue, tensor_type

Providers = Sequence[str | tuple[str, Mapping[str, Any]]] | None
ProviderOptions = Sequence[Mapping[str, Any]] | None

# The config entries that have an effect: one of a session, and one of a run.
EXTERNAL_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
SHRINK_ARENA = "memory.enable_memory_arena_shrinkage"


@frozen
class NodeArg:
    """An input or output, as ONNX Runtime describes one."""

    name: str
    type: str  # such as "tensor(float)"
    shape: list[int | str | None]


@frozen
class ModelMetadata(Header):
    """What a model file says of itself."""

    custom_metadata_map: dict[str, str] = field(default_factory=dict)


class InferenceSession:
    """A model behind ONNX Runtime's interface. Any number of threads may run it at once."""

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Providers = None,
        provider_options: ProviderOptions = None,
        **kwargs: Any,
    ) -> None:
        options = SessionOptions() if sess_options is None else sess_options
        if not isinstance(options, SessionOptions):
            raise InputError(f"sess_options must be a micrort.SessionOptions, not {type(options)}")
        _check_providers(providers, provider_options)
        if options.optimized_model_filepath:
            warnings.warn("micrort ignores optimized_model_filepath; `micrort compile` saves a plan", stacklevel=2)

        self._profile = Profile(options.profile_file_prefix) if options.enable_profiling else None
        self._model, self._overrides = _load(path_or_bytes, options)
        self._options, self._keeps_memory = options, options.enable_cpu_mem_arena
        self._dimensions = dict(options._dimensions)
        self._output_names = [info.name for info in self._model.outputs]
        self._scalars = [info.name for info in self._model.inputs if info.shape == ()]
        self._scalars += [declared.name for declared in self._overridable() if declared.shape == ()]
        if self._profile:
            self._profile.note_load()

        # These are private to ONNX Runtime, but packages read them.
        self._providers, self._provider_options = [CPU], {CPU: dict[str, str]()}
        self._model_path = os.fspath(path_or_bytes) if isinstance(path_or_bytes, str | os.PathLike) else None

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Array]:
        """Run the model, and return the named outputs in that order, or all of them."""
        names = self._wanted(output_names)
        results = self._run(input_feed, None, run_options)
        return [results[name] for name in names]

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, InferenceSession.run(self, output_names, input_dict_ort_values, run_options)))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: background.Callback,
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Run in another thread, which then calls `callback(outputs, user_data, error)`. The error is "" if none."""
        if not callable(callback):
            raise InputError(f"callback must be a function, not {type(callback).__name__}")
        feeds = dict(input_feed) if isinstance(input_feed, Mapping) else input_feed
        run = partial(InferenceSession.run, self, list(self._wanted(output_names)), feeds, run_options)
        background.start(run, callback, user_data)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        """Run on the bound inputs, and fill the bound outputs."""
        if not isinstance(iobinding, IOBinding) or not iobinding.targets:
            raise InputError("run_with_iobinding takes an IOBinding in which at least one output is bound")
        names = self._wanted(list(iobinding.targets))
        out = {name: array for name, array in iobinding.targets.items() if array is not None}
        results = self._run(iobinding.feeds, out or None, run_options)
        iobinding.results = {name: results[name] for name in names}

    def end_profiling(self) -> str:
        """Write the trace that `enable_profiling` asked for, and return its path, or else ""."""
        path = self._profile.write() if self._profile else ""
        self._profile = None
        return path

    def get_profiling_start_time_ns(self) -> int:
        return self._profile.start_time_ns if self._profile else 0

    def get_inputs(self) -> list[NodeArg]:
        return list(map(self._describe, self._model.inputs))

    def get_outputs(self) -> list[NodeArg]:
        return list(map(self._describe, self._model.outputs))

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(map(self._describe, self._overridable()))

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(**asdict(self._model.header), custom_metadata_map=dict(self._model.metadata))

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU: {}}

    def set_providers(self, providers: Providers = None, provider_options: ProviderOptions = None) -> None:
        _check_providers(providers, provider_options)

    def enable_fallback(self) -> None:
        """Do nothing, since there is only the CPU to fall back to."""

    def disable_fallback(self) -> None:
        """Do nothing, since there is only the CPU to fall back to."""

    def __repr__(self) -> str:
        return f"<micrort.InferenceSession of {self._model}>"

    def _overridable(self) -> list[Declaration]:
        return list(self._overrides.declarations.values()) if self._overrides else []

    def _wanted(self, output_names: Sequence[str] | None) -> Sequence[str]:
        if output_names is None:
            return self._output_names
        if type(output_names) is not list and isinstance(output_names, str | Mapping):
            raise InputError("run takes a list of output names or None, and then the dict of inputs")
        check_names(output_names, self._output_names, "output")
        return output_names or self._output_names

    def _run(
        self, feeds: Mapping[str, Any], out: Mapping[str, Array] | None, options: RunOptions | None
    ) -> dict[str, Array]:
        model, profile = self._model, self._profile
        if (self._scalars or self._overrides) and isinstance(feeds, Mapping):
            feeds = _with_scalars(feeds, self._scalars)
            if self._overrides and (overridden := feeds.keys() & self._overrides.declarations):
                model = self._overrides.model_for(overridden)
        start = time.perf_counter() if profile else 0
        try:
            results = _run_stoppably(model, feeds, out, options) if options else model.run(feeds, out)
        finally:
            if not self._keeps_memory or (options and options._entries.get(SHRINK_ARENA)):
                model.trim(plans=False)
        if profile:
            profile.note_run(start, model, feeds)
        return results

    def _describe(self, info: TensorInfo | Declaration) -> NodeArg:
        shape = [self._dimensions.get(size, size) if isinstance(size, str) else size for size in info.shape or ()]
        return NodeArg(info.name, tensor_type(info.dtype.name if isinstance(info, TensorInfo) else info.type), shape)


def _load(source: Source, options: SessionOptions) -> tuple[Model, Overrides | None]:
    threads = max(options.intra_op_num_threads, 0) or None
    if is_compiled(source):
        return seeded(load(source, threads=threads)), None
    folder = options._entries.get(EXTERNAL_DATA_FOLDER)
    file = parse(source, folder or None)
    model = seeded(load(file, threads=threads))
    if not overridable_initializers(file):
        return model, None
    return model, Overrides(copy.deepcopy(file) if file.model is source else file, threads)  # The caller may edit it.


def _with_scalars(feeds: Mapping[str, Any], scalars: Sequence[str]) -> Mapping[str, Any]:
    """Let a tensor of one element, of any rank, stand for a scalar."""
    for name in scalars:
        given = feeds.get(name)
        value = given.numpy() if isinstance(given, OrtValue) else given
        while isinstance(value, list | tuple) and len(value) == 1:
            (value,) = value
        if isinstance(value, np.ndarray) and value.size == 1 and value.ndim:
            value = value.reshape(())
        if value is not given:
            feeds = {**feeds, name: value}
    return feeds


def _run_stoppably(
    model: Model, feeds: Mapping[str, Any], out: Mapping[str, Array] | None, options: RunOptions
) -> dict[str, Array]:
    def check() -> None:
        if options.terminate:
            raise MicrortError("the run was stopped, because its options have terminate set")

    check()
    token = engine.stop_check.set(check)
    try:
        return model.run(feeds, out)
    finally:
        engine.stop_check.reset(token)


def _check_providers(providers: Providers, options: ProviderOptions) -> None:
    """Refuse a malformed list of providers, and warn of each that is not the CPU."""
    listed = [providers] if isinstance(providers, str) else list(providers or ())
    if listed and options and len(options) != len(listed):
        raise InputError(f"there are {len(listed)} providers, but {len(options)} provider_options")
    for provider in listed:
        name = provider[0] if isinstance(provider, tuple | list) and len(provider) == 2 else provider
        if not isinstance(name, str):
            raise InputError(f"a provider is a name, or a name and a dict of options, not {provider!r}")
        if name != CPU:
            warnings.warn(f"micrort has no {name}, so the model runs on the CPU", stacklevel=3)
