"""One model as C: its file as constant data, its memory as a static block, and the kernels that it needs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from micrort import engine
from micrort.errors import UnsupportedError
from micrort.export.c_text import literal_lines
from micrort.export.library import engine_files, filled
from micrort.export.ports import Parameter, parameters
from micrort.formats import mrt
from micrort.host.memory import aligned_copy, allocate
from micrort.ir.dtypes import Array
from micrort.runtime.records import decode_ports

EXAMPLES = ("main.c", "CMakeLists.txt")  # which users may make their own
SCRATCH_ALLOWANCE = 512 << 10  # for each thread, on a kernel set that this CPU could not measure


class ExportedModel:
    def __init__(self, file: Array, name: str, threads: int) -> None:
        """`file` is a .mrt file whose inputs have fixed shapes, and `name` an identifier."""
        self.name, self.threads = name, threads
        plan, tables, weights, ports, _, _, templates, flow = engine.split_file(file)
        self.has_flow = flow.size > 0
        steps = {b"FLOW": flow, b"TMPL": templates} if self.has_flow else {b"PLAN": plan, b"TABL": tables}
        sections = {b"PORT": ports, **steps, b"WGHT": weights}
        self.file = aligned_copy(
            np.concatenate(mrt.pieces([mrt.Section(tag, True, own) for tag, own in sections.items()]))
        )
        self._kinds, self._layouts = engine.kernels_needed(plan, templates if self.has_flow else templates[:0])
        inputs, outputs = decode_ports(ports, self.has_flow)
        self.inputs, self.outputs = parameters(name, inputs, True), parameters(name, outputs, False)
        if not all(own.is_fixed for own in self.inputs):
            raise UnsupportedError("this file was saved with free sizes, which only its ONNX file lets an export fix")

        needs = [engine.memory_needed(self.file, isa.encode(), threads, allocate) for isa in engine.kernel_sets()]
        self._model_bytes, self._least_context_bytes = needs[-1]  # The last set is the plainest.
        self._context_bytes = max(context for _, context in needs) + threads * SCRATCH_ALLOWANCE

    @property
    def least_ram(self) -> int:
        """The static block on a microcontroller, or any other CPU with the plainest kernels."""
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
            f"{name}_data.c": chain([self._filled("data.c")], literal_lines(self.file.data), [";\n"]),
            f"{name}_kernels.c": [self._filled("kernels.c", source="kernels.c")],
            f"{name}_dot_kernels.c": [self._filled("kernels.c", source="dot_kernels.c")],
            "main.c": [self._main()],
            "CMakeLists.txt": [
                self._filled("model.cmake", openmp=filled("openmp.cmake", name=name) * (self.threads > 1))
            ],
        }

    def _filled(self, template: str, **fields: object) -> str:
        listed = ", ".join([*(own.declaration for own in self._buffers), "micrort_error *error"])
        common = {"name": self.name, "NAME": self.name.upper(), "parameters": listed, "file_bytes": self.file.size}
        return filled(template, **common, **fields)

    def _header(self) -> str:
        definitions = "\n\n".join("\n".join(own.definitions()) for own in self.inputs + self.outputs)
        return self._filled("model.h", definitions=definitions, result=self._filled("result.h") * self.has_flow)

    def _options(self) -> str:
        return self._filled(
            "options.h", kinds=hex(self._kinds), layouts=hex(self._layouts), trusted=int(not self.has_flow)
        )

    def _source(self) -> str:
        return self._filled(
            "model.c",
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
        for index, own in enumerate(self.outputs):
            if own.is_fixed:
                yield f"fwrite({own.identifier}, 1, {own.bytes}, stdout);"
            else:
                yield f"if (!{self.name}_result({index}, &info, &data)) fwrite(data, 1, info.bytes, stdout);"
