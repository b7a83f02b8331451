"""What `bench` and `check` run a model on: the user's files, or else random numbers."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np

import micrort
from micrort.cli.errors import CommandError
from micrort.cli.free_shapes import ask_for_shapes
from micrort.cli.inputs.feeds import Feeder, Feeds, Sources, find_sources
from micrort.cli.inputs.preprocess import preprocessing_from
from micrort.cli.loading import recipe_from, with_batch_of_one
from micrort.cli.model_file import ModelFile
from micrort.cli.output import terminal
from micrort.ir.dtypes import Array
from micrort.runtime.signature import quoted


class Samples:
    """A loaded model, the recipe that it was loaded by, and the inputs to run it on."""

    def __init__(self, args: argparse.Namespace, model_file: ModelFile) -> None:
        self.recipe = recipe_from(args, model_file)
        self.sources = Sources(files=[], named={}, many=False)
        if args.inputs:
            self.model = self.recipe.load()
            self.sources = find_sources(args.inputs, self.model.inputs)
            self._feeder = Feeder(self.model, self.sources.named, preprocessing_from(args))
        else:
            self.recipe = with_batch_of_one(self.recipe)
            self.model = self.recipe.load()
            if message := ask_for_shapes(self.model.inputs):
                raise CommandError(f"{message}\nOr give a file to run on, in place of random input.")

    def run(self, file: Path | None) -> tuple[Feeds, dict[str, Array]]:
        """Run the model on one of the files, or on random input for None. Return the feeds and the outputs."""
        if file:
            return self._feeder.run(file)
        feeds = random_feeds(self.model)
        return feeds, self.model.run(feeds)


def random_feeds(model: micrort.Model) -> Feeds:
    """Make the same random feeds every time. Wide integers get zeros, since they are indices, lengths or rates."""
    rng = np.random.default_rng(0)
    feeds, zeroed = {}, []
    for info in model.inputs:
        shape = tuple(int(size or 0) for size in info.shape or ())
        if info.dtype.kind not in "biu":
            values: Array = rng.random(shape, np.float32)
        elif info.dtype.itemsize == 1:
            values = rng.integers(2 if info.dtype.kind == "b" else 256, size=shape, dtype=np.uint8)
        else:
            values = np.zeros(shape)
            zeroed.append(info.name)
        feeds[info.name] = np.asarray(values).astype(info.dtype)
    if zeroed:
        terminal.note(f"feeding zeros to {quoted(zeroed)}; --constant NAME=VALUE gives another value")
    return feeds
