"""Random numbers. One operator draws uniform ones, and the other distributions are spelled from those."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from micrort.ir.dim import Shape, ShapeError, Undecided, is_free, is_symbolic
from micrort.ir.dtypes import FLOAT32, INT64, Array, DType
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value, constant
from micrort.ir.op import Composite, Op
from micrort.ir.specialise import evaluation
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.steps import RandomStep
from micrort.ops.math.elementwise import add, binary, mul, sub, unary, where
from micrort.ops.math.reduce import reduce_over, running_sum
from micrort.ops.tensor.indexing import gather_elements
from micrort.ops.tensor.views import expand, slice_axis

PHILOX_ROUNDS = 10
LOW_HALF = 2**32 - 1
EXTENT_BITS = 31  # that number the places along any axis


@frozen
class Uniform(Op):
    """Draws numbers from 0 up to but without 1, in the shape of its first input.

    They are a function of the run, and of its second input: a list of int64 that tells this draw from the run's others.
    """

    result_type: DType
    is_seeded: bool

    keeps_axes = True
    is_random = True

    def dtype(self, *inputs: Value) -> DType:
        return self.result_type

    def infer(self, like: Value, draw: Value) -> Shape:
        return like.shape

    def simplify(self, like: Value, draw: Value) -> None:
        if evaluation.get() is None:
            raise Undecided  # It is not folded, since each run has other numbers.

    def compute(self, like: Array, draw: Array) -> Array:
        randomness = evaluation.get()
        assert randomness is not None
        key = (randomness.seed + (0 if self.is_seeded else randomness.entropy)) % 2**64
        for number in draw.tolist():
            low, high, *_ = philox(key, number % 2**64, 0)
            key = low | high << 32
        places = np.arange(like.size // 2 + 1, dtype=np.uint64)
        words = np.stack(philox(key, places, randomness.runs), -1).astype("<u4").ravel()
        numbers = (words >> 8) * 2.0**-24 if self.result_type == FLOAT32 else (words.view("<u8") >> 11) * 2.0**-53
        return np.reshape(numbers[: like.size], like.shape)

    def lower(self, b: Builder, y: Value, like: Value, draw: Value) -> None:
        flat = b.temporary((y.size,), y.dtype)
        b.emit(RandomStep(y=flat, x=b.dense_along(b.view(draw), 0), is_seeded=self.is_seeded))
        b.bind(y, flat.reshaped(y.shape))


def philox(key: int, place: Any, run: int) -> tuple[Any, ...]:
    """Return the four words of Philox4x32-10, for a counter of two 64-bit halves. `place` may be an array of uint64."""
    a, b, c, d = place & LOW_HALF, place >> 32, run & LOW_HALF, run >> 32
    low_key, high_key = key & LOW_HALF, key >> 32
    for _ in range(PHILOX_ROUNDS):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a, b = (second >> 32) ^ b ^ low_key, second & LOW_HALF
        c, d = (first >> 32) ^ d ^ high_key, first & LOW_HALF
        low_key, high_key = (low_key + 0x9E3779B9) & LOW_HALF, (high_key + 0xBB67AE85) & LOW_HALF
    return a, b, c, d


def standard_normal(first: Value, second: Value) -> Value:
    """Make normal numbers of two uniform draws, by the method of Box and Muller."""
    radius = unary("sqrt", mul(unary("log", sub(1, first)), -2))
    return mul(radius, unary("cos", mul(second, 2 * math.pi)))


@frozen
class Multinomial(Composite):
    """Picks a class for each uniform number [batch, samples], given logits [batch, classes].

    That is the first class whose running sum of weights exceeds that share of the total. A bisection finds it.
    """

    def dtype(self, *inputs: Value) -> DType:
        return INT64

    def infer(self, logits: Value, uniform: Value) -> Shape:
        return uniform.shape

    def decompose(self, logits: Value, uniform: Value) -> Value:
        _, classes = logits.shape_of_rank(2)
        if is_free(classes):
            raise Undecided
        if classes == 0:
            raise ShapeError("there is no class to pick")
        weights = unary("exp", sub(logits, reduce_over("max", logits, [1])))
        sums = running_sum(weights, 1)
        share = mul(uniform, slice_axis(sums, 1, classes - 1, 1))
        last = constant(classes - 1, INT64)
        passed = expand(constant(0, INT64), uniform.shape)
        for bit in reversed(range(EXTENT_BITS if is_symbolic(classes) else (classes - 1).bit_length())):
            probe = binary("min", add(passed, 2**bit - 1), last)
            passed = where(binary("less", share, gather_elements(sums, probe, 1)), passed, add(probe, 1))
        return binary("min", passed, last)
