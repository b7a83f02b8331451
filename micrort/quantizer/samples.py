"""Checks the caller's samples, and keeps a fair draw of them in a temporary file, to be read as often as needed."""

from __future__ import annotations

import pickle
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from micrort.errors import InputError, LimitError
from micrort.ir.dtypes import Array, is_floating
from micrort.model import Model
from micrort.runtime.feeds import check_feeds
from micrort.runtime.signature import TensorInfo, quoted

MAX_DRAWN = 256


@dataclass(frozen=True)
class Sample:
    number: int  # among the caller's, from 1
    file: IO[bytes]
    offset: int

    def run(self, model: Model) -> dict[str, Array]:
        """Run a model on it, which may need only some of its inputs."""
        self.file.seek(self.offset)
        feeds = pickle.load(self.file)
        model.seed(self.number)  # so that any two draw the same random numbers
        try:
            return model.run({info.name: feeds[info.name] for info in model.inputs})
        except (InputError, LimitError) as error:
            raise error.within(f"sample {self.number}") from None


def draw(samples: Any, inputs: Sequence[TensorInfo], file: IO[bytes]) -> tuple[list[Sample], int]:
    """Return all the samples, or a fair draw if they are too many, in a random order. Also say how many there were."""
    drawn, chance, count = list[Sample](), random.Random(0), 0
    for count, feeds in enumerate(_checked(samples, inputs), 1):
        place = chance.randrange(count)
        if place < MAX_DRAWN:
            replaced = int(len(drawn) == MAX_DRAWN)
            drawn[place : place + replaced] = [Sample(count, file, file.tell())]
            pickle.dump(feeds, file, pickle.HIGHEST_PROTOCOL)
    if not count:
        raise InputError(f"there are no samples. Give some real inputs, each as a dict of {_names(inputs)}.")
    return drawn, count


def _checked(samples: Any, inputs: Sequence[TensorInfo]) -> Iterator[dict[str, Array]]:
    if isinstance(samples, Mapping | str | bytes) or not isinstance(samples, Iterable):
        raise InputError(f"samples must be a list or other iterable of dicts, not {type(samples).__name__}")
    for number, sample in enumerate(samples, 1):
        if not isinstance(sample, Mapping):
            raise InputError(f"sample {number} must be a dict of {_names(inputs)}, not {type(sample).__name__}")
        try:
            feeds = check_feeds(inputs, sample, None)
        except InputError as error:
            raise error.within(f"sample {number}") from None
        for name, x in feeds.items():
            if is_floating(x.dtype) and np.isnan(x).any():
                raise InputError(f'sample {number} has NaN in input "{name}"')
        yield feeds


def _names(inputs: Sequence[TensorInfo]) -> str:
    return quoted(info.name for info in inputs)
