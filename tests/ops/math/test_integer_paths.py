"""Integer arithmetic has quick ways for usual sizes and values. Each is tried on both sides of its bounds."""

import numpy as np
import pytest
from builder import Net, kinds
from onnx import TensorProto

WIDE_TYPES = ["int32", "uint32", "int64", "uint64"]


def any_integers(net, shape, dtype):
    limits = np.iinfo(dtype)
    return net.rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


@pytest.mark.parametrize("dtype", WIDE_TYPES)
def test_division_around_32_bits(dtype):
    limits = np.iinfo(dtype)
    sizes = (1, 2, 7, 2**31 - 1, 2**31, 2**31 + 1, 2**32 - 1, 2**32, 2**64 - 7)
    numbers = np.array([n for size in sizes for n in (size, -size) if limits.min <= n <= limits.max], dtype)
    net = Net()
    a, b = net.input(np.append(numbers, numbers[:1] * 0)[:, None], dtype), net.input(numbers, dtype)
    net.check(net.Div(a, b), net.Mod(a, b), net.Mod(a, b, fmod=1), tolerance=0)


@pytest.mark.parametrize("dtype", WIDE_TYPES)
def test_a_product_wraps_and_holds_no_terms(dtype):
    net = Net()
    x = net.input(any_integers(net, (2, 3, 40), dtype), dtype)
    weights = [net.input(any_integers(net, (40, width), dtype), dtype) for width in (1, 3, 16, 67)]
    transposed = net.Transpose(net.input(any_integers(net, (20, 40), dtype), dtype))
    plan = net.check(*(net.MatMul(x, w) for w in (*weights, transposed)), tolerance=0)
    assert set(kinds(plan)) == {"scan"}


@pytest.mark.parametrize("largest", [100.9, 2.0**31 - 128, 2.0**31, 2.0**40])
def test_floats_become_integers(largest):
    net = Net()
    x = np.float32([*np.linspace(-3, 3, 35), largest, -largest])
    types = (TensorProto.INT64, TensorProto.INT32) if largest < 2**31 else (TensorProto.INT64,)
    net.check(*(net.Cast(net.input(own), to=to) for own in (x, x[::-1].copy()) for to in types), tolerance=0)


@pytest.mark.parametrize("dtype", ["float32", "int8", "int32", "uint64"])
@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min"])
def test_a_scatter_updates_long_rows_in_order(dtype, reduction):
    net = Net()
    data, updates = net.input((4, 37), dtype), net.input((5, 37), dtype)
    net.check(net.ScatterND(data, net.input(np.int64([[3], [0], [3], [-1], [1]])), updates, reduction=reduction))


def test_a_tile_of_short_rows_widens_them_first():
    net = Net()
    plan = net.check(net.Tile(net.input((5, 3), np.int32), np.int64([4, 6])))
    assert [np.prod(step.shape) for step in plan.steps] == [5 * 18, 20 * 18]
