"""Showing a plan and its steps: as cells for people, and as records for JSON."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import Any, TypeVar

from micrort import PlanInfo, StepInfo
from micrort.cli.output.units import bytes_text, count_text

STEP_HEADINGS = ("#", "chain", "step", "operators", "result", "MACs", "moves")
STEP_ALIGNMENT = ">><<<>>"  # of the columns under those
PROFILED_FIELDS = ("seconds", "runs")
MAX_OPERATORS = 5
MAX_NAME_LENGTH = 64

Row = TypeVar("Row")


def step_title(step: StepInfo) -> str:
    return f"{step.kind} {step.method}".strip()


def short_name(step: StepInfo) -> str:
    """Shorten a step's name. Converters join the names of all that they fused, which would wrap its row."""
    half = MAX_NAME_LENGTH // 2
    return step.name if len(step.name) <= MAX_NAME_LENGTH else f"{step.name[: half - 3]}...{step.name[-half:]}"


def step_cells(number: int, step: StepInfo) -> tuple[object, ...]:
    """Return a step's cells, one for each of the `STEP_HEADINGS`."""
    runs = [(operator, len(list(run))) for operator, run in groupby(step.operators)]
    operators = [operator if count == 1 else f"{count} {operator}" for operator, count in runs]
    if len(operators) > MAX_OPERATORS:
        shown = MAX_OPERATORS - 1
        hidden = sum(count for _, count in runs[shown:])
        operators[shown:] = [f"{hidden} more"]
    return (
        number,
        "" if step.chain is None else step.chain,
        step_title(step),
        "+".join(operators),
        "x".join(map(str, step.shape)),
        count_text(step.macs) if step.macs else "",
        bytes_text(step.bytes),
    )


def block_title(plan: PlanInfo, number: int) -> str:
    """Name a block, with what it lies in."""
    within = " > ".join(plan.blocks[number].within)
    return f"block {number} ({within})" if within else f"block {number}"


def step_rows(plan: PlanInfo, steps: Sequence[StepInfo], rows: Sequence[Row]) -> list[Row | str]:
    """Put the rows of the steps under the titles of their blocks, if there are any. One with no plan says so."""
    if not plan.blocks:
        return list(rows)
    table: list[Row | str] = []
    for number, block in enumerate(plan.blocks):
        if own := [row for row, step in zip(rows, steps) if step.block == number]:
            table += [block_title(plan, number), *own]
        elif not block.is_planned:
            table.append(f"{block_title(plan, number)}: planned when it first runs")
    return table


def step_record(step: StepInfo) -> dict[str, Any]:
    """Return a step as JSON gives it. Only a profiled one has seconds and runs."""
    return {key: value for key, value in vars(step).items() if step.seconds is not None or key not in PROFILED_FIELDS}


def plan_totals(plan: PlanInfo) -> dict[str, int]:
    """Return a plan's totals, as every command's JSON gives them."""
    return {
        "step_count": len(plan.steps),
        "arena_bytes": plan.arena_bytes,
        "weight_bytes": plan.weight_bytes,
        "macs": plan.macs,
    }


def block_records(plan: PlanInfo) -> list[dict[str, Any]]:
    return [vars(block) for block in plan.blocks]
