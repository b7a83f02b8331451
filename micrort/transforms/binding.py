"""Applies the options of `load` that change a model's inputs and outputs: `shapes`, `constants` and `layout`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from micrort.host.tuples import NamedTuple
from micrort.ir.dim import DeclaredDim, DeclaredShape, is_fixed, shape_from
from micrort.ir.graph import Graph, Value, constant, origins_of, set_origins
from micrort.ir.specialise import specialise
from micrort.ops.tensor.views import transpose
from micrort.runtime.feeds import as_array
from micrort.runtime.signature import TensorInfo, check_names, check_shape, fix_shapes
from micrort.transforms.layout import TO_CHANNELS_FIRST, TO_CHANNELS_LAST, find_images

if TYPE_CHECKING:
    from micrort.compiler.analysis.free_sizes import FreeSizes, Size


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

    stated = {name: declared.get(name) for name in graph.outputs}
    if shapes or constants or images:
        outputs = specialise(graph, bindings)
        for name, value in graph.outputs.items():
            if is_image(name, value):
                outputs[name], stated[name] = transpose(outputs[name], TO_CHANNELS_LAST), _channels_last(stated[name])
                set_origins(outputs[name], origins_of([value]))
        graph = Graph(inputs, outputs)
    return with_output_shapes(graph, input_shapes, stated)


def with_output_shapes(
    graph: Graph, input_shapes: dict[str, DeclaredShape], stated: Mapping[str, DeclaredShape]
) -> Bound:
    if all(is_fixed(y.known_shape) for y in graph.outputs.values()):
        return Bound(graph, input_shapes, {name: y.shape for name, y in graph.outputs.items()})
    from micrort.compiler.analysis.free_sizes import FreeSizes

    sizes = FreeSizes(graph, input_shapes)
    output_shapes = {name: _output_shape(stated[name], y, sizes) for name, y in graph.outputs.items()}
    return Bound(graph, input_shapes, output_shapes)


def _channels_last(shape: DeclaredShape) -> DeclaredShape:
    return tuple(shape[axis] for axis in TO_CHANNELS_LAST) if shape and len(shape) == 4 else None


def _output_shape(declared: DeclaredShape, value: Value, sizes: FreeSizes) -> DeclaredShape:
    """Return what is known of an output's shape. The file's word counts only where the graph doesn't tell."""
    if value.known_shape is None:
        return declared
    if declared is None or len(declared) != value.rank:
        declared = (None,) * value.rank
    return tuple(_output_dim(stated, sizes.of(size), sizes) for stated, size in zip(declared, value.shape))


def _output_dim(stated: DeclaredDim, size: Size, sizes: FreeSizes) -> DeclaredDim:
    """Return a dimension's number, or its name among the inputs, or else what the file states if that can be right."""
    if size.number is not None:
        return size.number
    if name := sizes.names.get(size):
        return name
    if isinstance(stated, int):
        return None if sizes.varies(size) else stated
    is_misnamed = stated in sizes.names.values() and size not in sizes.names and sizes.is_exact(size)
    return None if is_misnamed else stated
