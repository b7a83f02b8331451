import numpy as np
import pytest
from builder import Net, assert_close

import micrort


def excited(net, x):
    return net.Sigmoid(net.conv(net.GlobalAveragePool(x), x.shape[1])) * x


def largest_map(plan):
    return max(np.prod(step.shape) for step in plan.steps if step.kind == "map")


@pytest.mark.parametrize("shape", [(1, 24, 12, 11), (3, 24, 12, 11), (2, 24, 150)])
def test_the_weights_are_scaled_in_place_of_the_image(shape):
    net = Net()
    y = net.conv(excited(net, net.conv(net.input(shape), 24)), 20)
    assert largest_map(net.check(net.Relu(y + net.input(y.shape)))) == shape[0] * 24 * 32


@pytest.mark.parametrize(("side", "options"), [(5, {}), (12, {"size": 3}), (12, {"group": 2}), (12, {"pads": [1] * 4})])
def test_a_small_image_or_another_convolution_leaves_the_scales_where_they_are(side, options):
    net = Net()
    y = net.conv(excited(net, net.input((1, 24, side, side))), 20, **options)
    assert largest_map(net.check(y)) == 24 * side * side


def test_a_product_with_a_mask_of_pixels_stays():
    net = Net()
    y = net.conv(net.input((1, 24, 24, 24)) * net.input((1, 1, 24, 1)), 20)
    assert largest_map(net.check(y)) == 24**3


def test_with_free_sizes_from_a_saved_file(tmp_path):
    net = Net()
    x = net.input((1, 24, 9, 9), declared=["n", 24, "h", "w"])
    proto = net.proto(net.conv(excited(net, x), 20))
    micrort.load(proto).save(tmp_path / "model.mrt")
    model, reference = micrort.load(tmp_path / "model.mrt"), micrort.load(proto, backend="reference")
    for shape in [(1, 24, 9, 9), (3, 24, 1, 1), (0, 24, 3, 3), (2, 24, 20, 7)]:
        image = net.random(shape)
        assert_close(model(image), reference(image))
    assert largest_map(model.plan) == 2 * 24 * 32


@pytest.mark.parametrize("wild", [np.nan, np.inf])
def test_a_wild_number_reaches_the_same_outputs(wild):
    net = Net()
    x, scales = net.random((3, 8, 10, 10)), net.random((3, 8, 1, 1))
    x[0, 2, 3, 3] = scales[1, 5] = wild
    assert largest_map(net.check(net.conv(net.input(x) * net.input(scales), 16))) == 3 * 8 * 16
