"""What an exported model needs: its file, its static block of memory, and its kernels."""

from __future__ import annotations

import numpy as np

from micrort import engine
from micrort.errors import UnsupportedError
from micrort.export import code_size
from micrort.export.ports import Parameter, parameters
from micrort.formats import mrt
from micrort.host.memory import aligned_copy, allocate
from micrort.ir.dtypes import Array
from micrort.runtime.records import decode_ports

SCRATCH_ALLOWANCE = 512 << 10  # for each thread, on a kernel set that this CPU could not measure


class ExportedModel:
    def __init__(self, file: Array, name: str, threads: int) -> None:
        """Measure a .mrt file whose inputs have fixed shapes. `name` must be a C identifier."""
        self.name, self.threads = name, threads
        plan, _, self.weights, ports, _, _, templates, flow = engine.split_file(file)
        self.has_flow = flow.size > 0
        self.file = self.lean_file = _stripped(file)
        self.kernels = engine.kernels_needed(plan, templates if self.has_flow else templates[:0])
        inputs, outputs = decode_ports(ports, self.has_flow)
        self.inputs, self.outputs = parameters(name, inputs, True), parameters(name, outputs, False)
        if not all(own.is_fixed for own in self.inputs):
            raise UnsupportedError("this file was saved with free sizes, which only its ONNX file lets an export fix")

        needs = [engine.memory_needed(self.file, isa.encode(), threads, allocate) for isa in engine.kernel_sets()]
        self.model_bytes, self.least_context_bytes = needs[-1]  # The last set is the plainest.
        self.context_bytes = max(context for _, context in needs) + threads * SCRATCH_ALLOWANCE

    def offer_lean_plan(self, file: Array) -> None:
        """Take the same model as it is planned for the least memory, if that does save some in a lean build."""
        lean = _stripped(file)
        _, _, weights, *_ = engine.split_file(lean)
        if np.array_equal(weights, self.weights) and sum(self.lean_needs(lean)) < self.lean_ram:
            self.lean_file = lean

    def lean_needs(self, file: Array) -> tuple[int, int]:
        """Return the bytes of the model and of its context, in a lean build."""
        if self.has_flow:
            return self.model_bytes, self.least_context_bytes
        return engine.lean_memory_needed(file, engine.kernel_sets()[-1].encode(), allocate)

    @property
    def lean_code(self) -> code_size.CodeSize:
        """An estimate of the code on a Cortex-M."""
        return code_size.estimate(*self.kernels, self.has_flow)

    @property
    def lean_ram(self) -> int:
        """The static block on a microcontroller."""
        return sum(self.lean_needs(self.lean_file))

    @property
    def least_ram(self) -> int:
        """The static block on any other CPU with the plainest kernels."""
        return self.model_bytes + self.least_context_bytes

    @property
    def ram(self) -> int:
        return self.model_bytes + self.context_bytes

    @property
    def port_bytes(self) -> int:
        return sum(own.bytes for own in self.buffers)

    @property
    def buffers(self) -> list[Parameter]:
        return [own for own in self.inputs + self.outputs if own.is_fixed]


def _stripped(file: Array) -> Array:
    """Return a file with only the sections that running it takes. The weights come last."""
    plan, tables, weights, ports, _, _, templates, flow = engine.split_file(file)
    steps = {b"FLOW": flow, b"TMPL": templates} if flow.size else {b"PLAN": plan, b"TABL": tables}
    sections = {b"PORT": ports, **steps, b"WGHT": weights}
    return aligned_copy(np.concatenate(mrt.pieces([mrt.Section(tag, True, own) for tag, own in sections.items()])))
