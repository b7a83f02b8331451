"""Elementwise expressions, and their translation into the programs of map steps."""

from __future__ import annotations

from typing import Any

from micrort.engine import MAX_INSTRUCTIONS, MAX_OPERANDS
from micrort.ir.dtypes import FLOAT64
from micrort.ir.frozen import frozen_by_identity
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.steps import Activation, Band, Float64MapStep, Instruction, IntegerMapStep, MapStep
from micrort.ops.lowering.views import View


@frozen_by_identity
class Expression:
    """One of the engine's functions, applied to views, numbers and other expressions."""

    operation: Activation
    arguments: tuple[Argument, ...] = ()


Argument = Expression | View | float


def binary_expression(function: str, x: Argument, y: Argument) -> Expression:
    """Apply a function of two arguments. With a number, adding or multiplying takes one instruction and not two."""
    if function in ("add", "mul") and isinstance(x, float):
        x, y = y, x
    if function in ("add", "sub", "mul") and isinstance(y, float):
        # A shift of -0 keeps every zero's sign.
        scale, shift = {"add": (1.0, y), "sub": (1.0, -y), "mul": (y, -0.0)}[function]
        return Expression(Activation("affine", scale, shift), (x,))
    return Expression(Activation(function), (x, y))


class _Program:
    """The instructions that compute an expression, and the views that they read. Equal parts share a register."""

    def __init__(self, root: Expression) -> None:
        self.views: list[View] = []
        self.instructions: list[Instruction] = []
        self._registers: dict[Expression | View | str, int] = {}
        self._register(root)

    def _register(self, argument: Argument) -> int:
        """Return the register that holds the argument, having added what it takes to fill it."""
        key = argument.hex() if isinstance(argument, float) else argument  # since 0.0 == -0.0
        if key in self._registers:
            return self._registers[key]
        if isinstance(argument, View):
            self.views.append(argument)
            self._registers[key] = len(self.views)
        else:
            if not isinstance(argument, Expression):
                argument = Expression(Activation("constant", argument))
            registers = [self._register(inner) for inner in argument.arguments]
            self._registers[key] = MAX_OPERANDS + len(self.instructions)
            self.instructions.append(Instruction(argument.operation, registers))
        return self._registers[key]


def emit_map(b: Builder, y: View, root: Expression, in_floats: bool = True) -> None:
    """Compute an expression that fits in one program: in floats or else in int64, whatever the operands' types.

    The floats are float32, unless an operand is float64.
    """
    program = _Program(root)
    assert len(program.instructions) <= MAX_INSTRUCTIONS and len(program.views) < MAX_OPERANDS
    step_type: type[MapStep] = IntegerMapStep
    if in_floats:
        step_type = Float64MapStep if any(view.dtype == FLOAT64 for view in (y, *program.views)) else MapStep
    inputs: dict[str, Any] = {name: x.expand(y.shape) for name, x in zip(step_type.operand_names[1:], program.views)}
    b.emit_walk(step_type(y=y, **inputs, program=program.instructions, band=Band()))
