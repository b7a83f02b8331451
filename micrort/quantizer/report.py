"""What quantizing tells its caller: how far it has come, and what it did."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, TypeVar

Item = TypeVar("Item")
Reason = Literal["asked", "small", "ruinous", "sensitive"]  # for which a layer stays float


class Progress(Protocol):
    def __call__(self, stage: str, items: Sequence[Item]) -> Iterable[Item]:
        """Yield the items that a stage of the work goes through."""


def silently(stage: str, items: Sequence[Item]) -> Iterable[Item]:
    return items


@dataclass(frozen=True)
class LayerCost:
    """A layer, and the distance that it alone causes in integers. One that stays float anyway is not measured."""

    name: str
    operator: str
    distance: float | None
    stays_float: Reason | None


@dataclass(frozen=True)
class Report:
    samples: int
    outliers: int  # among those that were drawn
    measured_samples: int  # on which the distances were taken
    distances: dict[str, float]  # by output
    layers: tuple[LayerCost, ...]  # the costliest first
