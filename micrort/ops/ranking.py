"""The greatest and least along an axis, and where they are."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from micrort.dtypes import INT64, Array, DType, widened
from micrort.graph import ABSENT, Node, constant
from micrort.lowering.builder import Builder
from micrort.lowering.lines import emit_lines
from micrort.ops.base import Op, apply, compose
from micrort.ops.indexing import gather_elements
from micrort.ops.reading import Call, reads
from micrort.ops.reshaping import squeeze
from micrort.shapes import Shape, ShapeError, axis_of, is_free, with_size


@dataclass(frozen=True)
class Rank(Op):
    """The positions of the best `count`, in order. NaN is greatest."""

    axis: int
    count: int
    function: str
    last_wins: bool = False

    def dtype(self, *inputs: Node) -> DType:
        return INT64

    def shape(self, x: Node) -> Shape:
        size = x.shape[self.axis]
        if self.count < 0 or (not is_free(size) and self.count > size):
            raise ShapeError(f"{self.count} cannot be picked from {size} elements")
        return with_size(x.shape, self.axis, self.count)

    def compute(self, x: Array) -> Any:
        lines, greatest = np.moveaxis(widened(x), self.axis, -1), self.function == "max"
        if greatest != self.last_wins:
            order = lines.shape[-1] - 1 - np.argsort(lines[..., ::-1], kind="stable")
        else:
            order = np.argsort(lines, kind="stable")
        return np.moveaxis(order[..., :: -1 if greatest else 1][..., : self.count], -1, self.axis)

    def lower(self, b: Builder, y: Node, x: Node) -> None:
        emit_lines(b, "top_k", [b.output(y), b.view(x)], self.axis, self.function, last_wins=self.last_wins)


@reads("ArgMax", "ArgMin")
def read_arg_extreme(call: Call, x: Node) -> Node:
    """NaN counts as the greatest value."""
    given, keep, last_wins = call.get("axis", 0), call.get("keepdims", True), call.get("select_last_index", False)

    def expand(x: Node) -> Node:
        axis = axis_of(given, x.rank)
        y = apply(Rank(axis, 1, call.operator[3:].lower(), last_wins), x)
        return y if keep else squeeze(y, axis)

    return compose(expand, x, result_type=INT64)


@reads("TopK")
def read_top_k(call: Call, x: Node, k: Node = ABSENT) -> list[Node]:
    """The result is always sorted. NaN counts as the greatest value."""
    call.ignore("sorted")
    axis, function = call.get("axis", -1), "max" if call.get("largest", True) else "min"

    def expand(x: Node, k: Node) -> Node:
        return apply(Rank(axis_of(axis, x.rank), k.integer(), function), x)

    positions = compose(expand, x, k or constant(call.require("k", int)), static=[1], result_type=INT64)
    return [compose(lambda x, positions: gather_elements(x, positions, axis), x, positions), positions]
