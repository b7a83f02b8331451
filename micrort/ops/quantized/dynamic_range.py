"""Dynamic quantization, whose scale and zero point come from the range of the tensor in each run."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import field

import numpy as np

from micrort.engine import PANEL, QUAD
from micrort.host.staging import staged_zeros
from micrort.ir.dim import Shape, ShapeError, agree, ceil_div, round_up
from micrort.ir.dtypes import FLOAT32, INT8, INT32, UINT8, Array, DType
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value
from micrort.ir.op import Composite, Op, apply
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.steps import Activation, DynamicMatMulStep, RangeStep
from micrort.ops.math.elementwise import binary, cast, div, sub, unary, where
from micrort.ops.math.reduce import reduce_over
from micrort.ops.placeholder import Placeholder
from micrort.ops.quantized.bytewise import MAX_UINT8
from micrort.ops.quantized.conversion import QuantizeLinear, saturated

RANGE_PARTS = 16  # so that threads can share the search
MAX_SMALL_PAIR = 128  # two weights that add up to no more cannot saturate x86's quick product
BIAS_ROW, SCALES_ROW, SUMS_ROW, ZEROS_ROW = range(4)  # of a product's numbers by channel


@frozen
class DynamicQuantize(Composite):
    """Gives uint8 values that span its input and zero, with their scale and their zero point."""

    def dtypes(self, *inputs: Value) -> Sequence[DType]:
        return UINT8, FLOAT32, UINT8

    def decompose(self, x: Value) -> Sequence[Value]:
        x = cast(x, FLOAT32)
        ranges = apply(Ranges(), x)
        scale = apply(DynamicScale(), ranges)
        zero = apply(DynamicZero(), ranges, scale)
        return apply(DynamicValues(), x, scale, zero), scale, zero


@frozen
class Ranges(Op):
    """Gives pairs of bounds, which together span its input and zero. How they share that out is left open."""

    def infer(self, x: Value) -> Shape:
        return RANGE_PARTS, 2

    def compute(self, x: Array) -> Array:
        return np.broadcast_to([x.min(initial=0), x.max(initial=0)], (RANGE_PARTS, 2))

    def lower(self, b: Builder, y: Value, x: Value) -> None:
        source = b.view(x)
        in_memory = source.transpose(source.order)
        flat = in_memory.reshape((source.size,)) or b.reshaped(source, (source.size,))
        b.emit(RangeStep(y=b.output(y), x=b.dense_along(flat, 0)))


@frozen
class DynamicScale(Placeholder):
    """The scale at which uint8 values span the ranges."""

    def infer(self, ranges: Value) -> Shape:
        return ()

    def spelled(self, ranges: Value) -> Value:
        low, high = (reduce_over(function, ranges, (0, 1), keep=False) for function in ("min", "max"))
        return where(binary("less", low, high), div(sub(high, low), MAX_UINT8), 1)


@frozen
class DynamicZero(Placeholder):
    """The zero point at which uint8 values of that scale span the ranges."""

    def dtype(self, *inputs: Value) -> DType:
        return UINT8

    def infer(self, ranges: Value, scale: Value) -> Shape:
        return ()

    def spelled(self, ranges: Value, scale: Value) -> Value:
        return saturated(div(unary("neg", reduce_over("min", ranges, (0, 1), keep=False)), scale), 0)


@frozen
class DynamicValues(Placeholder):
    """A tensor quantized by its own scale and zero point."""

    keeps_axes = True

    def dtype(self, *inputs: Value) -> DType:
        return UINT8

    def infer(self, x: Value, scale: Value, zero: Value) -> Shape:
        return x.shape

    def spelled(self, x: Value, scale: Value, zero: Value) -> Value:
        return apply(QuantizeLinear(), x, scale, zero)


@frozen
class DynamicMatMul(Op):
    """The product of `x`, quantized to its ranges, and packed int8 weights, as float32 and with an epilogue."""

    depth: int
    channels: int
    has_weight_zeros: bool
    has_small_weights: bool
    activation: Activation = field(default_factory=Activation)

    def infer(self, x: Value, ranges: Value, w: Value, by_channel: Value, residual: Value) -> Shape:
        return product_shape(x, self.depth, self.channels)

    def lower(
        self, b: Builder, y: Value, x: Value, ranges: Value, w: Value, by_channel: Value, residual: Value
    ) -> None:
        rows = math.prod(y.shape[:-1])
        source = b.dense_along(b.reshaped(b.view(x), (rows, self.depth)), 1)
        added = b.dense_along(b.reshaped(b.view(residual), (rows, self.channels)), 1) if residual else None
        target = b.output(y)
        result = target.reshape((rows, self.channels))
        if result is None or not result.is_dense_along(1):
            result = b.temporary((rows, self.channels))
        step = DynamicMatMulStep(
            y=result,
            x=source,
            weights=b.view(w),
            by_channel=b.view(by_channel),
            residual=added,
            ranges=b.view(ranges),
            activation=self.activation,
            has_weight_zeros=self.has_weight_zeros,
            has_small_weights=self.has_small_weights,
            method=f"int8 {self.activation.title}".strip(),
            macs=y.size * self.depth,
        )
        b.emit(step)
        if result.buffer is not target.buffer:
            b.copy(target, result.reshaped(y.shape))


def product_shape(x: Value, depth: int, channels: int) -> Shape:
    """Return the shape of the product of `x` and one matrix."""
    if not x.rank:
        raise ShapeError("a scalar has no matrix product")
    agree(x.shape[-1], depth, f"the inner sizes of {x.shape} and {(depth, channels)}")
    return *x.shape[:-1], channels


def pack_dynamic(w: Array, zeros: Array | None) -> tuple[DynamicMatMul, Array, Array]:
    """Return the product for int8 weights [K, N], those in quads, and its numbers by channel, as yet unscaled."""
    depth, channels = w.shape
    padded = np.zeros((round_up(depth, QUAD), round_up(channels, PANEL)), INT8)
    padded[:depth, :channels] = w
    pairs = np.add(padded[0::2], padded[1::2], dtype=np.int16)
    by_channel = np.zeros((ZEROS_ROW + 1, padded.shape[1]), FLOAT32)
    by_channel[SUMS_ROW] = pairs.sum(0, INT32)
    if zeros is not None:
        by_channel[ZEROS_ROW, :channels] = zeros
    packed = staged_zeros((ceil_div(channels, PANEL), ceil_div(depth, QUAD), PANEL, QUAD), INT8)
    for place in range(QUAD):
        packed[..., place] = padded[place::QUAD].reshape(-1, len(packed), PANEL).swapaxes(0, 1)
    is_small = bool(pairs.min() >= -MAX_SMALL_PAIR and pairs.max() <= MAX_SMALL_PAIR)
    return DynamicMatMul(depth, channels, zeros is not None, is_small), packed.reshape(-1), by_channel
