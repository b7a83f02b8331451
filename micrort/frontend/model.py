"""A whole model: its inputs, outputs and metadata."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from micrort.errors import InputError, MicrortError, ModelError, Problem, UnsupportedError, refusal
from micrort.frontend.fields import declared_shape, function_key, initializers_of, metadata_of, opsets_of, text_of
from micrort.frontend.files import Source, parse
from micrort.frontend.protos import Message
from micrort.frontend.reader import Tensor
from micrort.frontend.scopes import Reading, Scope
from micrort.frontend.skimming import tensors_from
from micrort.frontend.tensors import element_type
from micrort.host.staging import staging
from micrort.ir.dim import DeclaredShape, shape_from
from micrort.ir.dtypes import FLOAT32
from micrort.ir.frozen import mutable
from micrort.ir.graph import Graph, Value
from micrort.ir.limits import budget, check_tensor
from micrort.ir.op import failure
from micrort.ir.specialise import raise_failures
from micrort.ops.math.elementwise import cast
from micrort.runtime.info import Header


@mutable
class ImportedModel:
    """A model's graph, with what its file declares beside it."""

    graph: Graph
    shapes: dict[str, DeclaredShape]  # of the inputs and outputs
    listed_outputs: Sequence[str]  # by position, so a name may come twice
    metadata: dict[str, str]
    header: Header


@budget()
def read_model(source: Source, outputs: Sequence[str] | None = None) -> ImportedModel:
    """Read a model, or refuse it with all its problems. With `outputs`, read only what those tensors need."""
    file = parse(source)
    with tensors_from(file.source), staging():
        return _read_model(file.model, file.folder, outputs)


@budget()
def read_inner_tensors(model: Message) -> dict[str, Tensor]:
    """Return each tensor that the outputs need, by name. The model holds all its data, and is known to load."""
    scope, _ = _main_scope(model, None)
    for info in model.graph.output:
        scope.lookup(info.name)
    return scope.tensors


def _main_scope(model: Message, folder: str | None) -> tuple[Scope, dict[str, Value]]:
    """Return the names of the main graph, and its inputs."""
    proto = model.graph
    reading = Reading(folder, {function_key(function, function.name): function for function in model.functions})
    scope = Scope(reading, opsets_of(model))
    _check_names(proto)
    initializers = initializers_of(proto)
    given = {name for name, _ in initializers}
    inputs = {info.name: _input(info, reading) for info in proto.input if info.name not in given}
    scope.tensors.update({name: Tensor.of(value) for name, value in inputs.items()})
    scope.define(proto.node[:], initializers)
    return scope, inputs


def _read_model(model: Message, folder: str | None, outputs: Sequence[str] | None) -> ImportedModel:
    scope, inputs = _main_scope(model, folder)
    proto, reading = model.graph, scope.reading
    for name in outputs or ():
        if not scope.knows(name):
            raise InputError(f'the model has no tensor "{name}"; its outputs are {[v.name for v in proto.output]}')
    names = [info.name for info in proto.output] if outputs is None else outputs
    graph = Graph({}, {name: _output(scope.lookup(name)) for name in names})
    if reading.unsupported:
        raise refusal(reading.unsupported)
    needed = set(inputs.values() if outputs is None else graph.reads())
    graph.inputs = {name: value for name, value in inputs.items() if value in needed}
    raise_failures(graph)
    shapes = {info.name: declared_shape(info) for info in (*proto.output, *proto.input)}
    return ImportedModel(graph, shapes, names, metadata_of(model), _header(model))


def _header(model: Message) -> Header:
    texts = model.producer_name, model.graph.name, model.domain, model.doc_string, model.graph.doc_string
    producer, name, domain, description, graph_description = map(text_of, texts)
    return Header(producer, name, domain, description, graph_description, model.model_version)


def _check_names(graph: Message) -> None:
    for value in (*graph.input, *graph.output):
        if not value.name or not isinstance(value.name, str):
            raise ModelError(f"an input or output is named {value.name!r}; the file may be damaged")
    for name, count in Counter(value.name for value in graph.input).items():
        if count > 1:
            raise ModelError(f'input "{name}" is declared {count} times')


def _input(info: Message, reading: Reading) -> Value:
    """Make the value of a graph's input. One that is unsupported is noted, and becomes a failure."""
    try:
        if (kind := info.type.WhichOneof("value")) not in ("tensor_type", None):
            raise UnsupportedError(f"a {kind.removesuffix('_type')}")
        value = Value(element_type(info.type.tensor_type.elem_type), shape_from(declared_shape(info)), name=info.name)
        check_tensor(value.known_shape or (), value.dtype.itemsize)
    except UnsupportedError as error:
        reading.unsupported.append(Problem(f'input "{info.name}": {error}'))
        return failure(error, FLOAT32)
    except MicrortError as error:
        raise error.within(f'input "{info.name}"') from None
    return value


def _output(tensor: Tensor) -> Value:
    """Return a tensor in the type that the file declares."""
    if not tensor.value:
        raise ModelError("one of the model's outputs is an optional input that was left out")
    return cast(tensor.value, tensor.declared)
