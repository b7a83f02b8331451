"""`micrort inspect`: what a model takes and gives, and how micrort will run it."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

import micrort
from micrort.cli import options
from micrort.cli.errors import Status
from micrort.cli.loading import add_model_options, recipe_from, with_batch_of_one
from micrort.cli.model_file import ModelFile
from micrort.cli.output import saving, terminal
from micrort.cli.output.page import render_page
from micrort.cli.output.report import ModelReport, report_model, report_unsupported
from micrort.cli.output.steps import (
    STEP_ALIGNMENT,
    STEP_HEADINGS,
    block_records,
    plan_totals,
    short_name,
    step_cells,
    step_record,
    step_rows,
)
from micrort.cli.output.tables import print_table
from micrort.errors import summarise

EPILOG = """\
examples:
  micrort inspect models/digits.onnx
  micrort inspect detector.onnx --shape 1,3,640,640 --html detector.html
"""

MAX_VALUE_LENGTH = 70  # of metadata; an OCR model keeps its whole alphabet there


def add_parser(commands: options.Commands) -> None:
    description = "Show a model's inputs and outputs, its steps and its memory, or what micrort lacks to run it."
    parser = options.add_command(commands, "inspect", run, "show a model and its plan", "MODEL", description, EPILOG)
    parser.add_argument("--html", metavar="FILE", type=Path, help="also write a page that draws the arena and costs")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_model_options(parser, without=["--threads"])


def run(args: argparse.Namespace) -> Status:
    if args.html:
        saving.refuse_overwriting([args.html], [Path(args.model)])
    report = _report(args)
    if args.html:
        with saving.replacing(args.html) as file:
            file.write(render_page(report).encode())
    if args.json:
        print(json.dumps(_record(report)))
    else:
        _print_text(report)
    if report.advice:
        terminal.flush()
        terminal.note(report.advice)
    return Status.OK


def _report(args: argparse.Namespace) -> ModelReport:
    """Load the model and describe it. An ONNX model that micrort can't run is described too."""
    file = ModelFile(args.model)
    outline = None if file.is_compiled else file.outline
    try:
        model = with_batch_of_one(recipe_from(args, file)).load(last=True)
    except micrort.UnsupportedError as error:
        if outline is None:
            raise
        return report_unsupported(args.model, outline, error)
    return report_model(args.model, model)


def _record(report: ModelReport) -> dict[str, object]:
    plan = None
    if report.plan:
        steps = [step_record(step) for step in report.plan.steps]
        plan = {**plan_totals(report.plan), "steps": steps, "blocks": block_records(report.plan)}
    return {
        "model": report.path,
        "inputs": [vars(tensor) for tensor in report.inputs],
        "outputs": [vars(tensor) for tensor in report.outputs],
        "metadata": report.metadata,
        "unsupported": list(map(str, report.unsupported)),
        "plan": plan,
    }


def _print_text(report: ModelReport) -> None:
    print_table(report.tensor_rows(), "<<<<<", heading=False)
    if report.metadata:
        print()
        metadata = [("metadata", key, _shortened(value)) for key, value in report.metadata.items()]
        print_table(metadata, "<<<", heading=False)
    if report.unsupported:
        print("\nmicrort cannot run this model:")
        print_table([("", line) for line in summarise(report.unsupported)], "<<", heading=False)
    if report.plan:
        print()
        rows = [(*step_cells(number, step), short_name(step)) for number, step in enumerate(report.plan.steps)]
        headings = (*STEP_HEADINGS, "node")
        print_table([headings, *step_rows(report.plan, report.plan.steps, rows)], STEP_ALIGNMENT + "<")
        print()
        print_table(report.total_rows(), "<<", heading=False)


def _shortened(value: str) -> str:
    if len(value) <= MAX_VALUE_LENGTH:
        return value
    return f"{value[: MAX_VALUE_LENGTH // 2]}... ({len(value):,} characters)"
