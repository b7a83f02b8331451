"""Recognises layer normalisation that an exporter has spelled out, as all did before opset 17.

Along the time axis of a convolution's result it is instance normalisation, which leaves that result channels-last.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from micrort.compiler.passes.arithmetic import Number, OperandPattern, function, variable
from micrort.ir.dim import surely_same
from micrort.ir.dtypes import FLOAT32
from micrort.ir.graph import ABSENT, Value, constant
from micrort.ir.op import apply
from micrort.ir.pattern import Absent, Apply, Constant, Match, Unshared, match
from micrort.ir.rewrite import Rewriter
from micrort.ops.math.elementwise import Binary, function_of, mul, sub
from micrort.ops.math.reduce import Reduce
from micrort.ops.nn.normalization import LayerNorm, moments
from micrort.ops.tensor.views import transpose

x, deviation = variable("x"), variable("deviation")

VARIANCE = OperandPattern(
    Apply(Reduce, function("mul", deviation, deviation), Absent(), function="mean", name="variance")
)
GUARDED = VARIANCE + Number("epsilon")
NORMALISED = function("div", deviation, function("sqrt", GUARDED) | function("pow", GUARDED, 0.5))
CENTERED = function("sub", x, Apply(Reduce, x, Absent(), function="mean", name="mean"))

NORM = Unshared(Apply(LayerNorm, x, variable("scale"), Absent(), name="norm"))
SCALED_OR_SHIFTED = function("mul", NORM, Constant("parameter")) | function("add", NORM, Constant("parameter"))


def recognise_layer_norms(rewriter: Rewriter) -> None:
    """Find (x − mean) / sqrt(variance + ε) along one axis, with the scale and bias that follow it."""
    for y in rewriter.values(Binary):
        if function_of(y) == "div":
            if found := match(NORMALISED, y, rewriter):
                _normalise(rewriter, y, found)
        elif any(isinstance(value.op, LayerNorm) for value in y.inputs) and (
            found := match(SCALED_OR_SHIFTED, y, rewriter)
        ):
            _absorb(rewriter, y, found)


def _axes_of(mean: Value) -> tuple[int, ...]:
    assert isinstance(mean.op, Reduce)
    return mean.op.axes


def _normalise(rewriter: Rewriter, y: Value, found: Match) -> None:
    source, axes = found["deviation"], _axes_of(found["variance"])
    if source.known_shape is None:
        return
    op, absorbed = LayerNorm(found.numbers["epsilon"], centered=False), found.parts
    if (centered := match(CENTERED, source, rewriter)) and _axes_of(centered["mean"]) == axes:
        op, source, absorbed = replace(op, centered=True), centered["x"], (source, *absorbed)
    if op.centered and axes == tuple(range(2, source.rank)) and _is_an_image(source):
        mean, inverse_deviation = moments(source, range(2, source.rank), op.epsilon)
        rewriter.replace(y, mul(sub(source, mean), inverse_deviation), absorbing=absorbed)
    elif len(axes) == 1:
        order = [*(axis for axis in range(source.rank) if axis not in axes), *axes]
        norm = apply(op, transpose(source, order), constant(1, FLOAT32), ABSENT)
        rewriter.replace(y, transpose(norm, list(map(order.index, range(source.rank)))), absorbing=absorbed)


def _is_an_image(value: Value) -> bool:
    """Tell whether a value has its axes from a convolution or a pool, and so will lie channels-last."""
    while value.op is not None and value.op.keeps_axes and not value.op.reads_image:
        value = value.inputs[0]
    return value.op is not None and value.op.reads_image


def _absorb(rewriter: Rewriter, y: Value, found: Match) -> None:
    norm, scale, parameter = found["norm"], found["scale"], found["parameter"]
    if norm.op is None or norm.known_shape is None or not surely_same(parameter.shape, norm.shape[-1:]):
        return
    if function_of(y) == "add":
        rewriter.replace(y, apply(norm.op, found["x"], scale, parameter), absorbing=[norm])
    elif scale.data is not None and np.isfinite((product := mul(scale, parameter)).array).all():
        rewriter.replace(y, apply(norm.op, found["x"], product, ABSENT), absorbing=[norm])
