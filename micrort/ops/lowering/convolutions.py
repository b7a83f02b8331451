"""Emits the step under every convolution and matrix product."""

from __future__ import annotations

import math
from dataclasses import field, replace

import numpy as np

from micrort.host.tuples import NamedTuple
from micrort.ir.dim import is_one, is_same
from micrort.ir.dtypes import FLOAT32, UINT8, Array, name_of
from micrort.ir.frozen import frozen_by_identity
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.images import tidy
from micrort.ops.lowering.steps import Activation, ConvStep, DepthwiseStep, MatMulStep, Requantization, ResolvedWindow
from micrort.ops.lowering.views import View

WINOGRAD_SIDES = {"winograd2": 2, "winograd4": 4, "winograd_taps": 4}  # of a tile, by the layout of the weights
NARROW_TITLES = {"bytes": "8-bit weights", "nibbles": "4-bit weights"}


@frozen_by_identity
class Epilogue:
    """What follows the sums: activation(sums + residual) · scale + shift, or with the residual added last."""

    activation: Activation = field(default_factory=Activation)
    slope: Array | None = None  # of a PReLU, by channel, as are the scale and the shift
    scale: Array | None = None
    shift: Array | None = None
    residual_last: bool = False
    # An integer convolution has these in place of all the above. Without multipliers, it gives its sums.
    requantization: Requantization = field(default_factory=Requantization)
    multipliers: Array | None = None

    @property
    def is_linear(self) -> bool:
        """Whether it has no activation and no scale of its own."""
        return self.activation.function == "identity" and self.scale is None

    def tiled(self, times: int) -> Epilogue:
        """Return the epilogue for so many copies of the channels, one after another."""
        rows = (self.slope, self.scale, self.shift)
        slope, scale, shift = (None if row is None else np.tile(row, times) for row in rows)
        return replace(self, slope=slope, scale=scale, shift=shift)


class ConvOperands(NamedTuple):
    y: View  # NHWC, as are x and the residual
    x: View
    weights: View  # packed in a row, or a matrix: one for all samples, or one for each
    bias: View | None
    residual: View | None


def emit_convolution(
    b: Builder,
    operands: ConvOperands,
    window: ResolvedWindow | None,
    groups: int,
    layout: str,
    epilogue: Epilogue,
    block: int = 0,
    arithmetic: str = "float32",
    may_skip_zeros: bool = False,
) -> None:
    """Emit a convolution of NHWC images, as the kind of step that reads weights in this layout.

    Without a window it is a matrix product, whose rows are the pixels.
    """
    is_product, window = window is None, window or ResolvedWindow()
    y, x, weights, bias, residual = operands
    is_depthwise = layout == "depthwise"
    is_column = all(map(is_one, (y.shape[2], x.shape[2], window.size[1]))) and is_same(window.before[1], 0)
    if is_depthwise and is_column:  # That kernel slides along rows.
        y, x, residual = _as_row(y), _as_row(x), residual and _as_row(residual)
        window = window.transposed()
    method = _method(layout, x, weights)
    words = (method, epilogue.activation.title) if is_product else ("{}x{}".format(*window.size), method)
    step_type = MatMulStep if is_product else DepthwiseStep if is_depthwise else ConvStep
    step = step_type(
        y=y,
        x=x,
        weights=weights.expand((y.shape[0], *weights.shape[1:])),
        bias=bias,
        residual=residual,
        channel_parameters=_channel_parameters(b, epilogue, y.shape[3]),
        window=window,
        groups=groups,
        layout="panels" if is_depthwise else layout,
        activation=epilogue.activation,
        rescale=epilogue.scale is not None,
        residual_last=epilogue.residual_last,
        requantization=epilogue.requantization,
        macs=y.size * math.prod(window.size) * (x.shape[3] // groups),
        band=window.band(WINOGRAD_SIDES.get(layout, 1)),
        block=block,
        arithmetic="float32" if is_depthwise else arithmetic,
        may_skip_zeros=may_skip_zeros,
        method=" ".join(filter(None, words)),
    )
    b.emit(step)


def _as_row(column: View) -> View:
    return tidy(column.transpose((0, 2, 1, 3)))


def _method(layout: str, x: View, weights: View) -> str:
    """Return what profiles say of a step's arithmetic, which is nothing for the usual."""
    if x.dtype == UINT8:
        return "int8"
    if layout in NARROW_TITLES:
        return NARROW_TITLES[layout]
    method = "" if layout in ("panels", "depthwise", "strided") else layout
    return method if weights.dtype == FLOAT32 else f"{method} {name_of(weights.dtype)}".lstrip()


def _channel_parameters(b: Builder, epilogue: Epilogue, channels: int) -> View | None:
    """Put the epilogue's numbers for each channel in the plan's tables, if it has any."""
    if epilogue.multipliers is not None:
        return b.constant(epilogue.multipliers)
    rows = (epilogue.slope, epilogue.scale, epilogue.shift)
    if all(row is None for row in rows):
        return None
    table = np.zeros((len(rows), channels), np.float32)
    for target, row in zip(table, rows):
        target[:] = 0 if row is None else row
    return b.constant(table)
