"""The options that say how to load a model, and the loading itself, which the commands share."""

from __future__ import annotations

import argparse
import json
import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import micrort
from micrort import TensorInfo
from micrort.cli import options
from micrort.cli.errors import BadFileError, CommandError
from micrort.cli.free_shapes import free_inputs
from micrort.cli.inputs import arrays
from micrort.cli.model_file import ModelFile
from micrort.cli.output import terminal
from micrort.host.sources import note_read
from micrort.ir.dtypes import Array
from micrort.runtime.batches import shapes_for_one_sample
from micrort.runtime.signature import quoted


@dataclass(frozen=True)
class Recipe:
    """The arguments for `micrort.load`."""

    file: ModelFile
    threads: int | None = None
    shapes: dict[str, tuple[int, ...] | int] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)
    layout: Literal["nhwc"] | None = None
    outputs: list[str] | None = None
    weights: Literal["float16", "bfloat16"] | None = None
    arithmetic: Literal["float16", "bfloat16"] | None = None
    backend: Literal["native", "reference"] = "native"
    frames: dict[str, micrort.Frame] = field(default_factory=dict)
    boxes: micrort.Boxes | None = None

    def load(self, last: bool = False) -> micrort.Model:
        """Load the model. If this is the command's `last` load, the parsed file is not kept."""
        return micrort.load(
            self.file.release() if last else self.file.source(),
            threads=self.threads,
            shapes=self.shapes,
            constants=self.constants,
            layout=self.layout,
            outputs=self.outputs,
            frames=self.frames,
            boxes=self.boxes,
            weights=self.weights,
            arithmetic=self.arithmetic,
            backend=self.backend,
        )

    def load_reference(self) -> micrort.Model:
        return replace(self, weights=None, backend="reference").load()

    def load_description(self) -> micrort.Model:
        """Load the model in the way that describes it soonest, which is without planning."""
        return self.load() if self.file.is_compiled else self.load_reference()

    def leaves_sizes_free(self) -> bool:
        """Tell whether the file has an input with a free size that neither a shape nor a constant fixes."""
        if self.file.is_compiled:
            return bool(free_inputs(self.load().inputs))
        fixed = {*self.shapes, *self.constants}
        unfixed = [declared.shape for declared in self.file.outline.inputs if declared.name not in fixed]
        return any(
            shape is None or not all(isinstance(size, int) or size in fixed for size in shape) for shape in unfixed
        )


def add_model_options(parser: argparse.ArgumentParser, without: Collection[str] = ()) -> None:
    """Declare the options that become a `Recipe`, less those that the command has no use for."""
    parser.set_defaults(layout=None, outputs=None, threads=None)
    group = parser.add_argument_group("model")

    def add(name: str, *aliases: str, **settings: Any) -> None:
        if name not in without:
            group.add_argument(name, *aliases, **settings)

    repeated = {"action": "append", "default": []}
    add(
        "--shape", metavar="[NAME=]1,3,H,W", type=options.named_shape, help="fix a shape, or a size by name", **repeated
    )
    add("--constant", metavar="NAME=VALUE", type=options.named, help="fix an input's value: JSON or .npy", **repeated)
    add("--layout", choices=["nhwc"], help="images go in and come out channels-last")
    add("--outputs", metavar="NAME,...", type=options.names, action="extend", help="these tensors, inner ones too")
    add("--weights", choices=["float16", "bfloat16"], help="hold float32 weights in half the memory")
    add("--arithmetic", choices=["float16", "bfloat16"], help="multiply in 16 bits, where the CPU can")
    add("--threads", metavar="N", type=options.positive_integer, help="threads to run on (default: each fast core)")


def recipe_from(args: argparse.Namespace, file: ModelFile) -> Recipe:
    """Turn the model options into a recipe, checking the names and values in them against the model's inputs."""
    for option in ("constant", "layout", "outputs", "weights", "arithmetic"):
        if getattr(args, option):
            file.require_onnx(f"its {option} can't be chosen")
    outputs = args.outputs and list(dict.fromkeys(args.outputs))
    recipe = Recipe(
        file, args.threads, layout=args.layout, outputs=outputs, weights=args.weights, arithmetic=args.arithmetic
    )
    if not args.shape and not args.constant:
        return recipe

    inputs = {info.name: info for info in recipe.load_description().inputs}
    texts = _by_name("--constant", args.constant, inputs)
    constants = {name: _constant(text, inputs[name]) for name, text in texts.items()}
    unfixed = [info for name, info in inputs.items() if name not in constants]
    if args.shape and not free_inputs(unfixed):
        file.require_onnx("its shape can't be chosen")
    dimensions = {size for info in unfixed for size in info.shape or () if isinstance(size, str)} - set(inputs)
    named_shapes = [
        (name, shape[0]) if name in dimensions and len(shape) == 1 else (name or _input_to_shape(unfixed), shape)
        for name, shape in args.shape
    ]
    return replace(recipe, shapes=_by_name("--shape", named_shapes, inputs, dimensions), constants=constants)


def with_batch_of_one(recipe: Recipe) -> Recipe:
    """Return the recipe with a shape for each input in which only the batch is free."""
    if not recipe.leaves_sizes_free():
        return recipe
    shapes = shapes_for_one_sample(recipe.load_description().inputs)
    if shapes:
        terminal.note(f"taking a batch of 1 for {quoted(shapes)}; --shape gives another")
    return replace(recipe, shapes=recipe.shapes | shapes)


def _by_name(
    option: str, pairs: Sequence[tuple[str, Any]], inputs: Collection[str], dimensions: Collection[str] = ()
) -> dict[str, Any]:
    """Collect the values of a repeated option. Each must name an input or one of these dimensions, and only once."""
    values = {}
    for name, value in pairs:
        if name not in inputs and name not in dimensions:
            raise CommandError(f'{option}: the model has no input named "{name}". It takes {quoted(inputs)}.')
        if name in values:
            raise CommandError(f'{option} is given twice for "{name}"')
        values[name] = value
    return values


def _input_to_shape(inputs: Sequence[TensorInfo]) -> str:
    """Return the name of the input that a --shape without NAME= is for."""
    candidates = free_inputs(inputs) or inputs
    if len(candidates) != 1:
        raise CommandError(f"--shape needs NAME= to choose among {quoted(info.name for info in candidates)}")
    return candidates[0].name


def _constant(text: str, info: TensorInfo) -> Array:
    try:
        return _read_constant(text, info)
    except BadFileError as error:
        raise CommandError(f"--constant {info.name}={text} {error}") from error


def _read_constant(text: str, info: TensorInfo) -> Array:
    """Read a number, a list with or without its brackets, or else the NumPy file that the text names."""
    is_bare_list = "," in text and not text.startswith("[")
    with suppress(ValueError):
        return arrays.fit(json.loads(f"[{text}]" if is_bare_list else text), info)
    path = Path(os.path.expanduser(text))
    if not path.exists():
        raise BadFileError("is not a number, a JSON list or a file")
    note_read(path)
    with path.open("rb") as file:
        return arrays.read_arrays(file, [info])[info.name]
