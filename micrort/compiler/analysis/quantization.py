"""Finds what the integers in a model's 8-bit inputs and outputs stand for."""

from __future__ import annotations

from collections import defaultdict

from micrort.ir.dtypes import is_8_bit
from micrort.ir.graph import Graph, Value
from micrort.ir.quantization import QuantParams
from micrort.ops.quantized.bytewise import Dequantize, is_shift, selected_inputs, shift_of


def input_quants(graph: Graph) -> dict[str, QuantParams]:
    """Return the parameters of the inputs that are dequantized, and always alike."""
    names = {value: name for name, value in graph.inputs.items() if is_8_bit(value.dtype)}
    found: dict[str, set[QuantParams]] = defaultdict(set)
    for node in graph.nodes if names else ():
        if node.inputs and (name := names.get(node.inputs[0])) is not None:
            if isinstance(node.op, Dequantize):
                found[name].add(node.op.quant)
            else:
                names.update({value: name for value in node.outputs if _keeps_meaning(value)})
    return {name: _in_type_of(graph.inputs[name], quants.pop()) for name, quants in found.items() if len(quants) == 1}


def output_quants(graph: Graph) -> dict[str, QuantParams]:
    """Return the parameters of the outputs that are quantized."""
    quants = {}
    for name, output in graph.outputs.items():
        value = output
        while is_8_bit(value.dtype) and _keeps_meaning(value):
            value = value.inputs[0]
        if value.quant:
            quants[name] = _in_type_of(output, value.quant)
    return quants


def _keeps_meaning(value: Value) -> bool:
    return is_shift(value) or selected_inputs(value) == 1


def _in_type_of(value: Value, quant: QuantParams) -> QuantParams:
    return quant.shifted(-shift_of(value.dtype))
