"""Operators on 8-bit tensors, element by element.

Inside the graph those are all uint8: an int8 one is shifted by 128, zero point and all.
"""

from __future__ import annotations

from dataclasses import field
from typing import Any

import numpy as np

from micrort.ir.dim import Shape
from micrort.ir.dtypes import FLOAT32, INT8, INT8_SHIFT, UINT8, Array, DType
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value
from micrort.ir.op import Op, apply
from micrort.ir.quantization import QuantParams
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.expressions import Argument, Expression
from micrort.ops.lowering.steps import Activation, Band, LookupStep
from micrort.ops.lowering.views import order_for
from micrort.ops.math.elementwise import Elementwise
from micrort.ops.nn.pool import Pool
from micrort.ops.tensor.indexing import Gather
from micrort.ops.tensor.movement import Concat, PixelShuffle
from micrort.ops.tensor.pad import Pad
from micrort.ops.tensor.reshaping import Reshaping
from micrort.ops.tensor.views import AxisSlice, Expand, Slice, Transpose

MAX_UINT8 = 255
ALL_BYTES = np.arange(MAX_UINT8 + 1, dtype=UINT8)
SHIFT_TABLE = (ALL_BYTES ^ INT8_SHIFT).tobytes()


@frozen
class Dequantize(Elementwise):
    """Gives the float32 numbers that uint8 values stand for."""

    quant: QuantParams

    def dtype(self, *inputs: Value) -> DType:
        return FLOAT32

    def compute(self, x: Array) -> Any:
        scale, zero_point = self.quant.single()
        return (x.astype(FLOAT32) - np.float32(zero_point)) * np.float32(scale)

    def expression(self, *arguments: Argument) -> Expression:
        return Expression(Activation("dequantize", *self.quant.single()), arguments)


@frozen
class Quantize(Elementwise):
    """Gives the nearest uint8 values, with ties to even. NaN becomes 0."""

    quant: QuantParams

    def dtype(self, *inputs: Value) -> DType:
        return UINT8

    def result_quant(self) -> QuantParams:
        return self.quant

    def compute(self, x: Array) -> Any:
        scale, zero_point = self.quant.single()
        rounded = np.rint(x.astype(FLOAT32) / np.float32(scale)) + zero_point
        return np.fmin(np.fmax(rounded, 0), MAX_UINT8)

    def expression(self, *arguments: Argument) -> Expression:
        return Expression(Activation("quantize", *self.quant.single()), arguments)


@frozen
class Lookup(Op):
    """Any function from bytes to bytes."""

    table: bytes = field(repr=False)
    to: DType = UINT8

    keeps_axes = True

    def dtype(self, *inputs: Value) -> DType:
        return self.to

    def infer(self, x: Value) -> Shape:
        return x.shape

    def simplify(self, x: Value) -> Value | None:
        if isinstance(x.op, Lookup):
            return apply(Lookup(x.op.table.translate(self.table), self.to), *x.inputs)
        return x if x.dtype == self.to and self.table == ALL_BYTES.tobytes() else None

    def compute(self, x: Array) -> Array:
        if self.table == SHIFT_TABLE:  # as for whole weights, and ten times as fast
            return (x.view(UINT8) ^ INT8_SHIFT).view(self.to)
        return np.frombuffer(x.tobytes().translate(self.table), self.to).reshape(x.shape)

    def lower(self, b: Builder, y: Value, x: Value) -> None:
        source, table = b.view(x), b.constant(np.frombuffer(self.table, UINT8)).at(0, 0)
        target = b.output(y, order_for(y.shape, [source]))
        b.emit_walk(LookupStep(y=target, x=source, table=table.expand(y.shape), band=Band()))


def shift_of(dtype: DType) -> int:
    """Return what is added to an integer of this type to make it a uint8."""
    return INT8_SHIFT if dtype == INT8 else 0


def shifted_to(x: Value, dtype: DType) -> Value:
    """Convert between int8 and uint8. The result stands for the same numbers, if the zero point is shifted too."""
    return x if x.dtype == dtype else apply(Lookup(SHIFT_TABLE, dtype), x)


def is_shift(value: Value) -> bool:
    """Tell whether a value is only another converted between int8 and uint8."""
    return isinstance(value.op, Lookup) and value.op.table == SHIFT_TABLE and value.dtype != value.inputs[0].dtype


def selected_inputs(value: Value) -> int:
    """Count the first inputs of which a value only picks elements, as it would of any rising function of them."""
    op = value.op
    if isinstance(op, Concat | Pad):
        return len(value.inputs)
    if isinstance(op, Pool):
        return int(op.function == "max")
    if op is not None and op.picks_nearest:
        return 1
    return int(isinstance(op, Reshaping | Transpose | AxisSlice | Slice | Expand | PixelShuffle | Gather))
