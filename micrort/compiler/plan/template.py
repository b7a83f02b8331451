"""Writes a plan with symbolic sizes as a template: the records with blanks, and the program that fills those."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from micrort.compiler.plan.encode import Blank, encode_steps
from micrort.compiler.plan.plan import Schedule, allocations_of, describe_step, ports_of, table_block
from micrort.compiler.plan.program import SizeProgram
from micrort.compiler.symbols import SymbolicInputs
from micrort.engine import ALIGNMENT, BLANK_FORMATS, BLANK_TARGETS, MAX_PRELUDE
from micrort.host.memory import aligned_copy
from micrort.ir.dim import Undecided, is_symbolic
from micrort.ir.graph import Graph
from micrort.ir.trace import Trace
from micrort.ops.lowering.tables import SampledTables, Sampling, Tables
from micrort.runtime.info import StepInfo
from micrort.runtime.plans import encode_notes
from micrort.runtime.records import encode_ports, shape_offsets
from micrort.runtime.templates import Template

HEADER = struct.Struct("<4I5Q")
OPERATION = struct.Struct("<IIq")
BLANK = struct.Struct("<4I")
SAMPLING = struct.Struct("<8Iif")


def make_template(graph: Graph, schedule: Schedule, trace: Trace, inputs: SymbolicInputs) -> Template:
    table_bytes = schedule.tables.place_samplings()
    plan_blanks: list[Blank] = []
    plan = encode_steps(schedule.items, schedule.arena_bytes, plan_blanks)
    ports, port_blanks = _ports(graph)
    steps = [describe_step(step, None) for step in schedule.steps]
    allocations = allocations_of(schedule.items)

    # All of the above may still add guards, and nothing below does.
    program = SizeProgram(trace, inputs)
    table_bytes_register = program.register(table_bytes)
    if table_bytes_register >= MAX_PRELUDE:
        raise Undecided
    program.add_guards()
    blanks = [
        BLANK.pack(BLANK_TARGETS[target], BLANK_FORMATS[blank.format], blank.offset, program.register(blank.size))
        for target, own in {"plan": plan_blanks, "ports": port_blanks, "tables": _table_blanks(schedule.tables)}.items()
        for blank in own
    ]
    samplings = [_sampling(program, *pair) for pair in schedule.tables.samplings.items()]
    notes = encode_notes([_with_registers(program, step) for step in steps])
    allocations = tuple(
        replace(own, offset=program.register(own.offset), size=program.register(own.size)) for own in allocations
    )

    operations = [OPERATION.pack(*operation) for operation in program.operations]
    blocks = [plan.tobytes(), ports, program.texts, notes.tobytes(), table_block(schedule.tables).tobytes()]
    header = HEADER.pack(len(operations), len(blanks), len(samplings), table_bytes_register, *map(len, blocks))
    parts = [header, *map(b"".join, (operations, blanks, samplings)), *blocks]
    block = b"".join(bytes(part) + bytes(-len(part) % ALIGNMENT) for part in parts)
    origins = tuple(step.origins for step in schedule.steps)
    return Template(aligned_copy(np.frombuffer(block, np.uint8)), origins, allocations)


def _ports(graph: Graph) -> tuple[bytes, list[Blank]]:
    """Return the section of ports with 1 for each size that varies, and the blanks for those."""
    sides = ports_of(graph.inputs), ports_of(graph.outputs)
    blanked = [
        [port._replace(shape=tuple(1 if is_symbolic(size) else int(size) for size in port.shape)) for port in side]
        for side in sides
    ]
    section = encode_ports(*blanked)
    blanks = [
        Blank(start + axis * np.dtype(np.int64).itemsize, "int64", size)
        for port, start in zip((*sides[0], *sides[1]), shape_offsets(section))
        for axis, size in enumerate(port.shape)
        if is_symbolic(size)
    ]
    return section.tobytes(), blanks


def _table_blanks(tables: Tables) -> Iterator[Blank]:
    for offset, elements, dtype in tables.held:
        for index, size in enumerate(elements.flat if elements.dtype == object else ()):
            if is_symbolic(size):
                yield Blank(offset + index * dtype.itemsize, dtype.name, size)


def _sampling(program: SizeProgram, sampling: Sampling, tables: SampledTables) -> bytes:
    places = (view.buffer.offset if view else 0 for view in tables)
    sizes = sampling.inputs, sampling.outputs, sampling.slope, sampling.offset, sampling.denominator
    registers = map(program.register, (*places, *sizes))
    return SAMPLING.pack(*registers, sampling.taps, sampling.excludes_outside, sampling.cubic_a)


def _with_registers(program: SizeProgram, step: StepInfo) -> StepInfo:
    shape = tuple(map(program.register, step.shape))
    return replace(step, shape=shape, macs=program.register(step.macs), bytes=program.register(step.bytes))
