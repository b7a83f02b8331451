#!/usr/bin/env python3
"""Write docs/operators.md from the operators' readers, whose docstrings state their limits."""

from __future__ import annotations

import argparse
import inspect
from collections.abc import Iterator
from pathlib import Path

from micrort.engine import MAX_STEP_RANK
from micrort.frontend.ops import all_readers
from micrort.frontend.schemas import NEWEST_OPSET
from micrort.ir import limits
from micrort.ir.dtypes import RUNNABLE
from micrort.ops.nn.resize import MAX_AXIS

PAGE = Path(__file__).parent.parent / "docs" / "operators.md"

# By module. One that is not named here gets a section under its own name.
SECTIONS = {
    "Convolution and matrix products": ("products", "contractions"),
    "Attention": ("attention",),
    "Pooling": ("pooling",),
    "Normalisation": ("normalization", "residual_norms"),
    "Activations": ("activations", "gates"),
    "Arithmetic and logic": ("arithmetic",),
    "Reductions": ("reductions",),
    "Shapes and constants": ("shapes", "constants"),
    "Movement and indexing": ("movement", "indexing", "placement"),
    "Resizing, sampling and selection": ("sampling", "selection"),
    "Signals": ("signals",),
    "Quantization": ("quantization", "qlinear", "dynamic_quantization", "n_bits"),
    "Random numbers": ("random",),
    "Recurrent cells": ("recurrent",),
    "Branches, loops and sequences": ("control", "sequences"),
}

INTRODUCTION = f"""\
# Operators

<!-- Written by tools/operators_page.py. Edit that, or a reader's docstring, and run it again. -->

micrort runs the operators below in every opset from 7 on, and in older ones where the operator has not changed since.
Each takes all the attributes and inputs that ONNX gives it, except as noted. Functions in the model are inlined. So
is any other operator that ONNX defines by a function body, if that body needs only these.

The newest opset that micrort knows is {NEWEST_OPSET}. In a newer one, it refuses the operators that may have changed:
those that the installed `onnx` package says have changed or, if that package doesn't know the opset either, all that
have attributes. A domain that is imported twice has the higher of its versions.

A model that needs anything else is refused at load, by one `UnsupportedError` with a line for each operator. An
attribute that micrort does not know is refused too, and never ignored. Nodes that no output needs are not looked at,
so `outputs=` can cut off a part that is unsupported. To add an operator, see
[Adding an operator](adding-an-operator.md).

**Types.** Tensors may be {", ".join(RUNNABLE[:-1])} or {RUNNABLE[-1]}.
float64 keeps its precision, but is not fast. Recurrent cells and RoiAlign refuse it.

**Sizes, axes, pads, scales and conditions** may come from constants, from the shapes of tensors, or
[from the data](python.md#branches-loops-and-sizes-from-data) of tensors of up to
{limits.MAX_SHAPE_INPUT_SIZE} elements.
"""

LIMITS = f"""\
## Limits

A model beyond these gets a `LimitError` before the memory is taken. The command line has one more limit, on the
[size of a picture](cli.md#inputs).

| What | Limit |
|---|---|
| The weights and one run's memory | [`max_memory`](python.md#loading) |
| The outputs and inner tensors of a run | The memory of the machine or its cgroup |
| One step's scratch memory | 2 GiB |
| Nodes, with those that functions and composite operators are spelled out in | {limits.MAX_NODES:,} |
| Nesting of branches and functions | {limits.MAX_NESTING} |
| Dimensions of a tensor | {limits.MAX_RANK} |
| The product of all but its {MAX_STEP_RANK} longest dimensions | {limits.MAX_SLICES:,} |
| One tensor | {limits.MAX_TENSOR_BYTES >> 30} GiB |
| A window's span, stride or pad | {limits.MAX_WINDOW:,} |
| Elements along one axis | {MAX_AXIS:,} |
| The product of a transposed convolution's strides | {limits.MAX_PHASES:,} |
| Numbers in a list of sizes, axes or pads | {limits.MAX_LIST:,} |
| Constants computed at load | {limits.MAX_FOLDED_BYTES >> 30} GiB, plus {limits.FOLDED_PER_STORED_BYTE} times \
the weights in the file |
| Arithmetic on constants at load | {limits.MAX_FOLDING_WORK:,} operations, \
plus {limits.FOLDED_PER_STORED_BYTE} for each byte of weights |
| One array computed in NumPy | 1/{limits.WORKING_FACTOR} of the memory of the machine or its cgroup |
"""


def sections() -> Iterator[str]:
    """Operators with the same note share a row."""
    titles = {module: title for title, modules in SECTIONS.items() for module in modules}
    readers = {f"{domain}.{name}".lstrip("."): reader.function for (domain, name), reader in all_readers().items()}
    tables: dict[str, dict[str, list[str]]] = {title: {} for title in SECTIONS}
    for name, function in sorted(readers.items()):
        module, note = function.__module__.rpartition(".")[2], " ".join((inspect.getdoc(function) or "").split())
        tables.setdefault(titles.get(module, module.capitalize()), {}).setdefault(note, []).append(f"`{name}`")
    for title, table in tables.items():
        rows = [f"| {', '.join(names)} | {note} |" for note, names in table.items()]
        yield "\n".join([f"## {title}", "", "| Operators | Notes |", "|---|---|", *rows, ""])


def page() -> str:
    return "\n".join([INTRODUCTION, *sections(), LIMITS])


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    PAGE.write_text(page(), encoding="utf-8")
