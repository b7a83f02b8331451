"""Gives symbols to the free dimensions of a block's inputs, and to the elements of those that decide shapes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sized
from typing import Any

import numpy as np

from micrort.host.tuples import NamedTuple
from micrort.ir.dim import DeclaredShape, Shape
from micrort.ir.dtypes import INT32, INT64, Array
from micrort.ir.trace import MAX_SYMBOL, Trace

# Chains and the arena are planned for the example, but with no axis other than a batch shorter than this. A plan for
# large inputs suits small ones far better than the reverse.
MIN_TYPICAL_SIZE = 128
MIN_ELEMENT = -MAX_SYMBOL - 1  # that has a symbol; one beyond a word's range must keep its value

Axis = tuple[str, int]  # of an input, by name


class SymbolicInputs(NamedTuple):
    shapes: dict[str, Shape]
    elements: dict[str, Array]  # of the inputs that decide shapes; of objects, if any has a symbol
    itemsizes: dict[str, int]  # of those
    axes: dict[str, Axis]  # where a symbol is measured, by its name
    indices: dict[str, Axis]  # or else the input and the element that it is
    may_be_empty: set[Axis]  # of the measured axes


def exact_inputs(shapes: Mapping[str, Shape], elements: Mapping[str, Array]) -> SymbolicInputs:
    """Return inputs without a symbol."""
    itemsizes = {name: array.itemsize for name, array in elements.items()}
    return SymbolicInputs(dict(shapes), dict(elements), itemsizes, {}, {}, set())


def symbolic_inputs(
    trace: Trace,
    examples: Mapping[str, Shape],
    declared: Mapping[str, DeclaredShape],
    elements: Mapping[str, Array] | None = None,
    may_be_empty: Collection[Axis] = (),
) -> SymbolicInputs:
    """Return the inputs with a symbol for each free dimension that isn't empty, and for each integer in `elements`.

    Unless the trace is general, inputs share a symbol where they give the same name, or none, to axes of the same size.
    """
    inputs = exact_inputs(examples, elements or {})
    shared: dict[Hashable, Any] = {}
    for name, example in examples.items():
        if name in inputs.elements:
            _name_elements(trace, inputs, name)
            continue
        sizes, seen = list(example), Counter[Hashable]()
        for axis, (size, stated) in enumerate(zip(example, declared[name] or [None] * len(example))):
            least = 0 if {(name, axis), (name, axis - len(example))} & set(may_be_empty) else 1
            if isinstance(stated, int) or not least <= size <= MAX_SYMBOL:
                continue
            seen[role := stated or (axis, len(example))] += 1
            key = (name, axis) if trace.is_general or not least else (role, seen[role], size)
            if key not in shared:
                label = stated if stated and stated.isidentifier() and stated not in inputs.axes else None
                label = label or f"{name}.shape[{axis}]"
                typical = size if is_batch(axis, example) else max(size, MIN_TYPICAL_SIZE)
                shared[key], inputs.axes[label] = trace.symbol(label, size, typical, least), (name, axis)
                inputs.may_be_empty.update([] if least else [(name, axis)])
            sizes[axis] = shared[key]
        inputs.shapes[name] = tuple(sizes)
    return inputs


def _name_elements(trace: Trace, inputs: SymbolicInputs, name: str) -> None:
    array = inputs.elements[name]
    elements = array.ravel().tolist() if array.dtype in (INT32, INT64) else []
    for index, element in enumerate(elements):
        if MIN_ELEMENT <= element <= MAX_SYMBOL:
            label = f'"{name}"[{index}]' if array.ndim else f'"{name}"'
            elements[index], inputs.indices[label] = trace.symbol(label, element, element, MIN_ELEMENT), (name, index)
            inputs.elements[name] = np.array(elements, object).reshape(array.shape)


def is_batch(axis: int, shape: Sized) -> bool:
    return axis == 0 and len(shape) > 1
