"""Readers of the operators that draw random numbers."""

from __future__ import annotations

import struct

from micrort.errors import ModelError
from micrort.frontend.reader import Call, Tensor, need_floats, reads
from micrort.frontend.tensors import element_type
from micrort.ir.dtypes import FLOAT32, INT32, INT64, DType, is_floating, is_half
from micrort.ir.graph import Value, constant, integers
from micrort.ir.op import apply
from micrort.ops.math.elementwise import add, binary, cast, mul
from micrort.ops.math.random import Multinomial, Uniform, standard_normal
from micrort.ops.tensor.movement import concat
from micrort.ops.tensor.reshaping import reshape
from micrort.ops.tensor.views import expand, slice_axis


@reads("RandomNormal", "RandomUniform")
def read_random(call: Call) -> Tensor:
    if "shape" not in call.unread:
        raise ModelError('attribute "shape" is missing')
    return _distributed(call, expand(constant(False), call.ints("shape")), _result_type(call, FLOAT32))


@reads("RandomNormalLike", "RandomUniformLike")
def read_random_like(call: Call, like: Value) -> Tensor:
    return _distributed(call, like, _result_type(call, call.declared(0)))


@reads("Bernoulli", since=15)
def read_bernoulli(call: Call, chances: Value) -> Tensor:
    need_floats(chances)
    uniform = _uniform(call, call.optional("seed", float), chances, chances.dtype)
    return Tensor.of(cast(binary("less", uniform, chances), _result_type(call, call.declared(0))))


@reads("Multinomial", since=7)
def read_multinomial(call: Call, logits: Value) -> Value:
    need_floats(logits)
    logits.shape_of_rank(2)
    samples, dtype = call.get("sample_size", 1), _result_type(call, INT32)
    if samples < 1:
        raise ModelError(f"sample_size must be at least 1, not {samples}")
    if dtype not in (INT32, INT64):
        raise ModelError(f"its result must be int32 or int64, not {dtype}")
    like = expand(slice_axis(logits, 1, 0, 1), (1, samples))
    uniform = _uniform(call, call.optional("seed", float), like, logits.dtype)
    return cast(apply(Multinomial(), logits, uniform), dtype)


def _result_type(call: Call, default: DType) -> DType:
    return element_type(call.require("dtype", int)) if "dtype" in call.unread else default


def _distributed(call: Call, like: Value, declared: DType) -> Tensor:
    """Draw from the normal or the uniform distribution, whichever the operator names."""
    if not is_floating(declared):
        raise ModelError(f"its result must be of a floating-point type, not {declared}")
    seed, dtype = call.optional("seed", float), FLOAT32 if is_half(declared) else declared
    uniform = _uniform(call, seed, like, dtype)
    if call.operator.startswith("RandomUniform"):
        low, high = call.get("low", 0.0), call.get("high", 1.0)
        return Tensor(add(mul(uniform, high - low), low), declared)
    normal = standard_normal(uniform, _uniform(call, seed, like, dtype))
    return Tensor(add(mul(normal, call.get("scale", 1.0)), call.get("mean", 0.0)), declared)


def _uniform(call: Call, seed: float | None, like: Value, dtype: DType) -> Value:
    """Make a draw that has other numbers than any other, also in each turn of the loops around it."""
    numbers, turns = call.next_draw()
    seed_bits = struct.unpack("<q", struct.pack("<d", seed or 0.0))
    draw = concat([integers([*seed_bits, *numbers]), *(reshape(turn, (1,)) for turn in turns)], 0)
    return apply(Uniform(dtype, is_seeded=seed is not None), like, draw)
