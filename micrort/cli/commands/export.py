"""`micrort export`: write a model, or the whole engine, as C source."""

from __future__ import annotations

import argparse
import json
import tempfile
from pathlib import Path

from micrort.cli import options
from micrort.cli.errors import CommandError, Status
from micrort.cli.free_shapes import ask_for_shapes
from micrort.cli.loading import Recipe, with_batch_of_one
from micrort.cli.output import saving, terminal
from micrort.cli.output.units import bytes_text
from micrort.cli.pipeline import add_pipeline_options, pipeline_from
from micrort.export.c_text import model_identifier
from micrort.export.folder import Files, write_folder
from micrort.export.library import library_files
from micrort.export.model import ExportedModel
from micrort.export.sources import EXAMPLES, model_files
from micrort.formats import mrt
from micrort.host.threads import MAX_THREADS
from micrort.ir.dtypes import Array

MAX_LEAN_FILE_BYTES = 8 << 20  # A larger model is for no microcontroller, so it is not planned again for one.

EPILOG = """\
examples:
  micrort export models/digits.onnx -o digits && cc -O2 digits/*.c -lm
  micrort export detector.onnx -o app/detector --frame nv12:1280x720 --boxes yolov8 --threads 4
  micrort export --library -o third_party/micrort
"""


def add_parser(commands: options.Commands) -> None:
    description = (
        "Write a model and the kernels that it needs as C source, which GCC or Clang builds for any target. "
        "With --library, write the whole engine instead, for an app that loads .mrt files."
    )
    summary, usage = "write a model as C", "(MODEL | --library) -o FOLDER"
    parser = options.add_command(commands, "export", run, summary, usage, description, EPILOG, needs_model=False)
    parser.add_argument("-o", "--output", metavar="FOLDER", required=True, help="where to write the files")
    parser.add_argument("--library", action="store_true", help="write the whole engine, and no model")
    parser.add_argument("--name", help="what the files and the functions are called (default: as the model's file)")
    parser.add_argument(
        "--threads", metavar="N", type=options.positive_integer, help="run on N threads, if built with -fopenmp"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_pipeline_options(parser)


def run(args: argparse.Namespace) -> Status:
    if args.library == (args.model is not None):
        raise CommandError("give either a model or --library")
    folder = Path(args.output)
    if args.library:
        _refuse_model_options(args)
        _write(folder, library_files())
        summary = f"{terminal.printable(str(folder))}: the engine; micrort.h is its interface"
        print(json.dumps({"folder": str(folder)}) if args.json else summary)
        return Status.OK

    model = _exported(args)
    _write(folder, model_files(model))
    if args.json:
        print(json.dumps({"folder": str(folder), "name": model.name, **_sizes(model)}))
    else:
        print(f"{terminal.printable(str(folder))}: {model.name}.h declares {model.name}_run")
        _print_sizes(model)
    return Status.OK


def _refuse_model_options(args: argparse.Namespace) -> None:
    plain = vars(args.parser.parse_args(["--library", f"--output={args.output}"]))
    if given := [name for name, value in plain.items() if name != "json" and getattr(args, name) != value]:
        raise CommandError(f"--{given[0].replace('_', '-')} is for a model, and --library writes none")


def _sizes(model: ExportedModel) -> dict[str, int]:
    return {
        "flash_bytes": model.lean_file.size + model.lean_code.for_speed,
        "model_bytes": model.lean_file.size,
        "code_bytes": model.lean_code.for_speed,
        "compact_code_bytes": model.lean_code.for_size,
        "ram_bytes": model.least_ram,
        "wide_ram_bytes": model.ram,
        "lean_ram_bytes": model.lean_ram,
        "port_bytes": model.port_bytes,
    }


def _print_sizes(model: ExportedModel) -> None:
    size = {key.removesuffix("_bytes"): bytes_text(count) for key, count in _sizes(model).items()}
    print("flash: about {flash} on a Cortex-M: {model} of model, and an estimated {code} of code".format_map(size))
    if size["compact_code"] != size["code"]:
        print("       -Os makes that code about {compact_code}, and several times slower than -O2".format_map(size))
    print("RAM:   {lean_ram} on a Cortex-M, {wide_ram} with AVX or on 64-bit Arm, and {ram} elsewhere".format_map(size))
    print("       besides the stack, and {port} of your own for the inputs and outputs".format_map(size))


def _exported(args: argparse.Namespace) -> ExportedModel:
    from micrort.compiler.plan.chains import lean_planning  # only now, or every command would import the compiler

    name = model_identifier(Path(args.model).stem if args.name is None else args.name)
    if args.name not in (None, name):
        raise CommandError(f"--name {args.name} can't name C files and functions; try --name {name}")
    if unsized := [format for _, format, size in args.frame if size is None]:
        raise CommandError(f"an exported model takes frames of one size. Give it, as in --frame {unsized[0]}:1280x720")
    recipe = with_batch_of_one(pipeline_from(args))
    exported = ExportedModel(_compiled(recipe), name, min(args.threads or 1, MAX_THREADS))
    if exported.file.size <= MAX_LEAN_FILE_BYTES and not (exported.has_flow or recipe.file.is_compiled):
        with lean_planning():
            exported.offer_lean_plan(_compiled(recipe))
    return exported


def _compiled(recipe: Recipe) -> Array:
    model = recipe.load(last=True)
    if advice := ask_for_shapes(model.inputs):
        raise CommandError(f"an exported model has fixed input sizes.\n{advice}")
    with tempfile.TemporaryDirectory() as scratch:
        model.save(path := Path(scratch, "model.mrt"))
        return mrt.bytes_of(path)


def _write(folder: Path, files: Files) -> None:
    with saving.writing_to(folder):
        kept = write_folder(folder, files, EXAMPLES)
    for name in kept:
        terminal.note(f"{folder / name} has been edited, so it is left as it is")
