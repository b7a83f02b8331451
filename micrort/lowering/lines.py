"""Steps that work along one axis."""

from __future__ import annotations

import math
from collections.abc import Sequence

from micrort.dtypes import FLOAT32
from micrort.lowering.builder import Builder
from micrort.lowering.terms import emit_map, term
from micrort.lowering.views import View
from micrort.shapes import with_size

# A longer strided line is reduced in two stages: threads can share the first, and it reads memory in order.
LONGEST_STRIDED_LINE = 1024
GREATEST_DIVISOR = 2**22  # that the engine can tell from its reciprocal, which is what a step holds
COMBINERS = {"mean": "add", "staged_mean": "add"}


def emit_lines(
    b: Builder, kind: str, operands: Sequence[View | None], axis: int, function: str, scale: float = 1.0, **options: int
) -> None:
    record = {"function": function, "scale": scale, "last_wins": 0, **options}
    b.emit_walk(kind, [view and view.move_last(axis) for view in operands], {"axis": record}, line=True)


def emit_reduce(b: Builder, y: View, x: View, function: str, center: View | None = None) -> None:
    """Reduce the axes where `y` has one element and `x` more. With a center, reduce the squared deviations from it.

    Several stages may be needed. A "mean" divides once, in the last, and so is exact for whole numbers.
    A "staged_mean" divides in each, and so is exact for a constant.
    """
    count = x.size // y.size
    while True:
        axes = [axis for axis in x.order if x.shape[axis] != y.shape[axis]]
        line, run = _longest_line(x, axes)
        done = len(run) == len(axes)
        shape = tuple(1 if axis in run else size for axis, size in enumerate(x.shape))
        result = y if done else b.temporary(shape, x.dtype, x.order)
        if x.dtype == FLOAT32:
            operands = [result.unsqueeze(x.rank), line, center and center.expand(shape).unsqueeze(x.rank)]
            divisor = line.shape[-1] if function == "staged_mean" else count if function == "mean" and done else 1
            exact = divisor <= GREATEST_DIVISOR
            emit_lines(b, "reduce", operands, x.rank, COMBINERS.get(function, function), 1 / divisor if exact else 1.0)
            if not exact:
                emit_map(b, result, term("div", result, float(divisor)))
        else:
            emit_lines(b, "scan", [result.unsqueeze(x.rank), line], x.rank, function)
        if done:
            return
        x, center = result, None


def _longest_line(x: View, axes: list[int]) -> tuple[View, list[int]]:
    """`x` with a run of the axes merged into a new last one, and that run."""
    runs: list[list[int]] = [[]]
    for axis in reversed(axes):
        run = runs[-1]
        length = math.prod(x.shape[inner] for inner in run) * x.shape[axis]
        follows = run and x.strides[axis] == x.strides[run[-1]] * x.shape[run[-1]]
        if follows and (x.strides[run[0]] == 1 or length <= LONGEST_STRIDED_LINE):
            run.append(axis)
        else:
            runs.append([axis])
    run = max(runs, key=lambda run: math.prod(x.shape[axis] for axis in run))
    shape = x.shape
    for axis in run:
        shape = with_size(shape, axis, 1)
    return x.laid((*shape, x.size // math.prod(shape)), (*x.strides, x.strides[run[0]] if run else 1)), run
