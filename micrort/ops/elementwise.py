"""Functions of each element, with broadcasting."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from micrort.dtypes import BOOL, FLOAT32, Array, DType, is_floating, is_half, widened
from micrort.graph import Node, constant
from micrort.lowering.builder import Builder
from micrort.lowering.terms import Term, emit_map, order_for, term
from micrort.lowering.views import View
from micrort.ops.base import Op, apply
from micrort.shapes import Shape, ShapeError, broadcast


def _sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def _erf(x: Array) -> Any:
    return np.vectorize(math.erf, otypes=[np.float64])(x)


def _divide(x: Array, y: Array) -> Any:
    return x / y if is_floating(x.dtype) else (x - np.fmod(x, y)) // y


def _power(x: Array, y: Array) -> Any:
    if is_floating(x.dtype) or is_floating(y.dtype):
        # NumPy may take a square root for an exponent of a half, which is wrong at -0 and at -infinity.
        base = np.where((y == 0.5) & ((x == 0) | np.isinf(x)), np.abs(x), x)
        return np.power(base.astype(np.float64), y)
    return np.where((y < 0) & (np.abs(x) != 1), 0, np.power(x.astype(np.int64), np.abs(y)))


# The reference of each function in engine/core/steps.pxi. Those of one argument also take alpha and beta.
UNARY: dict[str, Callable[[Array, float, float], Any]] = {
    "identity": lambda x, a, b: x,
    "clip": lambda x, a, b: np.minimum(np.maximum(x, a), b),
    "leaky_relu": lambda x, a, b: np.where(x < 0, a * x, x),
    "sigmoid": lambda x, a, b: _sigmoid(x),
    "hard_sigmoid": lambda x, a, b: np.clip(a * x + b, 0, 1),
    "swish": lambda x, a, b: x * _sigmoid(a * x),
    "hard_swish": lambda x, a, b: x * np.clip(a * x + b, 0, 1),
    "tanh": lambda x, a, b: np.tanh(x),
    "gelu": lambda x, a, b: x / 2 * (1 + _erf(x / math.sqrt(2))),
    "gelu_tanh": lambda x, a, b: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    "mish": lambda x, a, b: x * np.tanh(np.logaddexp(0, x)),
    "elu": lambda x, a, b: np.where(x > 0, x, a * np.expm1(b * x)),
    "softplus": lambda x, a, b: np.logaddexp(0, x),
    "softsign": lambda x, a, b: x / (1 + np.abs(x)),
    "affine": lambda x, a, b: a * x + b,
    "abs": lambda x, a, b: np.abs(x),
    "neg": lambda x, a, b: -x,
    "sign": lambda x, a, b: np.sign(x),
    "sqrt": lambda x, a, b: np.sqrt(x),
    "exp": lambda x, a, b: np.exp(x),
    "log": lambda x, a, b: np.log(x),
    "erf": lambda x, a, b: _erf(x),
    "sin": lambda x, a, b: np.sin(x),
    "cos": lambda x, a, b: np.cos(x),
    "atan": lambda x, a, b: np.arctan(x),
    "floor": lambda x, a, b: np.floor(x),
    "ceil": lambda x, a, b: np.ceil(x),
    "round": lambda x, a, b: np.rint(x),
}
OTHERS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "pow": _power,
    "mod": np.mod,
    "fmod": np.fmod,
    "min": np.minimum,
    "max": np.maximum,
    "prelu": lambda x, slope: np.where(x < 0, x * slope, x),
    "equal": np.equal,
    "less": np.less,
    "less_equal": np.less_equal,
    "where": np.where,
}


class Mapping(Op):
    """An operator that is one map step."""

    keeps_axes = True

    def shape(self, *inputs: Node) -> Shape:
        return inputs[0].shape if len(inputs) == 1 else broadcast(*(node.shape for node in inputs))

    def term(self, *arguments: Term | View | float) -> Term:
        raise NotImplementedError

    def lower(self, b: Builder, y: Node, *inputs: Node) -> None:
        views = {node: b.view(node) for node in inputs if not is_number(node)} or {inputs[0]: b.view(inputs[0])}
        root = self.term(*(views.get(node) or float(node.item()) for node in inputs))
        in_floats = isinstance(self, Formula) or any(is_floating(node.dtype) for node in (y, *inputs))
        emit_map(b, b.output(y, order_for(y.shape, list(views.values()))), root, in_floats)


@dataclass(frozen=True)
class Elementwise(Mapping):
    function: str
    alpha: float = 0.0
    beta: float = 0.0

    def dtype(self, *inputs: Node) -> DType:
        if self.function in ("equal", "less", "less_equal"):
            return BOOL
        return inputs[self.function == "where"].dtype

    def simplify(self, *inputs: Node) -> Node | None:
        """Powers that have a cheaper form."""
        if self.function != "pow" or not (is_floating(inputs[0].dtype) and is_scalar_for(inputs[1], inputs[0])):
            return None
        x, exponent = inputs[0], inputs[1].item()
        if exponent in (2, 3):
            return mul(x, x) if exponent == 2 else mul(mul(x, x), x)
        return x if exponent == 1 else None

    def compute(self, *arrays: Array) -> Any:
        if self.function in UNARY:
            return UNARY[self.function](widened(arrays[0]), self.alpha, self.beta)
        if self.function in ("div", "mod", "fmod") and not is_floating(arrays[0].dtype) and not arrays[1].all():
            raise ShapeError("an integer is divided by zero")
        return OTHERS[self.function](*map(widened, arrays))

    def term(self, *arguments: Term | View | float) -> Term:
        return term(self.function, *arguments, alpha=self.alpha, beta=self.beta)


@dataclass(frozen=True)
class Cast(Mapping):
    to: DType

    def dtype(self, *inputs: Node) -> DType:
        return self.to

    def simplify(self, x: Node) -> Node | None:
        return x if x.dtype == self.to else None

    def compute(self, x: Array) -> Array:
        return x

    def term(self, *arguments: Term | View | float) -> Term:
        return Term("identity", arguments)


@dataclass(frozen=True)
class Formula(Mapping):
    """Several mappings in one pass. Each part names its arguments: the inputs by number, then earlier parts."""

    parts: tuple[tuple[Mapping, tuple[int, ...]], ...]

    def term(self, *arguments: Term | View | float) -> Term:
        values = list(arguments)
        for op, sources in self.parts:
            values.append(result := op.term(*(values[source] for source in sources)))
        return result


def is_number(node: Node) -> bool:
    """A float that an instruction can hold."""
    return node.data is not None and node.data.size == 1 and node.dtype == FLOAT32


def is_scalar_for(node: Node, x: Node) -> bool:
    """A constant of one element that leaves the shape of `x` as it is."""
    if node.data is None or node.data.size != 1:
        return False
    return node.rank == 0 or (x.known_shape is not None and node.rank <= x.rank)


def unary(function: str, x: Node, alpha: float = 0.0, beta: float = 0.0) -> Node:
    return apply(Elementwise(function, alpha, beta), x)


def binary(function: str, x: Node | float, y: Node | float) -> Node:
    """A number takes the type of the other argument, but on the right at least 32 bits, which an epsilon needs."""
    dtype = next(node.dtype for node in (x, y) if isinstance(node, Node))
    x = x if isinstance(x, Node) else constant(x, dtype)
    y = y if isinstance(y, Node) else constant(y, FLOAT32 if is_half(dtype) else dtype)
    return apply(Elementwise(function), x, y)


def add(x: Node, y: Node | float) -> Node:
    return binary("add", x, y)


def sub(x: Node | float, y: Node | float) -> Node:
    return binary("sub", x, y)


def mul(x: Node, y: Node | float) -> Node:
    return binary("mul", x, y)


def div(x: Node | float, y: Node | float) -> Node:
    """Divide. A count of zero leaves an integer sum as it is, so that the mean of no integers is 0 and no error."""
    if isinstance(x, Node) and not is_floating(x.dtype) and y == 0:
        return x
    return binary("div", x, y)


def where(condition: Node, x: Node, y: Node | float) -> Node:
    return apply(Elementwise("where"), condition, x, y if isinstance(y, Node) else constant(y, x.dtype))


def cast(x: Node, dtype: DType) -> Node:
    return apply(Cast(dtype), x)


def precise(x: Node) -> Node:
    return cast(x, FLOAT32) if is_half(x.dtype) else x


def in_floats(function: Callable[[Node], Node], x: Node) -> Node:
    """Computes in float32 for integers, and for 16-bit constants, whose folding would round at every step.

    Other 16-bit tensors are left to passes/halves.py, which does not round the result either.
    """
    if is_floating(x.dtype) and (x.data is None or not is_half(x.dtype)):
        return function(x)
    return cast(function(cast(x, FLOAT32)), x.dtype)
