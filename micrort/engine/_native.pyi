from collections.abc import Sequence
from enum import IntEnum
from typing import Any

from micrort.dtypes import Array, DType
from micrort.engine.contexts import Contexts

OPENMP: bool
STEP_BYTES: int

Limit: type[IntEnum]
Kind: type[IntEnum]
Type: type[IntEnum]
Space: type[IntEnum]
Function: type[IntEnum]
WeightLayout: type[IntEnum]
Cell: type[IntEnum]

class BadIndex(Exception): ...

def kernel_sets() -> list[str]: ...
def before_fork() -> None: ...
def release_free_memory() -> None: ...
def encode_step(kind: int, operands: Sequence[tuple[Any, ...] | None], options: dict[str, Any]) -> bytes: ...

class Program:
    context_bytes: int
    single_context_bytes: int
    threads: int
    def __init__(
        self,
        steps: bytes,
        weights: Array,
        tables: Array,
        arena_bytes: int,
        inputs: Sequence[tuple[str, tuple[int, ...], DType]],
        outputs: Sequence[tuple[str, tuple[int, ...], DType]],
        threads: int,
        kernel_set_rank: int,
        contexts: Contexts,
    ) -> None: ...
    def run(
        self, feeds: Any, out: dict[str, Array] | None = None, timings: list[tuple[int, int]] | None = None
    ) -> dict[str, Array] | None: ...
