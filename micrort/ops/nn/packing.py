"""Weights as the kernels read them; `engine/core/steps.pxi` gives the layouts.

Packing is an operator like any other: constant weights are packed by folding, and others by steps.
"""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from micrort.engine import MAX_GEMV_OUTPUTS, PANEL, QUAD
from micrort.host.staging import staged_zeros
from micrort.ir.dim import Shape, ceil_div, is_fixed, is_symbolic, round_up
from micrort.ir.dtypes import FLOAT32, INT32, Array, DType
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value, constant
from micrort.ir.limits import count_folded
from micrort.ir.op import Op, apply
from micrort.ir.window import Window
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.convolutions import WINOGRAD_SIDES
from micrort.ops.tensor.pad import pad
from micrort.ops.tensor.reshaping import reshape
from micrort.ops.tensor.views import transpose

MAX_WINOGRAD_WEIGHT = 1e30  # so that its transform cannot overflow
TRANSFORMED_INPUTS = 48  # at a time. For more, NumPy's BLAS wakes its threads, which costs far more than it saves

# What the choice of a layout assumes, in cycles. Plans are portable, so the real CPU has no say.
LANES = 8
MACS_PER_CYCLE = 16
WEIGHT_BYTES_PER_CYCLE = 4  # from main memory
LANE_SUM_CYCLES = 7  # to add up a vector's lanes and store the result
STORE_MACS = 8  # the multiply-adds that cost as much as starting and storing a vector of sums
TRANSFORM_CYCLES = {2: 5.0, 4: 19.0}  # by a tile's side, for one channel, in or out
TAPS_CYCLES = 9  # to transform the 3 × 3 taps from one channel to one other
TAPS_TILES = 30  # that share that cost
CACHED_WEIGHTS = 1 << 20  # fewer transformed weights may well stay in the last cache
ASSUMED_ROW = 4096  # side × channels of a layer whose size is free: networks double the one as they halve the other


@frozen
class Panels(Op):
    """[…, K, N] matrices as […, N / 16, K, 16], with zeros in the spare columns."""

    def infer(self, w: Value) -> Shape:
        *batch, depth, columns = w.shape
        return *batch, ceil_div(columns, PANEL), depth, PANEL

    def compute(self, w: Array) -> Array:
        *batch, depth, columns = w.shape
        whole, rest = divmod(columns, PANEL)
        panels = w[..., : whole * PANEL].reshape(*batch, depth, whole, PANEL).swapaxes(-2, -3)
        if not rest and 0 not in w.strides:
            return panels  # a view, which is copied only once, to its place among the model's weights
        packed = staged_zeros((*batch, ceil_div(columns, PANEL), depth, PANEL), FLOAT32)
        packed[..., :whole, :, :] = panels
        if rest:
            packed[..., whole, :, :rest] = w[..., whole * PANEL :]
        return packed

    def lower(self, b: Builder, y: Value, w: Value) -> None:
        source, last = b.view(w), w.rank - 1
        target = b.temporary(y.shape)
        b.bind(y, target)
        target = target.transpose([*range(last - 1), last, last - 1, last + 1])
        whole, rest = divmod(w.shape[-1], PANEL)
        panels = target.slice(last, 0, whole)
        between_columns = source.strides[last]
        in_panels = source.laid(panels.shape, (*source.strides[:last], PANEL * between_columns, between_columns))
        b.copy(panels, in_panels, "pack")
        partial = target.slice(last, whole, y.shape[-3] - whole)  # There is one such panel, or none.
        b.fill(partial, 0)
        b.copy(target.at(last, whole).slice(last, 0, rest), source.slice(last, whole * PANEL, rest), "pack")


def direct_layout(outputs: int, inputs: int, groups: int, taps: int = 1) -> str:
    """Choose the layout for a direct convolution. `inputs` counts the channels of one group."""
    if inputs == 1 and groups > 1:
        return "depthwise"
    if groups > 1 or outputs > MAX_GEMV_OUTPUTS or inputs < PANEL:
        return "panels"
    gemv_cycles = outputs * (taps * round_up(inputs, LANES) / MACS_PER_CYCLE + LANE_SUM_CYCLES)
    panel_cycles = (taps * inputs + STORE_MACS) * LANES / MACS_PER_CYCLE
    return "gemv" if gemv_cycles < panel_cycles else "panels"


def winograd_layout(outputs: int, inputs: int, window: Window, result_shape: Shape | None, dtype: DType) -> str | None:
    """Choose the form that should beat direct convolution, if one does. Geometry alone decides."""
    if window.kernel != (3, 3) or max(window.strides + window.dilations) > 1 or inputs < PANEL:
        return None
    height = width = ceil_div(ASSUMED_ROW, inputs)
    if result_shape and is_fixed(result_shape[2:]) and not any(map(is_symbolic, result_shape[2:])):
        height, width = result_shape[2:]

    kernels = inputs * round_up(outputs, LANES)

    def cycles(layout: str | None) -> float:
        side = WINOGRAD_SIDES[layout] if layout else 1
        tiles = ceil_div(height, side) * ceil_div(width, side)
        weights = (side + 2) ** 2 * kernels
        arithmetic = tiles * (weights / MACS_PER_CYCLE + TRANSFORM_CYCLES.get(side, 0) * (inputs + outputs))
        if layout == "winograd_taps":
            weights = 3 * 3 * kernels
            arithmetic += ceil_div(tiles, TAPS_TILES) * kernels * TAPS_CYCLES
        fetching = weights * dtype.itemsize / WEIGHT_BYTES_PER_CYCLE
        return math.hypot(arithmetic, fetching)  # They partly overlap.

    transformed = ["winograd2", "winograd4"] if dtype == FLOAT32 else []  # Rounding those would lose several bits.
    taps = ["winograd_taps"] if dtype != FLOAT32 or 6 * 6 * kernels > CACHED_WEIGHTS else []
    return min([None, *transformed, *taps], key=cycles)


