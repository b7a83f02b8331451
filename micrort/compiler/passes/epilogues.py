"""Folds what follows a convolution or matrix product into it.

A scale or shift by channel, which is all that BatchNormalization is by now, goes into the weights and bias if
nothing stands between. Activations, residuals and later scales go into the epilogue.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from micrort.compiler.analysis.channels import per_channel
from micrort.compiler.analysis.discontinuities import Discontinuities, is_power_of_two, rounds_anyway
from micrort.ir.dim import is_fixed, is_symbolic, surely_same
from micrort.ir.dtypes import FLOAT32, Array
from micrort.ir.graph import ABSENT, Value, constant
from micrort.ir.op import apply_like
from micrort.ir.rewrite import Rewriter
from micrort.ops.lowering.steps import Activation
from micrort.ops.lowering.views import without_repeats
from micrort.ops.math.elementwise import Binary, Unary, function_of
from micrort.ops.nn.linear import ConvOrGemm

SMALLEST_NORMAL = 2.0**-126  # of float32
MIN_DIVISOR = 1e-30  # whose reciprocal float32 holds with room to spare


def fuse_epilogues(rewriter: Rewriter) -> None:
    discontinuities = Discontinuities(rewriter)
    for y in rewriter.values(Unary, Binary):
        for position in reversed(range(len(y.inputs))):
            sums, other = y.inputs[position], y.inputs[position - 1]
            if not isinstance(sums.op, ConvOrGemm) or y.dtype != FLOAT32 or rewriter.uses(sums) != 1:
                continue
            if function_of(y) in ("div", "mul") and discontinuities.follow(y) and _rounds_differently(y, sums, other):
                continue
            if fused := _fused(y, sums, other, position):
                rewriter.replace(y, fused, absorbing=[sums])
                break


def _rounds_differently(y: Value, sums: Value, other: Value) -> bool:
    """Tell whether folding a product or quotient would take a reciprocal, or scale weights whose sums are exact."""
    if other.data is None or (function_of(y) == "mul" and rounds_anyway(sums)):
        return False
    return not all(map(is_power_of_two, other.data.flat))


def _fused(y: Value, sums: Value, other: Value, position: int) -> Value | None:
    """Return `y` as one operator, if it can be. `sums` is its input at `position`, and `other` its other one."""
    op, function = sums.op, function_of(y)
    _, w, _, residual = sums.inputs
    assert isinstance(op, ConvOrGemm) and function
    epilogue = op.epilogue
    if epilogue.residual_last or _is_denormal_guard(other):
        return None
    if isinstance(y.op, Unary):
        return _with_epilogue(sums, activation=y.op.activation) if epilogue.is_linear else None
    channels, later_axes = op.channels(w) if is_fixed(op.unpacked or w.known_shape) else (None, 0)
    if is_symbolic(channels):  # as in attention, where no table can have a number for each
        numbers = per_channel(other, sums, 1, later_axes)
        if numbers is not None and epilogue.is_linear and (affine := _scale_and_shift(function, numbers, position)):
            scale, shift = affine
            return _with_epilogue(sums, activation=Activation("affine", scale.item(), shift.item()))
    elif channels is not None and (numbers := per_channel(other, sums, channels, later_axes)) is not None:
        if function == "prelu" and position == 0 and epilogue.is_linear:
            return _with_epilogue(sums, activation=Activation("prelu"), slope=numbers)
        affine = _scale_and_shift(function, numbers, position)
        return _rescaled(sums, op, *affine) if affine else None
    if function == "add" and not residual and surely_same(sums.known_shape, other.known_shape):
        return _with_epilogue(sums, residual=other, residual_last=not epilogue.is_linear)
    return None


def _with_epilogue(sums: Value, residual: Value = ABSENT, **changes: Any) -> Value:
    """Return a convolution or matrix product anew, with these changes to its epilogue and perhaps a residual."""
    op = sums.op
    assert isinstance(op, ConvOrGemm)
    x, w, bias, own_residual = sums.inputs
    changed = replace(op, epilogue=replace(op.epilogue, **changes))
    return apply_like(sums, changed, x, w, bias, residual or own_residual)


def _is_denormal_guard(value: Value) -> bool:
    """Tell whether a constant holds nothing but denormals and zeros, which a convolution would take for zeros."""
    if value.data is None or value.dtype != FLOAT32 or not value.size or abs(value.data.item(0)) >= SMALLEST_NORMAL:
        return False
    return bool(0 < np.abs(without_repeats(value.data)).max() < SMALLEST_NORMAL)


def _scale_and_shift(function: str, numbers: Array, position: int) -> tuple[Array, Array] | None:
    if function == "div" and position == 0 and (np.abs(numbers) > MIN_DIVISOR).all():
        function, numbers = "mul", 1 / numbers
    if not np.isfinite(numbers).all():
        return None
    ones = np.ones_like(numbers)
    if function == "sub":
        return (-ones, numbers) if position else (ones, -numbers)
    if function == "mul":
        return numbers, np.full_like(numbers, -0.0)  # which keeps the sign of a zero
    return (ones, numbers) if function == "add" else None


def _rescaled(sums: Value, op: ConvOrGemm, scale: Array, shift: Array) -> Value | None:
    (x, w, bias, residual), epilogue = sums.inputs, op.epilogue
    only_shifts = (scale == 1).all()
    weights_can_scale = op.is_plain and w.data is not None and not residual
    try:
        with np.errstate(over="raise", invalid="raise"):
            if epilogue.is_linear and bias.data is not None and (only_shifts or weights_can_scale):
                w = w if only_shifts else constant(op.scaled(w.array, scale))
                bias = constant(bias.data * scale + shift if bias else np.array(shift))
                return apply_like(sums, op, x, w, bias, residual)
            if epilogue.scale is not None:
                scale, shift = epilogue.scale * scale, epilogue.shift * scale + shift
    except FloatingPointError:  # The constants overflow together, though the model's results may not.
        return None
    return _with_epilogue(sums, scale=scale, shift=shift)
