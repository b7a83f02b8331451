"""Gathers and scatters, on lines longer than the block of indices that is read at a time."""

import numpy as np
import pytest
from builder import Net

from micrort import InputError

TYPES = [np.uint8, np.int16, np.float32, np.int64]


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("width", [1, 3, 40])
def test_gathers(dtype, width):
    net = Net()
    x = net.input((9, width), dtype)
    rows = net.input(net.rng.integers(-9, 9, 600, np.int32))
    places = net.input(net.rng.integers(-width, width, (9, 300)))
    pairs = net.input(np.stack([net.rng.integers(-9, 9, 300), net.rng.integers(0, width, 300)], 1))
    gathered = [net.Gather(x, rows), net.Gather(net.Transpose(x), rows, axis=1), net.Gather(x, places, axis=1)]
    net.check(*gathered, net.GatherElements(x, places, axis=1), net.GatherND(x, pairs), tolerance=0)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("width", [3, 40])
@pytest.mark.parametrize("reduction", ["none", "add", "max"])
def test_scatters_update_in_order(dtype, width, reduction):
    net = Net()
    x, updates = net.input((9, width), dtype), net.input((600, width), dtype)
    rows, places = (net.input(net.rng.integers(-9, 9, shape)) for shape in [(600, 1), (600, width)])
    by_rows = net.ScatterND(x, rows, updates, reduction=reduction)
    net.check(by_rows, net.ScatterElements(x, places, updates, reduction=reduction), tolerance=0)


@pytest.mark.parametrize("index", [9, -10, 2**63 - 1, -(2**63)])
def test_one_bad_index_among_many_is_reported(index):
    net, indices = Net(), np.zeros((600, 1), np.int64)
    indices[517] = index
    x, rows = net.input((9, 40)), net.input(indices)
    for y in (net.Gather(x, rows), net.ScatterND(x, rows, net.random((600, 40)))):
        with pytest.raises(InputError, match="index"):
            net.run(y)
