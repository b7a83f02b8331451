"""Small questions about a node, for the passes that recognise what exporters spell out."""

from __future__ import annotations

import math
from collections import Counter
from typing import NamedTuple

from micrort.dtypes import FLOAT32
from micrort.graph import Node
from micrort.ops.elementwise import Elementwise, is_scalar_for


def function_of(node: Node) -> str | None:
    return node.op.function if isinstance(node.op, Elementwise) and node.dtype == FLOAT32 else None


def with_number(node: Node, function: str) -> tuple[Node, float] | None:
    """(x, c) if the node is function(x, c) for a finite number c, either way round where that is the same."""
    if function_of(node) != function:
        return None
    for x, number in [node.inputs, node.inputs[::-1]][: 2 if function in ("add", "mul") else 1]:
        if is_scalar_for(number, x) and math.isfinite(number.item()):
            return x, float(number.item())
    return None


def near(a: float, b: float) -> bool:
    """Equal, as far as a constant written out in an exporter's source can be."""
    return math.isclose(a, b, rel_tol=2e-7)


def _is_moderate(coefficient: float) -> bool:
    """Whether float32 holds it and its inverse."""
    return 1e-30 < abs(coefficient) < 1e30


class Product(NamedTuple):
    coefficient: float
    factors: list[Node]
    parts: list[Node]  # the multiplications that it was read from


def product_of(root: Node, uses: Counter[Node]) -> Product:
    """Multiplications flattened, a few deep, as far as nothing else needs their results."""
    coefficient, factors, stack = 1.0, [], [root]
    parts: list[Node] = []
    while stack:
        node = stack.pop()
        inner = len(parts) < 4 and (node is root or uses[node] == 1)
        if inner and (scaled := with_number(node, "mul")) and _is_moderate(coefficient * scaled[1]):
            coefficient *= scaled[1]
            stack.append(scaled[0])
        elif inner and (divided := with_number(node, "div")) and _is_moderate(divided[1] / coefficient):
            coefficient /= divided[1]
            stack.append(divided[0])
        elif inner and function_of(node) == "mul":
            stack.extend(node.inputs)
        else:
            factors.append(node)
            continue
        parts.append(node)
    return Product(coefficient, factors, parts)
