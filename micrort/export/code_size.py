"""Estimates the code that an exported model takes on a Cortex-M, which only a compiler can tell exactly.

The figures are kilobytes from GCC 12 for a Cortex-M4, with what each part takes of the C library.
tests/export/test_cortex_m.py holds their sums to real programs.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from micrort import engine


class Kilobytes(NamedTuple):
    compact: int  # at -Os
    unrolled: int  # at -O2


CORE = Kilobytes(16, 25)
FLOWS = Kilobytes(35, 35)  # the interpreter, the specialiser and the validator
MORE_FUNCTIONS = Kilobytes(11, 36)  # those beyond arithmetic, clipping and quantization
OTHER_KIND = Kilobytes(3, 4)
BY_KIND = {
    "conv": Kilobytes(8, 60),
    "depthwise": Kilobytes(4, 100),
    "pool": Kilobytes(6, 8),
    "map": Kilobytes(8, 8),
    "integer_map": Kilobytes(11, 13),
    "reduce": Kilobytes(4, 19),
    "softmax": Kilobytes(7, 7),
    "fft": Kilobytes(8, 60),
    "grid_sample": Kilobytes(4, 16),
    "attention": Kilobytes(10, 38),
    "frame": Kilobytes(5, 9),
}
# The layouts of weights in each group share one kernel.
BY_LAYOUTS = {
    ("panels",): Kilobytes(12, 0),  # "conv" has its unrolled tiles
    ("winograd2", "winograd4", "winograd_taps"): Kilobytes(6, 36),
    ("gemv",): Kilobytes(1, 4),
    ("bytes", "nibbles"): Kilobytes(2, 19),
}


class CodeSize(NamedTuple):
    """Bytes of code, by the compiler's option."""

    for_speed: int
    for_size: int


def estimate(kinds: int, layouts: int, are_basic: bool, has_flow: bool) -> CodeSize:
    """Add up the parts that these masks of port/sets.h leave in."""
    used = set(_named(layouts, engine.WEIGHT_LAYOUTS))
    parts = [CORE, *(BY_KIND.get(kind, OTHER_KIND) for kind in _named(kinds, engine.KINDS))]
    parts += [part for group, part in BY_LAYOUTS.items() if used.intersection(group)]
    if has_flow:
        parts.append(FLOWS)
    if not are_basic:
        parts.append(MORE_FUNCTIONS)
    compact, unrolled = (sum(sizes) * 1000 for sizes in zip(*parts))
    is_quantized = "quads" in used  # port/tuning.h then compiles for size, whatever the option.
    return CodeSize(compact if is_quantized else unrolled, compact)


def _named(mask: int, numbers: Mapping[str, int]) -> Iterator[str]:
    return (name for name, number in numbers.items() if mask >> number & 1)
