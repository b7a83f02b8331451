"""Reads and writes .mrt files. docs/file-format.md describes them, and the engine does the checking."""

from __future__ import annotations

import mmap
import os
import struct
from collections.abc import Sequence
from dataclasses import replace
from io import BufferedReader
from typing import Any

import numpy as np

from micrort import engine
from micrort.engine import ALIGNMENT
from micrort.errors import LimitError, ModelError
from micrort.formats import MAGIC, flows, free_sizes
from micrort.formats.atomic import replacement
from micrort.host.memory import aligned_copy, allocate, check_memory, machine_memory, memory_ceiling
from micrort.host.sources import note_read
from micrort.host.tuples import NamedTuple
from micrort.ir.dim import round_up
from micrort.ir.dtypes import Array
from micrort.runtime.contents import Flow, Templates
from micrort.runtime.plans import SavedPlan
from micrort.runtime.records import Port, Records, decode_ports, encode_metadata, encode_ports
from micrort.runtime.signature import TensorInfo, with_frames
from micrort.runtime.templates import joined

HEADER = struct.Struct("<8sIIQQ")
ENTRY = struct.Struct("<4sIQQQ")
OUTPUT_NUMBER = np.dtype("<u4")
LAYOUT = struct.Struct("4s")


class Compiled(NamedTuple):
    plan: SavedPlan | Templates | Flow
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    metadata: dict[str, str]


class Section(NamedTuple):
    tag: bytes
    required: bool
    data: Array


def bytes_of(source: Any, mapped: bool = False, max_memory: int | None = None) -> Array:
    """Return the bytes of a .mrt file, aligned. Unless `mapped`, they are a copy."""
    if not isinstance(source, str | os.PathLike):
        return aligned_copy(np.frombuffer(source, np.uint8))
    note_read(source)
    try:
        with open(source, "rb") as file:
            if mapped:
                return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
            return _copy_of(file, max_memory)
    except (OSError, ValueError) as error:
        raise ModelError(f"cannot read {os.fspath(source)}: {getattr(error, 'strerror', error)}") from error
    except LimitError as error:
        raise error.within(f"cannot load {os.fspath(source)}") from None


def _copy_of(file: BufferedReader, max_memory: int | None) -> Array:
    """Read as much as the header says there is. If the file changes meanwhile, its checksums will tell."""
    start = file.read(mmap.PAGESIZE)
    size = os.fstat(file.fileno()).st_size
    if len(start) >= HEADER.size:
        _, _, _, stated_size, _ = HEADER.unpack_from(start)
        size = min(size, max(stated_size, len(start)))
        _, weight_bytes = _find_section(memoryview(start), b"WGHT") or (0, 0)
        if weight_bytes <= size:  # or else the file is damaged, which the engine will say
            check_memory(weight_bytes, 0, max_memory, at_least=True)
    if size > memory_ceiling(max_memory):
        raise LimitError(f"its {size:,} bytes are more than the {machine_memory():,} bytes of memory")
    block = allocate(size)
    file.seek(0)
    return block[: file.readinto(block.data)]


