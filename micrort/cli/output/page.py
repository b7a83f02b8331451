"""The page of `inspect --html`: one file that fetches nothing. All text from the model goes through `_text`."""

from __future__ import annotations

import html
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources
from itertools import groupby
from pathlib import Path
from string import Template

from micrort import PlanInfo, StepInfo
from micrort.cli.output.report import ModelReport
from micrort.cli.output.steps import STEP_HEADINGS, step_cells, step_rows, step_title
from micrort.cli.output.terminal import printable
from micrort.cli.output.units import bytes_text, count_text
from micrort.errors import summarise
from micrort.runtime.info import Allocation

COLOURED_KINDS = ("conv", "depthwise", "pool", "map", "copy")  # page.html has a colour for each, and one for the rest


def render_page(report: ModelReport) -> str:
    template = Template(resources.files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.substitute(title=_text(Path(report.path).name), body="\n".join(_sections(report)))


def _sections(report: ModelReport) -> Iterator[str]:
    if report.plan:
        totals = (f"<div><dt>{name}</dt><dd>{value}</dd></div>" for name, value in report.total_rows())
        yield f'<dl id="totals">{"".join(totals)}</dl>'
    yield f'<table id="tensors">{"".join(map(_row, report.tensor_rows()))}</table>'
    if report.metadata:
        rows = "".join(map(_row, report.metadata.items()))
        yield f'<details><summary>Metadata</summary><table id="metadata">{rows}</table></details>'
    if report.unsupported:
        problems = "".join(f"<li>{_text(problem)}</li>" for problem in summarise(report.unsupported))
        yield f'<h2>micrort cannot run this model</h2><ul id="unsupported">{problems}</ul>'
    if report.advice:
        yield from (f"<p>{_text(line[0].upper() + line[1:])}</p>" for line in report.advice.split("\n"))
    if report.plan and report.plan.steps:
        yield from _charts(report.plan.steps, report.plan.allocations)
        yield from _step_table(report.plan)


def _charts(steps: Sequence[StepInfo], arena: Sequence[Allocation] | None) -> Iterator[str]:
    yield "<h2>Memory and cost, step by step</h2>"
    yield (
        "<p>Each box is a tensor: how long it lives, and where in the arena. Shaded steps are a chain, which passes "
        "rows along in per-thread scratch; the arena's total above includes that scratch.</p>"
    )
    kinds = dict.fromkeys(map(_colour, steps))
    yield f'<p id="legend">{"".join(f"<span class={kind}>{kind}</span>" for kind in kinds)}</p>'
    if arena is None:
        yield "<p>A compiled model doesn't record its tensors' lives. Inspect its ONNX file to see the arena.</p>"
    else:
        yield _arena_chart(steps, arena)
    for name, label, costs, unit in (
        ("macs", "MACs", [step.macs for step in steps], count_text),
        ("moves", "Bytes moved", [step.bytes for step in steps], bytes_text),
    ):
        largest = max(costs)
        bars = (
            _box(number, number + 1, 0, cost / largest, steps, number, f"{unit(cost)} in {_about(steps, number)}")
            for number, cost in enumerate(costs)
            if cost
        )
        yield _chart(name, label, unit(largest), bars, steps)
    yield f'<p class="axis"><span>step 0</span><span>step {len(steps) - 1}</span></p>'
    yield '<p id="detail" aria-live="polite">Point at a box for its details, or click it to find its step.</p>'


def _arena_chart(steps: Sequence[StepInfo], arena: Sequence[Allocation]) -> str:
    top = max((allocation.offset + allocation.size for allocation in arena), default=0)
    boxes = []
    for allocation in arena:
        life = f"steps {allocation.first} to {allocation.last}"
        extent = f"{bytes_text(allocation.size)} at offset {allocation.offset:,}"
        about = f"{extent}, {life}, from {_about(steps, allocation.maker)}"
        place = allocation.first, allocation.last + 1, allocation.offset / top, allocation.size / top
        boxes.append(_box(*place, steps, allocation.maker, about))
    return _chart("arena", "Arena", bytes_text(top), boxes, steps)


def _chart(name: str, label: str, top: str, boxes: Iterable[str], steps: Sequence[StepInfo]) -> str:
    """Draw a figure with a column for each step, and the chains shaded behind its boxes."""
    shades, first = [], 0
    for chain, run in groupby(step.chain for step in steps):
        count = len(list(run))
        if chain is not None:
            shades.append(f'<rect class="chain" x="{first}" width="{count}" height="1"/>')
        first += count
    return (
        f'<figure id="{name}"><figcaption><b>{label}</b><span>{top}</span><span>0</span></figcaption>'
        f'<svg viewBox="0 0 {len(steps)} 1" preserveAspectRatio="none" role="img" aria-label="{label} by step">'
        f"{''.join(shades)}{''.join(boxes)}</svg></figure>"
    )


def _box(left: int, right: int, base: float, height: float, steps: Sequence[StepInfo], step: int, about: str) -> str:
    """Draw a box in the colour of a step. `left` and `right` count steps; `base` and `height` are from 0 to 1."""
    place = f'x="{left}" y="{1 - base - height:.6f}" width="{right - left}" height="{height:.6f}"'
    return f'<rect class="{_colour(steps[step])}" data-step="{step}" {place}><title>{_text(about)}</title></rect>'


def _step_table(plan: PlanInfo) -> Iterator[str]:
    headings = "".join(f"<th>{heading}</th>" for heading in (*STEP_HEADINGS, "node"))
    yield f'<h2>Steps</h2><div class="wide"><table id="steps"><thead><tr>{headings}</tr></thead><tbody>'
    for row in step_rows(plan, plan.steps, list(enumerate(plan.steps))):
        yield _title_row(row) if isinstance(row, str) else _step_row(*row)
    yield "</tbody></table></div>"


def _title_row(title: str) -> str:
    return f'<tr><th class="block" colspan="{len(STEP_HEADINGS) + 1}">{_text(title)}</th></tr>'


def _step_row(number: int, step: StepInfo) -> str:
    attributes = f' id="step{number}" data-step="{number}" title="{_text(" + ".join(step.operators))}"'
    return _row((*step_cells(number, step), step.name), f' class="{_colour(step)}"{attributes}')


def _about(steps: Sequence[StepInfo], number: int) -> str:
    step = steps[number]
    return f"step {number}: {step_title(step)}" + (f' "{step.name}"' if step.name else "")


def _colour(step: StepInfo) -> str:
    return step.kind if step.kind in COLOURED_KINDS else "other"


def _row(cells: Iterable[object], attributes: str = "") -> str:
    return f"<tr{attributes}>{''.join(f'<td>{_text(cell)}</td>' for cell in cells)}</tr>"


def _text(value: object) -> str:
    return html.escape(printable(str(value)))
