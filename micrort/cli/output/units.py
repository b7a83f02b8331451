"""Counts, sizes and times as people read them."""

from __future__ import annotations

from collections.abc import Sequence


def count_text(count: float) -> str:
    return _scaled(count, ("", " k", " M", " G", " T"))


def bytes_text(count: float) -> str:
    return _scaled(count, (" B", " kB", " MB", " GB", " TB"))


def seconds_text(seconds: float) -> str:
    return _scaled(seconds * 1e6, (" µs", " ms", " s"))


def _scaled(value: float, units: Sequence[str]) -> str:
    """Write a value with three significant digits, in one of `units`, each a thousand times the last."""
    power = 0
    while value >= 999.5 and power < len(units) - 1:
        value, power = value / 1000, power + 1
    if value >= 99.95 or isinstance(value, int):
        digits = 0
    elif value >= 9.995:
        digits = 1
    else:
        digits = 2
    return f"{value:.{digits}f}{units[power]}"
