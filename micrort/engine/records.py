"""The planner's steps as the engine's records: names become the numbers of steps.pxi."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum
from typing import Any

from micrort.dtypes import name_of
from micrort.engine import _native
from micrort.lowering.steps import Step
from micrort.lowering.views import View


def _numbers(*enums: type[IntEnum]) -> dict[str, int]:
    return {name[2:].lower(): int(member) for enum in enums for name, member in enum.__members__.items()}


KINDS = _numbers(_native.Kind)
TYPES = _numbers(_native.Type)
SPACES = _numbers(_native.Space)
OPTIONS = _numbers(_native.Function, _native.WeightLayout, _native.Cell)


def encode(steps: Iterable[Step]) -> bytes:
    return b"".join(
        _native.encode_step(
            KINDS[step.kind], [view and _operand(view) for view in step.operands], _numbered(step.options)
        )
        for step in steps
    )


def _operand(view: View) -> tuple[Any, ...]:
    buffer, strides = view.buffer, view.strides
    space, ring = SPACES[buffer.space], 0
    if buffer.space == "ports":
        space += buffer.number
    elif buffer.space == "ring":  # It holds the rows of one sample at a time.
        ring, strides = buffer.number, (0, *strides[1:])
    return (
        space,
        ring,
        TYPES[name_of(view.dtype)],
        buffer.offset + view.offset * view.dtype.itemsize,
        view.shape,
        strides,
    )


def _numbered(value: Any) -> Any:
    if type(value) is dict:
        return {name: _numbered(field) for name, field in value.items()}
    if type(value) is list and type(value[0]) is dict:
        return [_numbered(item) for item in value]
    return OPTIONS[value] if type(value) is str else value
