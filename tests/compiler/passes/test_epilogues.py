import numpy as np
import pytest
from builder import Net

from .test_activations import work


def batch_norm(net, x):
    scale, bias, mean, deviation = net.random((4, x.shape[1]))
    return net.BatchNormalization(x, scale, bias, mean, deviation**2 + 0.1)


def by_channel(net, x):
    return net.random((x.shape[1], *[1] * (len(x.shape) - 2)))


FILTERS = {
    "conv": lambda net: net.conv(net.input((2, 5, 6, 6)), 6, 3, pads=[1] * 4),
    "no bias": lambda net: net.conv(net.input((2, 5, 6)), 6, bias=False),
    "depthwise": lambda net: net.conv(net.input((2, 3, 8, 8)), 6, 3, group=3),
    "transposed": lambda net: net.ConvTranspose(net.input((2, 4, 6, 6)), net.weights(4, 3, 1, 1), group=2),
    "gemm": lambda net: net.Gemm(net.input((6, 5)), net.weights(5, 6), net.random(6)),
}
FUSED = {
    "batch norm, relu": lambda net, y: net.Relu(batch_norm(net, y)),
    "relu, batch norm": lambda net, y: batch_norm(net, net.Relu(y)),
    "two norms after relu": lambda net, y: batch_norm(net, batch_norm(net, net.Relu(y))),
    "residual, relu": lambda net, y: net.Relu(y + net.input(y.shape)),
    "relu, residual": lambda net, y: net.input(y.shape) + net.Relu(y),
    "residual, batch norm": lambda net, y: batch_norm(net, y + net.input(y.shape)),
    "prelu": lambda net, y: net.PRelu(y, by_channel(net, y)),
    "taken from a constant": lambda net, y: by_channel(net, y) - y,
    "divided": lambda net, y: y / by_channel(net, y),
}
KEPT_APART = {
    "two activations": lambda net, y: net.Tanh(net.Relu(y)),
    "after a last residual": lambda net, y: net.Relu(net.Tanh(y) + net.input(y.shape)),
    "two residuals": lambda net, y: y + net.input(y.shape) + net.input(y.shape),
    "added to itself": lambda net, y: y + y,
    "broadcast residual": lambda net, y: y + net.input((1, *y.shape[1:])),
    "scaled by sample": lambda net, y: y * net.random((y.shape[0], *[1] * (len(y.shape) - 1))),
    "a constant that adds an axis": lambda net, y: y * net.random([1] * 5),
    "as the slope": lambda net, y: net.PRelu(net.random(y.shape), y),
    "as the divisor": lambda net, y: by_channel(net, y) / (net.Abs(y) + 1),
    "divided by zero": lambda net, y: y / 0,
    "scaled by infinity": lambda net, y: y * np.inf,
}


@pytest.mark.quick_cases(20)
@pytest.mark.parametrize("name", FUSED)
@pytest.mark.parametrize("source", FILTERS)
def test_a_filter_takes_in(source, name):
    net = Net()
    assert work(net.check(FUSED[name](net, FILTERS[source](net)))) in (["conv"], ["depthwise"], ["matmul"])


@pytest.mark.parametrize("name", FUSED)
def test_weights_that_arrive_at_run_time_are_not_folded_into(name):
    net = Net()
    net.check(FUSED[name](net, net.Conv(net.input((2, 5, 6, 6)), net.input((6, 5, 1, 1)), net.input((6,)))))


@pytest.mark.parametrize("name", KEPT_APART)
@pytest.mark.parametrize("source", ["conv", "gemm"])
def test_a_filter_leaves_out(source, name):
    net = Net()
    product = "matmul" if source == "gemm" else "conv"
    assert work(net.check(KEPT_APART[name](net, FILTERS[source](net)))) == [product, "map"]


def test_a_scale_along_the_width_is_not_taken_for_one_by_channel():
    net = Net()
    y = FILTERS["conv"](net)
    assert y.shape[1] == y.shape[3]
    net.check(y * net.random(6))


def test_a_result_that_is_read_twice_stays_as_it_is():
    net = Net()
    y = FILTERS["conv"](net)
    net.check(y, net.Relu(batch_norm(net, y)))


def test_folding_into_shared_weights_leaves_their_other_reader_alone():
    net = Net()
    x, w = net.input((1, 4, 5, 5)), net.constant(net.weights(4, 4, 3, 3))
    net.check(batch_norm(net, net.Conv(x, w)), net.Conv(x, w))


def test_free_sizes_decide_whether_an_addition_is_a_residual():
    net = Net()
    x, other = (net.input((2, 4, 5, 5), declared=("N", 4, "H", "W")) for _ in range(2))
    net.conv(x, 4) + other
    assert work(net.check()) == ["conv"]
    net.feeds["x"] = net.random((1, 4, 1, 5))
    assert work(net.check()) == ["conv", "map"]


@pytest.mark.filterwarnings("error")
def test_a_scale_that_would_overflow_the_weights_is_applied_to_the_sums():
    net = Net()
    x = net.input(np.full((1, 2, 3, 3), 1e-30, np.float32))
    net.Conv(x, np.full((2, 2, 1, 1), 1e30, np.float32)) * 1e30
    np.testing.assert_allclose(net.run(), 2e30, rtol=1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "make",
    [
        lambda net, x: net.Conv(x * 1e-30, np.full((16, 16, 3, 3), 3e38, np.float32)),
        lambda net, x: net.LayerNormalization(x * 1e-30, np.full(12, 1e30, np.float32)) * np.full(12, 1e10, np.float32),
        lambda net, x: x * 1e-30 * 1e25 * 1e25 * net.Sigmoid(x),
        lambda net, x: (y := x * 1e-30) * net.Sigmoid(y) * 1e25 * 1e25,
    ],
)
def test_other_constants_that_would_overflow_together(make):
    net = Net()
    net.check(make(net, net.input((1, 16, 12, 12))))
