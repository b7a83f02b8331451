"""`micrort infer`: run a model on pictures or arrays."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import micrort
from micrort.cli import options
from micrort.cli.errors import FILE_ERRORS, CommandError, Status, report_bad_file
from micrort.cli.free_shapes import free_inputs
from micrort.cli.inputs import pictures
from micrort.cli.inputs.feeds import Feeder, Feeds, find_sources
from micrort.cli.inputs.labels import DEFAULT_ENCODING, read_labels
from micrort.cli.inputs.preprocess import Preprocessing, add_picture_options, preprocessing_from
from micrort.cli.loading import Recipe, add_model_options, recipe_from
from micrort.cli.model_file import ModelFile
from micrort.cli.output import boxes, results, saving, terminal
from micrort.cli.output.postprocess import layout_from_shape, sole_picture, to_pixels
from micrort.cli.pipeline import add_box_options, with_boxes
from micrort.ir.dtypes import Array
from micrort.runtime.pictures import picture_slot
from micrort.runtime.signature import check_names

EPILOG = """\
examples:
  Read a digit:
    micrort infer models/digits.onnx models/samples/7.png --labels models/labels.txt --top 3
  Classify a folder of photos:
    micrort infer resnet18.onnx photos/ --labels imagenet.txt --resize crop \\
        --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225
  Draw what a detector finds:
    micrort infer yolov8n.onnx street.jpg --boxes yolov8 --resize letterbox --fill 114 \\
        --labels coco.txt -o found.png
  Save a mask:
    micrort infer segmenter.onnx portrait.jpg -o mask.png
  Feed several inputs, and save every output:
    micrort infer vad.onnx input=audio.npy state=state.npy -o result.npz
