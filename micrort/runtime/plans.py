"""What the runtime asks of a plan, and a plan apart from its graph, as a file or a pickle holds it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from micrort.engine import KIND_NAMES
from micrort.errors import Origin
from micrort.host.tuples import NamedTuple
from micrort.ir.dtypes import Array
from micrort.runtime.info import Allocation, StepInfo
from micrort.runtime.records import Records, Signature, signature_of

# From the engine: each step's kind, the number of its chain, and its arithmetic.
StepOutlines = Sequence[tuple[int, int | None, str | None]]

# The fields of StepInfo that only the planner knows, each with an example of its type.
NOTED: dict[str, Any] = {"method": "", "name": "", "operators": ("",), "shape": (0,), "macs": 0, "bytes": 0}


class AnyPlan(Protocol):
    @property
    def records(self) -> Records: ...

    @property
    def signature(self) -> Signature: ...

    def describe(self, outline: StepOutlines) -> list[StepInfo]: ...

    def origins(self, step_number: int) -> tuple[Origin, ...] | None:
        """Return the nodes of the file that a step stands for, if those are known."""

    def allocations(self) -> tuple[Allocation, ...] | None:
        """Return the tensors' places in the arena, if those are known."""


class SavedPlan(NamedTuple):
    records: Records
    notes: Array

    @property
    def signature(self) -> Signature:
        return signature_of(self.records.ports)

    def describe(self, outline: StepOutlines) -> list[StepInfo]:
        return read_notes(self.notes, outline)

    def origins(self, step_number: int) -> None:
        return None

    def allocations(self) -> None:
        return None


def read_notes(section: Array, outline: StepOutlines | None = None) -> list[StepInfo]:
    """Describe the steps of an outline, or else all that have notes. Notes that make no sense are taken as absent."""
    import json

    try:
        notes = json.loads(section.tobytes())
    except (ValueError, RecursionError):
        notes = []
    notes = notes if isinstance(notes, list) else []
    kinds = [(0, None, None)] * len(notes) if outline is None else outline
    if len(notes) != len(kinds):
        notes = [None] * len(kinds)
    return [
        StepInfo(KIND_NAMES.get(kind, ""), **_noted_fields(note), chain=chain, arithmetic=arithmetic)
        for (kind, chain, arithmetic), note in zip(kinds, notes)
    ]


def encode_notes(steps: Sequence[StepInfo]) -> Array:
    import json

    notes = [{field: getattr(step, field) for field in NOTED} for step in steps]
    return np.frombuffer(json.dumps(notes, separators=(",", ":"), default=_plain).encode(), np.uint8)


def _plain(value: Any) -> Any:
    return value.decode(errors="replace") if isinstance(value, bytes) else int(value)


def _noted_fields(note: Any) -> dict[str, Any]:
    return {field: _noted(note, field) for field in NOTED}


def _noted(note: Any, field: str) -> Any:
    value, like = note.get(field) if isinstance(note, dict) else None, NOTED[field]
    if isinstance(like, tuple):
        return tuple(value) if isinstance(value, list) and all(type(x) is type(like[0]) for x in value) else ()
    return value if type(value) is type(like) else like
