"""Gives the free dimensions of a model's inputs their symbols."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping, Sized
from typing import Any, NamedTuple

from micrort.ir.dim import DeclaredShape, Shape
from micrort.ir.trace import MAX_SYMBOL, Trace

# Chains and the arena are planned for the example, but with no axis other than a batch shorter than this. A plan for
# large inputs suits small ones far better than the reverse.
MIN_TYPICAL_SIZE = 128

Axis = tuple[str, int]  # of an input, by name


class SymbolicInputs(NamedTuple):
    shapes: dict[str, Shape]
    symbols: dict[str, Axis]  # where each is measured, by its name


def symbolic_inputs(
    trace: Trace, examples: Mapping[str, Shape], declared: Mapping[str, DeclaredShape]
) -> SymbolicInputs:
    """Return the shapes with a symbol for each free dimension that isn't empty.

    Unless the trace is general, inputs share a symbol where they give the same name, or none, to axes of the same size.
    """
    shapes: dict[str, Shape] = {}
    symbols: dict[str, Axis] = {}
    shared: dict[Hashable, Any] = {}
    for name, example in examples.items():
        sizes, seen = list(example), Counter[Hashable]()
        for axis, (size, stated) in enumerate(zip(example, declared[name] or [None] * len(example))):
            if isinstance(stated, int) or not 0 < size <= MAX_SYMBOL:
                continue
            seen[role := stated or (axis, len(example))] += 1
            key = (name, axis) if trace.is_general else (role, seen[role], size)
            if key not in shared:
                label = stated if stated and stated.isidentifier() and stated not in symbols else None
                label = label or f"{name}.shape[{axis}]"
                typical = size if is_batch(axis, example) else max(size, MIN_TYPICAL_SIZE)
                shared[key], symbols[label] = trace.symbol(label, size, typical), (name, axis)
            sizes[axis] = shared[key]
        shapes[name] = tuple(sizes)
    return SymbolicInputs(shapes, symbols)


def is_batch(axis: int, shape: Sized) -> bool:
    return axis == 0 and len(shape) > 1
