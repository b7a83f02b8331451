"""The commands of a flow, and their section of a file. `engine/core/flows.pxi` defines them."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from micrort.engine import ACTIONS, ALIGNMENT
from micrort.errors import Origin
from micrort.host.tuples import NamedTuple
from micrort.ir.dtypes import Array
from micrort.runtime.records import aligned_bytes

HEADER = struct.Struct("<4IQ")
COMMAND = struct.Struct("<3I")
BLOCK = struct.Struct("<4I2Q")
ARGUMENT = np.dtype("<u4")
ACTION_NAMES = {number: name for name, number in ACTIONS.items()}


class Command(NamedTuple):
    action: str
    a: int
    b: int = 0
    origin: Origin | None = None  # which a file doesn't keep


class BlockCode(NamedTuple):
    """The variables that a block reads and writes."""

    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


class FlowCode(NamedTuple):
    commands: tuple[Command, ...]
    blocks: tuple[BlockCode, ...]
    variable_count: int
    typical_bytes: int = 0

    def encode(self, template_bytes: Sequence[int]) -> Array:
        """Return the section, for blocks whose templates have these sizes and follow one another."""
        arguments = [variable for block in self.blocks for variable in (*block.inputs, *block.outputs)]
        firsts = accumulate((len(block.inputs) + len(block.outputs) for block in self.blocks), initial=0)
        places = zip(accumulate(template_bytes, initial=0), template_bytes)
        counts = len(self.commands), len(self.blocks), len(arguments), self.variable_count
        parts = [
            HEADER.pack(*counts, self.typical_bytes),
            b"".join(COMMAND.pack(ACTIONS[action], a, b) for action, a, b, _ in self.commands),
            b"".join(
                BLOCK.pack(first, len(block.inputs), len(block.outputs), 0, *place)
                for first, block, place in zip(firsts, self.blocks, places)
            ),
            np.array(arguments, ARGUMENT).tobytes(),
        ]
        return aligned_bytes(b"".join(part + bytes(-len(part) % ALIGNMENT) for part in parts))

    def nestings(self) -> dict[int, tuple[str, ...]]:
        """Return for each block what it lies in, the outermost first: a "loop", or the "then" or "else" of an If."""
        spans = []
        for position, (action, end, *_) in enumerate(self.commands):
            if action == "jump_unless" and position < end and (last := self.commands[end - 1]).action == "jump":
                spans += (
                    [("loop", position, end)]
                    if last.a <= position
                    else [("then", position, end), ("else", end, last.a)]
                )
        return {
            block: tuple(name for name, start, end in spans if start <= position < end)
            for position, (action, block, *_) in enumerate(self.commands)
            if action == "run"
        }


def decode_flow(section: Array) -> tuple[FlowCode, list[slice]]:
    """Read a section that the engine has checked. With it comes the place of each block's templates."""
    command_count, block_count, argument_count, variable_count, typical_bytes = HEADER.unpack_from(section.data)
    sizes = HEADER.size, command_count * COMMAND.size, block_count * BLOCK.size, argument_count * ARGUMENT.itemsize
    starts = accumulate((size + -size % ALIGNMENT for size in sizes), initial=0)
    _, command_part, block_part, argument_part = (
        section[start:][:size].tobytes() for start, size in zip(starts, sizes)
    )
    arguments = tuple(np.frombuffer(argument_part, ARGUMENT).tolist())
    commands = tuple(Command(ACTION_NAMES[action], a, b) for action, a, b in COMMAND.iter_unpack(command_part))
    blocks, places = [], []
    for first, inputs, outputs, _, offset, size in BLOCK.iter_unpack(block_part):
        blocks.append(
            BlockCode(arguments[first : first + inputs], arguments[first + inputs : first + inputs + outputs])
        )
        places.append(slice(offset, offset + size))
    return FlowCode(commands, tuple(blocks), variable_count, typical_bytes), places
