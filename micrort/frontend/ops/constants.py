"""Readers of the operators whose results are known while planning."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from micrort.errors import ModelError, UnsupportedError
from micrort.frontend.reader import Call, Tensor, need_integers, need_numbers, reads
from micrort.ir.dtypes import FLOAT32, INT64
from micrort.ir.graph import Value, constant, integers
from micrort.ir.op import apply
from micrort.ops.tensor.constants import Range, ShapeOf, SizeOf
from micrort.ops.tensor.views import Expand

CONSTANT_FORMS: dict[str, Callable[[Call, str], Value]] = {
    "value": lambda call, name: constant(call.require(name, np.ndarray)),
    "sparse_value": lambda call, name: constant(call.require(name, np.ndarray)),
    "value_float": lambda call, name: constant(call.require(name, float), FLOAT32),
    "value_floats": lambda call, name: constant(call.floats(name), FLOAT32),
    "value_int": lambda call, name: constant(call.require(name, int), INT64),
    "value_ints": lambda call, name: integers(call.ints(name)),
}


@reads("Constant")
def read_constant(call: Call) -> Value:
    """Strings are not supported."""
    for name, read in CONSTANT_FORMS.items():
        if name in call.unread:
            return read(call, name)
    if not call.unread:
        raise ModelError("it has no value")
    raise UnsupportedError(f'attribute "{next(iter(call.unread))}"')


@reads("ConstantOfShape")
def read_constant_of_shape(call: Call, shape: Value) -> Tensor:
    need_integers(shape)
    value = constant(call.get("value", np.zeros(1, np.float32)))
    element, declared = Tensor.of(constant(value.item(), value.dtype))
    return Tensor(apply(Expand(), element, shape), declared)


@reads("Shape")
def read_shape(call: Call, x: Value) -> Value:
    return apply(ShapeOf(call.get("start", 0), call.optional("end", int)), x)


@reads("Size")
def read_size(call: Call, x: Value) -> Value:
    return apply(SizeOf(), x)


@reads("Range")
def read_range(call: Call, start: Value, limit: Value, step: Value) -> Value:
    """Its inputs must be known while planning."""
    call.ignore("stash_type")
    need_numbers(start)
    call.need_same_type(start, limit, step)
    return apply(Range(), start, limit, step)
