"""A benchmark's figures, and their JSON file."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple


class Measure(NamedTuple):
    title: str
    key: str  # its field in a Row
    scale: float  # from the stored unit to the title's


MEASURES = {
    "latency": Measure("Latency, ms", "seconds", 1e3),
    "memory": Measure("Peak memory beyond Python and NumPy, MB", "peak_bytes", 1e-6),
    "startup": Measure("New process to first result, ms", "startup_seconds", 1e3),
}


@dataclass
class Row:
    """One model on one thread count. The dictionaries are keyed by runtime."""

    model: str
    threads: int
    seconds: dict[str, float] = field(default_factory=dict)
    peak_bytes: dict[str, float] = field(default_factory=dict)
    startup_seconds: dict[str, float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def figures(self, measure: str) -> dict[str, float]:
        return getattr(self, MEASURES[measure].key)

    def record(self, measure: str, runtime: str, value: float) -> None:
        """Keep the best round, since noise only ever adds."""
        figures = self.figures(measure)
        figures[runtime] = min(value, figures.get(runtime, value))

    def disqualify(self, runtime: str, reason: str) -> None:
        self.failures[runtime] = reason
        for measure in MEASURES:
            self.figures(measure).pop(runtime, None)

    def ratio(self, measure: str) -> float | None:
        """Return the best peer's figure over micrort's, or None unless both have one. Above 1, micrort is ahead."""
        peers = dict(self.figures(measure))
        ours = peers.pop("micrort", None)
        return min(peers.values()) / ours if ours and peers else None


@dataclass
class Results:
    cpu: str | None = None
    isa: str | None = None
    versions: dict[str, str] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)
    rounds: int | None = None  # the same for every runtime in every race

    @property
    def machine(self) -> str:
        return ", ".join(filter(None, (self.cpu, self.isa)))

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n", encoding="utf-8")

    @classmethod
    def read(cls, path: Path) -> Results:
        """Read what `write` wrote, or a bare list of rows."""
        stored = json.loads(path.read_text(encoding="utf-8"))
        if isinstance(stored, list):
            stored = {"rows": stored}
        return cls(**{**stored, "rows": [Row(**row) for row in stored["rows"]]})
