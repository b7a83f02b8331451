import numpy as np
import pytest
from builder import Net, methods


@pytest.mark.parametrize("padding", [{"pads": [4, 1, 3, 2]}, {"auto_pad": "SAME_LOWER", "strides": [2, 2]}])
@pytest.mark.parametrize("groups", [1, 8])
def test_zeros_between_taps_become_dilation(groups, padding):
    net = Net()
    w = np.zeros((8, 8 // groups, 9, 5), np.float32)
    w[..., ::4, ::2] = net.weights(8, 8 // groups, 3, 3)
    assert "3x3" in methods(net.check(net.Conv(net.input((1, 8, 13, 12)), w, group=groups, **padding)))


def test_one_weight_between_taps_keeps_the_kernel():
    net = Net()
    w = np.zeros((8, 8, 5, 5), np.float32)
    w[..., ::2, ::2], w[7, 3, 3, 0] = net.weights(8, 8, 3, 3), 1
    assert "5x3" in methods(net.check(net.Conv(net.input((1, 8, 9, 9)), w)))


@pytest.mark.parametrize(("channels", "side"), [(1, 2), (3, 2), (2, 4)])
def test_a_tiling_transposed_convolution_is_one_product(channels, side):
    net = Net()
    x, by_channel = net.input((2, 24, 5, 7)), (channels, 1, 1)
    y = net.ConvTranspose(x, net.weights(24, channels, side, side), net.random(channels), strides=[side] * 2)
    plan = net.check(net.PRelu(y, net.random(by_channel)) * net.random(by_channel))
    assert [step.kind for step in plan.steps if step.kind != "copy"] == ["conv"]


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("declared", [..., (1, 8, "H", "W"), None])
@pytest.mark.parametrize(
    "padding", [{"auto_pad": "SAME_UPPER"}, {"output_shape": [10, 14]}, {"output_shape": [9, 14]}], ids=str
)
def test_a_tiling_as_tensorflow_writes_it(padding, declared):
    net = Net()
    net.ConvTranspose(net.input((1, 8, 5, 7), declared=declared), net.weights(8, 1, 2, 2), strides=[2, 2], **padding)
    products = sum(step.kind == "conv" for step in net.check().steps)
    assert declared is not ... or products == (4 if padding == {"output_shape": [9, 14]} else 1)


@pytest.mark.parametrize(
    ("sizes", "window", "method"),
    [
        ((1, 9), {"pads": [1] * 4}, "1x3"),
        ((9, 1), {"auto_pad": "SAME_UPPER"}, "3x1"),
        ((5, 6), {"pads": [5] * 4, "dilations": [5, 5]}, "1x3"),
        ((2, 2), {"pads": [1] * 4, "strides": [2, 2]}, "2x2"),
        ((2, 2), {"pads": [1] * 4}, "3x3"),
        ((1, 3), {"pads": [1, 0, 2, 0], "dilations": [1, 1], "strides": [3, 1]}, "1x3"),
        ((1, 3), {"pads": [1, 0, 3, 0], "dilations": [2, 1]}, "2x3"),
    ],
)
def test_taps_that_meet_only_padding_are_dropped(sizes, window, method):
    net = Net()
    assert method in methods(net.check(net.conv(net.input((2, 8, *sizes)), 8, 3, **window)))


def test_an_infinite_tap_is_kept_though_it_meets_only_padding():
    net = Net()
    w = net.weights(8, 8, 3, 3)
    w[0, 0, 0, 0] = np.inf
    assert "3x3" in methods(net.check(net.Conv(net.input((1, 8, 1, 9)), w, pads=[1] * 4)))


@pytest.mark.parametrize("declared", [..., ("N", 1, "time")])
@pytest.mark.parametrize(("outputs", "window"), [(1, {"pads": [50, 9]}), (2, {"strides": [3]})])
def test_a_long_filter_runs_along_its_taps(outputs, window, declared):
    net = Net()
    x = net.input((2, 1, 300), declared=declared)
    net.feeds["x"][1, 0, 150] = np.nan
    assert "1x1 gemv" in methods(net.check(net.Relu(net.conv(x, outputs, 101, **window))))
