"""An output doesn't depend on values outside its window, whatever method makes it."""

from pathlib import Path

import numpy as np
import pytest
from builder import KERNEL_SETS, Net, kernel_set, methods

import micrort

WILD = [100.0, 1e3, 1e6, -3.4e38, np.inf, np.nan]


def assert_locally_right(proto, feeds, unit=1.0, **options):
    """Each output is right to a part of its own pixel's size or of the unit, and the same on any thread count."""
    expected = micrort.load(proto, backend="reference")(*feeds.values())
    scale = np.maximum(np.abs(np.nan_to_num(expected, posinf=0, neginf=0)).max(1, keepdims=True), unit)
    for name in KERNEL_SETS:
        with kernel_set(name):
            model = micrort.load(proto, threads=1, **options)
            actual = model(*feeds.values())
            np.testing.assert_allclose(actual / scale, expected / scale, rtol=0, atol=5e-5, err_msg=name)
            np.testing.assert_array_equal(micrort.load(proto, threads=3, **options)(*feeds.values()), actual)
    return model.plan


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("wild", WILD)
@pytest.mark.parametrize(("size", "channels", "method"), [((27, 30), 20, "winograd4"), ((7, 7), 80, "winograd2")])
def test_a_wild_pixel_stays_in_its_windows(wild, size, channels, method):
    net = Net()
    x = net.random((2, channels, *size))
    for row, column in [(0, 0), (5, 3), (size[0] - 1, 2), (3, size[1] - 2)]:
        x[0, 3, row, column] = wild
    y = net.conv(net.input(x), channels + 3, 3, pads=[1, 1, 1, 1])
    assert f"3x3 {method}" in methods(assert_locally_right(net.proto(y), net.feeds))


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("wild", [1e6, np.inf, np.nan])
@pytest.mark.parametrize(("size", "channels", "weights"), [((19, 22), 70, "float16"), ((7, 8), 190, None)])
def test_a_wild_pixel_stays_in_its_windows_where_weights_are_held_as_taps(wild, size, channels, weights):
    net = Net()
    x = net.random((1, channels, *size))
    x[0, 3, 5, 3] = wild
    w = (net.random((channels + 3, channels, 3, 3), np.int8) | 1).astype(np.float32) / 1024
    plan = assert_locally_right(net.proto(net.Conv(net.input(x), w, pads=[1] * 4)), net.feeds, weights=weights)
    assert any("winograd_taps" in method for method in methods(plan))


@pytest.mark.quick_cases(6)
@pytest.mark.parametrize("position", range(36))
def test_every_place_in_a_tile_is_watched(position):
    net = Net()
    x = net.random((1, 16, 18, 18))
    x[0, :, 4 + position // 6, 4 + position % 6] = 1e6
    y = net.conv(net.input(x), 16, 3)
    assert "3x3 winograd4" in methods(assert_locally_right(net.proto(y), net.feeds))


def test_a_direct_tile_gets_the_whole_epilogue_in_a_chain():
    net = Net()
    x = net.random((1, 4, 96, 96))
    x[0, :, 40:47, 10:50] = 1e6
    x[0, 0, 70, 70] = np.nan
    first = net.conv(net.input(x), 32, 1)
    y = net.LeakyRelu(net.conv(first, 32, 3, pads=[1, 1, 1, 1]) + first)
    plan = assert_locally_right(net.proto(net.conv(y, 8, 1)), net.feeds)
    assert any("winograd" in step.method and step.chain is not None for step in plan.steps)


def test_a_window_of_zeros_gives_exactly_zero():
    net = Net()
    x = net.random((1, 16, 24, 24))
    x[:, :, 9:, :] = 0
    y = net.run(net.conv(net.input(x), 16, 3, bias=False))
    assert y[:, :, :9].all() and not y[:, :, 9:].any()


def test_a_weight_of_zero_still_hides_a_hot_pixel():
    net = Net()
    x, w = net.random((1, 16, 24, 24)), net.weights(16, 16, 3, 3)
    w[:, :, 1, 1:] = w[:, :, 2] = 0  # as in PixelCNN
    x[0, :, 10, 10] = 1e9
    assert_locally_right(net.proto(net.Conv(net.input(x), w)), net.feeds)


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("wild", WILD)
@pytest.mark.parametrize(("taps", "dilation"), [(3, 1), (3, 8), (5, 2), (6, 1), (11, 3)])
def test_a_causal_convolution_does_not_see_the_future(wild, taps, dilation):
    net = Net()
    x = net.random((1, 36, 301))
    x[0, 5, [0, 77, 130, 131, 202, 300]] = wild
    y = net.conv(net.input(x), 40, taps, pads=[(taps - 1) * dilation, 0], dilations=[dilation])
    assert_locally_right(net.proto(y), net.feeds)


@pytest.mark.parametrize("activation", ["Relu", "LeakyRelu"])
def test_a_line_s_direct_tile_gets_its_last_residual_once(activation):
    net = Net()
    x = net.random((1, 32, 200))
    x[0, 5, [0, 77, 199]] = 1e6
    y = net.node(activation, net.conv(net.input(x), 40, 3, pads=[4, 0], dilations=[2]))
    assert_locally_right(net.proto(y + net.input(y.shape)), net.feeds)


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("wild", [1e3, 1e6, np.nan])
@pytest.mark.parametrize("taps", [4, 5, 6, 7, 9, 11])
def test_every_place_in_a_line_s_tile_is_watched(taps, wild):
    net = Net()
    x = net.random((1, 32, 160))
    x[0, :, 20::29] = wild
    assert_locally_right(net.proto(net.conv(net.input(x), 32, taps)), net.feeds)


@pytest.mark.parametrize("wild", [1e9, np.nan])
def test_a_version_1_file_keeps_a_wild_pixel_in_its_windows(wild):
    """The file repeats a picture of 10×10, and takes it through two 3×3 convolutions with a pool down between them."""
    model = micrort.load(Path(__file__).parents[1] / "embed" / "v1" / "winograd.mrt")
    channels, picture = (Net().random(info.shape) for info in model.inputs)
    clean = model(channels, picture)
    picture[0, 0, 5, 5] = wild
    changed = ~np.isclose(model(channels, picture), clean, rtol=0, atol=1e-4)
    assert np.flatnonzero(changed.any((0, 1, 2))).tolist() == [*range(3, 8), *range(13, 18)]
