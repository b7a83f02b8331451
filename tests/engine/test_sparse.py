"""Dense layers and 1×1 convolutions that follow a ReLU, and leave out the products with its zeros."""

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


def image_of_few_channels(net, shape, share):
    """Whole channels are negative, and so are whole rows of others."""
    x = net.random(shape)
    for lacking in [(1, shape[1], 1, 1), (*shape[:3], 1)]:
        x = np.where(net.rng.random(lacking) < share, x, np.float32(-1))
    return net.Relu(net.input(x))


@pytest.mark.parametrize("share", [0, 0.4, 0.9])
@pytest.mark.parametrize(
    ("inputs", "outputs", "width", "groups"),
    [(32, 64, 6, 1), (77, 56, 13, 1), (390, 45, 4, 1), (390, 48, 29, 1), (801, 96, 70, 1), (128, 128, 9, 2)],
)
def test_pixels_that_lack_the_same_channels(inputs, outputs, width, groups, share):
    net = Net()
    y = net.conv(image_of_few_channels(net, (2, inputs, 2, width), share), outputs, group=groups)
    net.check(net.Relu(y + net.input(y.shape)))


@pytest.mark.parametrize("is_in_weights", [False, True])
def test_a_nan_reaches_the_pixels_that_lack_most_channels(is_in_weights):
    net = Net()
    x, w = np.full((1, 64, 4, 12), -1, np.float32), net.weights(64, 64, 1, 1)
    (w[5, 9] if is_in_weights else x[0, 9, 2, 7:8])[:] = np.nan
    y = net.Conv(net.Relu(net.input(x)), w)
    assert np.isnan(net.run(y)).sum() == (48 if is_in_weights else 64)


def test_the_sign_of_a_zero_does_not_tell_which_products_were_skipped():
    net = Net()
    x, bias = np.full((1, 64, 1, 13), -1, np.float32), np.full(64, -0.0, np.float32)
    y = net.run(net.Conv(net.Relu(net.input(x)), np.abs(net.weights(64, 64, 1, 1)), bias))
    assert not y.any() and not np.signbit(y).any()
