"""Applies the options of `load` that change a model's inputs and outputs: `shapes`, `constants` and `layout`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from micrort.errors import InputError
from micrort.ir.dim import DeclaredShape, Shape, is_free, shape_from
from micrort.ir.graph import Graph, Value, constant, origins_of, set_origins
from micrort.ir.specialise import specialise
from micrort.ops.tensor.views import transpose
from micrort.runtime.signature import TensorInfo, as_array, check_names, check_shape
from micrort.transforms.layout import TO_CHANNELS_FIRST, TO_CHANNELS_LAST, find_images


class Bound(NamedTuple):
    """A graph, with the shapes of its inputs and outputs as callers will see them."""

    graph: Graph
    input_shapes: dict[str, DeclaredShape]
    output_shapes: dict[str, DeclaredShape]


def bind(
    graph: Graph,
    declared: Mapping[str, DeclaredShape],
    shapes: Mapping[str, Sequence[int]],
    constants: Mapping[str, Any],
    layout: str | None,
) -> Bound:
    """Return the graph with some inputs' shapes fixed, some inputs made constants, and its images in `layout`."""
    check_names([*shapes, *constants], graph.inputs, "input")
    images = find_images(graph) if layout == "nhwc" else set()

    def is_image(name: str, value: Value) -> bool:
        shape = declared.get(name) if value.known_shape is None else value.shape
        return value in images and shape is not None and len(shape) == 4

    input_shapes, inputs, bindings = {}, {}, {}
    for name, value in graph.inputs.items():
        shape = _channels_last(declared[name]) if is_image(name, value) else declared[name]
        info = TensorInfo(name, shape, value.dtype)
        if name in constants:
            bound = constant(as_array(info, constants[name]).copy())
            check_shape(info, bound.shape, layout)
        else:
            input_shapes[name] = _fixed(info, shapes[name], layout) if name in shapes else info.shape
            bound = inputs[name] = Value(value.dtype, shape_from(input_shapes[name]), name=name)
        bindings[value] = transpose(bound, TO_CHANNELS_FIRST) if is_image(name, value) else bound

    is_specialised = bool(shapes or constants)
    if not (is_specialised or images):
        output_shapes = {name: _output_shape(declared.get(name), value) for name, value in graph.outputs.items()}
        return Bound(graph, input_shapes, output_shapes)
    outputs, output_shapes = specialise(graph, bindings), {}
    for name, value in graph.outputs.items():
        shape = declared.get(name)
        if is_image(name, value):
            outputs[name], shape = transpose(outputs[name], TO_CHANNELS_LAST), _channels_last(shape)
            set_origins(outputs[name], origins_of([value]))
        output_shapes[name] = _output_shape(shape, outputs[name], is_specialised)
    return Bound(Graph(inputs, outputs), input_shapes, output_shapes)


def _channels_last(shape: DeclaredShape) -> DeclaredShape:
    return tuple(shape[axis] for axis in TO_CHANNELS_LAST) if shape and len(shape) == 4 else None


def _fixed(info: TensorInfo, sizes: Any, layout: str | None) -> Shape:
    """Check the shape that the caller gives an input, and return it as a tuple."""
    sizes = sizes.tolist() if isinstance(sizes, np.ndarray) else sizes
    if not isinstance(sizes, Sequence) or not all(isinstance(size, Integral) and int(size) >= 0 for size in sizes):
        raise InputError(f'shapes["{info.name}"] must be a tuple of whole numbers, not {sizes!r}')
    shape = tuple(map(int, sizes))
    check_shape(info, shape, layout)
    return shape


def _output_shape(declared: DeclaredShape, value: Value, is_specialised: bool = False) -> DeclaredShape:
    """Return an output's declared shape, corrected where it is missing or wrong, or the caller has fixed the inputs."""
    inferred = value.known_shape
    if inferred is None:
        return declared
    if declared is None or len(declared) != len(inferred):
        return tuple(None if is_free(size) else size for size in inferred)
    return tuple(
        own if is_free(size) or not (is_specialised or isinstance(own, int)) else size
        for own, size in zip(declared, inferred)
    )
