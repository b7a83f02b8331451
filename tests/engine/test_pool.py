import numpy as np
import pytest
from builder import Net, kinds
from hypothesis import given
from hypothesis import strategies as st

from .geometry import batches, channels, images, ranks, results, sides, windows


def check_pool(draw, net, operator, **attributes):
    sizes, window = draw(windows(draw(ranks), pool=True))
    x = draw(images(net, (draw(batches), draw(channels), *sizes)))
    if draw(st.booleans()):
        net.feeds["x"] = -1 - np.abs(net.feeds["x"])  # so that padding with zeros would win
    y = net.node(operator, x, ceil_mode=draw(st.booleans()), **window, **attributes)
    net.check(draw(results(net, y)), tolerance=0 if operator == "MaxPool" else 2e-6)


@given(st.data())
def test_maximum(data):
    check_pool(data.draw, Net(), "MaxPool")


@given(st.data(), st.booleans())
def test_mean(data, count_include_pad):
    check_pool(data.draw, Net(), "AveragePool", count_include_pad=count_include_pad)


@given(st.data(), st.sampled_from(["GlobalAveragePool", "GlobalMaxPool"]), batches, channels, sides, sides)
def test_global(data, operator, batch, count, height, width):
    net = Net()
    net.check(net.node(operator, data.draw(images(net, (batch, count, height, width)))))


@pytest.mark.parametrize("lowest", [-np.inf, np.finfo(np.float32).min])
def test_padding_never_wins_a_maximum(lowest):
    net = Net()
    net.MaxPool(net.input(np.full((1, 5, 4, 4), lowest, np.float32)), kernel_shape=[3, 3], pads=[2] * 4)
    assert (net.run() == lowest).all()


@pytest.mark.slow
@pytest.mark.parametrize("operator", ["MaxPool", "AveragePool"])
def test_threads_share_a_large_one(operator):
    net = Net()
    net.node(operator, net.input((1, 35, 131, 127)), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=1)
    assert "pool" in kinds(net.check(divided=True))


@pytest.mark.parametrize("operator", ["MaxPool", "AveragePool"])
def test_pooling_down_the_columns_leaves_an_image_channels_first(operator):
    net = Net()
    net.node(operator, net.input((2, 5, 9, 37)), kernel_shape=[3, 1], strides=[2, 1], pads=[1, 0, 1, 0])
    assert kinds(net.check()) == ["pool"]


def test_a_volume_stays_channels_last_between_convolutions():
    net = Net()
    x = net.conv(net.input((1, 3, 6, 8, 10)), 20)
    y = net.conv(net.MaxPool(x, kernel_shape=[2, 2, 2], strides=[2, 2, 2]), 20)
    assert kinds(net.check(y)) == ["conv", "pool", "pool", "conv", "copy"]


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize(
    "window",
    [
        {"kernel_shape": [9, 9], "pads": [4] * 4},
        {"kernel_shape": [2, 3], "pads": [1, 2, 0, 0], "strides": [1, 4], "dilations": [1, 2], "ceil_mode": 1},
        {"kernel_shape": [3, 3], "pads": [0, 1, 0, 0], "strides": [2, 7]},
    ],
)
def test_the_padding_of_few_channels_never_wins_a_maximum(count, window):
    net = Net()
    x = net.input(-1 - abs(net.random((2, count, 6, 21))))
    net.check(net.MaxPool(x, **window), tolerance=0)
