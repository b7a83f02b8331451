"""The kernel that samples an image by a grid, and DeformConv, which is spelled in it."""

import itertools

import numpy as np
import pytest
from builder import Net, assert_close, kinds

import micrort
from ops.situations import check_anywhere, check_refused

MODES = list(itertools.product(["nearest", "linear", "cubic"], ["zeros", "border", "reflection"], [0, 1]))


def in_every_mode(net, x, grid):
    return [net.GridSample(x, grid, mode=mode, padding_mode=pad, align_corners=align) for mode, pad, align in MODES]


@pytest.mark.parametrize("shape", [(2, 1, 9, 11), (1, 3, 1, 8), (2, 19, 6, 1), (1, 32, 5, 7)])
@pytest.mark.parametrize("places", [(9, 15), (70, 1)])
def test_every_mode_by_pixel_and_by_plane(shape, places):
    net = Net()
    outputs = in_every_mode(net, net.input(shape), net.input((shape[0], *places, 2)))
    assert set(kinds(net.check(*outputs))) <= {"grid_sample", "copy"}
    if min(shape[2:]) > 1:
        net.check_with_ort(*outputs)


def test_a_grid_in_planes_is_shared_among_threads():
    net = Net()
    grid = net.Transpose(net.input((1, 2, 90, 101)), perm=[0, 2, 3, 1])
    assert kinds(net.check(net.GridSample(net.input((1, 3, 20, 30)), grid), divided=True)) == ["grid_sample"]


@pytest.mark.parametrize("channels", [2, 9])
def test_wild_coordinates_stay_within_the_image(channels):
    """The image is flat, so that a place too far off to have a position still has only one right value."""
    wild = np.float32([np.nan, np.inf, -np.inf, 3e38, -3e38, 1e10, -(2.0**31), 0.3])
    net = Net()
    x = net.input(np.tile(net.random((1, channels, 1, 1)), (1, 1, 4, 5)))
    grid = np.stack(np.meshgrid(wild, wild), -1)[None]
    outputs = in_every_mode(net, x, net.input(grid))
    expected = net.load(*outputs, backend="reference").run(net.feeds)
    assert all(np.isfinite(y[..., -1, -1]).all() for y in expected.values())
    net.check(*outputs, expected=expected)


def test_halfway_goes_to_the_even_pixel():
    net = Net()
    grid = np.stack([np.linspace(-1, 1, 9), np.zeros(9)], -1).astype(np.float32)[None, None]
    net.GridSample(net.input(np.float32([[[[1, 2, 3, 4]]]])), net.input(grid), mode="nearest")
    net.check_with_ort()


def deformed(x, w, offsets, mask, strides, pads, dilations, groups):
    """Write the definition out, for one image."""
    rank, counts, taps = x.ndim - 1, offsets.shape[1:], list(np.ndindex(*w.shape[2:]))
    offsets, mask = offsets.reshape(-1, len(taps), rank, *counts), mask.reshape(-1, len(taps), *counts)
    y = np.zeros((len(w), *counts))
    for place, (number, tap), c in itertools.product(np.ndindex(*counts), enumerate(taps), range(len(x))):
        own, group = c * len(offsets) // len(x), c // w.shape[1]
        at = (
            np.multiply(place, strides)
            - pads[:rank]
            + np.multiply(tap, dilations)
            + offsets[own, number][(..., *place)]
        )
        sample = x[c].astype(np.float64)
        for position in at:
            sample = np.tensordot(np.maximum(1 - abs(np.arange(len(sample)) - position), 0), sample, 1)
        outputs = slice(group * len(w) // groups, (group + 1) * len(w) // groups)
        y[(outputs, *place)] += w[(outputs, c % w.shape[1], *tap)] * sample * mask[own, number][place]
    return y.astype(np.float32)


@pytest.mark.parametrize(
    ("sizes", "kernel", "groups", "offset_groups"),
    [((5, 6), (3, 2), 1, 1), ((5, 6), (2, 2), 2, 3), ((9,), (3,), 3, 2), ((4, 3, 3), (2, 1, 2), 1, 2)],
)
def test_deform_conv(sizes, kernel, groups, offset_groups):
    rank, taps = len(sizes), int(np.prod(kernel))
    window = {"strides": [1, 2, 1][:rank], "pads": [1, 0, 2, 1, 0, 1][: 2 * rank], "dilations": [2, 1, 1][:rank]}
    counts = (other := Net()).conv(other.input((1, 1, *sizes)), 1, kernel, **window).shape[2:]
    net = Net()
    x, w = net.input((2, 6, *sizes)), net.weights(6, 6 // groups, *kernel)
    offsets, mask = (net.input((2, offset_groups * taps * each, *counts)) for each in (rank, 1))
    y = net.DeformConv(x, w, offsets, None, mask, group=groups, offset_group=offset_groups, **window)
    expected = [deformed(x, w, *rest, **window, groups=groups) for x, *rest in zip(*net.feeds.values())]
    net.check(y, expected={y.name: np.stack(expected)})


def test_deform_conv_anywhere():
    def build(net, x):
        offsets, mask = net.conv(x, 36), net.conv(x, 18)
        return net.DeformConv(x, net.weights(4, 6, 3, 3), offsets, net.weights(4), mask, pads=[1] * 4, offset_group=2)

    check_anywhere(build)


def test_deform_conv_places_its_samples_to_within_float32():
    """On a ramp, each sample is its own position."""
    net = Net()
    ramp = np.arange(1000, dtype=np.float32).reshape(1, 1, 1, -1)
    offsets = np.float32([0, 0.3]).reshape(1, 2, 1, 1) * np.ones_like(ramp)
    net.DeformConv(net.input(ramp), np.ones((1, 1, 1, 1), np.float32), net.input(offsets))
    assert_close(net.run()[..., :-1], ramp[..., :-1] + np.float32(0.3), 2**-22)


@pytest.mark.parametrize(
    ("offsets", "options", "words"),
    [((2, 3, 5, 7), {}, "offsets"), ((2, 2, 5, 6), {}, "offsets"), ((2, 8, 5, 7), {"offset_group": 4}, "don't divide")],
)
def test_deform_conv_refusals(offsets, options, words):
    def build(net, x):
        net.DeformConv(x, net.weights(4, 6, 1, 1), net.input(offsets), **options)

    check_refused(build, micrort.ModelError, words)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_float64_keeps_its_precision(mode):
    net = Net()
    x, grid = net.input((1, 2, 5, 6), np.float64), net.input((1, 3, 4, 2), np.float64)
    y = net.GridSample(x, grid, mode=mode, padding_mode="reflection")
    net.check_with_ort(y, tolerance=1e-12)
