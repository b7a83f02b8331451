"""`micrort inspect`: what a model takes and gives, and how micrort will run it."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from micrort.cli import options
from micrort.cli.errors import Status
from micrort.cli.loading import add_model_options
from micrort.cli.output import saving, terminal
from micrort.cli.output.page import render_page
from micrort.cli.output.report import Survey, survey
from micrort.cli.output.tables import STEP_HEADINGS, plan_totals, print_table, short_name, step_cells, step_record

EPILOG = """\
examples:
  micrort inspect models/digits.onnx
  micrort inspect detector.onnx --shape 1,3,640,640 --html detector.html
"""

LONGEST_VALUE = 70  # of metadata; an OCR model keeps its whole alphabet there


def add_parser(commands: options.Commands) -> None:
    description = "Show a model's inputs and outputs, its steps and its memory, or what micrort lacks to run it."
    parser = options.add_command(commands, "inspect", run, "show a model and its plan", "MODEL", description, EPILOG)
    parser.add_argument("--html", metavar="FILE", type=Path, help="also write a page that draws the arena and costs")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_model_options(parser, without=["--threads"])


def run(args: argparse.Namespace) -> Status:
    if args.html:
        saving.refuse_overwriting([args.html], [Path(args.model)])
    found = survey(args)
    if args.html:
        with saving.replacing(args.html) as file:
            file.write(render_page(found).encode())
    if args.json:
        print(json.dumps(_record(found)))
    else:
        _print_text(found)
    if found.advice:
        terminal.flush()
        terminal.note(found.advice)
    return Status.OK


def _record(found: Survey) -> dict[str, object]:
    return {
        "model": found.path,
        "inputs": [vars(tensor) for tensor in found.inputs],
        "outputs": [vars(tensor) for tensor in found.outputs],
        "metadata": found.metadata,
        "unsupported": found.unsupported,
        "plan": found.plan and {**plan_totals(found.plan), "steps": list(map(step_record, found.plan.steps))},
    }


def _print_text(found: Survey) -> None:
    print_table(found.tensor_rows(), "<<<<<", heading=False)
    if found.metadata:
        print()
        print_table([("metadata", key, _shortened(value)) for key, value in found.metadata.items()], "<<<", False)
    if found.unsupported:
        print("\nmicrort cannot run this model:")
        print_table([("", problem) for problem in found.unsupported], "<<", heading=False)
    if found.plan:
        print()
        rows = [(*step_cells(number, step), short_name(step)) for number, step in enumerate(found.plan.steps)]
        print_table([(*STEP_HEADINGS, "node"), *rows], ">><<<>><")
        print()
        print_table(found.total_rows(), "<<", heading=False)


def _shortened(value: str) -> str:
    return value if len(value) <= LONGEST_VALUE else f"{value[: LONGEST_VALUE // 2]}... ({len(value):,} characters)"
