"""An ONNX file as it is written, whether or not micrort can run it: for showing, and for handing to another runtime."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterator, Sequence

from micrort.errors import Origin
from micrort.frontend.fields import declared_shape, initializers_of, metadata_of, origin_of, text_of
from micrort.frontend.files import OnnxFile, Source, parse, whole_model
from micrort.frontend.protos import Message, messages
from micrort.ir.dim import DeclaredShape
from micrort.ir.frozen import frozen

FIRST_IR_WITH_OVERRIDES = 4


@frozen
class Declaration:
    """An input or output, as the file declares it."""

    name: str
    type: str  # NumPy's name for it, if there is one
    shape: DeclaredShape


@frozen
class Entry:
    """A node of the main graph."""

    origin: Origin
    inputs: tuple[str, ...]  # with those that its branches read
    outputs: tuple[str, ...]


@frozen
class Outline:
    """The inputs, outputs and nodes of a file's main graph."""

    inputs: list[Declaration]
    outputs: list[Declaration]
    nodes: list[Entry]  # in the file's order
    weight_types: set[str]
    metadata: dict[str, str]


def read_outline(source: Source) -> Outline:
    """Describe a file without translating any of its nodes."""
    model = parse(source).model
    graph = model.graph
    given = {name for name, _ in initializers_of(graph)}
    return Outline(
        [_declaration(value) for value in graph.input if value.name not in given],
        [_declaration(value) for value in graph.output],
        [Entry(origin_of(node), tuple(_read_by(node)), tuple(filter(None, node.output))) for node in graph.node],
        {_type_name(tensor.data_type) for tensor in graph.initializer},
        metadata_of(model),
    )


def with_outputs(source: Source, names: Sequence[str]) -> tuple[bytes, str | None]:
    """Return the file with these tensors as its outputs, and the folder that its external data is in."""
    file = parse(source)
    model = whole_model(file)
    del model.graph.output[:]
    for name in names:
        model.graph.output.add(name=name)
    return model.SerializeToString(), file.folder


def overridable_initializers(file: OnnxFile) -> list[Declaration]:
    """List the initializers that are inputs too. In the oldest files all had to be, so there it means nothing."""
    if file.model.ir_version < FIRST_IR_WITH_OVERRIDES:
        return []
    given = {name for name, _ in initializers_of(file.model.graph)}
    return [_declaration(value) for value in file.model.graph.input if value.name in given]


def without_initializers(file: OnnxFile, names: Collection[str]) -> OnnxFile:
    """Return a file in which these overridable initializers are only inputs."""
    model = copy.deepcopy(file.model)
    dense, sparse = model.graph.initializer, model.graph.sparse_initializer
    for position in reversed(range(len(dense))):
        if dense[position].name in names:
            del dense[position]
    for position in reversed(range(len(sparse))):
        if sparse[position].values.name in names:
            del sparse[position]
    return file._replace(model=model)


def _read_by(node: Message) -> Iterator[str]:
    """Yield the names that a node reads, and all that are read inside its branches."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        yield from (value.name for value in attribute.g.output)
        for inner in attribute.g.node:
            yield from _read_by(inner)


def _declaration(value: Message) -> Declaration:
    kind = (value.type.WhichOneof("value") or "tensor").removesuffix("_type")
    element = _type_name(value.type.tensor_type.elem_type) if kind == "tensor" else kind
    return Declaration(text_of(value.name), element, declared_shape(value))


def _type_name(number: int) -> str:
    types = messages().TensorProto.DataType
    name = types.Name(number).lower() if number in types.values() else f"type {number}"
    return {"float": "float32", "double": "float64"}.get(name, name)
