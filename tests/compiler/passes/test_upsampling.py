import numpy as np
import pytest
from builder import Net, assert_close

import micrort

MODES = ["nearest", "linear", "cubic"]


def doubled(net, x, mode="nearest"):
    return net.Resize(x, None, [1.0, 1.0, 2.0, 2.0], mode=mode)


def products(plan):
    return sum(step.macs for step in plan.steps if step.kind == "conv")


@pytest.mark.parametrize("mode", MODES)
def test_a_convolution_goes_before_a_resize_that_enlarges(mode):
    net = Net()
    assert products(net.check(net.conv(doubled(net, net.input((2, 24, 5, 6)), mode), 16))) == 2 * 5 * 6 * 24 * 16


@pytest.mark.parametrize(("mode", "pixels"), [("nearest", 5 * 6), ("linear", 10 * 12)])
def test_an_activation_goes_only_before_a_nearest_resize(mode, pixels):
    net = Net()
    y = net.Relu(net.conv(doubled(net, net.input((1, 24, 5, 6)), mode), 16))
    assert products(net.check(y)) == pixels * 24 * 16


@pytest.mark.parametrize(
    ("scales", "options"),
    [
        ([1, 1, 2, 2], {"pads": [1, 0, 0, 0]}),
        ([1, 1, 2, 2], {"strides": [2, 1]}),
        ([1, 1, 0.5, 0.5], {}),
        ([1, 2, 2, 2], {}),
    ],
)
def test_other_convolutions_and_resizes_keep_their_order(scales, options):
    net = Net()
    x = net.Resize(net.input((1, 24, 6, 6)), None, np.float32(scales), mode="linear")
    y = net.conv(x, 16, **options)
    assert products(net.check(y)) == np.prod(y.shape) * x.shape[1]


def test_exact_sums_before_a_floor_keep_their_order():
    net = Net()
    x = net.Resize(net.input((1, 8, 4, 4)), None, [1.0, 1.0, 3.0, 3.0], mode="linear")
    plan = net.load(net.Floor(net.Conv(x, np.ones((2, 8, 1, 1), np.float32)))).plan
    assert products(plan) == 12 * 12 * 8 * 2


def neck(net, mode="nearest", declared=(..., ...), place=0):
    """Join a doubled image with others, as a detector's neck does, and convolve them."""
    parts = [net.input((1, 8, 10, 12), declared=declared[0])]
    parts.append(net.Neg(parts[0]))
    parts.insert(place, doubled(net, net.input((1, 96, 5, 6), declared=declared[1]), mode))
    return net.HardSwish(net.conv(net.Concat(*parts, axis=1), 20))


@pytest.mark.parametrize(("mode", "place"), list(zip(MODES, range(3))))
def test_the_enlarged_part_of_a_concat_is_convolved_while_it_is_small(mode, place):
    net = Net()
    assert products(net.check(neck(net, mode, place=place))) == (5 * 6 * 96 + 10 * 12 * 16) * 20


def test_with_free_sizes_too():
    net = Net()
    proto = net.proto(neck(net, declared=(["n", 8, "h", "w"], ["n", 96, "a", "b"])))
    model, reference = micrort.load(proto), micrort.load(proto, backend="reference")
    for batch, height, width in [(1, 5, 6), (2, 1, 1), (3, 7, 1)]:
        inputs = net.random((batch, 8, 2 * height, 2 * width)), net.random((batch, 96, height, width))
        assert_close(model(*inputs), reference(*inputs))
        assert products(model.plan) == batch * height * width * (96 + 4 * 16) * 20
    with pytest.raises(micrort.InputError, match="sizes along axis 2 differ"):
        model(net.random((1, 8, 1, 12)), net.random((1, 96, 5, 6)))


@pytest.mark.parametrize("operator", ["Resize", "Expand"])
def test_a_pooled_part_is_convolved_once_and_broadcast(operator):
    net = Net()
    x = net.input((2, 64, 7, 9))
    pooled, shape = net.GlobalAveragePool(x), [2, 64, 7, 9]
    spread = net.Expand(pooled, shape) if operator == "Expand" else net.Resize(pooled, None, None, shape, mode="linear")
    plan = net.check(net.Relu(net.conv(net.Concat(spread, x, axis=1), 40)))
    assert products(plan) == 2 * (1 + 7 * 9) * 64 * 40
    assert "resize" not in [step.kind for step in plan.steps]


def test_a_part_of_free_size_that_is_spread_to_a_fixed_one():
    net = Net()
    pooled = net.GlobalAveragePool(net.input((2, 64, 3, 3), declared=["n", 64, 3, 3]))
    net.check(net.conv(net.Concat(net.Expand(pooled, [2, 64, 7, 9]), net.input((2, 64, 7, 9)), axis=1), 40))


@pytest.mark.parametrize("wild", [np.nan, np.inf])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_wild_pixel_reaches_the_same_outputs(mode, wild):
    net = Net()
    y = neck(net, mode)
    list(net.feeds.values())[1][0, 3, 2, 2] = wild
    actual, expected = net.run(y), net.run(y, backend="reference")
    assert np.isfinite(expected).any() and not np.isfinite(expected).all()
    assert_close(actual, expected)
