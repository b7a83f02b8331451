"""Shifts and bitwise logic, against Python's own integers, and the order of unsigned 64-bit numbers."""

import operator

import numpy as np
import pytest
from builder import Net

from micrort import ModelError
from ops.situations import check_anywhere, check_refused, check_values

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]


def wrapped(numbers, dtype):
    return np.array([number % 2**64 for number in numbers.flat], np.uint64).astype(dtype).reshape(numbers.shape)


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("direction", ["LEFT", "RIGHT"])
def test_shifts_by_any_count(dtype, direction):
    net, limits = Net(28), np.iinfo(dtype)
    x = np.array([limits.min, limits.max, limits.max // 3, limits.min // 3, 1, 0], dtype)[:, None]
    counts = np.array([0, 1, limits.bits - 1, limits.bits, limits.bits + 1, 64, 65, limits.max, limits.min], dtype)
    net.BitShift(net.input(x), net.input(counts), direction=direction)
    shift = operator.lshift if direction == "LEFT" else operator.rshift
    bounded = np.array([count if 0 <= count < 99 else 99 for count in counts.tolist()], object)
    check_values(net, wrapped(shift(x.astype(object), bounded), dtype))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_bitwise_logic(dtype):
    net, limits = Net(), np.iinfo(dtype)
    a, b = (net.rng.integers(limits.min, limits.max, shape, dtype) for shape in [(3, 67), (67,)])
    x, z = net.input(a), net.input(b)
    results = {net.BitwiseAnd(x, z): a & b, net.BitwiseOr(x, z): a | b, net.BitwiseXor(x, z): a ^ b}
    results[net.BitwiseNot(x)] = ~a
    net.check(*results, expected={y.name: array for y, array in results.items()})


def test_bits_anywhere():
    def build(net, x):
        whole = net.CastLike(net.Abs(x) * 1000, np.uint32(0))
        return net.BitwiseXor(net.BitShift(whole, np.uint32(3), direction="LEFT"), net.BitwiseNot(whole))

    check_anywhere(build)


def test_wrong_uses_are_refused():
    check_refused(lambda net, x: net.BitwiseAnd(x, x), ModelError, "expected integers")
    check_refused(lambda net, x: net.BitShift([1], [1], direction="UP"), ModelError, "not LEFT or RIGHT")


def test_uint64_is_ordered_as_unsigned():
    net, numbers = Net(), np.array([5, 2**63, 2**64 - 1, 0, 2**63 - 1], np.uint64)
    x = net.input(numbers)
    results = {
        net.TopK(x, [5], outputs=2)[0]: np.sort(numbers)[::-1],
        net.ReduceMax(x): numbers.max(keepdims=True),
        net.ReduceMin(x): numbers.min(keepdims=True),
        net.ScatterElements(x, [0, 1], numbers[[2, 0]], reduction="max"): numbers[[2, 1, 2, 3, 4]],
        net.Abs(x): numbers,
        net.Sign(x): np.sign(numbers),
        net.Greater(x, np.uint64(7)): numbers > 7,
        x / 3: numbers // 3,
    }
    net.check(*results, expected={y.name: array for y, array in results.items()})
