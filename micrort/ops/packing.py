"""Weights as the kernels read them; engine/core/steps.pxi gives the layouts.

Packing is an operator like any other: constant weights are packed by folding, and others by steps.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from micrort.dtypes import Array
from micrort.graph import Node, constant
from micrort.lowering.builder import Builder
from micrort.lowering.filters import WINOGRAD_SIDES
from micrort.lowering.steps import PANEL, QUAD
from micrort.ops.base import Op, apply
from micrort.ops.movement import pad
from micrort.ops.reshaping import reshape
from micrort.ops.views import transpose
from micrort.shapes import Shape, ceil_div, is_fixed, round_up
from micrort.window import Window

MOST_LINES = 4
LARGEST_WINOGRAD_WEIGHT = 1e30  # so that its transform cannot overflow

# What the choice of a layout assumes: a core with eight lanes, in cycles. Plans are portable, so the real CPU
# has no say.
MACS_PER_CYCLE = 16
WEIGHT_BYTES_PER_CYCLE = 4  # from main memory
LINE_SUM_CYCLES = 7  # to add up a vector's lanes and store the result
TRANSFORM_CYCLES = {2: 5.0, 4: 19.0}  # for one tile of one channel, in or out
ASSUMED_ROW = 4096  # side × channels of a layer whose size is free: networks double the one as they halve the other


@dataclass(frozen=True)
class Panels(Op):
    """[…, K, N] matrices as […, N / 16, K, 16], with zeros in the spare columns."""

    def shape(self, w: Node) -> Shape:
        *batch, depth, columns = w.shape
        return *batch, ceil_div(columns, PANEL), depth, PANEL

    def compute(self, w: Array) -> Array:
        *batch, depth, columns = w.shape
        packed = np.zeros((*batch, ceil_div(columns, PANEL), depth, PANEL), np.float32)
        whole, rest = divmod(columns, PANEL)
        packed[..., :whole, :, :] = w[..., : whole * PANEL].reshape(*batch, depth, whole, PANEL).swapaxes(-2, -3)
        if rest:
            packed[..., whole, :, :rest] = w[..., whole * PANEL :]
        return packed

    def lower(self, b: Builder, y: Node, w: Node) -> None:
        source, last = b.view(w), w.rank - 1
        target = b.temporary(y.shape)
        b.bind(y, target)
        target = target.transpose([*range(last - 1), last, last - 1, last + 1])
        whole, rest = divmod(w.shape[-1], PANEL)
        panels = target.narrow(last, 0, whole)
        b.copy(panels, source.narrow(last, 0, whole * PANEL).reshaped(panels.shape), "pack")
        if rest:
            b.fill(target.at(last, whole), 0)
            b.copy(target.at(last, whole).narrow(last, 0, rest), source.narrow(last, whole * PANEL, rest), "pack")


def direct_layout(outputs: int, inputs: int, groups: int, taps: int = 1) -> str:
    """`inputs` counts those of one group."""
    if inputs == 1 and groups > 1:
        return "depthwise"
    as_lines = outputs * (taps * round_up(inputs, 8) / MACS_PER_CYCLE + LINE_SUM_CYCLES)
    as_panel = (taps * inputs + 8) * 8 / MACS_PER_CYCLE
    return "gemv" if groups == 1 and outputs <= MOST_LINES and inputs >= PANEL and as_lines < as_panel else "panels"


def winograd_layout(outputs: int, inputs: int, window: Window, output: Shape | None) -> str | None:
    """The form that should beat direct convolution, if one does. Geometry alone decides."""
    if window.kernel != (3, 3) or max(window.strides + window.dilations) > 1 or inputs < PANEL:
        return None
    height, width = output[2:] if output and is_fixed(output[2:]) else (ceil_div(ASSUMED_ROW, inputs),) * 2
    pairs = inputs * round_up(outputs, 8)

    def cycles(layout: str | None) -> float:
        side = WINOGRAD_SIDES[layout] if layout else 1
        tiles, positions = ceil_div(height, side) * ceil_div(width, side), (side + 2) ** 2
        arithmetic = tiles * (positions * pairs / MACS_PER_CYCLE + TRANSFORM_CYCLES.get(side, 0) * (inputs + outputs))
        return math.hypot(arithmetic, positions * pairs * 4 / WEIGHT_BYTES_PER_CYCLE)  # They partly overlap.

    return min([None, *WINOGRAD_SIDES], key=cycles)


def pack(w: Node, layout: str, groups: int) -> Node:
    """Weights [outputs, inputs of a group, *kernel] as one row of floats."""
    outputs, inputs, taps = *w.shape[:2], math.prod(w.shape[2:])
    if layout in WINOGRAD_SIDES:
        packed = constant(winograd_weights(w.value, WINOGRAD_SIDES[layout]))
    elif layout == "depthwise":
        packed = transpose(reshape(w, (outputs, taps)), (1, 0))
    elif layout == "gemv":
        packed = pad(transpose(reshape(w, (outputs, inputs, taps)), (0, 2, 1)), [(0, 0), (0, 0), (0, -inputs % PANEL)])
    else:
        by_tap = transpose(reshape(w, (groups, outputs // groups, inputs, taps)), (0, 3, 2, 1))
        packed = apply(Panels(), reshape(by_tap, (groups, taps * inputs, outputs // groups)))
    return reshape(packed, (1, packed.size))


def pack_quads(w: Node, groups: int, by_rows: bool) -> Node:
    """int8 weights [outputs, inputs of a group, *kernel] as [panels, quads, 16 × 4]."""
    outputs, runs = w.shape[0] // groups, w.shape[2] if by_rows else math.prod(w.shape[2:])
    w = reshape(transpose(w, (0, *range(2, w.rank), 1)), (groups, outputs, runs, -1))
    w = pad(w, [(0, 0), (0, -outputs % PANEL), (0, 0), (0, -w.shape[3] % QUAD)])
    panels = groups * ceil_div(outputs, PANEL)
    return reshape(transpose(reshape(w, (panels, PANEL, -1, QUAD)), (0, 2, 1, 3)), (panels, -1, PANEL * QUAD))


def winograd_weights(w: Array, side: int) -> Array:
    """G w Gᵀ. A row of G evaluates the kernel at one point, over the product of its distances to the others."""
    points = [0, 1, -1] if side == 2 else [0, 0.5**0.5, -(0.5**0.5), 2**0.5, -(2**0.5)]
    rows = [np.array([1, p, p * p]) / math.prod(p - q for q in points if q != p) for p in points]
    g = np.array([np.abs(rows[0]), *rows[1:], [0, 0, 1]])
    both = np.kron(g, g)
    outputs, inputs = w.shape[:2]
    packed = np.zeros((ceil_div(outputs, PANEL), len(both), inputs, PANEL), np.float32)
    for panel, first in zip(packed, range(0, outputs, PANEL)):
        kernels = w[first : first + PANEL].reshape(-1, inputs, 9).T.astype(np.float64, order="C")
        panel[:, :, : kernels.shape[2]] = (both @ kernels.reshape(9, -1)).reshape(len(both), inputs, -1)
    return packed
