"""Steps as the records that the engine takes and a file holds. Names become the numbers of `steps.pxi`."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any, TypeVar

from micrort.engine import (
    ARITHMETICS,
    CELLS,
    FUNCTION_NUMBERS,
    KINDS,
    MAX_INSTRUCTIONS,
    MAX_MASKS,
    MAX_STEP_RANK,
    OPERAND_BYTES,
    PIXEL_LAYOUTS,
    RECORD_FIELDS,
    SPACES,
    STEP_HEADER_BYTES,
    TYPE_NUMBERS,
    WEIGHT_LAYOUTS,
    encode_step,
)
from micrort.errors import LimitError
from micrort.host.tuples import NamedTuple
from micrort.ir.dim import is_symbolic
from micrort.ir.dtypes import Array, name_of
from micrort.ops.lowering.steps import (
    Activation,
    AttentionStep,
    AxisStep,
    Chain,
    ConvStep,
    DynamicMatMulStep,
    FftStep,
    Fill,
    FrameStep,
    GridSampleStep,
    IndexStep,
    Instruction,
    LayerNormStep,
    MapStep,
    PoolStep,
    RandomStep,
    RecurrentStep,
    ReduceStep,
    ResizeStep,
    RoiAlignStep,
    Step,
    SuppressStep,
    TopKStep,
    steps_in,
)
from micrort.ops.lowering.views import View
from micrort.runtime.records import aligned_bytes

PLAN_HEADER = struct.Struct("<QQ")  # the arena's bytes, and the count of records
MAX_EXTENT = 2**31 - 1  # of an axis in a record
ARGUMENTS = 3  # of an instruction
DIRECTIONS, ACTIVATIONS_PER_DIRECTION = 2, 3  # in a recurrent step's record
COLOURS, CHROMAS = 3, 2  # of a frame
NO_INSTRUCTION = {"operation": {"function": 0, "alpha": 0, "beta": 0}, "arguments": [0] * ARGUMENTS}

Fields = dict[str, Any]
T = TypeVar("T")


class Operand(NamedTuple):
    space: int
    ring: int
    type: int
    offset: int  # in bytes
    shape: Sequence[int]
    strides: Sequence[int]


class Reciprocal(NamedTuple):
    of: int


class Blank(NamedTuple):
    """A place in a template for a size that varies."""

    offset: int
    format: str  # as the engine's BlankFormat names it
    size: int


def encode_steps(items: Sequence[Step | Chain], arena_bytes: int, blanks: list[Blank] | None = None) -> Array:
    """Return the section that holds the steps. For a template, `blanks` gets the place of each size that varies."""
    count = sum(len(item.steps) + 1 if isinstance(item, Chain) else 1 for item in items)
    plan = bytearray(PLAN_HEADER.pack(_blanked(arena_bytes, 0, "int64", blanks), count))

    def add(kind: str, operands: list[Operand | None], options: Fields, arena_bytes: int) -> None:
        if blanks is not None:
            operands, options = _with_blanks(len(plan), operands, options, blanks)
            arena_bytes = _field(len(plan), "arena_bytes", arena_bytes, blanks)
        plan.extend(encode_step(KINDS[kind], operands, options, arena_bytes))

    for item in items:
        if isinstance(item, Chain):
            add("chain", [], {"chain": {"steps": len(item.steps)}}, item.arena_bytes)
        for step in steps_in(item):
            views = map(step.operands.get, step.operand_names)
            try:
                add(step.kind, [view and _operand(view) for view in views], _options(step), step.arena_bytes)
            except OverflowError:
                error = LimitError(f"a tensor has more than {MAX_EXTENT:,} elements along one axis")
                raise error.at(next(iter(step.origins), None)) from None
    return aligned_bytes(plan)


def _with_blanks(
    start: int, operands: list[Operand | None], options: Fields, blanks: list[Blank]
) -> tuple[list[Operand | None], Fields]:
    """Return the operands and the options of the record at `start`, with a blank for each size that varies."""
    blanked: list[Operand | None] = []
    start = options_start = start + STEP_HEADER_BYTES
    for operand in operands:
        if operand:
            fields = {
                name: _field(start, name, getattr(operand, name), blanks) for name in ("offset", "shape", "strides")
            }
            operand, options_start = operand._replace(**fields), start + OPERAND_BYTES
        blanked.append(operand)
        start += OPERAND_BYTES
    return blanked, {name: _field(options_start, name, fields, blanks) for name, fields in options.items()}


def _field(start: int, name: str, held: Any, blanks: list[Blank]) -> Any:
    """Return a field, or a dict of them, with blanks. In a field that can have none, a size must keep its value."""
    if isinstance(held, dict):
        return {part: _field(start, f"{name}.{part}", own, blanks) for part, own in held.items()}
    if name not in RECORD_FIELDS:
        return held
    offset, width = RECORD_FIELDS[name]
    if isinstance(held, Reciprocal):
        return _blanked(held.of, start + offset, "reciprocal", blanks)
    number_format = f"int{8 * width}"
    if isinstance(held, tuple | list):
        return [
            _blanked(size, start + offset + index * width, number_format, blanks) for index, size in enumerate(held)
        ]
    return _blanked(held, start + offset, number_format, blanks)


def _blanked(size: int, offset: int, number_format: str, blanks: list[Blank] | None) -> int:
    if blanks is None or not is_symbolic(size):
        return size
    blanks.append(Blank(offset, number_format, size))
    return 1  # since options that end in zeros are cut short


def _operand(view: View) -> Operand:
    buffer, strides = view.buffer, view.strides
    space, ring = SPACES[buffer.space], 0
    if buffer.space == "ports":
        space += buffer.number
    elif buffer.space == "ring":  # It holds the rows of one sample at a time.
        ring, strides = buffer.number, (0, *strides[1:])
    offset = buffer.offset + view.offset * view.dtype.itemsize
    return Operand(space, ring, TYPE_NUMBERS[name_of(view.dtype)], offset, view.shape, strides)


def _options(step: Step) -> Fields:
    """Return the member of the engine's `Options` that this kind of step fills, with its fields."""
    match step:
        case ConvStep():
            return {"conv": _conv_options(step)}
        case PoolStep():
            window, function = step.window._asdict(), FUNCTION_NUMBERS[step.function]
            rounding = {"count_padding": step.count_padding, "zero_point": step.zero_point}
            return {"pool": {"window": window, "function": function, **rounding}}
        case ResizeStep():
            return {"resize": {"zero_point": step.zero_point}}
        case MapStep():
            unused = [NO_INSTRUCTION] * (MAX_INSTRUCTIONS - len(step.program))
            return {"map": {"count": len(step.program), "instructions": [*map(_instruction, step.program), *unused]}}
        case AxisStep():
            return {"axis": _axis_options(step)}
        case IndexStep():
            return {"index": _index_options(step)}
        case RecurrentStep():
            return {"recurrent": _recurrent_options(step)}
        case RoiAlignStep():
            fields = {"samples": step.samples, "half_pixel": step.half_pixel, "scale": step.scale}
            return {"roi": {"function": FUNCTION_NUMBERS[step.function], **fields}}
        case SuppressStep():
            return {"suppress": {"centered": step.centered}}
        case FftStep():
            return {"fft": {"length": step.length, "inverse": step.inverse}}
        case GridSampleStep():
            return {"grid": {"taps": step.taps, "padding": step.padding, "align_corners": step.align_corners}}
        case RandomStep():
            return {"random": {"is_seeded": step.is_seeded}}
        case AttentionStep():
            return {"attention": _attention_options(step)}
        case DynamicMatMulStep():
            fields = {"has_weight_zeros": step.has_weight_zeros, "has_small_weights": step.has_small_weights}
            return {"dynamic": {"activation": _activation(step.activation), **fields}}
        case FrameStep():
            return {"frame": _frame_options(step)}
    return {}


