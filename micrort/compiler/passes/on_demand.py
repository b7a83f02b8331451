"""Passes that most models have no use for. Importing one, with its operators, takes longer than running it."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module

from micrort.ir.dtypes import INT8, UINT8
from micrort.ir.rewrite import Rewriter
from micrort.ops.math.elementwise import function_of
from micrort.ops.nn.conv import Conv
from micrort.ops.nn.matmul import MatMul

Pass = Callable[[Rewriter], None]
Condition = Callable[[Rewriter], bool]


def on_demand(path: str, condition: Condition) -> Pass:
    """Stand for the pass "module.function", which is imported and run only for a graph that meets the condition."""
    module, name = path.split(".")

    def rewrite(rewriter: Rewriter) -> None:
        if condition(rewriter):
            getattr(import_module(f"{__package__}.{module}"), name)(rewriter)

    rewrite.__name__ = name
    return rewrite


def has(*operators: str) -> Condition:
    """Ask for an operator whose class, or one that it derives from, has one of these names."""
    return lambda rewriter: any(base.__name__ in operators for kind in rewriter.op_types for base in kind.__mro__)


def has_bytes(rewriter: Rewriter) -> bool:
    return not {INT8, UINT8}.isdisjoint({value.dtype for value in rewriter.read_values()})


def has_convolution_of_product(rewriter: Rewriter) -> bool:
    return any(function_of(y.inputs[0]) == "mul" for y in rewriter.values(Conv))


def has_convolution_of_signal(rewriter: Rewriter) -> bool:
    return any(isinstance(y.op, Conv) and y.op.window.rank == 1 for y in rewriter.values(Conv))


def has_dequantized_weights(rewriter: Rewriter) -> bool:
    return any(value.dequantized_from for value in rewriter.read_values())


def has_product_of_inputs(rewriter: Rewriter) -> bool:
    return any(y.inputs[1].data is None for y in rewriter.values(MatMul))


def applies(*functions: str) -> Condition:
    """Ask for an operator, such as an elementwise one, whose `function` is one of these."""
    return lambda rewriter: not rewriter.functions.isdisjoint(functions)


def may_have_norms(rewriter: Rewriter) -> bool:
    return applies("div")(rewriter) or has("LayerNorm")(rewriter)
