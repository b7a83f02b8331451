"""Steps as the records that the engine takes and a file holds. Names become the numbers of `steps.pxi`."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any, TypeVar

from micrort.engine import (
    CELLS,
    FUNCTION_NUMBERS,
    KINDS,
    MAX_INSTRUCTIONS,
    MAX_STEP_RANK,
    SPACES,
    TYPE_NUMBERS,
    WEIGHT_LAYOUTS,
    encode_step,
)
from micrort.errors import LimitError
from micrort.ir.dtypes import Array, name_of
from micrort.ops.lowering.steps import (
    Activation,
    AxisStep,
    Chain,
    ConvStep,
    IndexStep,
    Instruction,
    LayerNormStep,
    MapStep,
    PoolStep,
    RecurrentStep,
    ReduceStep,
    RoiAlignStep,
    Step,
    TopKStep,
    steps_in,
)
from micrort.ops.lowering.views import View
from micrort.runtime.records import aligned_bytes

PLAN_HEADER = struct.Struct("<QQ")  # the arena's bytes, and the count of records
MAX_EXTENT = 2**31 - 1  # of an axis in a record
ARGUMENTS = 3  # of an instruction
DIRECTIONS, ACTIVATIONS_PER_DIRECTION = 2, 3  # in a recurrent step's record
NO_INSTRUCTION = {"operation": {"function": 0, "alpha": 0, "beta": 0}, "arguments": [0] * ARGUMENTS}

Fields = dict[str, Any]
T = TypeVar("T")


def encode_steps(items: Sequence[Step | Chain], arena_bytes: int) -> Array:
    records = []
    for item in items:
        if isinstance(item, Chain):
            records.append(encode_step(KINDS["chain"], [], {"chain": {"steps": len(item.steps)}}, item.arena_bytes))
        records += map(_record, steps_in(item))
    return aligned_bytes(PLAN_HEADER.pack(arena_bytes, len(records)) + b"".join(records))


def _record(step: Step) -> bytes:
    views = map(step.operands.get, step.operand_names)
    operands = [view and _operand(view) for view in views]
    try:
        return encode_step(KINDS[step.kind], operands, _options(step), step.arena_bytes)
    except OverflowError:
        error = LimitError(f"a tensor has more than {MAX_EXTENT:,} elements along one axis")
        raise error.at(next(iter(step.origins), None)) from None


def _operand(view: View) -> tuple[Any, ...]:
    buffer, strides = view.buffer, view.strides
    space, ring = SPACES[buffer.space], 0
    if buffer.space == "ports":
        space += buffer.number
    elif buffer.space == "ring":  # It holds the rows of one sample at a time.
        ring, strides = buffer.number, (0, *strides[1:])
    offset = buffer.offset + view.offset * view.dtype.itemsize
    return space, ring, TYPE_NUMBERS[name_of(view.dtype)], offset, view.shape, strides


def _options(step: Step) -> Fields:
    """Return the member of the engine's `Options` that this kind of step fills, with its fields."""
    match step:
        case ConvStep():
            return {"conv": _conv_options(step)}
        case PoolStep():
            window, function = step.window._asdict(), FUNCTION_NUMBERS[step.function]
            return {"pool": {"window": window, "function": function, "count_padding": step.count_padding}}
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
    }


def _axis_options(step: AxisStep) -> Fields:
    scale = 1.0
    if isinstance(step, ReduceStep):
        scale = 1 / step.divisor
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