def pack(w: Value, layout: str, groups: int) -> Value:
    """Pack weights [outputs, inputs of a group, *kernel] as floats that are read in one row, whatever their shape."""
    outputs, inputs, taps = *w.shape[:2], math.prod(w.shape[2:])
    if layout == "winograd_taps":  # As panels of one tap, in which each input's taps follow one another.
        return constant(_panels_by_tap(w.array.reshape(1, outputs, inputs * taps, 1)))
    if layout in WINOGRAD_SIDES:
        packed = constant(winograd_weights(w.array, WINOGRAD_SIDES[layout]))
    elif layout == "depthwise":
        packed = transpose(reshape(w, (outputs, taps)), (1, 0))
    elif layout == "gemv":
        by_tap = transpose(reshape(w, (outputs, inputs, taps)), (0, 2, 1))
        packed = pad(by_tap, [(0, 0), (0, 0), (0, -inputs % PANEL)])
    elif w.data is not None:
        return constant(_panels_by_tap(w.data.reshape(groups, outputs // groups, inputs, taps)))
    else:
        by_tap = transpose(reshape(w, (groups, outputs // groups, inputs, taps)), (0, 3, 2, 1))
        packed = apply(Panels(), reshape(by_tap, (groups, taps * inputs, outputs // groups)))
    return reshape(packed, (1, packed.size))


def _panels_by_tap(w: Array) -> Array:
    """Pack constant weights [groups, outputs, inputs, taps] as `Panels` would, but in one copy."""
    groups, outputs, inputs, taps = w.shape
    shape = groups, ceil_div(outputs, PANEL), taps, inputs, PANEL
    count_folded(math.prod(shape) * FLOAT32.itemsize)
    if not outputs % PANEL and 0 not in w.strides:  # The copy is then the one to its place among the model's weights.
        return w.reshape(groups, -1, PANEL, inputs, taps).transpose(0, 1, 4, 3, 2)
    packed = staged_zeros(shape, FLOAT32)
    by_output = packed.transpose(0, 1, 4, 3, 2)
    whole, rest = divmod(outputs, PANEL)
    by_output[:, :whole] = w[:, : whole * PANEL].reshape(groups, whole, PANEL, inputs, taps)
    if rest:
        by_output[:, whole, :rest] = w[:, whole * PANEL :]
    return packed


def pack_quads(w: Value, groups: int, by_rows: bool) -> Value:
    """Pack int8 weights [outputs, inputs of a group, *kernel] as [panels, quads, 16 × 4]."""
    outputs = w.shape[0] // groups
    runs = w.shape[2] if by_rows else math.prod(w.shape[2:])  # each of which is padded to whole quads
    run = math.prod(w.shape[1:]) // runs
    w = reshape(transpose(w, (0, *range(2, w.rank), 1)), (groups, outputs, runs, run))
    if outputs % PANEL or run % QUAD:
        w = pad(w, [(0, 0), (0, -outputs % PANEL), (0, 0), (0, -run % QUAD)])
    panels, quads = groups * ceil_div(outputs, PANEL), runs * ceil_div(run, QUAD)
    if w.data is not None:  # NumPy moves a quad far sooner as one number than as four.
        count_folded(w.size)
        by_row = np.ascontiguousarray(w.data).reshape(panels, PANEL, quads * QUAD).view(INT32)
        return constant(by_row.swapaxes(1, 2).copy().view(w.dtype))
    by_quad = transpose(reshape(w, (panels, PANEL, quads, QUAD)), (0, 2, 1, 3))
    return reshape(by_quad, (panels, quads, PANEL * QUAD))


def winograd_weights(w: Array, side: int) -> Array:
    """Return G w Gᵀ, as panels."""
    both = _winograd_transform(side)
    outputs, inputs = w.shape[:2]
    taps = math.prod(w.shape[2:])
    w = w.reshape(outputs, inputs, taps)
    packed = staged_zeros((ceil_div(outputs, PANEL), len(both), inputs, PANEL), FLOAT32)
    for panel, first in zip(packed, range(0, outputs, PANEL)):
        for start in range(0, inputs, TRANSFORMED_INPUTS):
            part = slice(start, start + TRANSFORMED_INPUTS)
            kernels = w[first : first + PANEL, part].T.astype(np.float64, order="C")
            panel[:, part, : kernels.shape[2]] = (both @ kernels.reshape(taps, -1)).reshape(-1, *kernels.shape[1:])
    return packed


@cache
def _winograd_transform(side: int) -> Array:
    """Return G ⊗ G. A row of G evaluates the kernel at one point, over the product of its distances to the others."""
    points = [0, 1, -1] if side == 2 else [0, 0.5**0.5, -(0.5**0.5), 2**0.5, -(2**0.5)]
    rows = [np.array([1, p, p * p]) / math.prod(p - q for q in points if q != p) for p in points]
    g = np.array([np.abs(rows[0]), *rows[1:], [0, 0, 1]])
    return np.kron(g, g)
