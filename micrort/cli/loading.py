"""The options that say how to load a model, which the commands share."""

from __future__ import annotations

import argparse
import json
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import micrort
from micrort import TensorInfo, engine
from micrort.cli import options
from micrort.cli.errors import BadFileError, CommandError
from micrort.cli.inputs import arrays
from micrort.cli.output import terminal
from micrort.formats import mrt
from micrort.host.sources import note_read
from micrort.ir.dim import DeclaredDim
from micrort.runtime.signature import describe, quoted

BATCH_NAMES = ("n", "b", "batch", "batch_size", "batchsize")


@dataclass(frozen=True)
class Recipe:
    """The arguments for `micrort.load`."""

    path: str
    threads: int | None = None
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)
    layout: str | None = None
    outputs: list[str] | None = None
    weights: str | None = None
    backend: str | None = None

    def load(self) -> micrort.Model:
        return micrort.load(self.path, **{key: value for key, value in vars(self).items() if value and key != "path"})


def add_model_options(parser: argparse.ArgumentParser, without: Collection[str] = ()) -> None:
    parser.set_defaults(layout=None, outputs=None, threads=None)
    group = parser.add_argument_group("model")

    def add(name: str, *aliases: str, **settings: Any) -> None:
        if name not in without:
            group.add_argument(name, *aliases, **settings)

    repeated = {"action": "append", "default": []}
    add("--shape", metavar="[NAME=]1,3,H,W", type=options.named_shape, help="fix an input's shape", **repeated)
    add("--constant", metavar="NAME=VALUE", type=options.named, help="fix an input's value: JSON or .npy", **repeated)
    add("--layout", choices=["nhwc"], help="images go in and come out channels-last")
    add("--outputs", metavar="NAME,...", type=options.names, action="extend", help="these tensors, inner ones too")
    add("--weights", choices=["float16", "bfloat16"], help="hold float32 weights in half the memory")
    add("--threads", metavar="N", type=options.positive_integer, help="threads to run on (default: every core)")


def recipe_from(args: argparse.Namespace) -> Recipe:
    if (args.threads or 1) > 1 and not engine.OPENMP:
        terminal.note("this micrort was built without OpenMP, so it runs on one thread")
    for option in ("shape", "constant", "layout", "outputs", "weights"):
        if getattr(args, option):
            require_onnx(args.model, f"its {option} can't be chosen")
    outputs = args.outputs and list(dict.fromkeys(args.outputs))
    recipe = Recipe(args.model, args.threads, layout=args.layout, outputs=outputs, weights=args.weights)
    if not args.shape and not args.constant:
        return recipe
    inputs = {info.name: info for info in replace(recipe, weights=None, backend="reference").load().inputs}
    constants = _by_name("--constant", args.constant, inputs)
    constants = {name: _constant(text, inputs[name]) for name, text in constants.items()}
    unfixed = [info for name, info in inputs.items() if name not in constants]
    shapes = _by_name("--shape", [(name or _input_to_shape(unfixed), shape) for name, shape in args.shape], inputs)
    return replace(recipe, shapes=shapes, constants=constants)


def is_compiled(path: str) -> bool:
    return mrt.is_compiled(path)


def require_onnx(path: str, consequence: str) -> None:
    if is_compiled(path):
        raise CommandError(f"{path} is compiled, so {consequence}. Give the ONNX file that it was made from.")


def load_with_batch_of_one(recipe: Recipe) -> tuple[Recipe, micrort.Model]:
    """Fix the inputs in which only the batch is free."""
    model = recipe.load()
    batch_names = {info.shape[0] for info in model.inputs if info.shape and _batch_axes(info.shape, ()) == [0]}
    shapes = {}
    for info in free_inputs(model.inputs):
        batch = _batch_axes(info.shape or (), batch_names - {None})
        sizes = [1 if axis in batch else size for axis, size in enumerate(info.shape or [None])]
        if all(isinstance(size, int) for size in sizes):
            shapes[info.name] = tuple(size for size in sizes if isinstance(size, int))
    if not shapes:
        return recipe, model
    terminal.note(f"taking a batch of 1 for {quoted(shapes)}; --shape gives another")
    recipe = replace(recipe, shapes=recipe.shapes | shapes)
    del model
    return recipe, recipe.load()


def free_inputs(inputs: Sequence[TensorInfo]) -> list[TensorInfo]:
    return [info for info in inputs if info.shape is None or not all(isinstance(size, int) for size in info.shape)]


def ask_for_shapes(inputs: Sequence[TensorInfo]) -> str | None:
    """What to tell the user, if any dimension is still free."""
    lines = []
    for info in free_inputs(inputs):
        batch = _batch_axes(info.shape or (), ())
        sizes = (n if isinstance(n, int) else 1 if axis in batch else "SIZE" for axis, n in enumerate(info.shape or ()))
        option = f"--shape {info.name}={','.join(map(str, sizes)) or 'SIZE,SIZE,...'}"
        lines.append(f'input "{info.name}" has the free shape {describe(info.shape)}. Fix it with {option}')
    return "\n".join(lines) or None


def _batch_axes(shape: Sequence[DeclaredDim], known: Collection[object]) -> list[int]:
    """The free axes that are named like a batch, or else the first of several."""
    named = [
        a for a, size in enumerate(shape) if isinstance(size, str) and (size.lower() in BATCH_NAMES or size in known)
    ]
    return named or ([0] if len(shape) > 1 and not isinstance(shape[0], int) else [])


def _by_name(option: str, pairs: Sequence[tuple[str, Any]], inputs: Collection[str]) -> dict[str, Any]:
    values = {}
    for name, value in pairs:
        if name not in inputs:
            raise CommandError(f'{option}: the model has no input named "{name}". It takes {quoted(inputs)}.')
        if name in values:
            raise CommandError(f'{option} is given twice for "{name}"')
        values[name] = value
    return values


def _input_to_shape(inputs: Sequence[TensorInfo]) -> str:
    candidates = free_inputs(inputs) or inputs
    if len(candidates) != 1:
        raise CommandError(f"--shape needs NAME= to choose among {quoted(info.name for info in candidates)}")
    return candidates[0].name


def _constant(text: str, info: TensorInfo) -> Any:
    try:
        try:
            value = json.loads(f"[{text}]" if "," in text and not text.startswith("[") else text)
        except ValueError:
            path = Path(os.path.expanduser(text))
            if not path.exists():
                raise BadFileError("is not a number, a JSON list or a file") from None
            note_read(path)
            with path.open("rb") as file:
                return arrays.read_arrays(file, [info])[info.name]
        return arrays.fit(value, info)
    except BadFileError as error:
        raise CommandError(f"--constant {info.name}={text} {error}") from error
