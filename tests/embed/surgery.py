"""Takes a .mrt file apart as docs/file-format.md describes it, and puts it together again with right checksums."""

import struct
from dataclasses import dataclass

import numpy as np

from micrort.engine import KIND_NAMES
from micrort.formats import mrt

OPERAND = np.dtype(
    [
        *((name, "<i4") for name in ("space", "ring", "type", "rank")),
        ("offset", "<i8"),
        ("shape", "<i4", 6),
        ("strides", "<i8", 6),
    ]
)


@dataclass
class Step:
    kind: int
    operands: np.recarray
    options: np.ndarray  # as int32
    arena_bytes: int = 0

    def bytes(self):
        options = np.trim_zeros(self.options, "b").tobytes()
        header = struct.pack("<IHHQ", self.kind, len(self.operands), len(options), self.arena_bytes)
        return header + self.operands.tobytes() + options


class Sections:
    def __init__(self, data):
        self.sections = {}
        for number in range(struct.unpack_from("<I", data, 12)[0]):
            tag, flags, offset, size, _ = struct.unpack_from("<4sIQQQ", data, 32 + 32 * number)
            self.sections[tag] = (flags, bytearray(data[offset : offset + size]))

    def bytes(self):
        sections = [
            mrt.Section(tag, flags, np.frombuffer(data, np.uint8)) for tag, (flags, data) in self.sections.items()
        ]
        return b"".join(piece.tobytes() for piece in mrt.pieces(sections))


class File(Sections):
    """Its steps stand in for its section PLAN."""

    def __init__(self, data):
        super().__init__(data)
        self.steps, plan = [], self.sections[b"PLAN"][1]
        (self.arena_bytes, count), at = struct.unpack_from("<QQ", plan), 16
        for _ in range(count):
            kind, operand_count, option_bytes, arena_bytes = struct.unpack_from("<IHHQ", plan, at)
            operands, options = np.zeros(max(operand_count, 6), OPERAND), np.zeros(128, "<i4")
            operands[:operand_count] = np.frombuffer(plan, OPERAND, operand_count, at + 16)
            at += 16 + operand_count * OPERAND.itemsize
            options[: option_bytes // 4] = np.frombuffer(plan, "<i4", option_bytes // 4, at)
            at += option_bytes
            self.steps.append(Step(kind, operands.view(np.recarray), options, arena_bytes))

    def first(self, kind):
        return next(step for step in self.steps if KIND_NAMES[step.kind] == kind)

    def bytes(self):
        plan = struct.pack("<QQ", self.arena_bytes, len(self.steps)) + b"".join(step.bytes() for step in self.steps)
        if b"PLAN" in self.sections:
            self.sections[b"PLAN"] = (self.sections[b"PLAN"][0], bytearray(plan))
        return super().bytes()
