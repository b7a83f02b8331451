"""`InferenceSession`, and the descriptions that it gives of a model."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from micrort import engine
from micrort.errors import InputError, MicrortError
from micrort.frontend import Source
from micrort.ir.dtypes import Array
from micrort.model import load
from micrort.runtime.info import Header
from micrort.runtime.signature import TensorInfo, check_names
from micrort.session.options import RunOptions, SessionOptions
from micrort.session.runtime import CPU

Providers = Sequence[str | tuple[str, Mapping[str, Any]]] | None
ProviderOptions = Sequence[Mapping[str, Any]] | None

ONNX_TYPE_NAMES = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class NodeArg:
    """An input or output, as ONNX Runtime describes one."""

    name: str
    type: str  # such as "tensor(float)"
    shape: list[int | str | None]


@dataclass(frozen=True)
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
        if options.enable_profiling:
            warnings.warn("micrort ignores enable_profiling; `micrort bench --trace` writes a trace", stacklevel=2)
        if options.optimized_model_filepath:
            warnings.warn("micrort ignores optimized_model_filepath; `micrort compile` saves a plan", stacklevel=2)

        self._model = load(path_or_bytes, threads=max(options.intra_op_num_threads, 0) or None)
        self._options, self._keeps_memory = options, options.enable_cpu_mem_arena
        self._dimensions = dict(options._dimensions)
        self._output_names = [info.name for info in self._model.outputs]

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Array]:
        """Run the model, and return the named outputs in that order, or all of them."""
        if isinstance(output_names, str | Mapping):
            raise InputError("run takes a list of output names or None, and then the dict of inputs")
        if output_names:
            check_names(output_names, self._output_names, "output")
        try:
            results = self._run_stoppably(input_feed, run_options) if run_options else self._model.run(input_feed)
        finally:
            if not self._keeps_memory:
                self._model.trim(plans=False)
        return [results[name] for name in output_names or self._output_names]

    def get_inputs(self) -> list[NodeArg]:
        return list(map(self._describe, self._model.inputs))

    def get_outputs(self) -> list[NodeArg]:
        return list(map(self._describe, self._model.outputs))

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Return an empty list, since initializers are folded and packed as the model loads."""
        return []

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

    def _run_stoppably(self, feeds: Mapping[str, Any], options: RunOptions) -> dict[str, Array]:
        def check() -> None:
            if options.terminate:
                raise MicrortError("the run was stopped, because its options have terminate set")

        check()
        token = engine.stop_check.set(check)
        try:
            return self._model.run(feeds)
        finally:
            engine.stop_check.reset(token)

    def _describe(self, info: TensorInfo) -> NodeArg:
        shape = [self._dimensions.get(size, size) if isinstance(size, str) else size for size in info.shape or ()]
        return NodeArg(info.name, f"tensor({ONNX_TYPE_NAMES.get(info.dtype.name, info.dtype.name)})", shape)


def _check_providers(providers: Providers, options: ProviderOptions) -> None:
    """Refuse a malformed list of providers, and warn of each that is not the CPU."""
    listed = [providers] if isinstance(providers, str) else list(providers or ())
    if options and len(options) != len(listed):
        raise InputError(f"there are {len(listed)} providers, but {len(options)} provider_options")
    for provider in listed:
        name = provider[0] if isinstance(provider, tuple | list) and len(provider) == 2 else provider
        if not isinstance(name, str):
            raise InputError(f"a provider is a name, or a name and a dict of options, not {provider!r}")
        if name != CPU:
            warnings.warn(f"micrort has no {name}, so the model runs on the CPU", stacklevel=3)
