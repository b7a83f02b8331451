from collections.abc import Callable, Sequence
from contextvars import ContextVar
from enum import IntEnum
from typing import Any

from micrort.ir.dtypes import Array
from micrort.runtime.contexts import Contexts
from micrort.runtime.records import Port, Records

OPENMP: bool
FILE_VERSION: int
MAX_REGISTER: int

stop_check: ContextVar[Callable[[], None] | None]

Limit: type[IntEnum]
Kind: type[IntEnum]
Type: type[IntEnum]
Space: type[IntEnum]
Function: type[IntEnum]
WeightLayout: type[IntEnum]
Cell: type[IntEnum]
SizeOperator: type[IntEnum]
BlankTarget: type[IntEnum]
BlankFormat: type[IntEnum]

class BadInput(Exception): ...
class StepTooLarge(Exception): ...

def kernel_sets() -> list[str]: ...
def bound_cores() -> int: ...
def before_fork() -> None: ...
def after_fork() -> None: ...
def release_free_memory() -> None: ...
def ring_budget(tensor_bytes: float, item_size: int) -> float: ...
def encode_step(
    kind: int, operands: Sequence[tuple[Any, ...] | None], options: dict[str, Any], arena_bytes: int
) -> bytes: ...
def checksum_of(block: Array) -> int: ...
def split_file(file: Array) -> list[Array]: ...
def decode_metadata(section: Array) -> dict[str, str]: ...
def decode_ports(
    section: Array, may_be_free: bool
) -> tuple[list[tuple[str, tuple[int, ...], int, float, int]], ...]: ...
def record_layout() -> tuple[int, int, dict[str, tuple[int, int]]]: ...

class CheckedTemplate:
    def __init__(self, block: Array) -> None: ...
    def parts(self) -> tuple[Array, Array, Array]: ...
    def evaluate(self, shapes: Sequence[Sequence[int]]) -> Array | tuple[int, str]: ...
    def fill(
        self, registers: Array, max_bytes: float, allocate_block: Callable[[int], Array]
    ) -> tuple[Array, Array, Array]: ...

class Program:
    context_bytes: int
    single_context_bytes: int
    threads: int
    def __init__(
        self,
        records: Records,
        inputs: Sequence[Port],
        outputs: Sequence[Port],
        threads: int,
        isa: str,
        contexts: Contexts,
        max_tensor_bytes: float,
    ) -> None: ...
    def outline(self) -> list[tuple[int, int | None]]: ...
    def run(
        self, feeds: Any, out: dict[str, Array] | None = None, timings: list[tuple[int, int]] | None = None
    ) -> dict[str, Array] | None: ...
