import pytest
from builder import Net, methods

from .test_activations import work


def spelled_out(net, x, mean_axes, variance_axes, keepdims=True):
    deviation = x - net.ReduceMean(x, mean_axes, keepdims=keepdims) if mean_axes else x
    return deviation / net.Sqrt(net.ReduceMean(net.Pow(deviation, 2.0), variance_axes, keepdims=keepdims) + 1e-3)


@pytest.mark.parametrize("declared", [..., ("N", "L", 6)])
@pytest.mark.parametrize("mean_axes", [[-1], [2], None], ids=["last", "numbered", "rms"])
def test_it_becomes_one_step_with_its_scale_and_bias(mean_axes, declared):
    net = Net()
    y = spelled_out(net, net.input((2, 6, 6), declared=declared), mean_axes, [-1])
    assert work(net.check(y * net.random(6) + net.random(6))) == ["layer_norm"]


def test_along_the_channels_of_an_image():
    net = Net()
    y = spelled_out(net, net.conv(net.input((2, 3, 6, 6)), 6), [1], [1])
    assert "layer_norm" in work(net.check(y * net.random((6, 1, 1)) + net.random(6)))


@pytest.mark.parametrize(
    ("mean_axes", "variance_axes", "keepdims"), [([1], [2], True), ([1, 2], [1, 2], True), ([2], [2], False)]
)
def test_a_lookalike_keeps_its_meaning(mean_axes, variance_axes, keepdims):
    net = Net()
    net.check(spelled_out(net, net.input((6, 6, 6)), mean_axes, variance_axes, keepdims))


def test_terms_that_are_not_its_scale_and_bias_stay_outside():
    net = Net()
    x = net.input((6, 6, 6))
    norms = [spelled_out(net, x, [-1], [-1]) for _ in range(3)]
    net.check((norms[0] + net.random(6)) * net.random(6), norms[1] * net.random((6, 1)), norms[2] * net.input((6,)))


@pytest.mark.parametrize(("shape", "axes"), [((2, 3, 700), [2]), ((2, 3, 6, 7), [2, 3])])
def test_along_a_convolution_s_pixels_it_stays_channels_last(shape, axes):
    net = Net()
    y = spelled_out(net, net.Tanh(net.conv(net.input(shape), 20)), axes, axes)
    plan = net.check(net.ReduceMax(net.conv(y, 8), axes))
    assert "layout" not in methods(plan) and "layer_norm" not in work(plan)
