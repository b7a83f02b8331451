"""Finds what the engine cannot run: types that it lacks, and shapes that come from bulk data."""

from __future__ import annotations

from micrort.compiler.analysis.dependence import find_shape_inputs, unplannable
from micrort.errors import Problem
from micrort.ir.dim import is_fixed
from micrort.ir.dtypes import RUNNABLE, name_of
from micrort.ir.graph import Graph, Node, Value
from micrort.ir.limits import MAX_SHAPE_INPUT_SIZE


def unsupported(graph: Graph) -> list[Problem]:
    shape_inputs, late = find_shape_inputs(graph), unplannable(graph)
    problems = [
        Problem(f'a shape or branch depends on the data in input "{name}"', user.origin)
        for name, user in shape_inputs.items()
        if _is_bulk(graph.inputs[name])
    ]
    fed = {name: value for name, value in graph.inputs.items() if name not in shape_inputs}
    problems += [Problem(f'input "{name}": type {value.dtype}') for name, value in fed.items() if _is_odd(value)]

    if not any(map(_is_odd, {value.dtype: value for value in graph.reads()}.values())):
        return problems  # so that the usual model needs no more than this one look

    computed = set(fed.values())  # at run time, by the engine
    for node in graph.nodes:
        if node.op.reads_data and node not in late and not computed.isdisjoint(node.inputs):
            computed.update(filter(None, node.outputs))
            if odd := _odd_operand(node):
                problems.append(Problem(f"type {odd.dtype}", node.origin))
    problems += [
        Problem(f'output "{name}": type {value.dtype}')
        for name, value in graph.outputs.items()
        if value not in computed and value.producer not in late and _is_odd(value)
    ]
    return list(dict.fromkeys(problems))


def lacks_a_kernel(node: Node) -> bool:
    return _odd_operand(node) is not None


def _odd_operand(node: Node) -> Value | None:
    """Return a value that the node's step would read or write, and whose type the engine lacks."""
    inputs = [value for position, value in enumerate(node.inputs) if position not in node.op.static_inputs]
    return next((value for value in (*node.outputs, *inputs) if value and _is_odd(value)), None)


def _is_odd(value: Value) -> bool:
    return name_of(value.dtype) not in RUNNABLE


def _is_bulk(value: Value) -> bool:
    if is_fixed(value.known_shape):
        return value.size > MAX_SHAPE_INPUT_SIZE
    return len(value.known_shape or ()) > 1
