"""Finds the types that the engine lacks."""

from __future__ import annotations

from micrort.errors import Problem
from micrort.ir.dtypes import RUNNABLE, name_of
from micrort.ir.graph import Graph, Node, Value


def unsupported(graph: Graph) -> list[Problem]:
    ports = [("input", graph.inputs), ("output", graph.outputs)]
    problems = [
        Problem(f'{side} "{name}": type {value.dtype}')
        for side, values in ports
        for name, value in values.items()
        if _is_odd(value)
    ]
    if any(map(_is_odd, {value.dtype: value for value in graph.reads()}.values())):  # The usual model has none.
        problems += [Problem(f"type {odd.dtype}", node.origin) for node in graph.nodes if (odd := _odd_operand(node))]
    return list(dict.fromkeys(problems))


def _odd_operand(node: Node) -> Value | None:
    """Return a computed value that the node reads or writes, and whose type the engine lacks."""
    values = (*node.outputs, *node.inputs)
    return next((value for value in values if value.data is None and _is_odd(value)), None)


def _is_odd(value: Value) -> bool:
    return name_of(value.dtype) not in RUNNABLE
