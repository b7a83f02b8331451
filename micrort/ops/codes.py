"""Tensors of 8-bit codes. Inside the graph they are all uint8: an int8 one is shifted by 128, zero point and all."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from micrort.dtypes import FLOAT32, INT8, INT32, UINT8, Array, DType
from micrort.graph import Node
from micrort.limits import count_folded
from micrort.lowering.builder import Builder
from micrort.lowering.steps import Band
from micrort.lowering.terms import Term, order_for
from micrort.lowering.views import View
from micrort.ops.base import Op, apply
from micrort.ops.elementwise import Mapping
from micrort.shapes import Shape

ALL_CODES = np.arange(256, dtype=UINT8)
SHIFTED = (ALL_CODES ^ 128).tobytes()


@dataclass(frozen=True)
class Dequantize(Mapping):
    scale: float
    zero: int

    def dtype(self, *inputs: Node) -> DType:
        return FLOAT32

    def compute(self, x: Array) -> Array:
        return (x.astype(FLOAT32) - np.float32(self.zero)) * np.float32(self.scale)

    def term(self, *arguments: Term | View | float) -> Term:
        return Term("dequantize", arguments, self.scale, self.zero)


@dataclass(frozen=True)
class Quantize(Mapping):
    scale: float
    zero: int

    def dtype(self, *inputs: Node) -> DType:
        return UINT8

    def compute(self, x: Array) -> Array:
        codes: Array = np.fmin(np.fmax(np.rint(x.astype(FLOAT32) / np.float32(self.scale)) + self.zero, 0), 255)
        return codes

    def term(self, *arguments: Term | View | float) -> Term:
        return Term("quantize", arguments, self.scale, self.zero)


@dataclass(frozen=True)
class Lookup(Op):
    """Any function from bytes to bytes."""

    table: bytes = field(repr=False)
    to: DType = UINT8

    keeps_axes = True

    def dtype(self, *inputs: Node) -> DType:
        return self.to

    def shape(self, x: Node) -> Shape:
        return x.shape

    def simplify(self, x: Node) -> Node | None:
        if isinstance(x.op, Lookup):
            return apply(Lookup(x.op.table.translate(self.table), self.to), *x.inputs)
        return x if x.dtype == self.to and self.table == ALL_CODES.tobytes() else None

    def compute(self, x: Array) -> Array:
        return np.frombuffer(x.tobytes().translate(self.table), self.to).reshape(x.shape)

    def lower(self, b: Builder, y: Node, x: Node) -> None:
        source, table = b.view(x), b.constant(np.frombuffer(self.table, UINT8)).at(0, 0)
        operands = [b.output(y, order_for(y.shape, [source])), source, table.expand(y.shape)]
        b.emit_walk("lookup", operands, {}, band=Band())


def shifted_to(x: Node, dtype: DType) -> Node:
    """Codes of either type as the other: the same real numbers, if their zero point is shifted too."""
    return x if x.dtype == dtype else apply(Lookup(SHIFTED, dtype), x)


def is_shift(node: Node) -> bool:
    return isinstance(node.op, Lookup) and node.op.table == SHIFTED and node.dtype != node.inputs[0].dtype


def is_codes(dtype: DType) -> bool:
    return dtype in (INT8, UINT8)


@dataclass(eq=False, repr=False, slots=True, kw_only=True)
class Dequantized(Node):
    """A constant that remembers the integers it came from. The scale and zero point have its rank."""

    codes: Array
    scale: Array
    zero: Array

    @classmethod
    def of(cls, codes: Array, scale: Array, zero: Array) -> Dequantized:
        scale, zero = (np.array(x, ndmin=codes.ndim) for x in (scale, zero.astype(INT32)))
        count_folded(codes.size * FLOAT32.itemsize)
        values = np.asarray((codes - zero if zero.any() else codes).astype(FLOAT32))
        values *= scale
        return cls(FLOAT32, codes.shape, data=values, codes=codes, scale=scale, zero=zero)

    def transposed(self, axes: Sequence[int]) -> Dequantized:
        values, codes, scale, zero = (x.transpose(axes) for x in (self.value, self.codes, self.scale, self.zero))
        return Dequantized(FLOAT32, codes.shape, data=values, codes=codes, scale=scale, zero=zero)
