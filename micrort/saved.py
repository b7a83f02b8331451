"""A plan apart from the graph that it came from, as a file or a pickle holds it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from micrort.dtypes import Array
from micrort.engine.records import KIND_NAMES, Records
from micrort.summary import StepInfo

# The fields of StepInfo that only the planner knows, each with an example of its type.
NOTED: dict[str, Any] = {"method": "", "name": "", "operators": ("",), "shape": (0,), "macs": 0, "bytes": 0}


class SavedPlan(NamedTuple):
    records: Records
    notes: Array


def encode_notes(steps: Sequence[StepInfo]) -> Array:
    import json

    notes = [{field: getattr(step, field) for field in NOTED} for step in steps]
    return np.frombuffer(json.dumps(notes, separators=(",", ":"), default=_plain).encode(), np.uint8)


def _plain(value: Any) -> Any:
    return value.decode(errors="replace") if isinstance(value, bytes) else int(value)


def describe_saved(plan: SavedPlan, outline: Sequence[tuple[int, int | None]]) -> list[StepInfo]:
    """Notes are optional, so any that make no sense are taken as absent."""
    import json

    try:
        notes = json.loads(plan.notes.tobytes())
    except (ValueError, RecursionError):
        notes = None
    if not isinstance(notes, list) or len(notes) != len(outline):
        notes = [None] * len(outline)
    return [
        StepInfo(KIND_NAMES[kind], **{field: _noted(note, field) for field in NOTED}, chain=chain)
        for (kind, chain), note in zip(outline, notes)
    ]


def _noted(note: Any, field: str) -> Any:
    value, like = note.get(field) if isinstance(note, dict) else None, NOTED[field]
    if isinstance(like, tuple):
        return tuple(value) if isinstance(value, list) and all(type(x) is type(like[0]) for x in value) else ()
    return value if type(value) is type(like) else like
