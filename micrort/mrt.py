"""Finds, reads and writes .mrt files. docs/file-format.md describes them, and engine/file.pxi does the checking."""

from __future__ import annotations

import mmap
import os
import stat
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from micrort.atomic import replacement
from micrort.dtypes import Array
from micrort.engine import _native
from micrort.engine.records import Port, Records, decode_ports, encode_metadata, encode_ports
from micrort.errors import ModelError
from micrort.memory import allocate
from micrort.saved import SavedPlan
from micrort.signature import TensorInfo

MAGIC = b"\x89MRT\r\n\x1a\n"
HEADER = struct.Struct("<8sIIQQ")
ENTRY = struct.Struct("<4sIQQQ")
ALIGNMENT = 64


class Compiled(NamedTuple):
    plan: SavedPlan
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    metadata: dict[str, str]


class Section(NamedTuple):
    tag: bytes
    required: bool
    data: Array


def find(source: Any) -> Array | None:
    """The bytes of a .mrt file, aligned and never to change, or None for anything else. A path is mapped."""
    if isinstance(source, bytes | bytearray | memoryview):
        view = memoryview(source)
        if not view.c_contiguous or not view.nbytes or view.cast("B")[:4] != MAGIC[:4]:
            return None
        return aligned_copy(np.frombuffer(view, np.uint8))
    if not isinstance(source, str | os.PathLike):
        return None
    try:
        if not stat.S_ISREG(os.stat(source).st_mode):  # Looking into a pipe would use up its first bytes.
            return None
        file = open(source, "rb", buffering=0)  # noqa: SIM115
    except (OSError, ValueError):
        return None  # The ONNX reader says why.
    try:
        with file:
            if file.read(4) != MAGIC[:4]:
                return None
            return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
    except OSError as error:
        raise ModelError(f"cannot read {os.fspath(source)}: {error.strerror}") from error


def aligned_copy(data: Array, size: int | None = None) -> Array:
    block = allocate(data.size if size is None else size)
    block[: data.size] = data
    return block


def read(file: Array) -> Compiled:
    plan, tables, weights, ports, metadata, notes = _native.split_file(file)
    inputs, outputs = (tuple(TensorInfo(*port) for port in side) for side in decode_ports(ports))
    if any(len({info.name for info in side}) < len(side) for side in (inputs, outputs)):
        raise ModelError("the file is damaged: two inputs, or two outputs, have one name")
    saved = SavedPlan(Records(plan, tables, weights, ports), notes)
    return Compiled(saved, inputs, outputs, _native.decode_metadata(metadata))


def write(path: str | os.PathLike[str], model: Compiled) -> None:
    records = model.plan.records
    # The plan has the shapes, which a declaration may leave free, and the declarations have the scales.
    ports = (
        [Port(*port[:3], info.scale, info.zero_point) for port, info in zip(side, infos, strict=True)]
        for side, infos in zip(decode_ports(records.ports), (model.inputs, model.outputs))
    )
    sections = [
        Section(b"PORT", True, encode_ports(*ports)),
        Section(b"META", False, encode_metadata(model.metadata)),
        Section(b"NOTE", False, model.plan.notes),
        Section(b"PLAN", True, records.plan),
        Section(b"TABL", True, records.tables),
        Section(b"WGHT", True, records.weights),
    ]
    try:
        with replacement(path) as file:
            file.writelines(block.data for block in pieces(sections))
    except OSError as error:  # which may name the draft
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def pieces(sections: Sequence[Section]) -> list[Array]:
    """The parts of a file, in order. The weights are among them as they are, not as a copy."""
    blocks = [_padded(section.data) for section in sections]
    table = allocate(-(-(HEADER.size + len(sections) * ENTRY.size) // ALIGNMENT) * ALIGNMENT)
    offset = table.size
    for number, ((tag, required, data), block) in enumerate(zip(sections, blocks)):
        entry = (tag, required, offset, data.size, _native.checksum_of(block))
        ENTRY.pack_into(table.data, HEADER.size + number * ENTRY.size, *entry)
        offset += block.size
    checksum = _native.checksum_of(table[HEADER.size :])
    HEADER.pack_into(table.data, 0, MAGIC, _native.FILE_VERSION, len(sections), offset, checksum)
    return [table, *blocks]


def _padded(data: Array) -> Array:
    fits = data.size % ALIGNMENT == 0 and data.ctypes.data % ALIGNMENT == 0
    return data if fits else aligned_copy(data, data.size + -data.size % ALIGNMENT)