def _conv_options(step: ConvStep) -> Fields:
    return {
        "window": step.window._asdict(),
        "groups": step.groups,
        "layout": WEIGHT_LAYOUTS[step.layout],
        "activation": _activation(step.activation),
        "rescale": step.rescale,
        "residual_last": step.residual_last,
        "requantization": step.requantization._asdict(),
        "block": step.block,
        "arithmetic": ARITHMETICS[step.arithmetic],
        "may_skip_zeros": step.may_skip_zeros,
    }


def _attention_options(step: AttentionStep) -> Fields:
    numbers, where_true = zip(*step.fills, *[Fill()] * (MAX_MASKS - len(step.fills)))
    return {
        "scale": step.scale,
        "cap": step.cap,
        "fills": numbers,
        "fills_where_true": where_true,
        "zeroes_nan": step.zeroes_nan,
    }


def _frame_options(step: FrameStep) -> Fields:
    shares, chroma_gains, black, luma_gain = step.colours
    return {
        "layout": PIXEL_LAYOUTS[step.layout],
        "shown": step.shown,
        "crops": step.crops,
        "antialias": step.antialias,
        "fill": _filled(step.fill, COLOURS),
        "black": black,
        "luma_gain": luma_gain,
        "chroma_gains": [0] * COLOURS * CHROMAS if chroma_gains is None else list(chroma_gains.flat),
        "shares": _filled(list(shares.flat), COLOURS * COLOURS),
        "means": _filled(step.means, COLOURS),
        "gains": _filled(step.gains, COLOURS),
    }


def _axis_options(step: AxisStep) -> Fields:
    scale: float | Reciprocal = 1.0
    if isinstance(step, ReduceStep):
        scale = Reciprocal(step.divisor) if is_symbolic(step.divisor) else 1 / step.divisor
    elif isinstance(step, LayerNormStep):
        scale = step.epsilon
    last_wins = isinstance(step, TopKStep) and step.last_wins
    return {"function": FUNCTION_NUMBERS[step.function], "scale": scale, "last_wins": last_wins}


def _index_options(step: IndexStep) -> Fields:
    strides, extents, index_stride = step.indexing
    unused = [0] * (MAX_STEP_RANK - len(strides))
    return {
        "strides": [*strides, *unused],
        "extents": [*extents, *unused],
        "depth": len(strides),
        "index_stride": index_stride,
        "function": FUNCTION_NUMBERS[step.function],
    }


def _recurrent_options(step: RecurrentStep) -> Fields:
    directions = [_filled(own, ACTIVATIONS_PER_DIRECTION) for own in _filled(step.activations, DIRECTIONS)]
    return {
        "cell": CELLS[step.cell],
        "backward": _filled(step.backward, DIRECTIONS),
        "clip": step.clip,
        "activations": [_activation(activation) for own in directions for activation in own],
    }


def _instruction(instruction: Instruction) -> Fields:
    arguments = _filled(instruction.arguments or [0], ARGUMENTS)
    return {"operation": _activation(instruction.operation), "arguments": arguments}


def _activation(activation: Activation) -> Fields:
    return {"function": FUNCTION_NUMBERS[activation.function], "alpha": activation.alpha, "beta": activation.beta}


def _filled(items: Sequence[T], count: int) -> list[T]:
    """Repeat the items to fill an array of a record, since the validator checks even the places that are unused."""
    return list(islice(cycle(items), count))
