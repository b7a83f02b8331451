"""A step as the planner holds it. engine/core/steps.pxi declares each kind's operands and options."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from micrort.engine._native import Limit
from micrort.graph import Origin
from micrort.lowering.views import View

MAX_RANK = int(Limit["MAX_STEP_RANK"])
MAX_OPERANDS = int(Limit["MAX_OPERANDS"])
MAX_INSTRUCTIONS = int(Limit["MAX_INSTRUCTIONS"])
MAX_CHAIN = int(Limit["MAX_CHAIN"])
PANEL = int(Limit["PANEL"])
QUAD = int(Limit["QUAD"])
ALIGNMENT = int(Limit["ALIGNMENT"])


@dataclass(frozen=True, slots=True)
class Band:
    """How a step that can run a band of rows at a time reads the rows of its first input."""

    stride: float = 1
    extent: int = 1
    grain: int = 1  # it makes this many rows at once


@dataclass(eq=False, slots=True)
class Step:
    kind: str
    operands: list[View | None]  # the first is written
    options: dict[str, Any] = field(default_factory=dict)
    macs: int = 0
    band: Band | None = None
    method: str = ""
    origins: tuple[Origin, ...] = ()
    arena_bytes: int = 0  # below which all that is alive lies

    @property
    def result(self) -> View:
        assert self.operands[0] is not None
        return self.operands[0]

    @property
    def views(self) -> list[View]:
        return [view for view in self.operands if view is not None]
