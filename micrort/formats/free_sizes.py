"""The sections that a .mrt file has if its sizes are free. docs/file-format.md describes them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from micrort.errors import InputError, ModelError
from micrort.ir.dim import DeclaredShape
from micrort.ir.dtypes import Array
from micrort.runtime.batches import shapes_for_one_sample
from micrort.runtime.contents import Templates
from micrort.runtime.plans import SavedPlan
from micrort.runtime.records import FREE_SIZE, Port, decode_ports
from micrort.runtime.signature import TensorInfo, has_free_sizes
from micrort.runtime.templates import Template, split


def default_plan(templates: Templates, inputs: Sequence[TensorInfo]) -> SavedPlan | None:
    """Return the plan for one sample, if only the batch is free. A C program can run that without giving sizes."""
    one_sample = shapes_for_one_sample(inputs)
    shapes: dict[str, Any] = {info.name: one_sample.get(info.name, info.shape) for info in inputs}
    with suppress(InputError):
        if not any(map(has_free_sizes, shapes.values())):
            return templates.specialise(shapes).saved()
    return None


def free_ports(templates: Templates, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> list[list[Port]]:
    """Return the inputs and the outputs, with FREE_SIZE for each size that they don't state as a number."""

    def port(own: Port, info: TensorInfo) -> Port:
        stated = info.shape if info.shape is not None and len(info.shape) == len(own.shape) else [None] * len(own.shape)
        return own._replace(shape=tuple(size if isinstance(size, int) else FREE_SIZE for size in stated))

    sides = decode_ports(templates.templates[0].ports)
    return [list(map(port, side, infos)) for side, infos in zip(sides, (inputs, outputs))]


def encode_dimensions(infos: Sequence[TensorInfo]) -> Array:
    import json

    return np.frombuffer(json.dumps([info.shape for info in infos], separators=(",", ":")).encode(), np.uint8)


def with_dimensions(section: Array | None, infos: Sequence[TensorInfo]) -> list[TensorInfo]:
    """Give the inputs and outputs their shapes as the model states them, with the names of the free dimensions."""
    import json

    try:
        shapes = json.loads(b"" if section is None else section.tobytes())
    except (ValueError, RecursionError):
        shapes = None
    if not (isinstance(shapes, list) and len(shapes) == len(infos) and all(map(_is_shape, shapes))):
        raise ModelError("the file is damaged: its list of shapes doesn't fit its inputs and outputs")
    return [replace(info, shape=_declared(shape)) for info, shape in zip(infos, shapes)]


def _is_shape(shape: Any) -> bool:
    if not isinstance(shape, list):
        return shape is None
    return all(size is None or type(size) is str or (type(size) is int and size >= 0) for size in shape)


def _declared(shape: list[Any] | None) -> DeclaredShape:
    return None if shape is None else tuple(shape)


def read_templates(section: Array, infos: Sequence[TensorInfo]) -> tuple[Template, ...]:
    """Return the templates, each of which must be for these inputs and outputs."""
    templates = tuple(split(section))
    expected = [(info.name, info.dtype) for info in infos]
    if any(list(zip(own.signature.names, own.signature.dtypes)) != expected for own in templates):
        raise ModelError("the file is damaged: a template is for other inputs or outputs")
    return templates
