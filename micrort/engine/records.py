"""A plan as the engine takes it and a file holds it. Names become the numbers of steps.pxi; file.pxi reads the rest."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from micrort.dtypes import Array, DType, dtype_named, name_of
from micrort.engine import _native
from micrort.errors import LimitError

if TYPE_CHECKING:
    from micrort.lowering.steps import Step
    from micrort.lowering.views import View
    from micrort.plan import Plan


class Records(NamedTuple):
    """Each is an array of bytes."""

    plan: Array
    tables: Array
    weights: Array
    ports: Array


class Port(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: DType
    scale: float | None = None
    zero_point: int | None = None


def _numbers(*enums: type[IntEnum]) -> dict[str, int]:
    return {name[2:].lower(): int(member) for enum in enums for name, member in enum.__members__.items()}


KINDS = _numbers(_native.Kind)
TYPES = _numbers(_native.Type)
SPACES = _numbers(_native.Space)
OPTIONS = _numbers(_native.Function, _native.WeightLayout, _native.Cell)
KIND_NAMES = {number: name for name, number in KINDS.items()}
TYPE_NAMES = {number: name for name, number in TYPES.items()}

PORT_RECORD = struct.Struct("<IIiIIid")
METADATA_RECORD = struct.Struct("<IIII")


def encode(plan: Plan) -> Records:
    steps = b"".join(map(_encode_step, plan.steps))
    ports = encode_ports([Port(*port) for port in plan.inputs], [Port(*port) for port in plan.outputs])
    header = struct.pack("<QQ", plan.arena_bytes, len(plan.steps))
    return Records(_block(header + steps), plan.tables, plan.weights, ports)


def _encode_step(step: Step) -> bytes:
    operands = [view and _operand(view) for view in step.operands]
    try:
        return _native.encode_step(KINDS[step.kind], operands, _numbered(step.options), step.arena_bytes)
    except OverflowError:  # A record's sizes have 32 bits.
        culprit = step.origins[0] if step.origins else "a step"
        raise LimitError(f"{culprit}: a tensor has more than {2**31 - 1:,} elements along one axis") from None


def encode_ports(inputs: Sequence[Port], outputs: Sequence[Port]) -> Array:
    heap = _Heap(struct.pack("<II", len(inputs), len(outputs)), PORT_RECORD, len(inputs) + len(outputs))
    for name, shape, dtype, scale, zero_point in (*inputs, *outputs):
        sizes = heap.add(struct.pack(f"<{len(shape)}q", *shape))
        heap.record(*heap.text(name), TYPES[name_of(dtype)], len(shape), sizes, zero_point or 0, scale or 0)
    return heap.finish()


def decode_ports(section: Array) -> tuple[list[Port], list[Port]]:
    def port(name: str, shape: tuple[int, ...], number: int, scale: float, zero_point: int) -> Port:
        return Port(name, shape, dtype_named(TYPE_NAMES[number]), scale or None, zero_point if scale else None)

    inputs, outputs = _native.decode_ports(section)
    return [port(*fields) for fields in inputs], [port(*fields) for fields in outputs]


def encode_metadata(metadata: Mapping[str, str]) -> Array:
    heap = _Heap(struct.pack("<Q", len(metadata)), METADATA_RECORD, len(metadata))
    for key, value in metadata.items():
        heap.record(*heap.text(key), *heap.text(value))
    return heap.finish()


class _Heap:
    """A section of a header, so many records, and then the strings and shapes that they point to."""

    def __init__(self, header: bytes, layout: struct.Struct, count: int) -> None:
        self._layout, self._next = layout, len(header)
        self._bytes = bytearray(header + bytes(count * layout.size))

    def record(self, *fields: float) -> None:
        self._layout.pack_into(self._bytes, self._next, *fields)
        self._next += self._layout.size

    def add(self, data: bytes) -> int:
        offset = len(self._bytes)
        self._bytes += data + bytes(-len(data) % 8)
        return offset

    def text(self, text: str | bytes) -> tuple[int, int]:
        """Protobuf gives bytes for a string that is not UTF-8."""
        data = text if isinstance(text, bytes) else text.encode(errors="replace")
        return self.add(data + b"\0"), len(data)

    def finish(self) -> Array:
        return _block(self._bytes)


def _block(data: bytes | bytearray) -> Array:
    return np.frombuffer(data, np.uint8).copy()  # which aligns it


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
