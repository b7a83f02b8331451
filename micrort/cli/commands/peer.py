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

LOG_FATAL_ONLY = 4  # Its other errors reach us as exceptions.


def import_onnxruntime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        return importlib.import_module("onnxruntime")
    except ImportError:
        raise CommandError("--against onnxruntime needs it installed: pip install onnxruntime") from None


class Peer:
    """Runs a recipe's model in ONNX Runtime. The recipe's layout and type of weights don't apply."""

    def __init__(self, recipe: Recipe, optimised: bool) -> None:
        ort = import_onnxruntime()
        options = ort.SessionOptions()
        options.intra_op_num_threads = thread_count(recipe.threads)
        options.log_severity_level = LOG_FATAL_ONLY
        if not optimised:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        source: str | bytes = recipe.file.path
        if recipe.outputs:
            from micrort.frontend.outline import with_outputs

            source, folder = with_outputs(recipe.file.source(), recipe.outputs)
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(folder))
        with _reporting_its_errors():
            self._session = ort.InferenceSession(source, options, providers=["CPUExecutionProvider"])
        self._constants = recipe.constants
        self._names = [output.name for output in self._session.get_outputs()]

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        with _reporting_its_errors():
            results = self._session.run(None, {**feeds, **self._constants})
        return dict(zip(self._names, results))


@contextmanager
def _reporting_its_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Its errors have no base class of their own.
        raise CommandError(f"ONNX Runtime cannot run this model: {str(error).strip()}") from None
