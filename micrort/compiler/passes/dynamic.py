"""Makes one step of a dynamically quantized product: its quantization, its sums, their scales, and what follows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from micrort.compiler.analysis.channels import per_channel
from micrort.compiler.analysis.discontinuities import Discontinuities
from micrort.ir.dim import surely_same
from micrort.ir.dtypes import FLOAT32, Array
from micrort.ir.graph import ABSENT, Value, constant
from micrort.ir.op import apply_like
from micrort.ir.rewrite import Rewriter
from micrort.ops.math.elementwise import Binary, Cast, Unary, function_of
from micrort.ops.quantized.dynamic_range import BIAS_ROW, SCALES_ROW, DynamicMatMul, pack_dynamic
from micrort.ops.quantized.integer import DynamicSums
from micrort.ops.quantized.layers import signed_weights

MAX_SCALINGS = 3  # multiplications in which the two scales may reach the sums


def recognise_dynamic_products(rewriter: Rewriter) -> None:
    """Fuse each product with its scales. Until then it looks like a conversion, before which other passes stop."""
    packings: dict[tuple[Value, Value], tuple[DynamicMatMul, Value, Array]] = {}
    for sums in rewriter.values(DynamicSums):
        values, zero, w, w_zero = sums.inputs
        (x, scale, _), ranges = values.inputs, zero.inputs[0]
        if not (scaled := _scaled_sums(rewriter, sums, scale)):
            continue
        path, scales = scaled
        op, packed, by_channel = packings.pop((w, w_zero)) if (w, w_zero) in packings else _packed(w, w_zero)
        if rewriter.uses(w) > 1:
            packings[w, w_zero] = op, packed, by_channel
        by_channel = by_channel.copy()
        by_channel[SCALES_ROW, : op.channels] = scales
        result = apply_like(path[-1], op, x, ranges, packed, constant(by_channel), ABSENT)
        rewriter.replace(path[-1], result, absorbing=path)


def fuse_dynamic_epilogues(rewriter: Rewriter) -> None:
    discontinuities = Discontinuities(rewriter)
    for y in rewriter.values(Unary, Binary):
        for position, product in enumerate(y.inputs):
            if not isinstance(product.op, DynamicMatMul) or rewriter.uses(product) != 1:
                continue
            if function_of(y) == "mul" and discontinuities.follow(y):
                continue
            if fused := _fused(y, product, y.inputs[position - 1]):
                rewriter.replace(y, fused, absorbing=[product])
                break


def _packed(w: Value, w_zero: Value) -> tuple[DynamicMatMul, Value, Array]:
    signed, zeros = signed_weights(w, w_zero, (1, w.shape[1]))
    op, packed, by_channel = pack_dynamic(signed.array, zeros.array if zeros else None)
    return op, constant(packed), by_channel


def _only_reader(rewriter: Rewriter, x: Value) -> Value | None:
    readers = rewriter.consumers(x)
    return readers[0].outputs[0] if rewriter.uses(x) == len(readers) == 1 else None


def _scaled_sums(rewriter: Rewriter, sums: Value, scale: Value) -> tuple[list[Value], Array] | None:
    """Follow the sums until they are floats times the input's scale. Return that way, and its factors by channel."""
    channels = sums.inputs[2].shape[1]
    if not (floats := _only_reader(rewriter, sums)) or floats.op != Cast(FLOAT32):
        return None
    path, scales = [sums, floats], np.ones(channels, FLOAT32)
    while len(path) < 2 + MAX_SCALINGS and (y := _only_reader(rewriter, path[-1])) and function_of(y) == "mul":
        other = y.inputs[1] if y.inputs[0] is path[-1] else y.inputs[0]
        factors = list(other.inputs) if function_of(other) == "mul" else [other]
        path.append(y)
        if is_last := scale in factors:
            factors.remove(scale)
        for factor in factors:
            if (numbers := per_channel(factor, sums, channels, 0)) is None:
                return None
            scales = scales * numbers
        if is_last:
            return path, scales
    return None


def _fused(y: Value, product: Value, other: Value) -> Value | None:
    """Return `y` as one operator, if it is the product's activation, or it times or plus that other input."""
    op, (x, ranges, w, by_channel, residual), function = product.op, product.inputs, function_of(y)
    assert isinstance(op, DynamicMatMul)
    if op.activation.function != "identity" or function is None:
        return None
    if isinstance(y.op, Unary):
        return apply_like(y, replace(op, activation=y.op.activation), *product.inputs)
    numbers = per_channel(other, product, op.channels, 0)
    if numbers is not None and function in ("add", "mul") and not residual:
        rows = by_channel.array.copy()
        if function == "add":
            rows[BIAS_ROW, : op.channels] += numbers
        else:
            rows[[BIAS_ROW, SCALES_ROW], : op.channels] *= numbers
        return apply_like(y, op, x, ranges, w, constant(rows), residual) if np.isfinite(rows).all() else None
    if function == "add" and not residual and surely_same(product.known_shape, other.known_shape):
        return apply_like(y, op, x, ranges, w, by_channel, other)
    return None
