"""A plan as the engine takes it and a file holds it."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence

import numpy as np

from micrort import engine
from micrort.engine import TYPE_NAMES, TYPE_NUMBERS
from micrort.host.tuples import NamedTuple
from micrort.ir.dtypes import Array, DType, dtype_named, name_of


class Records(NamedTuple):
    """The blocks of bytes that make a plan."""

    plan: Array
    tables: Array
    weights: Array
    ports: Array


class Port(NamedTuple):
    """One of the caller's buffers, dense and row-major."""

    name: str
    shape: tuple[int, ...]
    dtype: DType
    scale: float | None = None
    zero_point: int | None = None


class Signature(NamedTuple):
    """What all the plans of a template have in common: their ports, but for the shapes."""

    names: tuple[str, ...]
    dtypes: tuple[DType, ...]
    input_count: int


FREE_SIZE = -1
PORT_HEADER = struct.Struct("<II")
PORT_RECORD = struct.Struct("<IIiIIid")
METADATA_RECORD = struct.Struct("<IIII")


def encode_ports(inputs: Sequence[Port], outputs: Sequence[Port]) -> Array:
    heap = _Heap(PORT_HEADER.pack(len(inputs), len(outputs)), PORT_RECORD, len(inputs) + len(outputs))
    for name, shape, dtype, scale, zero_point in (*inputs, *outputs):
        sizes = heap.add(struct.pack(f"<{len(shape)}q", *shape))
        heap.record(*heap.text(name), TYPE_NUMBERS[name_of(dtype)], len(shape), sizes, zero_point or 0, scale or 0)
    return heap.finish()


def decode_ports(section: Array, may_be_free: bool = False) -> tuple[list[Port], list[Port]]:
    def port(name: str, shape: tuple[int, ...], number: int, scale: float, zero_point: int) -> Port:
        return Port(name, shape, dtype_named(TYPE_NAMES[number]), scale or None, zero_point if scale else None)

    inputs, outputs = engine.decode_ports(section, may_be_free)
    return [port(*fields) for fields in inputs], [port(*fields) for fields in outputs]


def signature_of(section: Array) -> Signature:
    inputs, outputs = decode_ports(section)
    ports = inputs + outputs
    return Signature(tuple(port.name for port in ports), tuple(port.dtype for port in ports), len(inputs))


def shape_offsets(section: Array) -> list[int]:
    """Return where in a section of ports each one's shape begins."""
    count = sum(PORT_HEADER.unpack_from(section.data))
    records = section[PORT_HEADER.size :][: count * PORT_RECORD.size]
    return [shape for _, _, _, _, shape, _, _ in PORT_RECORD.iter_unpack(records.data)]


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
        """Add a string. Protobuf gives bytes for one that is not UTF-8."""
        data = text if isinstance(text, bytes) else text.encode(errors="replace")
        return self.add(data + b"\0"), len(data)

    def finish(self) -> Array:
        return aligned_bytes(self._bytes)


def aligned_bytes(data: bytes | bytearray) -> Array:
    return np.frombuffer(data, np.uint8).copy()  # which aligns it
