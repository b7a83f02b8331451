"""Initializers that a model also lists as inputs, and that a run may therefore be fed.

They are folded and packed like any other, since they are seldom fed. A run that feeds some gets a model of its own,
in which those are ordinary inputs.
"""

from __future__ import annotations

from collections.abc import Collection

from micrort.frontend import OnnxFile
from micrort.frontend.outline import overridable_initializers, without_initializers
from micrort.loader import load
from micrort.model import Model
from micrort.session.process import seeded

MAX_MODELS = 4  # each of which holds the other weights again


class Overrides:
    def __init__(self, file: OnnxFile, threads: int | None) -> None:
        self.declarations = {own.name: own for own in overridable_initializers(file)}
        self._file, self._threads = file, threads
        self._models: dict[frozenset[str], Model] = {}

    def model_for(self, names: Collection[str]) -> Model:
        """Return the model in which these initializers are inputs."""
        key = frozenset(names)
        if (model := self._models.get(key)) is None:
            model = self._models[key] = seeded(load(without_initializers(self._file, key), threads=self._threads))
            for oldest in list(self._models)[:-MAX_MODELS]:
                self._models.pop(oldest, None)
        return model
