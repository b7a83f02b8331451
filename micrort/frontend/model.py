"""A whole model: its inputs, outputs and metadata."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from micrort.dtypes import FLOAT32
from micrort.errors import InputError, MicrortError, ModelError, UnsupportedError
from micrort.frontend.fields import Declared, declared_shape, domain_of, initializers_of, metadata_of, opsets_of
from micrort.frontend.files import Source, parse
from micrort.frontend.protos import Message
from micrort.frontend.scopes import Context, Scope
from micrort.frontend.tensors import element_type
from micrort.graph import Graph, Node
from micrort.limits import budget, check_tensor
from micrort.ops.base import failure
from micrort.shapes import free


@dataclass
class Translation:
    graph: Graph
    shapes: dict[str, Declared]  # of the inputs and outputs
    metadata: dict[str, str]
    unsupported: list[str]  # a line for each node; if there are any, the graph must not be run
    listed_outputs: Sequence[str]  # by position, so a name may come twice


@budget()
def read_model(source: Source, outputs: Sequence[str] | None = None) -> Translation:
    """With `outputs`, only the nodes and inputs that those tensors need."""
    model, folder = parse(source)
    graph = model.graph
    context = Context(folder, {(domain_of(f), f.name, getattr(f, "overload", "")): f for f in model.functions})
    scope = Scope(context, opsets_of(model))
    _check_names(graph)
    initializers = initializers_of(graph)
    given = {name for name, _ in initializers}
    inputs = {value.name: _input(value, context) for value in graph.input if value.name not in given}
    scope.values.update(inputs)
    scope.define(graph.node, initializers)

    for name in outputs or ():
        if not scope.knows(name):
            raise InputError(f'the model has no tensor "{name}"; its outputs are {[v.name for v in graph.output]}')
    names = [value.name for value in graph.output] if outputs is None else outputs
    result = Graph(inputs, {name: scope.lookup(name) for name in names})
    if not all(result.outputs.values()):
        raise ModelError("one of the model's outputs is an optional input that was left out")
    if outputs is not None:
        used = result.uses()
        result.inputs = {name: node for name, node in inputs.items() if node in used}
    shapes = {value.name: declared_shape(value) for value in (*graph.output, *graph.input)}
    metadata = metadata_of(model)
    return Translation(result, shapes, metadata, context.unsupported, names)


def _check_names(graph: Message) -> None:
    for value in (*graph.input, *graph.output):
        if not value.name or not isinstance(value.name, str):
            raise ModelError(f"an input or output is named {value.name!r}; the file may be damaged")
    for name, count in Counter(value.name for value in graph.input).items():
        if count > 1:
            raise ModelError(f'input "{name}" is declared {count} times')


def _input(value: Message, context: Context) -> Node:
    try:
        if (kind := value.type.WhichOneof("value")) not in ("tensor_type", None):
            raise UnsupportedError(f"a {kind.removesuffix('_type')}")
        dtype, declared = element_type(value.type.tensor_type.elem_type), declared_shape(value)
        node = Node(dtype, None if declared is None else tuple(s if isinstance(s, int) else free() for s in declared))
        check_tensor(node.known_shape or (), dtype.itemsize)
    except UnsupportedError as error:
        context.unsupported.append(f'input "{value.name}": {error}')
        return failure(error, FLOAT32)
    except MicrortError as error:
        raise type(error)(f'input "{value.name}": {error}') from None
    return node
