"""Functions of each element, with broadcasting."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from micrort.ir.dim import Shape, ShapeError, Undecided, broadcast
from micrort.ir.dtypes import BOOL, FLOAT32, Array, DType, is_floating, widened
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value, constant, of_sizes
from micrort.ir.op import MAX_SYMBOLIC_SIZE, Op, apply, whole_numbers
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.expressions import Argument, Expression, binary_expression, emit_map
from micrort.ops.lowering.steps import Activation
from micrort.ops.lowering.views import order_for
from micrort.ops.math.functions import BINARY, COMPARISONS, DIVISIONS, UNARY
from micrort.ops.math.sizes import ON_FLOATS, ON_INTEGERS, ON_SIZES, ROUNDINGS, on_sizes, rounded_ratio


class Elementwise(Op):
    """An operator that is one map step, and that can be fused with others into one."""

    keeps_axes = True

    def infer(self, *inputs: Value) -> Shape:
        return inputs[0].shape if len(inputs) == 1 else broadcast(*(value.shape for value in inputs))

    def expression(self, *arguments: Argument) -> Expression:
        """Return the operator in the engine's functions."""
        raise NotImplementedError

    def runs_in_floats(self, *operands: Value) -> bool:
        return any(is_floating(value.dtype) for value in operands)

    def lower(self, b: Builder, y: Value, *inputs: Value) -> None:
        tensors = [value for value in inputs if not is_number(value)] or inputs[:1]
        views = {value: b.view(value) for value in tensors}
        root = self.expression(*(views.get(value) or float(value.item()) for value in inputs))
        order = order_for(y.shape, list(views.values()))
        if all(view.dtype.itemsize < y.dtype.itemsize for view in views.values()):
            order = b.callers_order(y) or order  # Narrow elements are cheaper to put in order than the wide results.
        target = b.output(y, order)
        emit_map(b, target, root, in_floats=self.runs_in_floats(y, *inputs))


@frozen
class Unary(Elementwise):
    """One of the engine's functions of one argument, with its parameters."""

    function: str
    alpha: float = 0.0
    beta: float = 0.0

    @property
    def activation(self) -> Activation:
        return Activation(self.function, self.alpha, self.beta)

    def simplify(self, x: Value) -> Value | None:
        if self.function == "neg" and x.symbolic is not None and is_floating(x.dtype):
            raise Undecided  # It may give −0.
        return _rounded_sizes(self.function, x, x.dtype) if self.function in ROUNDINGS else None

    def compute(self, x: Array) -> Any:
        return UNARY[self.function](widened(x), self.alpha, self.beta)

    def compute_sizes(self, x: Array) -> Any:
        return on_sizes(ON_SIZES, self.function, x)

    def expression(self, *arguments: Argument) -> Expression:
        return Expression(self.activation, arguments)


@frozen
class Binary(Elementwise):
    """One of the engine's functions of two arguments."""

    function: str

    def dtype(self, *inputs: Value) -> DType:
        return BOOL if self.function in COMPARISONS else inputs[0].dtype

    def simplify(self, x: Value, y: Value) -> Value | None:
        """Multiply for a first, second or third power, and work out a quotient of sizes."""
        if self.function in DIVISIONS and (x.symbolic is not None or y.symbolic is not None):
            return _divided_sizes(self.function, x, y)
        if self.function == "pow" and is_floating(x.dtype) and is_scalar_for(y, x) and y.item() in (1, 2, 3):
            return reduce(mul, [x] * int(y.item()))
        return None

    def compute(self, x: Array, y: Array) -> Any:
        if self.function in DIVISIONS and not is_floating(x.dtype) and not y.all():
            raise ShapeError("an integer is divided by zero")
        return BINARY[self.function](widened(x), widened(y))

    def compute_sizes(self, x: Array, y: Array) -> Any:
        return on_sizes(ON_SIZES, self.function, x, y)

    def expression(self, *arguments: Argument) -> Expression:
        return binary_expression(self.function, *arguments)


@frozen
class Where(Elementwise):
    """Takes each element from `x` where the condition holds, and otherwise from `y`."""

    only_moves = True

    def dtype(self, *inputs: Value) -> DType:
        return inputs[1].dtype

    def compute(self, condition: Array, x: Array, y: Array) -> Array:
        return np.where(condition, x, y)

    def expression(self, *arguments: Argument) -> Expression:
        return Expression(Activation("where"), arguments)


