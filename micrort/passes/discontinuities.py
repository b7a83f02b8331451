"""Finds the tensors whose last bit matters, because a step such as Floor or a comparison follows them.

49 / 49 is 1, but 49 times the reciprocal of 49 is less, so the passes leave the divisions there as they are.
"""

from __future__ import annotations

import math

import numpy as np

from micrort.dtypes import is_floating
from micrort.graph import Graph, Node
from micrort.ops.filter import Filter
from micrort.passes.dependence import HANDED
from micrort.passes.patterns import function_of

DISCONTINUOUS = ("floor", "ceil", "round", "sign", "mod", "fmod")
COARSE_STEP = 2**-8  # weights that are designed, as a box's or a binomial filter's, are multiples of this
SAMPLED_WEIGHTS = 1024


def before_discontinuities(graph: Graph) -> set[Node]:
    """Return the nodes that reach a discontinuous step, other than through a sum that rounds anyway."""
    found = {node for name, node in graph.outputs.items() if name.startswith(HANDED)}  # Any step may follow these.
    for node in reversed(graph.nodes):
        if node.op is None or not node.op.reads_data:
            continue
        is_discontinuous = not is_floating(node.dtype) or function_of(node) in DISCONTINUOUS
        if is_discontinuous or (node in found and not rounds_anyway(node)):
            found.update(node.inputs)
    return found


def rounds_anyway(node: Node) -> bool:
    """Tell whether the node is a sum of products by weights that are too fine for it to be exact."""
    if not isinstance(node.op, Filter) or (weights := node.inputs[1].data) is None:
        return False
    with np.errstate(invalid="ignore"):
        return bool(np.fmod(weights.flat[:SAMPLED_WEIGHTS], COARSE_STEP).any())


def is_power_of_two(number: float) -> bool:
    """Tell whether scaling by the number, or by its reciprocal, is exact."""
    return abs(math.frexp(number)[0]) == 0.5
