"""Writes a graph as text, a line for each node."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from micrort.ir.dtypes import name_of
from micrort.ir.graph import Graph, Value
from micrort.ir.trace import format_size

MAX_SHOWN = 8  # elements of a constant or of an operator's field


def format_graph(graph: Graph) -> str:
    """Return the graph's text. A value goes by its name in the file, or else by a number."""
    names = {value: f"%{name}" for name, value in graph.inputs.items()}
    lines = [f"input {names[value]}: {_type_of(value)}" for value in graph.inputs.values()]
    for node in graph.nodes:
        outputs = list(filter(None, node.outputs))
        for value in outputs:
            names[value] = f"%{value.name or len(names)}"
        results = ", ".join(f"{names[value]}: {_type_of(value)}" for value in outputs)
        arguments = ", ".join(names.get(value) or _constant(value) for value in node.inputs)
        origins = f"  # {', '.join(origin.operator for origin in node.origins)}" if node.origins else ""
        lines.append(f"{results} = {_field(node.op)}({arguments}){origins}")
    lines += [f"output {name}: {names.get(value) or _constant(value)}" for name, value in graph.outputs.items()]
    return "\n".join(map(_printable, lines))


def _printable(line: str) -> str:
    """Escape the control characters that a name from a file may hold."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in line)


def _type_of(value: Value) -> str:
    sizes = "..." if value.known_shape is None else ",".join(map(format_size, value.known_shape))
    return f"{name_of(value.dtype)}[{sizes}]"


def _constant(value: Value) -> str:
    if not value:
        return "-"
    if value.symbolic is not None:
        return f"[{', '.join(map(format_size, value.symbolic.flat))}]"
    if value.data is None:
        return "?"
    return str(value.data.tolist()) if value.data.size <= MAX_SHOWN else _type_of(value)


def _field(thing: Any) -> str:
    """Show an operator or one of its fields, leaving out what is at its default."""
    if dataclasses.is_dataclass(thing):
        texts = {field: _field(getattr(thing, field.name)) for field in dataclasses.fields(thing) if field.repr}
        shown = [f"{field.name}={text}" for field, text in texts.items() if text != _field(_default_of(field))]
        return type(thing).__name__ + (f"{{{', '.join(shown)}}}" if shown else "")
    if isinstance(thing, np.ndarray):
        return f"{thing.dtype}{list(thing.shape)}"
    if isinstance(thing, dict):
        return _field(list(thing.items()))
    if isinstance(thing, tuple | list):
        items = [*map(_field, thing[:MAX_SHOWN]), *(["…"] if len(thing) > MAX_SHOWN else [])]
        return f"({', '.join(items)})"
    return format_size(thing)


def _default_of(field: dataclasses.Field[Any]) -> Any:
    return field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
