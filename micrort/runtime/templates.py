"""A template is a plan for many input shapes, which the engine specialises for each with no help from Python."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from micrort import engine
from micrort.errors import Origin
from micrort.host.memory import aligned_copy, allocate, machine_memory
from micrort.host.tuples import NamedTuple
from micrort.ir.dim import Shape
from micrort.ir.dtypes import Array
from micrort.ir.frozen import frozen
from micrort.runtime.info import Allocation, StepInfo
from micrort.runtime.plans import SavedPlan, StepOutlines, encode_notes, read_notes
from micrort.runtime.records import Records, Signature, signature_of

TABLES_PER_MEMORY = 8  # Tables are filled before the engine weighs the tensors, which are larger.


class Misfit(NamedTuple):
    """Why a template doesn't fit some shapes."""

    progress: int  # how many of its guards had passed
    reason: str


class Template:
    """Its block is as a file holds it. One that the compiler has just made can say more of its steps."""

    def __init__(
        self,
        block: Array,
        origins: Sequence[tuple[Origin, ...]] | None = None,
        allocations: Sequence[Allocation] | None = None,
    ) -> None:
        """Check the template that `block` starts with. `allocations` has registers for its offsets and sizes."""
        self._native = engine.CheckedTemplate(block)
        self.block, self.ports, self.notes = self._native.parts()
        self.has_blanks = self._native.blank_count > 0
        self.origins, self.allocations = origins, allocations
        self.signature = signature_of(self.ports)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.block, self.origins, self.allocations)

    def misfit(self, shapes: Sequence[Shape]) -> Misfit | None:
        """Say why it doesn't fit these shapes of its inputs, if it doesn't."""
        found = self._native.evaluate(shapes)
        return Misfit(*found) if isinstance(found, tuple) else None

    def fits(self, arrays: Sequence[Array]) -> bool:
        return not isinstance(self._native.evaluate([x.shape for x in arrays], arrays), tuple)

    def specialise(self, shapes: Sequence[Shape], weights: Array) -> SpecialisedPlan | None:
        """Return the plan for these shapes of its inputs, if it fits them."""
        registers = self._native.evaluate(shapes)
        if isinstance(registers, tuple):
            return None
        plan, tables, ports = self._native.fill(registers, machine_memory() // TABLES_PER_MEMORY, allocate)
        return SpecialisedPlan(self, registers, Records(plan, tables, weights, ports))


def joined(templates: Sequence[Template]) -> Array:
    """Return templates one after another, as a file holds them."""
    if len(templates) == 1:
        return templates[0].block
    return aligned_copy(np.concatenate([np.empty(0, np.uint8), *(template.block for template in templates)]))


def split(block: Array) -> Iterator[Template]:
    while block.size:
        yield (template := Template(block))
        block = block[template.block.size :]


def _unpickled(block: Array, *others: Any) -> Template:
    return Template(aligned_copy(block), *others)


@frozen
class Specialisation:
    """A template with the registers that some inputs gave it."""

    template: Template
    registers: Array

    def describe(self, outline: StepOutlines) -> list[StepInfo]:
        return list(map(self._with_numbers, read_notes(self.template.notes, outline)))

    def origins(self, step_number: int) -> tuple[Origin, ...] | None:
        return None if self.template.origins is None else self.template.origins[step_number]

    def allocations(self) -> tuple[Allocation, ...] | None:
        if self.template.allocations is None:
            return None
        return tuple(
            replace(own, offset=self._read(own.offset), size=size)
            for own in self.template.allocations
            if (size := self._read(own.size))
        )

    def _with_numbers(self, step: StepInfo) -> StepInfo:
        """Read the registers that a template's notes have in place of numbers."""
        shape = tuple(map(self._read, step.shape))
        return replace(step, shape=shape, macs=self._read(step.macs), bytes=self._read(step.bytes))

    def _read(self, register: int) -> int:
        return int(self.registers[register]) if 0 <= register < len(self.registers) else 0


@frozen
class SpecialisedPlan(Specialisation):
    records: Records

    @property
    def signature(self) -> Signature:
        return self.template.signature

    def saved(self) -> SavedPlan:
        """Return it as a plan of its own, which needs no template."""
        return SavedPlan(self.records, encode_notes(list(map(self._with_numbers, read_notes(self.template.notes)))))
