"""The kinds of step, as the planner holds them. `engine/core/steps.pxi` defines what each one computes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

from micrort.errors import Origin
from micrort.host.tuples import NamedTuple
from micrort.ir.dtypes import Array
from micrort.ir.frozen import by_keywords, mutable
from micrort.ir.window import Window
from micrort.ops.lowering.views import View

ACTIVATION_TITLES = {"gelu": "gelu", "gelu_tanh": "gelu", "swish": "silu", "hard_swish": "hardswish", "mish": "mish"}


class Activation(NamedTuple):
    """One of the engine's elementwise functions, with its parameters."""

    function: str = "identity"
    alpha: float = 0.0
    beta: float = 0.0

    @property
    def title(self) -> str:
        """What a profile calls it, if a file may have spelled it in several operators."""
        return ACTIVATION_TITLES.get(self.function, "")


class Fill(NamedTuple):
    """What a boolean mask does to attention's scores: it puts this number where it is false, or where it is true."""

    number: float = 0.0
    where_true: bool = False


class Instruction(NamedTuple):
    """One operation of a map's program. Its arguments are registers: the step's operands, and then earlier results."""

    operation: Activation
    arguments: Sequence[int]


class Band(NamedTuple):
    """How a step that can make a band of rows at a time reads the rows of its first input."""

    stride: float = 1
    extent: int = 1
    grain: int = 1  # it makes this many rows at once


class ResolvedWindow(NamedTuple):
    """A window with its padding worked out. Unlike a model's, that may be negative."""

    size: Sequence[int] = (1, 1)
    stride: Sequence[int] = (1, 1)
    dilation: Sequence[int] = (1, 1)
    before: Sequence[int] = (0, 0)
    after: Sequence[int] = (0, 0)

    @classmethod
    def of(cls, window: Window, sizes: Sequence[int]) -> ResolvedWindow:
        """Work out a window's padding for an input of these sizes."""
        before, after = zip(*window.pads(sizes))
        return cls(window.kernel, window.strides, window.dilations, before, after)

    def as_2d(self, flat_axis: int) -> ResolvedWindow:
        """Return a 1-D window as a 2-D one with nothing along `flat_axis`."""
        as_row = ResolvedWindow(*((unit[0], own[0]) for own, unit in zip(self, ResolvedWindow())))
        return as_row.transposed() if flat_axis else as_row

    def transposed(self) -> ResolvedWindow:
        return ResolvedWindow(*(pair[::-1] for pair in self))

    def band(self, grain: int = 1) -> Band:
        return Band(self.stride[0], (self.size[0] - 1) * self.dilation[0] + 1, grain)


class Requantization(NamedTuple):
    """How an integer convolution reads its input, and bounds its result. All are uint8 values."""

    x_zero: int = 0
    y_zero: int = 0
    low: int = 0
    high: int = 0
    has_weight_zeros: bool = False


class Colours(NamedTuple):
    """How a frame's samples become a picture's channels. Only YUV has the fields after the first."""

    shares: Array  # of each colour in each channel
    chroma_gains: Array | None = None  # of each chroma in each colour
    black: float = 0.0
    luma_gain: float = 1.0


class Indexing(NamedTuple):
    """How the coordinates of a gather or scatter move through its data."""

    strides: Sequence[int]
    extents: Sequence[int]
    index_stride: int  # from one coordinate to the next


@by_keywords
class Step:
    """A kernel's work on strided views. It writes `y`."""

    kind: ClassVar[str]
    operand_names: ClassVar[tuple[str, ...]] = ("y", "x")  # in the engine's order
    row_operand_names: ClassVar[tuple[str, ...]] = ("y", "x")  # those that may be rings, if the step has a band

    y: View
    band: Band | None = None  # without one, it can't be in a chain
    method: str = ""
    macs: int = 0
    origins: tuple[Origin, ...] = ()
    arena_bytes: int = 0  # below which all that is alive lies

    @cached_property
    def operands(self) -> dict[str, View]:
        """The operands that are present, by name."""
        named = ((name, getattr(self, name)) for name in self.operand_names)
        return {name: view for name, view in named if view is not None}

    @cached_property
    def inputs(self) -> list[View]:
        return list(self.operands.values())[1:]

    def with_views(self, change: Callable[[View], View]) -> Step:
        """Return the same step on other views of its operands."""
        changed: dict[str, Any] = {name: change(view) for name, view in self.operands.items()}
        return replace(self, **changed)


@mutable
class Chain:
    """Steps that the engine carries through together, a band of rows at a time."""

    steps: list[Step]
    arena_bytes: int = 0


def steps_in(item: Step | Chain) -> list[Step]:
    return item.steps if isinstance(item, Chain) else [item]


@by_keywords
class ConvStep(Step):
    kind = "conv"
    operand_names = ("y", "x", "weights", "bias", "residual", "channel_parameters")
    row_operand_names = ("y", "x", "residual")

    x: View
    weights: View
    bias: View | None
    residual: View | None
    channel_parameters: View | None  # the epilogue's slopes, scales and shifts, or an integer step's multipliers
    window: ResolvedWindow
    groups: int
    layout: str
    activation: Activation
    rescale: bool
    residual_last: bool
    requantization: Requantization
    block: int = 0  # of the depth, for which weights of 8 or 4 bits have one scale
    arithmetic: str = "float32"  # the type in which it may multiply
    may_skip_zeros: bool = False


