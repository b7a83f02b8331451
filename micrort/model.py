"""Loading a model, and running it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal

from micrort.dtypes import Array
from micrort.engine import _native
from micrort.errors import InputError
from micrort.runners import Reference, Runner, native
from micrort.signature import TensorInfo, check_feeds, check_target_shape, check_targets, describe, quoted
from micrort.summary import PlanInfo, StepInfo
from micrort.threads import thread_count

if TYPE_CHECKING:
    from micrort.frontend import Source


class Model:
    """What `micrort.load` returns. Any number of threads may use one at once."""

    def __init__(
        self,
        runner: Runner,
        inputs: tuple[TensorInfo, ...],
        outputs: tuple[TensorInfo, ...],
        metadata: dict[str, str],
        layout: str | None,
    ) -> None:
        self._runner, self._layout = runner, layout
        self._inputs, self._outputs, self._metadata = inputs, outputs, metadata
        self._input_names = [info.name for info in inputs]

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
    def plan(self) -> PlanInfo | None:
        """For the fixed shapes, or else the latest. None before there is one, and for the reference backend."""
        latest = self._runner.latest
        return latest.summary() if latest else None

    def run(self, feeds: Mapping[str, Any], out: Mapping[str, Array] | None = None) -> dict[str, Array]:
        """The outputs by name, in the graph's order. `out` names arrays to fill in place of new ones."""
        if out is None:
            try:
                if (results := self._runner.shortcut(feeds)) is not None:
                    return results
            except _native.BadIndex:
                pass  # The long way round meets it again, and can say where.
            out = {}
        arrays = check_feeds(self._inputs, feeds, self._layout)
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
        if len(inputs) != len(self._input_names):
            raise InputError(f"{len(inputs)} inputs were given, but the model takes {quoted(self._input_names)}")
        results = tuple(self.run(dict(zip(self._input_names, inputs))).values())
        return results[0] if len(results) == 1 else results

    def profile(self, feeds: Mapping[str, Any]) -> list[StepInfo]:
        """Run once, and return the plan's steps with their times."""
        arrays = check_feeds(self._inputs, feeds, self._layout)
        return self._runner.executable(arrays).profile(arrays)

    def trim(self) -> None:
        """Give back idle contexts and cached plans. They are made again when needed."""
        self._runner.trim()

    def __repr__(self) -> str:
        def listed(infos: Sequence[TensorInfo]) -> str:
            return ", ".join(f"{i.name}: {i.dtype}{'' if i.shape is None else describe(i.shape)}" for i in infos)

        return f"<micrort.Model {listed(self._inputs)} → {listed(self._outputs)}>"


def load(
    source: Source,
    *,
    threads: int | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    constants: Mapping[str, Any] | None = None,
    layout: Literal["nhwc"] | None = None,
    outputs: Sequence[str] | None = None,
    backend: Literal["native", "reference"] = "native",
) -> Model:
    """Load an ONNX model from a path, bytes or an `onnx.ModelProto`.

    threads: by default OMP_NUM_THREADS, else the cores that affinity and the cgroup's quota allow.
    shapes: fixes free dimensions, by input name.
    constants: fixes the values of inputs, which are then inputs no more.
    layout: "nhwc" makes the images that go in and come out channels-last, which saves transposing them.
    outputs: other tensors to return, inner ones too. What they don't need is dropped.
    backend: "reference" computes with NumPy on the unoptimised graph, accumulating in float64.
    """
    from micrort.preparation import prepare

    threads = thread_count(threads)
    if layout not in (None, "nhwc"):
        raise InputError(f'layout must be "nhwc" or None, not {layout!r}')
    if backend not in ("native", "reference"):
        raise InputError(f'backend must be "native" or "reference", not {backend!r}')
    if outputs is not None and (isinstance(outputs, str) or not outputs):
        raise InputError(f"outputs must be a list of tensor names, not {outputs!r}")
    for name, option in (("shapes", shapes), ("constants", constants)):
        if option is not None and not isinstance(option, Mapping):
            raise InputError(f"{name} must be a dict by input name, not {option!r:.60}")

    prepared = prepare(source, shapes or {}, constants or {}, layout, outputs)
    runner = native(prepared.graph, threads) if backend == "native" else Reference(prepared.graph)
    model = Model(runner, prepared.inputs, prepared.outputs, prepared.metadata, layout)
    del prepared
    _native.release_free_memory()
    return model
