"""Steps that slide a window over NHWC images."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from micrort.dtypes import FLOAT32, UINT8, Array, name_of
from micrort.lowering.builder import Builder
from micrort.lowering.steps import Band
from micrort.lowering.terms import activation_record
from micrort.lowering.views import View
from micrort.window import Window

WINOGRAD_SIDES = {"winograd2": 2, "winograd4": 4}
MOST_PLANAR_CHANNELS = 4  # that a convolution reads channels-first as fast as channels-last


@dataclass(frozen=True, eq=False)
class Coding:
    """How an integer filter reads its codes, and makes new ones of its sums if it has multipliers."""

    x_zero: int = 0
    y_zero: int = 0
    low: int = 0
    high: int = 0
    has_weight_zeros: bool = False
    multipliers: Array | None = None


@dataclass(frozen=True, eq=False)
class Epilogue:
    """What follows the sums: activation(sums + residual) · scale + shift, or with the residual added last."""

    function: str = "identity"
    alpha: float = 0.0
    beta: float = 0.0
    slope: Array | None = None  # by channel, as are the scale and the shift
    scale: Array | None = None
    shift: Array | None = None
    residual_last: bool = False
    coding: Coding | None = None  # in place of all the above

    @property
    def is_linear(self) -> bool:
        return self.function == "identity" and self.scale is None


class Slide(NamedTuple):
    """A window with its padding worked out. Unlike a model's, that may be negative."""

    size: Sequence[int] = (1, 1)
    stride: Sequence[int] = (1, 1)
    dilation: Sequence[int] = (1, 1)
    before: Sequence[int] = (0, 0)
    after: Sequence[int] = (0, 0)

    @classmethod
    def of(cls, window: Window, sizes: Sequence[int]) -> Slide:
        before, after = zip(*window.pads(sizes))
        return cls(window.kernel, window.strides, window.dilations, before, after)

    def flat(self, axis: int) -> Slide:
        """A 1-D window as a 2-D one with nothing along `axis`."""
        return Slide(*((unit[0], own[0]) if axis == 0 else (own[0], unit[0]) for own, unit in zip(self, Slide())))

    def band(self, grain: int = 1) -> Band:
        return Band(self.stride[0], (self.size[0] - 1) * self.dilation[0] + 1, grain)


def as_image(x: View, flat_axis: int = 0) -> View:
    """NCHW or NCL as NHWC. Axes of one element get the strides that a dense image would have."""
    x = x.move_last(1)
    return tidy(x.unsqueeze(1 + flat_axis) if x.rank == 3 else x)


def tidy(x: View) -> View:
    if 1 not in x.shape[1:]:
        return x
    strides = list(x.strides)
    if x.shape[3] == 1:
        strides[3] = 1
    if x.shape[2] == 1:
        strides[2] = strides[1] if x.shape[1] > 1 else x.shape[3]
    if x.shape[1] == 1:
        strides[1] = x.shape[2] * strides[2]
    return x.laid(x.shape, strides)


def emit_filter(
    b: Builder,
    layout: str,
    operands: tuple[View, View, View, View | None, View | None],
    slide: Slide,
    groups: int,
    epilogue: Epilogue,
) -> None:
    """A convolution. The operands are the images y and x, packed weights [1 or N, …], bias and residual."""
    y, x, w, bias, residual = operands
    if layout == "depthwise" and y.shape[2] == x.shape[2] == slide.size[1] == 1 and not slide.before[1]:
        y, x, residual = _as_row(y), _as_row(x), residual and _as_row(residual)
        slide = Slide(*(pair[::-1] for pair in slide))
    options: dict[str, Any] = {
        "window": slide._asdict(),
        "groups": groups,
        "layout": "panels" if layout == "depthwise" else layout,
        "activation": activation_record(epilogue.function, epilogue.alpha, epilogue.beta),
        "rescale": epilogue.scale is not None,
        "residual_last": epilogue.residual_last,
        "requantization": vars(epilogue.coding or Coding()),
    }
    b.emit(
        "depthwise" if layout == "depthwise" else "conv",
        [y, x, w.expand((y.shape[0], w.shape[1])), bias, residual, _terms(b, epilogue, y.shape[3])],
        {"conv": options},
        macs=y.size * math.prod(slide.size) * (x.shape[3] // groups),
        band=slide.band(WINOGRAD_SIDES.get(layout, 1)),
        method="{}x{} {}".format(*slide.size, _method(layout, x, w)).strip(),
    )


def _as_row(column: View) -> View:
    """The depthwise kernel slides along rows."""
    return tidy(column.transpose((0, 2, 1, 3)))


def _method(layout: str, x: View, w: View) -> str:
    if x.dtype == UINT8:
        return "int8"
    return name_of(w.dtype) if w.dtype != FLOAT32 else "" if layout in ("panels", "depthwise") else layout


def _terms(b: Builder, epilogue: Epilogue, channels: int) -> View | None:
    if epilogue.coding and epilogue.coding.multipliers is not None:
        return b.constant(epilogue.coding.multipliers)
    rows = (epilogue.slope, epilogue.scale, epilogue.shift)
    if all(row is None for row in rows):
        return None
    terms = np.zeros((3, channels), np.float32)
    for target, row in zip(terms, rows):
        target[:] = 0 if row is None else row
    return b.constant(terms)
