"""One model as C: its file as constant data, its memory as a static block, and the kernels that it needs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from micrort import engine
from micrort.errors import UnsupportedError
from micrort.export import code_size
from micrort.export.c_text import literal_lines
from micrort.export.library import engine_files, filled
from micrort.export.ports import Parameter, parameters
from micrort.formats import mrt
from micrort.host.memory import aligned_copy, allocate
from micrort.ir.dim import round_up
from micrort.ir.dtypes import Array
from micrort.runtime.records import decode_ports

EXAMPLES = ("main.c", "CMakeLists.txt")  # which users may make their own
SCRATCH_ALLOWANCE = 512 << 10  # for each thread, on a kernel set that this CPU could not measure


class ExportedModel:
    def __init__(self, file: Array, name: str, threads: int) -> None:
        """`file` is a .mrt file whose inputs have fixed shapes, and `name` an identifier."""
        self.name, self.threads = name, threads
        plan, _, self._weights, ports, _, _, templates, flow = engine.split_file(file)
        self.has_flow = flow.size > 0
        self.file = self.lean_file = _stripped(file)
        self._kernels = engine.kernels_needed(plan, templates if self.has_flow else templates[:0])
        inputs, outputs = decode_ports(ports, self.has_flow)
        self.inputs, self.outputs = parameters(name, inputs, True), parameters(name, outputs, False)
        if not all(own.is_fixed for own in self.inputs):
            raise UnsupportedError("this file was saved with free sizes, which only its ONNX file lets an export fix")

        needs = [engine.memory_needed(self.file, isa.encode(), threads, allocate) for isa in engine.kernel_sets()]
        self._model_bytes, self._least_context_bytes = needs[-1]  # The last set is the plainest.
        self._context_bytes = max(context for _, context in needs) + threads * SCRATCH_ALLOWANCE

    def offer_lean_plan(self, file: Array) -> None:
        """Take the same model as it is planned for the least memory, if that does save some in a lean build."""
        lean = _stripped(file)
        has_same_weights = np.array_equal(engine.split_file(lean)[2], self._weights)
        if has_same_weights and sum(self._lean_needs(lean)) < self.lean_ram:
            self.lean_file = lean

    def _lean_needs(self, file: Array) -> tuple[int, int]:
        if self.has_flow:
            return self._model_bytes, self._least_context_bytes
        return engine.lean_memory_needed(file, engine.kernel_sets()[-1].encode(), allocate)

    @property
    def lean_code(self) -> code_size.CodeSize:
        """An estimate of the code on a Cortex-M."""
        return code_size.estimate(*self._kernels, self.has_flow)

    @property
    def lean_ram(self) -> int:
        """The static block on a microcontroller."""
        return sum(self._lean_needs(self.lean_file))

    @property
    def least_ram(self) -> int:
        """The static block on any other CPU with the plainest kernels."""
        return self._model_bytes + self._least_context_bytes

    @property
    def ram(self) -> int:
        return self._model_bytes + self._context_bytes

    @property
    def port_bytes(self) -> int:
        return sum(own.bytes for own in self._buffers)

    @property
    def _buffers(self) -> list[Parameter]:
        return [own for own in self.inputs + self.outputs if own.is_fixed]

    def files(self) -> dict[str, Iterable[str]]:
        name = self.name
        return {
            **engine_files("micrort/"),
            f"{name}.h": [self._header()],
            f"{name}_options.h": [self._options()],
            f"{name}.c": [self._source()],
            f"{name}_data.c": self._data(),
            f"{name}_kernels.c": [self._filled("kernels.c", source="kernels.c")],
            f"{name}_dot_kernels.c": [self._filled("kernels.c", source="dot_kernels.c")],
            "main.c": [self._main()],
            "CMakeLists.txt": [
                self._filled("model.cmake", openmp=filled("openmp.cmake", name=name) * (self.threads > 1))
            ],
        }

    def _filled(self, template: str, **fields: object) -> str:
        listed = ", ".join([*(own.declaration for own in self._buffers), "micrort_error *error"])
        common = {"name": self.name, "NAME": self.name.upper(), "parameters": listed}
        return filled(template, **common, **fields)

    def _data(self) -> Iterator[str]:
        yield self._filled("data.c")
        shared = self.file
        if self.lean_file is not self.file:  # They end in the same weights.
            weight_bytes = round_up(self._weights.size, engine.ALIGNMENT)
            for condition, file in (("#if MICRORT_LEAN\n", self.lean_file), ("#else\n", self.file)):
                yield condition
                yield from literal_lines(file[: file.size - weight_bytes].data)
            yield "#endif\n"
            shared = self.file[self.file.size - weight_bytes :]
        yield from literal_lines(shared.data)
        yield ";\n"

    def _header(self) -> str:
        definitions = "\n\n".join("\n".join(own.definitions()) for own in self.inputs + self.outputs)
        return self._filled("model.h", definitions=definitions, result=self._filled("result.h") * self.has_flow)

    def _options(self) -> str:
        kinds, layouts, are_basic = self._kernels
        return self._filled(
            "options.h", kinds=hex(kinds), layouts=hex(layouts), basic=int(are_basic), trusted=int(not self.has_flow)
        )

    def _source(self) -> str:
        lean_model_bytes, lean_context_bytes = self._lean_needs(self.lean_file)
        return self._filled(
            "model.c",
            file_bytes=self.file.size,
            lean_file_bytes=self.lean_file.size,
            lean_model_bytes=lean_model_bytes,
            lean_context_bytes=lean_context_bytes,
            lean_threads=self.threads if self.has_flow else 1,
            threads=self.threads,
            model_bytes=self._model_bytes,
            least_context_bytes=self._least_context_bytes,
            context_bytes=self._context_bytes,
            inputs=", ".join([own.buffer for own in self.inputs] or ["{NULL, 0}"]),
            outputs=", ".join([own.buffer for own in self.outputs] or ["{NULL, 0}"]),
            input_count=len(self.inputs),
            output_count=len(self.outputs),
            result=self._filled("result.c") * self.has_flow,
        )

    def _main(self) -> str:
        buffers = [
            f"static {own.element} {own.identifier}[{own.macro}_COUNT + !{own.macro}_COUNT];" for own in self._buffers
        ]
        return self._filled(
            "main.c",
            buffers="\n".join(buffers),
            reads="".join(f"\n    count += fread({own.identifier}, 1, {own.bytes}, stdin);" for own in self.inputs),
            input_bytes=sum(own.bytes for own in self.inputs),
            arguments=", ".join([*(own.identifier for own in self._buffers), "&error"]),
            writes="".join(f"\n    {line}" for line in self._writes()),
        )

    def _writes(self) -> Iterator[str]:
        if not all(own.is_fixed for own in self.outputs):
            yield from ("micrort_tensor_info info = {.size = sizeof info};", "const void *data;")
        for own in self.outputs:
            if own.is_fixed:
                yield f"fwrite({own.identifier}, 1, {own.bytes}, stdout);"
            else:
                yield f"if (!{self.name}_result({own.macro}_INDEX, &info, &data)) fwrite(data, 1, info.bytes, stdout);"


def _stripped(file: Array) -> Array:
    """Return a file with only the sections that running it takes. The weights come last."""
    plan, tables, weights, ports, _, _, templates, flow = engine.split_file(file)
    steps = {b"FLOW": flow, b"TMPL": templates} if flow.size else {b"PLAN": plan, b"TABL": tables}
    sections = {b"PORT": ports, **steps, b"WGHT": weights}
    return aligned_copy(np.concatenate(mrt.pieces([mrt.Section(tag, True, own) for tag, own in sections.items()])))
