"""`micrort compile`: save a model's plan as an .mrt file."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from micrort.cli import options
from micrort.cli.errors import CommandError, Status
from micrort.cli.loading import add_model_options, ask_for_shapes, recipe_from, with_batch_of_one
from micrort.cli.model_file import ModelFile
from micrort.cli.output import saving
from micrort.cli.output.tables import bytes_text, plan_totals
from micrort.cli.output.terminal import printable

EPILOG = """\
examples:
  micrort compile models/digits.onnx -o digits.mrt
  micrort compile detector.onnx -o detector.mrt --shape images=1,640,640,3 --layout nhwc --weights float16
  micrort compile vad.onnx -o vad.mrt --shape input=1,576 --shape state=2,1,128 --constant sr=16000
"""


def add_parser(commands: options.Commands) -> None:
    description = (
        "Plan a model once, and save a file that starts at once on any CPU, from Python or C. "
        "Every shape must be fixed; a free batch is taken as 1."
    )
    usage = "MODEL -o FILE.mrt"
    parser = options.add_command(commands, "compile", run, "save a model as an .mrt file", usage, description, EPILOG)
    parser.add_argument("-o", "--output", metavar="PATH", required=True, help="the file to write, or its folder")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_model_options(parser, without=["--threads"])


def run(args: argparse.Namespace) -> Status:
    target = Path(args.output)
    if saving.names_a_folder(args.output):
        target /= f"{Path(args.model).stem}.mrt"
    saving.refuse_overwriting([target], [Path(args.model)])
    recipe = recipe_from(args, ModelFile(args.model))
    model = with_batch_of_one(recipe).load(last=True)
    if message := ask_for_shapes(model.inputs):
        raise CommandError(message)
    with saving.writing_to(target):
        model.save(target)

    plan, size = model.plan, target.stat().st_size
    assert plan
    if args.json:
        print(json.dumps({"model": args.model, "saved": str(target), "bytes": size, **plan_totals(plan)}))
    else:
        arena = bytes_text(plan.arena_bytes)
        print(f"{printable(str(target))}: {bytes_text(size)}, {len(plan.steps)} steps, needs an arena of {arena}")
    return Status.OK
