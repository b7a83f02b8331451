"""Tensors as the commands see them, and how messages spell their names and shapes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Shape = Sequence[int | str | None]  # a name or None is a free dimension


def shape_text(shape: Shape | None) -> str:
    if shape is None:
        return "(...)"
    return "(" + ", ".join("?" if size is None else str(size) for size in shape) + ")"


def quoted(names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)
