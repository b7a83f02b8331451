"""From a model file and the options of `load` to a graph, and the inputs and outputs that callers will see."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from micrort.errors import InputError, ModelError, UnsupportedError
from micrort.frontend import Declared, Source, read_model
from micrort.graph import Graph, Node, constant
from micrort.ops.base import Failure, credit
from micrort.ops.views import transpose
from micrort.passes.axes import layouts
from micrort.passes.codings import Codings, input_codings, output_codings
from micrort.passes.dependence import unsupported_nodes
from micrort.passes.halves import widen_halves
from micrort.passes.layout import TO_CHANNELS_FIRST, TO_CHANNELS_LAST, images
from micrort.passes.rebuild import rebuild
from micrort.shapes import Shape, ShapeError, free, is_free
from micrort.signature import TensorInfo, as_array, check_names, check_shape


@dataclass
class Prepared:
    graph: Graph
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    metadata: dict[str, str]


def prepare(
    source: Source,
    shapes: Mapping[str, Sequence[int]],
    constants: Mapping[str, Any],
    layout: str | None,
    outputs: Sequence[str] | None,
) -> Prepared:
    model = read_model(source, outputs)
    graph, declared = model.graph, model.shapes
    if model.unsupported:
        raise refusal(model.unsupported)
    check_names([*shapes, *constants], graph.inputs, "input")
    graph = _checked(graph)
    turned = images(graph) if layout == "nhwc" else set()

    def is_turned(name: str, node: Node) -> bool:
        shape = declared.get(name) if node.known_shape is None else node.shape
        return node in turned and shape is not None and len(shape) == 4

    infos, inputs, bindings = [], {}, {}
    for name, node in graph.inputs.items():
        info = TensorInfo(name, _turned(declared[name]) if is_turned(name, node) else declared[name], node.dtype)
        if name in constants:
            bound = constant(as_array(info, constants[name]).copy())
            check_shape(info, bound.shape, layout)
        else:
            info = replace(info, shape=_fixed(info, shapes[name], layout)) if name in shapes else info
            sizes = None if info.shape is None else tuple(s if isinstance(s, int) else free() for s in info.shape)
            bound = inputs[name] = Node(node.dtype, sizes)
            infos.append(info)
        bindings[node] = transpose(bound, TO_CHANNELS_FIRST) if is_turned(name, node) else bound

    results, narrowed = graph.outputs, bool(shapes or constants)
    if narrowed or turned:
        results = _rebuilt(graph, bindings)
    else:
        inputs = graph.inputs
    output_infos = {}
    for name, node in graph.outputs.items():
        shape = declared.get(name)
        if is_turned(name, node):
            results[name], shape = transpose(results[name], TO_CHANNELS_LAST), _turned(shape)
            credit(results[name], node.origins)
        output_infos[name] = TensorInfo(name, _output_shape(shape, results[name].known_shape, narrowed), node.dtype)

    graph = widen_halves(Graph(inputs, results))
    if problems := unsupported_nodes(graph):
        raise refusal(problems)
    found = layouts(graph)
    infos = [replace(info, layout=found[graph.inputs[info.name]]) for info in infos]
    output_infos = {name: replace(info, layout=found[graph.outputs[name]]) for name, info in output_infos.items()}
    taken, given = input_codings(graph), output_codings(graph)
    listed = [output_infos[name] for name in model.listed_outputs]
    return Prepared(graph, _with_codings(infos, taken), _with_codings(listed, given), model.metadata)


def _with_codings(infos: list[TensorInfo], codings: Codings) -> tuple[TensorInfo, ...]:
    return tuple(
        replace(info, scale=coding[0], zero_point=coding[1]) if (coding := codings.get(info.name)) else info
        for info in infos
    )


def refusal(problems: list[str]) -> UnsupportedError:
    lines = [line + (f" (×{count})" if count > 1 else "") for line, count in Counter(problems).items()]
    return UnsupportedError("micrort cannot run this model:\n  " + "\n  ".join(lines))


def _checked(graph: Graph) -> Graph:
    """Raise the error of any node that could not be read, unless it is in a branch that may not be taken."""
    if not any(isinstance(node.op, Failure) for node in graph.nodes):
        return graph
    try:
        return Graph(graph.inputs, rebuild(graph, {}))
    except ShapeError as error:
        raise ModelError(str(error)) from None


def _rebuilt(graph: Graph, bindings: dict[Node, Node]) -> dict[str, Node]:
    try:
        return rebuild(graph, bindings)
    except ShapeError as error:
        raise InputError(f"the model cannot run with these shapes and constants: {error}") from None


def _turned(shape: Declared) -> Declared:
    return tuple(shape[axis] for axis in TO_CHANNELS_LAST) if shape and len(shape) == 4 else None


def _fixed(info: TensorInfo, sizes: Any, layout: str | None) -> Shape:
    sizes = sizes.tolist() if isinstance(sizes, np.ndarray) else sizes
    if not isinstance(sizes, Sequence) or not all(isinstance(size, Integral) and int(size) >= 0 for size in sizes):
        raise InputError(f'shapes["{info.name}"] must be a tuple of whole numbers, not {sizes!r}')
    check_shape(info, tuple(map(int, sizes)), layout)
    return tuple(map(int, sizes))


def _output_shape(declared: Declared, inferred: Shape | None, narrowed: bool) -> Declared:
    """As the file declares it, except where that is missing or wrong, or the caller has fixed the inputs."""
    if inferred is None:
        return declared
    if declared is None or len(declared) != len(inferred):
        return tuple(None if is_free(size) else size for size in inferred)
    return tuple(
        own if is_free(size) or not (narrowed or isinstance(own, int)) else size
        for own, size in zip(declared, inferred)
    )
