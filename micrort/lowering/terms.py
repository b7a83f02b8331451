"""Elementwise expressions, and their translation into the programs of map steps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from micrort.dtypes import FLOAT32
from micrort.lowering.builder import Builder
from micrort.lowering.steps import MAX_INSTRUCTIONS, MAX_OPERANDS, Band
from micrort.lowering.views import Order, View, row_major
from micrort.shapes import Shape


@dataclass(frozen=True, eq=False, slots=True)
class Term:
    """A function of engine/core/steps.pxi, applied to views, numbers and other terms."""

    function: str
    arguments: tuple[Term | View | float, ...] = ()
    alpha: float = 0.0
    beta: float = 0.0


def term(function: str, *arguments: Term | View | float, alpha: float = 0.0, beta: float = 0.0) -> Term:
    """Adding or multiplying a number takes one instruction, not two. A shift of -0 keeps every zero's sign."""
    if function in ("add", "mul") and isinstance(arguments[0], float):
        arguments = arguments[::-1]
    if function in ("add", "sub", "mul") and isinstance(number := arguments[1], float):
        scale, shift = {"add": (1.0, number), "sub": (1.0, -number), "mul": (number, -0.0)}[function]
        return Term("affine", arguments[:1], scale, shift)
    return Term(function, arguments, alpha, beta)


def activation_record(function: str, alpha: float = 0.0, beta: float = 0.0) -> dict[str, Any]:
    return {"function": function, "alpha": alpha, "beta": beta}


class _Program:
    def __init__(self, root: Term) -> None:
        self.views: list[View] = []
        self.instructions: list[dict[str, Any]] = []
        self._registers: dict[Term | View | str, int] = {}
        self._register(root)

    def _register(self, value: Term | View | float) -> int:
        key = value.hex() if isinstance(value, float) else value  # 0.0 == -0.0
        if key not in self._registers:
            if isinstance(value, View):
                self.views.append(value)
                self._registers[key] = len(self.views)
            else:
                step = value if isinstance(value, Term) else Term("constant", alpha=value)
                arguments = [self._register(argument) for argument in step.arguments] or [0]
                operation = activation_record(step.function, step.alpha, step.beta)
                self.instructions.append({"operation": operation, "arguments": (arguments * 3)[:3]})
                self._registers[key] = MAX_OPERANDS + len(self.instructions) - 1
        return self._registers[key]


_UNUSED = {"operation": {"function": 0, "alpha": 0, "beta": 0}, "arguments": [0, 0, 0]}


def emit_map(b: Builder, y: View, root: Term, in_floats: bool = True) -> None:
    """In float32, or else in int64, whatever types the operands have. The term must fit in one program."""
    program = _Program(root)
    count = len(program.instructions)
    assert count <= MAX_INSTRUCTIONS and len(program.views) < MAX_OPERANDS
    operands = [y, *(view.expand(y.shape) for view in program.views)]
    kind = "map" if in_floats else "integer_map"
    options = {"count": count, "instructions": program.instructions + [_UNUSED] * (MAX_INSTRUCTIONS - count)}
    b.emit_walk(kind, operands, {"map": options}, band=Band())


def order_for(shape: Shape, views: list[View]) -> Order:
    """That of the fullest operand, preferring one that a step has made to a constant or a caller's buffer."""
    ranked = [view for view in views if view.rank == len(shape)]
    if not ranked:
        return row_major(len(shape))

    def fullness(view: View) -> tuple[int, bool]:
        return sum(size > 1 and stride != 0 for size, stride in zip(view.shape, view.strides)), (
            view.buffer.space == "arena"
        )

    guide = max(ranked, key=fullness)
    # An axis along which even the guide is broadcast has no place in its memory.
    missing = [
        axis for axis, size in enumerate(shape) if size > 1 and (guide.shape[axis] == 1 or not guide.strides[axis])
    ]
    return row_major(len(shape)) if missing else guide.order


def evaluate(b: Builder, shape: Shape, root: Term, like: View | None = None) -> View:
    """A float32 temporary that holds the term."""
    y = b.temporary(shape, FLOAT32, like.order if like else None)
    emit_map(b, y, root)
    return y
