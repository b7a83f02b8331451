"""Estimates the code that an exported model takes on a Cortex-M, which only a compiler can tell exactly.

The figures are kilobytes from GCC 12 for a Cortex-M4, with what each part takes of the C library.
tests/export/test_cortex_m.py holds their sums to real programs.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from micrort import engine


class Part(NamedTuple):
    compact: int  # at -Os
    unrolled: int  # at -O2


ENGINE = Part(16, 25)
FLOWS = Part(35, 35)  # the interpreter, the specialiser and the validator
MORE_FUNCTIONS = Part(11, 36)  # those beyond arithmetic, clipping and quantization
OTHER_KIND = Part(3, 4)
KINDS = {
    "conv": Part(8, 60),
    "depthwise": Part(4, 100),
    "pool": Part(6, 8),
    "map": Part(8, 8),
    "integer_map": Part(11, 13),
    "reduce": Part(4, 19),
    "softmax": Part(7, 7),
    "fft": Part(8, 60),
    "grid_sample": Part(4, 16),
    "attention": Part(10, 38),
    "frame": Part(5, 9),
}
# The layouts of weights in each group share one kernel.
LAYOUTS = {
    ("panels",): Part(12, 0),  # "conv" has its unrolled tiles
    ("winograd2", "winograd4", "winograd_taps"): Part(6, 36),
    ("gemv",): Part(1, 4),
    ("bytes", "nibbles"): Part(2, 19),
}


class CodeSize(NamedTuple):
    """Bytes of code, by the compiler's option."""

    for_speed: int
    for_size: int


def estimate(kinds: int, layouts: int, are_basic: bool, has_flow: bool) -> CodeSize:
    """Add up the parts that these masks of port/sets.h leave in."""
    used = set(_named(layouts, engine.WEIGHT_LAYOUTS))
    parts = [ENGINE, *(KINDS.get(kind, OTHER_KIND) for kind in _named(kinds, engine.KINDS))]
    parts += [part for group, part in LAYOUTS.items() if used.intersection(group)]
    if has_flow:
        parts.append(FLOWS)
    if not are_basic:
        parts.append(MORE_FUNCTIONS)
    compact, unrolled = (sum(sizes) * 1000 for sizes in zip(*parts))
    is_quantized = "quads" in used  # port/tuning.h then compiles for size, whatever the option.
    return CodeSize(compact if is_quantized else unrolled, compact)


def _named(mask: int, numbers: Mapping[str, int]) -> Iterator[str]:
    return (name for name, number in numbers.items() if mask >> number & 1)
