"""ONNX Runtime, for the commands that compare with it. It is optional."""

from __future__ import annotations

import importlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from micrort.cli.errors import CommandError
from micrort.cli.loading import Recipe
from micrort.host.threads import thread_count
from micrort.ir.dtypes import Array


def import_onnxruntime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        return importlib.import_module("onnxruntime")
    except ImportError:
        raise CommandError("--against onnxruntime needs it installed: pip install onnxruntime") from None


class Peer:
    """Runs a recipe's model as micrort would, but for its layout and the type of its weights."""

    def __init__(self, recipe: Recipe, optimised: bool) -> None:
        ort = import_onnxruntime()
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = thread_count(recipe.threads), 4
        if not optimised:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        source: str | bytes = recipe.path
        if recipe.outputs:
            from micrort.frontend.outline import with_outputs

            source, folder = with_outputs(recipe.path, recipe.outputs)
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(folder))
        with _blaming_it():
            self._session = ort.InferenceSession(source, options, providers=["CPUExecutionProvider"])
        self._constants, self._names = recipe.constants, [output.name for output in self._session.get_outputs()]

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        with _blaming_it():
            return dict(zip(self._names, self._session.run(None, {**feeds, **self._constants})))


@contextmanager
def _blaming_it() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Its errors have no base class of their own.
        raise CommandError(f"ONNX Runtime cannot run this model: {str(error).strip()}") from None