class MatMulStep(ConvStep):
    kind = "matmul"


class DepthwiseStep(ConvStep):
    kind = "depthwise"


@by_keywords
class PoolStep(Step):
    kind = "pool"

    x: View
    window: ResolvedWindow
    function: str
    count_padding: bool
    zero_point: int


@by_keywords
class ResizeStep(Step):
    kind = "resize"
    operand_names = ("y", "x", "row_indices", "row_weights", "column_indices", "column_weights")

    x: View
    row_indices: View
    row_weights: View | None
    column_indices: View
    column_weights: View | None
    zero_point: int


@by_keywords
class CopyStep(Step):
    kind = "copy"

    x: View


@by_keywords
class LookupStep(Step):
    kind = "lookup"
    operand_names = ("y", "x", "table")

    x: View
    table: View


@by_keywords
class MapStep(Step):
    """An elementwise program in float32, on up to five inputs."""

    kind = "map"
    operand_names = row_operand_names = ("y", "x", "x2", "x3", "x4", "x5")

    x: View | None = None
    x2: View | None = None
    x3: View | None = None
    x4: View | None = None
    x5: View | None = None
    program: list[Instruction]


class IntegerMapStep(MapStep):
    """An elementwise program in int64."""

    kind = "integer_map"


class Float64MapStep(MapStep):
    """An elementwise program in float64."""

    kind = "float64_map"


@by_keywords
class AxisStep(Step):
    """A step that works along the last axis of its operands."""

    x: View
    function: str


@by_keywords
class ReduceStep(AxisStep):
    kind = "reduce"
    operand_names = ("y", "x", "center")

    center: View | None
    divisor: int


class ScanStep(AxisStep):
    kind = "scan"


class SoftmaxStep(AxisStep):
    kind = "softmax"


@by_keywords
class LayerNormStep(AxisStep):
    kind = "layer_norm"
    operand_names = ("y", "x", "scale", "bias")

    scale: View
    bias: View | None
    epsilon: float


@by_keywords
class TopKStep(AxisStep):
    kind = "top_k"

    last_wins: bool


@by_keywords
class IndexStep(Step):
    operand_names = ("y", "x", "indices")

    x: View
    indices: View
    indexing: Indexing
    function: str = "identity"  # by which a scatter combines an update with what is there


class GatherStep(IndexStep):
    kind = "gather"


class ScatterStep(IndexStep):
    kind = "scatter"


@by_keywords
class RecurrentStep(Step):
    kind = "recurrent"
    operand_names = ("y", "x", "weights", "bias", "state", "lengths")

    x: View
    weights: View
    bias: View | None
    state: View
    lengths: View | None
    cell: str
    backward: Sequence[bool]  # for each direction, as are the activations
    activations: Sequence[Sequence[Activation]]
    clip: float


@by_keywords
class DynamicRecurrentStep(RecurrentStep):
    kind = "dynamic_recurrent"


@by_keywords
class RoiAlignStep(Step):
    kind = "roi_align"
    operand_names = ("y", "x", "images", "boxes")

    x: View
    images: View
    boxes: View
    function: str
    samples: int
    half_pixel: bool
    scale: float


@by_keywords
class NonZeroStep(Step):
    kind = "nonzero"
    operand_names = ("y", "x", "extents")

    x: View
    extents: View | None = None  # without which it only counts


@by_keywords
class SortStep(Step):
    kind = "sort"

    x: View


@by_keywords
class SuppressStep(Step):
    kind = "suppress"
    operand_names = ("y", "x", "filled", "boxes", "max_count", "thresholds")

    x: View
    filled: View
    boxes: View
    max_count: View
    thresholds: View
    centered: bool


@by_keywords
class FftStep(Step):
    kind = "fft"
    operand_names = ("y", "x", "window")

    x: View
    window: View | None = None
    length: int
    inverse: bool


@by_keywords
class GridSampleStep(Step):
    kind = "grid_sample"
    operand_names = ("y", "x", "grid")

    x: View
    grid: View
    taps: int
    padding: int
    align_corners: bool


@by_keywords
class RandomStep(Step):
    kind = "random"

    x: View
    is_seeded: bool


@by_keywords
class AttentionStep(Step):
    kind = "attention"
    operand_names = ("y", "x", "keys", "values", "mask", "mask2")

    x: View
    keys: View
    values: View
    mask: View | None
    mask2: View | None
    scale: float
    cap: float
    fills: Sequence[Fill]  # one for each mask
    zeroes_nan: bool


@by_keywords
class RangeStep(Step):
    kind = "range"

    x: View


@by_keywords
class DynamicMatMulStep(Step):
    kind = "dynamic_matmul"
    operand_names = ("y", "x", "weights", "by_channel", "residual", "ranges")

    x: View
    weights: View
    by_channel: View
    residual: View | None
    ranges: View
    activation: Activation
    has_weight_zeros: bool
    has_small_weights: bool


@by_keywords
class FrameStep(Step):
    kind = "frame"
    operand_names = ("y", "x", "table")
    row_operand_names = ("y",)

    x: View
    table: View | None
    layout: str
    shown: Sequence[int]
    crops: bool
    antialias: bool
    fill: Sequence[int]
    colours: Colours
    means: Sequence[float]
    gains: Sequence[float]
