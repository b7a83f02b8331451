"""`micrort compile`: save a model's plan as an .mrt file."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

import micrort
from micrort.cli import options
from micrort.cli.errors import Status
from micrort.cli.free_shapes import free_inputs
from micrort.cli.loading import Recipe, with_batch_of_one
from micrort.cli.output import saving
from micrort.cli.output.steps import plan_totals
from micrort.cli.output.terminal import printable
from micrort.cli.output.units import bytes_text
from micrort.cli.pipeline import add_pipeline_options, pipeline_from
from micrort.runtime.batches import shapes_for_one_sample

EPILOG = """\
examples:
  micrort compile models/digits.onnx -o digits.mrt
  micrort compile detector.onnx -o detector.mrt --shape images=1,640,640,3 --layout nhwc --weights float16
  micrort compile yolo.onnx -o yolo.mrt --frame nv12:1920x1080 --resize letterbox --fill 114 --boxes yolov8
  micrort compile vad.onnx -o vad.mrt --shape input=1,576 --shape state=2,1,128 --constant sr=16000
"""


def add_parser(commands: options.Commands) -> None:
    description = (
        "Plan a model once, and save a file that starts at once on any CPU, from Python or C. "
        "Free sizes stay free, unless --shape fixes them."
    )
    usage = "MODEL -o FILE.mrt"
    parser = options.add_command(commands, "compile", run, "save a model as an .mrt file", usage, description, EPILOG)
    parser.add_argument("-o", "--output", metavar="PATH", required=True, help="the file to write, or its folder")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_pipeline_options(parser)


def run(args: argparse.Namespace) -> Status:
    target = saving.destination(args.output, f"{Path(args.model).stem}.mrt")
    saving.refuse_overwriting([target], [Path(args.model)])
    recipe = pipeline_from(args)
    with saving.writing_to(target):
        model = _save(recipe, target)

    # Where only the batch is free, the file has a plan for one sample.
    plan = model.plan or (micrort.load(target, mmap=True).plan if target.is_file() else None)
    totals = plan_totals(plan) if plan and not plan.blocks else {}
    size = target.stat().st_size
    if args.json:
        print(json.dumps({"model": args.model, "saved": str(target), "bytes": size, **totals}))
        return Status.OK
    if totals:
        about = f"{totals['step_count']} steps, needs an arena of {bytes_text(totals['arena_bytes'])}"
    else:
        about = "for inputs of any size" if free_inputs(model.inputs) else "with sizes or branches that depend on data"
    print(f"{printable(str(target))}: {bytes_text(size)}, {about}")
    return Status.OK


def _save(recipe: Recipe, target: Path) -> micrort.Model:
    """Save the model with its sizes free or, if that can't be done and only its batch is, for one sample."""
    model = recipe.load(last=True)
    try:
        model.save(target)
    except micrort.UnsupportedError:
        free = {info.name for info in free_inputs(model.inputs)}
        if not free or free != set(shapes_for_one_sample(model.inputs)):
            raise
        model = with_batch_of_one(recipe).load(last=True)
        model.save(target)
    return model
