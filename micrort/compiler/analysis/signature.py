"""Describes a graph's inputs and outputs as callers will see them."""

from __future__ import annotations

from collections.abc import Mapping

from micrort.compiler.analysis.axes import layouts
from micrort.ir.dim import DeclaredShape
from micrort.ir.graph import Graph, Value
from micrort.ir.quantization import QuantParams
from micrort.runtime.signature import TensorInfo


def describe_signature(
    graph: Graph, shapes: Mapping[str, DeclaredShape], output_shapes: Mapping[str, DeclaredShape]
) -> tuple[dict[str, TensorInfo], dict[str, TensorInfo]]:
    """Return the inputs and the outputs by name, with these shapes and with the layouts and scales of the graph."""
    found = layouts(graph)

    def info(name: str, value: Value, shape: DeclaredShape, quant: QuantParams | None) -> TensorInfo:
        scale, zero_point = quant.single() if quant else (None, None)
        return TensorInfo(name, shape, value.dtype, scale, zero_point, found[value])

    taken, given = _quants(graph)
    inputs = {name: info(name, value, shapes[name], taken.get(name)) for name, value in graph.inputs.items()}
    outputs = {name: info(name, value, output_shapes[name], given.get(name)) for name, value in graph.outputs.items()}
    return inputs, outputs


def _quants(graph: Graph) -> tuple[dict[str, QuantParams], dict[str, QuantParams]]:
    if not any(value.dtype.kind in "iu" for value in (*graph.inputs.values(), *graph.outputs.values())):
        return {}, {}
    from micrort.compiler.analysis.quantization import input_quants, output_quants

    return input_quants(graph), output_quants(graph)
