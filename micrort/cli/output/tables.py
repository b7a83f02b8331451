"""Showing plans and their steps: columns and units for people, and records for JSON."""

from __future__ import annotations

import sys
import unicodedata
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from micrort import PlanInfo, StepInfo
from micrort.cli.output.terminal import BOLD, printable, styled

STEP_HEADINGS = ("#", "chain", "step", "operators", "result", "MACs", "moves")
MOST_OPERATORS = 5
LONGEST_NAME = 64


def print_table(rows: Sequence[Sequence[object]], align: str, heading: bool = True) -> None:
    """`align` has a < or a > for each column."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells)]
    for number, row in enumerate(cells):
        gaps = (" " * (width - _width(cell)) for cell, width in zip(row, widths))
        line = "  ".join(
            cell + gap if side == "<" else gap + cell for cell, gap, side in zip(row, gaps, align)
        ).rstrip()
        print(styled(line, BOLD, sys.stdout) if heading and not number else line)


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def count_text(count: float) -> str:
    return _scaled(count, ("", " k", " M", " G", " T"))


def bytes_text(count: float) -> str:
    return _scaled(count, (" B", " kB", " MB", " GB", " TB"))


def seconds_text(seconds: float) -> str:
    return _scaled(seconds * 1e6, (" µs", " ms", " s"))


def _scaled(value: float, units: Sequence[str]) -> str:
    power = 0
    while value >= 999.5 and power < len(units) - 1:
        value, power = value / 1000, power + 1
    digits = 0 if value >= 99.95 or isinstance(value, int) else 1 if value >= 9.995 else 2
    return f"{value:.{digits}f}{units[power]}"


def step_title(step: StepInfo) -> str:
    return f"{step.kind} {step.method}".strip()


def short_name(step: StepInfo) -> str:
    """Converters join the names of all that they fused, which would wrap each row several times."""
    half = LONGEST_NAME // 2
    return step.name if len(step.name) <= LONGEST_NAME else f"{step.name[: half - 3]}...{step.name[-half:]}"


def step_cells(number: int, step: StepInfo) -> tuple[object, ...]:
    """Under STEP_HEADINGS."""
    runs = [(operator, len(list(run))) for operator, run in groupby(step.operators)]
    operators = [operator if count == 1 else f"{count} {operator}" for operator, count in runs]
    if len(operators) > MOST_OPERATORS:
        operators[MOST_OPERATORS - 1 :] = [f"{sum(count for _, count in runs[MOST_OPERATORS - 1 :])} more"]
    return (
        number,
        "" if step.chain is None else step.chain,
        step_title(step),
        "+".join(operators),
        "x".join(map(str, step.shape)),
        count_text(step.macs) if step.macs else "",
        bytes_text(step.bytes),
    )


def step_record(step: StepInfo) -> dict[str, Any]:
    return {key: value for key, value in vars(step).items() if key != "seconds" or value is not None}


def plan_totals(plan: PlanInfo) -> dict[str, int]:
    """As every command's JSON gives them."""
    return {
        "step_count": len(plan.steps),
        "arena_bytes": plan.arena_bytes,
        "weight_bytes": plan.weight_bytes,
        "macs": plan.macs,
    }
