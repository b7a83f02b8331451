"""Means divide, and a constant normalises to zero."""

import numpy as np
import pytest
from builder import Net


def exactly(net, y, expected):
    net.check(y, expected={y.name: np.asarray(expected, np.float32)}, tolerance=0)


@pytest.mark.parametrize("axes", [[0], [1], [2], [0, 2], [0, 1, 2]])
def test_the_mean_of_whole_numbers_is_rounded_once(axes):
    net = Net()
    x = net.rng.integers(0, 3, (41, 47, 55)).astype(np.float32)
    x[:, :8] = 1
    exactly(net, net.ReduceMean(net.input(x), axes), x.mean(tuple(axes), np.float64, keepdims=True))


def test_the_mean_of_millions_of_ones_is_one():
    net = Net()
    x = net.Expand(net.input(np.ones(1, np.float32)), [4001, 2999])
    assert net.run(net.ReduceMean(x)) == 1


@pytest.mark.parametrize("size", [(7, 7), (11, 11), (1, 41)])
def test_the_mean_of_a_window_of_ones_is_one(size):
    net = Net()
    y = net.AveragePool(net.input(np.ones((1, 11, 50, 50), np.float32)), kernel_shape=size, auto_pad="SAME_UPPER")
    exactly(net, y, np.ones((1, 11, 50, 50)))


def constant_rows(net, shape, axes):
    levels = 30 * net.random([1 if axis in axes else size for axis, size in enumerate(shape)])
    return net.input(np.broadcast_to(levels, shape).copy())


def test_layer_normalization_of_a_constant_is_zero():
    net = Net()
    x = constant_rows(net, (40, 777), [1])
    exactly(net, net.LayerNormalization(x, np.ones(777, np.float32), epsilon=1e-12), np.zeros(x.shape))


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("operator", ["InstanceNormalization", "GroupNormalization"])
def test_image_normalization_of_a_constant_is_zero(operator, channels_last):
    net = Net(opset=21)
    x = constant_rows(net, (3, 20, 45, 51), [1, 2, 3])
    source = net.MaxPool(x, kernel_shape=[1, 1]) if channels_last else x
    groups = {"num_groups": 4} if operator == "GroupNormalization" else {}
    y = net.node(operator, source, np.ones(20, np.float32), np.zeros(20, np.float32), epsilon=1e-12, **groups)
    exactly(net, y, np.zeros(x.shape))


def test_a_long_strided_mean_is_accurate():
    net = Net()
    x = 3 + net.random((1, 100_000, 8)) / 100
    np.testing.assert_allclose(net.run(net.ReduceMean(net.input(x), [1])), x.mean(1, np.float64, keepdims=True), 2e-6)