"""


def add_parser(commands: options.Commands) -> None:
    description = "Run a model once for each input, and print its best classes, its boxes, or a summary of its outputs."
    summary = "run a model on pictures or arrays"
    parser = options.add_command(commands, "infer", run, summary, "MODEL INPUT...", description, EPILOG)
    add = parser.add_argument
    add("inputs", metavar="INPUT", nargs="+", help="a picture, .npy or .npz file, a folder of them, or NAME=FILE")
    add_picture_options(parser)
    add_box_options(parser)

    add = parser.add_argument_group("results").add_argument
    add("--labels", metavar="FILE", type=Path, help="names of the classes, one to a line or in JSON")
    about = "of the labels, such as gbk or cp1251 (default: %(default)s)"
    add("--labels-encoding", metavar="NAME", type=options.encoding, default=DEFAULT_ENCODING, help=about)
    add("--top", metavar="K", type=options.positive_integer, help=f"classes to show (default: {results.DEFAULT_TOP})")
    add("--select", metavar="NAME", action="append", dest="outputs", help="only this output or inner tensor")
    add("--json", action="store_true", help="print one line of JSON for each input")
    add("-o", "--output", metavar="PATH", help="save to FILE.npz or FILE.png; with many inputs, to a folder")
    add("--format", choices=saving.FILE_FORMATS, help="what to save in a folder (default: npz)")
    add("--range", metavar="BLACK,WHITE", type=options.interval, help="a PNG's scale (default: judged by the values)")
    add("--channels", choices=["first", "last"], help="where a PNG's output has them (default: as the model says)")
    add_model_options(parser, without=["--layout", "--outputs"])


def run(args: argparse.Namespace) -> Status:
    if args.format and not args.output:
        raise CommandError("--format needs -o, to say where to save")
    preprocessing = preprocessing_from(args)
    labels = read_labels(args.labels, args.labels_encoding) if args.labels else None
    recipe, model, shown = _load(args)
    sources = find_sources(args.inputs, model.inputs)
    targets = saving.destinations(args.output, args.format, sources.files, sources.many) if args.output else {}
    saving.refuse_overwriting(targets.values(), [*sources.paths, args.labels] if labels else sources.paths)
    feeder = Feeder(model, sources.named, preprocessing)
    is_detector = boxes.gives_boxes(model.metadata, [info.name for info in shown])
    names = boxes.class_names(labels, model.metadata) if is_detector else {}

    failures = 0
    for done, file in enumerate(sources.files):
        try:
            with terminal.progress(done, len(sources.files)):
                feeds, outputs = feeder.run(file)
                outputs = {info.name: outputs[info.name] for info in shown}
                record: dict[str, Any] = {"input": str(file)}
                if is_detector:
                    photo = _place_boxes(outputs, model, feeds, feeder.pictures, preprocessing.resize)
                    record["outputs"] = results.summarise(outputs, shown, None, None, ())
                    record["boxes"] = boxes.as_records(outputs, names)[: args.top]
                else:
                    batches = {len(array) for array in feeds.values() if array.ndim}
                    record["outputs"] = results.summarise(outputs, shown, labels, args.top, batches)
                if targets:
                    target = targets[file]
                    record["saved"] = str(target)
                    if target.suffix.lower() != ".png":
                        _save(target, partial(saving.write_npz, outputs))
                    elif is_detector:
                        _save(target, partial(pictures.encode_png, boxes.draw(record["boxes"], photo)))
                    else:
                        _save(target, partial(pictures.encode_png, _pixels(recipe, model, feeds, outputs, args)))
        except FILE_ERRORS as error:
            failures += 1
            report_bad_file(file, error, args.json)
        else:
            if args.json:
                print(json.dumps(record))
            else:
                _print_text(record, heading=file if sources.many else None)
        terminal.flush()

    if preprocessing != Preprocessing() and not feeder.saw_picture and not failures:
        terminal.note("arrays are fed as they are: --mean, --std, --resize and the like are for pictures")
    if failures and sources.many:
        terminal.error(f"{failures} of {len(sources.files)} files failed")
    return Status.ERROR if failures else Status.OK


def _load(args: argparse.Namespace) -> tuple[Recipe, micrort.Model, list[micrort.TensorInfo]]:
    """Load the model, and choose the outputs to show."""
    file = ModelFile(args.model)
    if not (args.outputs and file.is_compiled):
        recipe = with_boxes(recipe_from(args, file), args)
        model = recipe.load(last=not _may_load_again(recipe, args))
        return recipe, model, list(model.outputs)

    # A compiled model has settled what it computes, so --select only picks among its outputs.
    recipe = with_boxes(recipe_from(argparse.Namespace(**vars(args) | {"outputs": None}), file), args)
    model = recipe.load()
    outputs = {info.name: info for info in model.outputs}
    check_names(args.outputs, outputs, "output")
    return recipe, model, [outputs[name] for name in dict.fromkeys(args.outputs)]


def _may_load_again(recipe: Recipe, args: argparse.Namespace) -> bool:
    """Tell whether `_layout_in_graph` may need the file after a run."""
    saves_png = args.format == "png" or Path(args.output or "").suffix.lower() == ".png"
    return saves_png and not args.channels and recipe.leaves_sizes_free()


def _place_boxes(
    outputs: dict[str, Array], model: micrort.Model, feeds: Feeds, given: dict[str, pictures.Picture], resize: str
) -> pictures.Picture | None:
    """Return the picture that the boxes were found in, if it was no array, and put them in its own pixels."""
    info = next((info for info in model.inputs if info.frame), None) or next(filter(picture_slot, model.inputs), None)
    picture = given.get(info.name) if info else None
    if info and picture and (slot := picture_slot(info)):
        sides = [feeds[info.name].shape[slot.axes.index(axis)] for axis in "HW"]
        outputs["boxes"] = boxes.in_picture(outputs["boxes"], picture, sides, resize)
    return picture


def _save(target: Path, write: Callable[[BinaryIO], None]) -> None:
    with saving.replacing(target) as file:
        write(file)


def _pixels(
    recipe: Recipe, model: micrort.Model, feeds: Feeds, outputs: dict[str, Array], args: argparse.Namespace
) -> Array:
    """Return the pixels of the one output that is a picture."""
    name = sole_picture(outputs)
    layout = None if args.channels else _layout_in_graph(recipe, model, name, feeds)
    layout = layout or layout_from_shape(name, outputs[name].shape, args.channels)
    return to_pixels(outputs[name], layout, args.range, args.bgr)


def _layout_in_graph(recipe: Recipe, model: micrort.Model, name: str, feeds: Feeds) -> str | None:
    """Return an output's layout. Following its axes through a Reshape may need the sizes that this run had."""
    layouts = {info.name: info.layout for info in model.outputs}
    if not layouts[name] and free_inputs(model.inputs):
        shapes = {key: array.shape for key, array in feeds.items()}
        fixed = replace(recipe, shapes=shapes).load_reference()
        layouts = {info.name: info.layout for info in fixed.outputs}
    return layouts[name]


def _print_text(record: dict[str, Any], heading: Path | None) -> None:
    if heading:
        print(terminal.styled(terminal.printable(str(heading)), terminal.BOLD, sys.stdout))
    for line in boxes.as_text(record["boxes"]) if "boxes" in record else results.as_text(record["outputs"]):
        print(f"  {line}" if heading else line)
