"""A whole model: its inputs, outputs and metadata."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from micrort.dtypes import FLOAT32
from micrort.errors import InputError, ModelError, UnsupportedError
from micrort.frontend.files import parse
from micrort.frontend.protos import Message
from micrort.frontend.scopes import Context, Scope, domain_of
from micrort.frontend.tensors import element_type
from micrort.graph import Graph, Node
from micrort.ops.base import failure
from micrort.shapes import free

Source = str | os.PathLike[str] | bytes | Any  # or an onnx.ModelProto
Declared = tuple[int | str | None, ...] | None  # a shape as the file states it; None if not even its rank


@dataclass
class Translation:
    graph: Graph
    shapes: dict[str, Declared]  # of the inputs and outputs
    metadata: dict[str, str]
    unsupported: list[str]  # a line for each node; if there are any, the graph must not be run


def read_model(source: Source, outputs: Sequence[str] | None = None) -> Translation:
    """With `outputs`, only the nodes and inputs that those tensors need."""
    model, folder = parse(source)
    graph = model.graph
    context = Context(folder, {(domain_of(f), f.name, getattr(f, "overload", "")): f for f in model.functions})
    scope = Scope(context, {domain_of(entry): entry.version for entry in model.opset_import})
    if graph.sparse_initializer:
        raise UnsupportedError("the model has sparse initializers")
    given = {tensor.name for tensor in graph.initializer}
    inputs = {value.name: _input(value, context) for value in graph.input if value.name not in given}
    scope.values.update(inputs)
    scope.define(graph.node, graph.initializer)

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
    shapes = {value.name: _declared(value) for value in (*graph.output, *graph.input)}
    return Translation(result, shapes, {e.key: e.value for e in model.metadata_props}, context.unsupported)


def _declared(value: Message) -> Declared:
    if not value.type.tensor_type.HasField("shape"):
        return None
    return tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param.strip("?") or None
        for dim in value.type.tensor_type.shape.dim
    )


def _input(value: Message, context: Context) -> Node:
    try:
        if (kind := value.type.WhichOneof("value")) not in ("tensor_type", None):
            raise UnsupportedError(f"a {kind.removesuffix('_type')}")
        dtype = element_type(value.type.tensor_type.elem_type)
    except UnsupportedError as error:
        context.unsupported.append(f'input "{value.name}": {error}')
        return failure(error, FLOAT32)
    except ModelError as error:
        raise ModelError(f'input "{value.name}": {error}') from None
    declared = _declared(value)
    return Node(dtype, None if declared is None else tuple(s if isinstance(s, int) else free() for s in declared))
