"""Recognises layer normalisation that an exporter has spelled out, as all did before opset 17."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from micrort.dtypes import FLOAT32
from micrort.graph import ABSENT, Graph, Node, constant
from micrort.ops.base import apply, credit
from micrort.ops.elementwise import mul
from micrort.ops.normalization import LayerNorm
from micrort.ops.reduce import Reduce
from micrort.ops.views import Transpose, transpose
from micrort.passes.patterns import function_of, with_number
from micrort.shapes import surely_same


def recognise_layer_norms(graph: Graph) -> None:
    """(x − mean) / sqrt(variance + ε) along one axis, with the scale and bias that follow it."""
    uses = graph.uses()
    for node in graph.nodes:
        function = function_of(node)
        if function == "div":
            _recognise(node)
        elif function in ("mul", "add"):
            for norm, term in (node.inputs, node.inputs[::-1]):
                if isinstance(norm.op, LayerNorm) and uses[norm] == 1 and _absorb(node, norm, term):
                    break
    graph.sort()


def _mean_of(node: Node) -> tuple[Node, int] | None:
    op = node.op
    if isinstance(op, Reduce) and op.function == "mean" and len(op.axes) == 1 and not node.inputs[1]:
        return node.inputs[0], op.axes[0]
    return None


def _recognise(node: Node) -> None:
    deviation, root = node.inputs
    power = with_number(root, "pow")
    is_root = function_of(root) == "sqrt" or (power is not None and power[1] == 0.5)
    if not (is_root and (shifted := with_number(root.inputs[0], "add"))):
        return
    if not (variance := _mean_of(shifted[0])):
        return
    squares, axis = variance
    if function_of(squares) != "mul" or squares.inputs != (deviation, deviation) or deviation.known_shape is None:
        return
    op, x = LayerNorm(shifted[1], centered=False), deviation
    if function_of(x) == "sub" and _mean_of(x.inputs[1]) == (x.inputs[0], axis):
        op, x = replace(op, centered=True), x.inputs[0]
    absorbed = (deviation, squares, shifted[0], root)
    if axis == x.rank - 1:
        node.become(op, x, constant(1, FLOAT32), ABSENT, absorbing=absorbed)
        return
    order = [*range(axis), *range(axis + 1, x.rank), axis]
    norm = apply(op, transpose(x, order), constant(1, FLOAT32), ABSENT)
    node.become(Transpose(tuple(map(order.index, range(x.rank)))), norm, absorbing=absorbed)
    credit(norm, node.origins)


def _absorb(node: Node, norm: Node, term: Node) -> bool:
    x, scale, bias = norm.inputs
    assert norm.op is not None
    if bias or term.data is None or norm.known_shape is None or not surely_same(term.shape, norm.shape[-1:]):
        return False
    if function_of(node) == "add":
        node.become(norm.op, x, scale, term, absorbing=[norm])
    elif scale.data is not None:
        product = mul(scale, term)
        if np.isfinite(product.value).all():
            node.become(norm.op, x, product, ABSENT, absorbing=[norm])
    return node.op is norm.op
