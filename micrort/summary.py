"""Read-only accounts of a plan. They may gain fields, and the words for kinds and methods are open sets."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class StepInfo:
    kind: str  # "conv", "depthwise", "pool", "map", "copy", …; "numpy" for one that the engine does not run
    method: str  # such as "3x3 winograd4", or why a copy is made
    name: str  # of the first node of the file that it stands for
    operators: tuple[str, ...]  # of all those nodes
    shape: tuple[int, ...]  # of its result, in the order of memory
    macs: int  # as the operator defines them, whatever the method saves
    bytes: int  # read and written
    chain: int | None = None  # steps with the same number run together, band by band
    seconds: float | None = None  # in a profile

    @property
    def gflops(self) -> float | None:
        return 2e-9 * self.macs / self.seconds if self.seconds else None


@dataclass(frozen=True)
class PlanInfo:
    steps: tuple[StepInfo, ...] = field(repr=False)
    arena_bytes: int  # the whole context of a run on one thread
    weight_bytes: int
    macs: int
