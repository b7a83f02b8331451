"""Dense layers that follow a ReLU, and leave out the products with its zeros."""

import numpy as np
import pytest
from builder import Net, assert_close

import micrort


def dense(net, x, outputs):
    return net.Gemm(x, net.random((x.shape[-1], outputs)), net.random((outputs,)))


@pytest.mark.parametrize("outputs", [1, 5, 16, 17, 49, 64, 113, 128, 200, 333])
def test_any_width_with_a_residual_and_a_clip(outputs):
    net = Net()
    hidden = net.Relu(dense(net, net.input((1, 20)), 300))
    net.check(net.Relu(dense(net, hidden, outputs) + net.input((1, outputs))))


@pytest.mark.parametrize("groups", [1, 2])
def test_a_convolution_of_single_pixels(groups):
    net = Net()
    net.check(net.Sigmoid(net.conv(net.Relu(net.input((3, 48, 1, 1))), 140, group=groups)))


def test_an_input_of_only_zeros_gives_the_bias():
    net = Net()
    bias = net.random((70,))
    proto = net.proto(net.Gemm(net.Relu(net.input((1, 30))), net.random((30, 70)), bias))
    assert np.array_equal(micrort.load(proto)(-np.ones((1, 30), np.float32))[0], bias)


def test_a_free_batch():
    net = Net()
    proto = net.proto(dense(net, net.Relu(net.input((1, 30), declared=["n", 30])), 70))
    model, reference = micrort.load(proto), micrort.load(proto, backend="reference")
    for batch in (1, 5, 1):
        assert_close(model(x := net.random((batch, 30))), reference(x))


@pytest.mark.parametrize("wild", [np.nan, np.inf])
def test_zero_times_a_wild_weight_is_still_nan(wild):
    net = Net()
    weights = net.random((30, 70))
    weights[4, 9] = wild
    proto = net.proto(net.MatMul(net.Relu(net.input((1, 30))), weights))
    result = micrort.load(proto)(-np.ones((1, 30), np.float32))
    assert np.flatnonzero(np.isnan(result)).tolist() == [9]


def test_a_nan_among_the_inputs_is_no_zero():
    net = Net()
    x = -np.ones((1, 30), np.float32)
    x[0, 7] = np.nan
    assert np.isnan(micrort.load(net.proto(dense(net, net.Relu(net.input(x.shape)), 70)))(x)).all()
