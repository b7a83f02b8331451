"""Finds the values whose last bit matters, because a step such as Floor or a comparison follows them.

49 / 49 is 1, but 49 times the reciprocal of 49 is less, so the passes leave the divisions there as they are.
"""

from __future__ import annotations

import math
from functools import cached_property
from weakref import WeakSet

import numpy as np

from micrort.ir.dtypes import is_floating
from micrort.ir.graph import Value
from micrort.ir.rewrite import Rewriter
from micrort.ops.math.elementwise import function_of
from micrort.ops.nn.linear import ConvOrGemm

HANDED = "#"  # begins the name of an output that a block hands on to others
DISCONTINUOUS = ("floor", "ceil", "round", "sign", "mod", "fmod")
COARSE_STEP = 2**-8  # weights that are designed, as a box's or a binomial filter's, are multiples of this
SAMPLED_WEIGHTS = 1024


class Discontinuities:
    """Tells which values come before one. It looks only when it is first asked, since most passes never do."""

    def __init__(self, rewriter: Rewriter) -> None:
        self._rewriter = rewriter

    def follow(self, value: Value) -> bool:
        """Tell whether a value reaches a discontinuous step, other than through a sum that rounds anyway."""
        return value in self._sensitive

    @cached_property
    def _sensitive(self) -> WeakSet[Value]:
        graph = self._rewriter.graph
        found = {value for name, value in graph.outputs.items() if name.startswith(HANDED)}  # Any step may follow.
        for node in reversed(graph.nodes):
            for y in filter(None, node.outputs) if node.op.reads_data else ():
                is_discontinuous = not is_floating(y.dtype) or function_of(y) in DISCONTINUOUS
                if is_discontinuous or (y in found and not rounds_anyway(y)):
                    found.update(node.inputs)
        return WeakSet(found)


def rounds_anyway(value: Value) -> bool:
    """Tell whether the value is a sum of products by weights that are too fine for it to be exact."""
    if not isinstance(value.op, ConvOrGemm) or (weights := value.inputs[1].data) is None:
        return False
    with np.errstate(invalid="ignore"):
        return bool(np.fmod(weights.flat[:SAMPLED_WEIGHTS], COARSE_STEP).any())


def is_power_of_two(number: float) -> bool:
    """Tell whether scaling by the number, or by its reciprocal, is exact."""
    return abs(math.frexp(number)[0]) == 0.5
