"""Finds what the codes in a model's 8-bit inputs and outputs stand for."""

from __future__ import annotations

from collections import defaultdict

from micrort.dtypes import INT8
from micrort.graph import Graph, Node
from micrort.ops.codes import Dequantize, Quantize, is_codes, is_shift
from micrort.passes.integers import moved_inputs

Codings = dict[str, tuple[float, int]]  # scale and zero point, by name


def input_codings(graph: Graph) -> Codings:
    """Of those that are dequantized, and always alike."""
    origins = {node: name for name, node in graph.inputs.items() if is_codes(node.dtype)}
    found: dict[str, set[Dequantize]] = defaultdict(set)
    for node in graph.nodes if origins else ():
        if node.inputs and (name := origins.get(node.inputs[0])) is not None:
            if isinstance(node.op, Dequantize):
                found[name].add(node.op)
            elif _keeps_meaning(node):
                origins[node] = name
    return {name: _coding(ops.pop(), graph.inputs[name]) for name, ops in found.items() if len(ops) == 1}


def output_codings(graph: Graph) -> Codings:
    codings = {}
    for name, output in graph.outputs.items():
        node = output
        while is_codes(node.dtype) and _keeps_meaning(node):
            node = node.inputs[0]
        if isinstance(node.op, Quantize):
            codings[name] = _coding(node.op, output)
    return codings


def _keeps_meaning(node: Node) -> bool:
    return node.op is not None and (is_shift(node) or moved_inputs(node.op, node.inputs) == 1)


def _coding(op: Quantize | Dequantize, port: Node) -> tuple[float, int]:
    return op.scale, op.zero - 128 * (port.dtype == INT8)