@frozen
class Cast(Elementwise):
    """Converts to another type."""

    to: DType

    def dtype(self, *inputs: Value) -> DType:
        return self.to

    def simplify(self, x: Value) -> Value | None:
        if x.dtype == self.to:
            return x
        return _rounded_sizes("truncate", x, self.to) if self.to.kind == "i" else None

    def compute(self, x: Array) -> Array:
        return x

    def compute_sizes(self, x: Array) -> Any:
        return np.frompyfunc(bool, 1, 1)(x) if self.to == BOOL else x

    def expression(self, *arguments: Argument) -> Expression:
        return Expression(Activation("identity"), arguments)


@frozen
class FusedElementwise(Elementwise):
    """Several elementwise operators in one pass. Each part numbers its arguments: the inputs, then earlier parts."""

    parts: tuple[tuple[Elementwise, tuple[int, ...]], ...]
    to: DType
    in_floats: bool = True

    def runs_in_floats(self, *operands: Value) -> bool:
        return self.in_floats

    def dtype(self, *inputs: Value) -> DType:
        return self.to

    def expression(self, *arguments: Argument) -> Expression:
        known = list(arguments)
        for op, numbers in self.parts:
            known.append(result := op.expression(*(known[number] for number in numbers)))
        return result


def _divided_sizes(function: str, x: Value, y: Value) -> Value | None:
    if not (x.is_known and y.is_known) or max(x.size, y.size) > MAX_SYMBOLIC_SIZE:
        return None
    functions = ON_FLOATS if is_floating(x.dtype) else ON_INTEGERS
    return of_sizes(on_sizes(functions, function, whole_numbers(x), whole_numbers(y)), x.dtype)


def _rounded_sizes(rounding: str, x: Value, dtype: DType) -> Value | None:
    """Return the whole numbers that a product or quotient of sizes rounds to, if `x` is one."""
    is_ratio = isinstance(x.op, Binary) and x.op.function in ("mul", "div") and is_floating(x.dtype)
    if not (is_ratio and all(value.is_known for value in x.inputs)):
        return None
    assert isinstance(x.op, Binary)
    return of_sizes(rounded_ratio(rounding, x.op.function, *x.inputs), dtype)


def function_of(value: Value) -> str | None:
    """Return the name of the function that makes a float32 value, if one does."""
    op = value.op
    return op.function if isinstance(op, Unary | Binary) and value.dtype == FLOAT32 else None


def is_number(value: Value) -> bool:
    """Tell whether a value is a float that an instruction can hold."""
    return value.data is not None and value.data.size == 1 and value.dtype == FLOAT32


def is_scalar_for(value: Value, x: Value) -> bool:
    """Tell whether a value is a constant of one element that leaves the shape of `x` as it is."""
    if value.data is None or value.data.size != 1:
        return False
    return value.rank == 0 or (x.known_shape is not None and value.rank <= x.rank)


def unary(function: str, x: Value, alpha: float = 0.0, beta: float = 0.0) -> Value:
    return apply(Unary(function, alpha, beta), x)


def binary(function: str, x: Value | float, y: Value | float) -> Value:
    """Apply a function of two arguments. A number takes the type of the other one."""
    dtype = next(value.dtype for value in (x, y) if isinstance(value, Value))
    x = x if isinstance(x, Value) else constant(x, dtype)
    y = y if isinstance(y, Value) else constant(y, dtype)
    return apply(Binary(function), x, y)


def add(x: Value, y: Value | float) -> Value:
    return binary("add", x, y)


def sub(x: Value | float, y: Value | float) -> Value:
    return binary("sub", x, y)


def mul(x: Value, y: Value | float) -> Value:
    return binary("mul", x, y)


def div(x: Value | float, y: Value | float) -> Value:
    return binary("div", x, y)


def logical_not(x: Value) -> Value:
    return binary("equal", x, False)


def where(condition: Value, x: Value, y: Value | float) -> Value:
    return apply(Where(), condition, x, y if isinstance(y, Value) else constant(y, x.dtype))


def cast(x: Value, dtype: DType) -> Value:
    return x if x.dtype == dtype else apply(Cast(dtype), x)


def rounded_to(x: Value, dtype: DType) -> Value:
    """Round to a 16-bit float, and return that in float32."""
    return cast(cast(x, dtype), FLOAT32)


def in_floats(function: Callable[[Value], Value], x: Value) -> Value:
    """Apply a function of real numbers. Integers go through float32."""
    return function(x) if is_floating(x.dtype) else cast(function(cast(x, FLOAT32)), x.dtype)
