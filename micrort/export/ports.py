"""A model's inputs and outputs, as an exported header declares them and its program passes them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from micrort.export.c_text import distinct_identifiers, literal
from micrort.ir.dtypes import name_of
from micrort.runtime.records import FREE_SIZE, Port

C_TYPES = {"bool": "uint8_t", "float32": "float", "float64": "double", "float16": "uint16_t", "bfloat16": "uint16_t"}


@dataclass(frozen=True)
class Parameter:
    port: Port
    identifier: str
    macro: str  # the start of the names of its macros
    is_input: bool
    index: int  # among the inputs, or among the outputs

    @property
    def is_fixed(self) -> bool:
        return FREE_SIZE not in self.port.shape

    @property
    def bytes(self) -> int:
        return math.prod(self.port.shape) * self.port.dtype.itemsize if self.is_fixed else 0

    @property
    def element(self) -> str:
        return C_TYPES.get(name := name_of(self.port.dtype), f"{name}_t")

    @property
    def declaration(self) -> str:
        pointer = f"{self.element} *{self.identifier}"
        return f"const {pointer}" if self.is_input else pointer

    @property
    def buffer(self) -> str:
        """Return it as a micrort_input or a micrort_output."""
        return f"{{{self.identifier}, {self.bytes}}}" if self.is_fixed else "{NULL, 0}"

    def definitions(self) -> Iterator[str]:
        port = self.port
        yield f"#define {self.macro}_NAME {literal(port.name.encode(errors='replace'))}"
        yield f"#define {self.macro}_TYPE MICRORT_{name_of(port.dtype).upper()}"
        if self.is_fixed:
            yield f"#define {self.macro}_SHAPE {{{', '.join(map(str, port.shape))}}}"
            yield f"#define {self.macro}_COUNT {math.prod(port.shape)}"
        else:
            yield f"#define {self.macro}_INDEX {self.index}"
        if port.scale and math.isfinite(port.scale):
            yield f"#define {self.macro}_SCALE ({port.scale!r})"
            yield f"#define {self.macro}_ZERO_POINT ({port.zero_point})"


def parameters(model: str, ports: Sequence[Port], are_inputs: bool) -> list[Parameter]:
    identifiers = distinct_identifiers("in" if are_inputs else "out", [port.name for port in ports])
    return [
        Parameter(port, own, f"{model}_{own}".upper(), are_inputs, index)
        for index, (port, own) in enumerate(zip(ports, identifiers))
    ]
