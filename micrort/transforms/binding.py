"""Applies the options of `load` that change a model's inputs and outputs: `shapes`, `constants` and `layout`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from micrort.ir.dim import DeclaredDim, DeclaredShape, is_free, shape_from
from micrort.ir.graph import Graph, Value, constant, origins_of, set_origins
from micrort.ir.specialise import specialise
from micrort.ops.tensor.views import transpose
from micrort.runtime.signature import TensorInfo, as_array, check_names, check_shape, fix_shapes
from micrort.transforms.layout import TO_CHANNELS_FIRST, TO_CHANNELS_LAST, find_images


class Bound(NamedTuple):
    """A graph, with the shapes of its inputs and outputs as callers will see them."""

    graph: Graph
    input_shapes: dict[str, DeclaredShape]
    output_shapes: dict[str, DeclaredShape]


def bind(
    graph: Graph,
    declared: Mapping[str, DeclaredShape],
    shapes: Mapping[str, Sequence[int] | int],
    constants: Mapping[str, Any],
    layout: str | None,
) -> Bound:
    """Return the graph with some inputs' shapes fixed, some inputs made constants, and its images in `layout`."""
    check_names(constants, graph.inputs, "input")
    images = find_images(graph) if layout == "nhwc" else set()

    def is_image(name: str, value: Value) -> bool:
        shape = declared.get(name) if value.known_shape is None else value.shape
        return value in images and shape is not None and len(shape) == 4

    infos = [
        TensorInfo(name, _channels_last(declared[name]) if is_image(name, value) else declared[name], value.dtype)
        for name, value in graph.inputs.items()
    ]
    fixed = fix_shapes(infos, shapes, layout)
    input_shapes, inputs, bindings = {}, {}, {}
    for info, (name, value) in zip(infos, graph.inputs.items()):
        if name in constants:
            bound = constant(as_array(info, constants[name]).copy())
            check_shape(info, bound.shape, layout)
        else:
            input_shapes[name] = fixed[name]
            bound = inputs[name] = Value(value.dtype, shape_from(input_shapes[name]), name=name)
        bindings[value] = transpose(bound, TO_CHANNELS_FIRST) if is_image(name, value) else bound

    is_specialised = bool(shapes or constants)
    if not (is_specialised or images):
        names = _dimension_names(graph.inputs, input_shapes)
        output_shapes = {name: _output_shape(declared.get(name), y, names) for name, y in graph.outputs.items()}
        return Bound(graph, input_shapes, output_shapes)
    outputs, output_shapes = specialise(graph, bindings), {}
    names = _dimension_names(inputs, input_shapes)
    for name, value in graph.outputs.items():
        shape = declared.get(name)
        if is_image(name, value):
            outputs[name], shape = transpose(outputs[name], TO_CHANNELS_LAST), _channels_last(shape)
            set_origins(outputs[name], origins_of([value]))
        output_shapes[name] = _output_shape(shape, outputs[name], names, is_specialised)
    return Bound(Graph(inputs, outputs), input_shapes, output_shapes)


def _channels_last(shape: DeclaredShape) -> DeclaredShape:
    return tuple(shape[axis] for axis in TO_CHANNELS_LAST) if shape and len(shape) == 4 else None


def _dimension_names(inputs: Mapping[str, Value], shapes: Mapping[str, DeclaredShape]) -> dict[int, DeclaredDim]:
    """Return what the file calls each free dimension of the inputs."""
    return {
        size: stated
        for name, value in inputs.items()
        for size, stated in zip(value.known_shape or (), shapes[name] or ())
        if is_free(size)
    }


def _output_shape(
    declared: DeclaredShape, value: Value, names: Mapping[int, DeclaredDim], is_specialised: bool = False
) -> DeclaredShape:
    """Return an output's declared shape, corrected where it is missing or wrong, or the caller has fixed the inputs."""
    if value.known_shape is None:
        return declared
    if declared is None or len(declared) != value.rank:
        declared = (None,) * value.rank

    def merged(stated: DeclaredDim, size: int) -> DeclaredDim:
        if is_free(size):
            return names.get(size) if stated is None else stated
        return stated if isinstance(stated, str) and not is_specialised else size

    return tuple(map(merged, declared, value.shape))