def _find_section(file: memoryview, wanted: bytes) -> tuple[int, int] | None:
    """Return a section's offset and size, from as much of the table as `file` holds."""
    _, _, count, _, _ = HEADER.unpack_from(file)
    count = min(count, (len(file) - HEADER.size) // ENTRY.size)
    entries = ENTRY.iter_unpack(file[HEADER.size :][: count * ENTRY.size])
    return next(((offset, size) for tag, flags, offset, size, _ in entries if tag == wanted and flags <= 1), None)


def read(file: Array) -> Compiled:
    plan, tables, weights, ports, metadata, notes, templates, flow = engine.split_file(file)
    has_plan = not (templates.size or flow.size) or bool(plan.size)
    inputs, outputs = (tuple(TensorInfo(*port) for port in side) for side in decode_ports(ports, not has_plan))
    if any(len({info.name for info in side}) < len(side) for side in (inputs, outputs)):
        raise ModelError("the file is damaged: two inputs, or two outputs, have one name")
    inputs, outputs = _with_layouts(file, inputs, outputs)
    saved: SavedPlan | Templates | Flow = SavedPlan(Records(plan, tables, weights, ports), notes)
    if templates.size or flow.size:
        assert isinstance(saved, SavedPlan)
        infos = free_sizes.with_dimensions(_section(file, b"DIMS"), inputs + outputs)
        inputs, outputs = tuple(infos[: len(inputs)]), tuple(infos[len(inputs) :])
        if flow.size:
            saved = flows.read(flow, ports, templates, weights)
        else:
            saved = Templates(free_sizes.read_templates(templates, infos), weights, saved if has_plan else None)
    strings = engine.decode_metadata(metadata)
    return Compiled(saved, with_frames(inputs, strings), _as_listed(file, outputs), strings)


def _section(file: Array, tag: bytes) -> Array | None:
    """Return a section of a file that the engine has checked."""
    place = _find_section(file.data, tag)
    return None if place is None else file[place[0] :][: place[1]]


def _with_layouts(
    file: Array, inputs: tuple[TensorInfo, ...], outputs: tuple[TensorInfo, ...]
) -> tuple[tuple[TensorInfo, ...], tuple[TensorInfo, ...]]:
    """Give the inputs and outputs the layouts that the file records, if it does."""
    if (section := _section(file, b"AXES")) is None:
        return inputs, outputs
    damaged = ModelError("the file is damaged: its layouts don't fit its inputs and outputs")
    if section.size != LAYOUT.size * len(inputs + outputs):
        raise damaged
    infos = []
    for info, (letters,) in zip(inputs + outputs, LAYOUT.iter_unpack(section.tobytes())):
        layout = letters.rstrip(b"\0").decode("latin-1")
        axes = set(layout)
        if layout and not (set("HW") <= axes <= set("NCHW") and len(axes) == len(layout) == len(info.shape or ())):
            raise damaged
        infos.append(replace(info, layout=layout or None))
    return tuple(infos[: len(inputs)]), tuple(infos[len(inputs) :])


def _as_listed(file: Array, outputs: tuple[TensorInfo, ...]) -> tuple[TensorInfo, ...]:
    """Repeat the outputs that the model lists more than once."""
    if (section := _section(file, b"OUTS")) is None:
        return outputs
    numbers = np.frombuffer(section, OUTPUT_NUMBER, section.size // OUTPUT_NUMBER.itemsize).tolist()
    if section.size % OUTPUT_NUMBER.itemsize or list(dict.fromkeys(numbers)) != list(range(len(outputs))):
        raise ModelError("the file is damaged: its list of outputs doesn't fit its outputs")
    return tuple(outputs[number] for number in numbers)


def write(path: str | os.PathLike[str], model: Compiled) -> None:
    outputs = {info.name: info for info in model.outputs}
    sections = _main_sections(model, model.inputs, list(outputs.values()))
    layouts = [info.layout or "" for info in (*model.inputs, *outputs.values())]
    if any(layouts):
        letters = b"".join(LAYOUT.pack(layout.encode()) for layout in layouts)
        sections.append(Section(b"AXES", False, np.frombuffer(letters, np.uint8)))
    if len(outputs) < len(model.outputs):
        numbers = {name: number for number, name in enumerate(outputs)}
        listed = np.array([numbers[info.name] for info in model.outputs], OUTPUT_NUMBER)
        sections.append(Section(b"OUTS", False, listed.view(np.uint8)))
    try:
        with replacement(path) as file:
            file.writelines(block.data for block in pieces(sections))
    except OSError as error:  # which may name the draft
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def _main_sections(model: Compiled, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> list[Section]:
    """Return the sections that hold the ports, the metadata, the plan, the templates and the weights."""
    saved, sections = model.plan, []
    plan = free_sizes.default_plan(saved, inputs) if isinstance(saved, Templates) else saved
    if isinstance(plan, SavedPlan):
        sections += [
            Section(b"NOTE", False, plan.notes),
            Section(b"PLAN", True, plan.records.plan),
            Section(b"TABL", True, plan.records.tables),
        ]
        sides: Sequence[Sequence[Port]] = decode_ports(plan.records.ports)
    elif isinstance(saved, Templates):
        sides = free_sizes.free_ports(saved, inputs, outputs)
    elif isinstance(saved, Flow):
        sides = saved.inputs, saved.outputs
    if not isinstance(saved, SavedPlan):
        sections.append(Section(b"DIMS", False, free_sizes.encode_dimensions([*inputs, *outputs])))
    if isinstance(saved, Templates):
        sections.append(Section(b"TMPL", plan is None, joined(saved.templates)))
    elif isinstance(saved, Flow):
        sections += [Section(tag, True, data) for tag, data in flows.sections(saved).items()]
    weights = saved.records.weights if isinstance(saved, SavedPlan) else saved.weights
    # The plan has the shapes, and the declarations have the scales.
    ports = (
        [Port(*port[:3], info.scale, info.zero_point) for port, info in zip(side, infos, strict=True)]
        for side, infos in zip(sides, (inputs, outputs))
    )
    front = [Section(b"PORT", True, encode_ports(*ports)), Section(b"META", False, encode_metadata(model.metadata))]
    return [*front, *sections, Section(b"WGHT", True, weights)]


def pieces(sections: Sequence[Section]) -> list[Array]:
    """Return the parts of a file, in order. The weights are among them as they are, not as a copy."""
    blocks = [_padded(section.data) for section in sections]
    table = allocate(round_up(HEADER.size + len(sections) * ENTRY.size, ALIGNMENT))
    offset = table.size
    for number, ((tag, required, data), block) in enumerate(zip(sections, blocks)):
        entry = (tag, required, offset, data.size, engine.checksum_of(block))
        ENTRY.pack_into(table.data, HEADER.size + number * ENTRY.size, *entry)
        offset += block.size
    checksum = engine.checksum_of(table[HEADER.size :])
    HEADER.pack_into(table.data, 0, MAGIC, engine.FILE_VERSION, len(sections), offset, checksum)
    return [table, *blocks]


def _padded(data: Array) -> Array:
    fits = data.size % ALIGNMENT == 0 and data.ctypes.data % ALIGNMENT == 0
    return data if fits else aligned_copy(data, data.size + -data.size % ALIGNMENT)
