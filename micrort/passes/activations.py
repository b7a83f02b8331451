"""Recognises activations that an exporter has spelled out. All are x times a gate, which is a function of x."""

from __future__ import annotations

import math
from collections import Counter
from typing import NamedTuple

from micrort.dtypes import FLOAT32
from micrort.graph import Graph, Node, constant
from micrort.ops.base import apply
from micrort.ops.elementwise import Elementwise
from micrort.passes.discontinuities import before_discontinuities, is_power_of_two
from micrort.passes.patterns import function_of, near, product_of, with_number

HIGHEST_GATE = 2**20  # a clip to more stands for no bound, and the inverse of the largest float is flushed to zero


class Gate(NamedTuple):
    """x · gate = gain · activation(x)"""

    x: Node
    activation: Elementwise
    gain: float = 1.0


def recognise_activations(graph: Graph) -> None:
    """SiLU, hard-swish, hard-sigmoid, Mish and both GELUs. From the end, so that a whole product is seen first."""
    uses, sensitive = graph.uses(), before_discontinuities(graph)
    for node in reversed(graph.nodes):
        if function_of(node) not in ("mul", "div"):
            continue
        coefficient, factors, parts = product_of(node, uses)
        for factor in factors if len(factors) <= 2 else ():
            if uses[factor] != 1 or not (gate := _gate_of(factor, uses)):
                continue
            if node in sensitive and _takes_a_reciprocal(factor, parts):
                continue
            activation, gain = gate.activation, gate.gain * coefficient
            if len(factors) == 1 and activation.function == "hard_swish" and near(gain, 1):
                activation = Elementwise("hard_sigmoid", activation.alpha, activation.beta)
            elif gate.x not in factors:
                continue
            if near(gain, 1):
                node.become(activation, gate.x, absorbing=[factor, *parts])
            else:
                inner = apply(activation, gate.x)
                inner.origins = factor.origins
                node.become(Elementwise("mul"), inner, constant(gain, FLOAT32), absorbing=parts)
            break
    graph.sort()


def _takes_a_reciprocal(gate: Node, parts: list[Node]) -> bool:
    """Tell whether the activation would round the reciprocal of a divisor, or of its gate's upper bound."""
    divisors = [divided[1] for part in parts if (divided := with_number(part, "div"))]
    if isinstance(gate.op, Elementwise) and gate.op.function == "clip":
        divisors.append(gate.op.beta)
    return not all(map(is_power_of_two, divisors))


def _gate_of(node: Node, uses: Counter[Node]) -> Gate | None:
    op, function = node.op, function_of(node)
    if not (isinstance(op, Elementwise) and function):
        return None
    argument = node.inputs[0]
    if function == "sigmoid":
        x, slope = _scaled(argument, uses)
        return Gate(x, Elementwise("swish", slope))
    if function == "hard_sigmoid":
        return Gate(argument, Elementwise("hard_swish", op.alpha, op.beta))
    if function == "clip" and op.alpha == 0 < op.beta < HIGHEST_GATE and (shifted := with_number(argument, "add")):
        return Gate(shifted[0], Elementwise("hard_swish", 1 / op.beta, shifted[1] / op.beta), op.beta)
    if function == "tanh" and function_of(argument) == "softplus":
        return Gate(argument.inputs[0], Elementwise("mish"))
    if (shifted := with_number(node, "add")) and shifted[1] == 1 and function_of(shifted[0]) in ("erf", "tanh"):
        x, slope = _scaled(shifted[0].inputs[0], uses)
        if function_of(shifted[0]) == "erf":
            return Gate(x, Elementwise("gelu"), 2) if near(slope, math.sqrt(0.5)) else None
        if near(slope, math.sqrt(2 / math.pi)) and (base := _base_of_cubic(x, uses)):
            return Gate(base, Elementwise("gelu_tanh"), 2)
    return None


def _scaled(node: Node, uses: Counter[Node]) -> tuple[Node, float]:
    if uses[node] == 1 and len((product := product_of(node, uses)).factors) == 1:
        return product.factors[0], product.coefficient
    return node, 1.0


def _base_of_cubic(node: Node, uses: Counter[Node]) -> Node | None:
    """x, if the node is x + 0.044715 x³."""
    for x, cube in (node.inputs, node.inputs[::-1]) if function_of(node) == "add" else ():
        coefficient, factors, _ = product_of(cube, uses)
        if factors == [x] * 3 and near(coefficient, 0.044715):
            return x
    return None
