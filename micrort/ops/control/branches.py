"""A choice between two values."""

from __future__ import annotations

from dataclasses import dataclass

from micrort.errors import ModelError
from micrort.ir.dim import Shape
from micrort.ir.dtypes import DType
from micrort.ir.graph import Value
from micrort.ir.op import Op


@dataclass(frozen=True)
class Select(Op):
    """One result of an If. Both branches are in the graph, and only the one that is taken is ever planned."""

    is_branch = True
    static_inputs = (0,)

    def dtype(self, *inputs: Value) -> DType:
        branches = inputs[1:]
        return next((value for value in branches if value.known_shape is not None), branches[0]).dtype

    def infer(self, condition: Value, then: Value, otherwise: Value) -> Shape:
        if then.dtype != otherwise.dtype and then.known_shape is not None and otherwise.known_shape is not None:
            raise ModelError(f"its branches give {then.dtype} and {otherwise.dtype}")
        return (then if condition.item() else otherwise).shape

    def simplify(self, condition: Value, then: Value, otherwise: Value) -> Value:
        return then if condition.item() else otherwise
