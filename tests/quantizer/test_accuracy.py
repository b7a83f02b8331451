"""Each means to a small error, on a model where it alone makes the difference."""

import logging
from unittest import mock

import numpy as np
import pytest
from builder import Net

import micrort
from micrort.quantizer import budget, pipeline

from .situations import IMAGE, error_of, quantized, samples_for


def test_weights_have_a_scale_for_each_channel():
    net = Net()
    sizes = np.logspace(-4, 4, 8, dtype=np.float32)[:, None, None]
    y = net.Conv(net.input(IMAGE), net.weights(8, 4, 1, 1) * sizes[..., None])
    assert error_of(micrort.load(quantized(net, y).proto)(net.feeds["x"]) / sizes, net.run(y) / sizes) < 0.03


def test_channels_with_no_weights_keep_their_bias():
    net = Net()
    w = net.weights(4, 4, 1, 1) * np.float32([0, 1e-12, 0, 1]).reshape(4, 1, 1, 1)
    y = net.Conv(net.input(IMAGE), w, [3.0, -2.0, 0.0, 1.0])
    assert quantized(net, net.conv(y, 4)).steps == ["map", "conv 1x1 int8", "conv 1x1 int8", "map"]


def test_samples_of_only_zeros():
    net = Net()
    x = net.input(np.zeros(IMAGE, np.float32))
    quantized(net, net.conv(net.Relu(net.conv(x, 8)), 8), samples=[net.feeds])


@pytest.mark.parametrize("count", [4, 30])
@pytest.mark.parametrize("spoiled", [np.s_[...], np.s_[0, 0, 0, 0]], ids=["all over", "in one place"])
def test_an_outlier_does_not_widen_the_ranges(count, spoiled):
    net = Net()
    y = net.conv(net.Relu(net.conv(net.input(IMAGE), 8)), 8)
    samples = samples_for(net, count)
    samples[1]["x"][spoiled] = 1e4
    assert quantized(net, y, samples=samples).report.outliers == 1


def test_strong_samples_that_are_common_are_no_outliers():
    net = Net()
    y = net.conv(net.input(IMAGE), 8)
    quiet = [{"x": feeds["x"] / 1000} for feeds in samples_for(net, 16)]
    assert quantized(net, y, samples=quiet + samples_for(net, 4)).report.outliers == 0


def test_late_samples_count_as_much_as_early_ones():
    net = Net()
    y = net.conv(net.input(IMAGE), 8)
    quiet = [{"x": feeds["x"] / 1000} for feeds in samples_for(net, 300)]
    assert quantized(net, y, samples=quiet + samples_for(net, 100)).report.samples == 400


def test_pixels_stay_exact():
    net = Net()
    y = net.conv(net.input(net.random(IMAGE, np.uint8).astype(np.float32)), 8)
    samples = [{"x": net.random(IMAGE, np.uint8).astype(np.float32)} for _ in range(12)]
    assert quantized(net, y, samples=samples).scale_of("x") == 1


def test_a_range_ends_where_the_activation_is_flat():
    net = Net()
    y = net.Conv(net.input(IMAGE), 30 * net.weights(8, 4, 1, 1), name="sums")
    assert 255 * quantized(net, net.conv(net.Sigmoid(y), 8), within=0.1).scale_of("sums") < 30


@pytest.mark.parametrize("reader", ["depthwise", "dense", "transposed"])
def test_weak_channels_are_amplified(reader):
    net = Net()
    gains = np.float32([1] + [1 / 25] * 7).reshape(8, 1, 1, 1)
    y = net.Relu(net.Conv(net.input(IMAGE), net.weights(8, 4, 1, 1) * gains))
    y = net.MaxPool(y + net.Conv(y, net.weights(8, 1, 1, 1), group=8), kernel_shape=[2, 2]) if reader == "dense" else y
    if reader == "transposed":
        y = net.ConvTranspose(y, net.weights(8, 6, 2, 2) / gains, strides=[2, 2])
    elif reader == "dense":
        y = net.Conv(y, net.weights(6, 8, 1, 1) / gains.reshape(8, 1, 1))
    else:
        y = net.conv(net.Conv(y, net.weights(8, 1, 3, 3) / gains, group=8), 6)
    samples = [net.feeds, *samples_for(net)]  # so that nothing is clipped
    with mock.patch.object(pipeline, "layers_to_spare", return_value={}):
        equalized = quantized(net, y, samples=samples, within=0.1)
        with mock.patch.object(pipeline, "equalize_channels"):
            assert quantized(net, y, samples=samples, within=1).error > 2 * equalized.error


BETWEEN = {
    "relu6": lambda net, y: net.Clip(y, 0.0, 1.0),
    "constant": lambda net, y: net.Relu(y) + 1,
    "gate": lambda net, y: net.Sigmoid(net.conv(net.GlobalAveragePool(y), 8)) * y,
    "product": lambda net, y: net.conv(y, 8) * y,
    "broadcast": lambda net, y: y + net.conv(y, 1),
    "residual": lambda net, y: net.LeakyRelu(y - net.conv(y, 8, group=2)),
    "resize": lambda net, y: net.Resize(y, None, [1.0, 1, 2, 2], mode="linear"),
    "padding": lambda net, y: net.Pad(y, [0, 0, 1, 1, 0, 0, 1, 1], 2.0),
}


@pytest.mark.parametrize("name", BETWEEN)
def test_equalizing_changes_no_result(name):
    net = Net()
    y = net.conv(net.input(IMAGE), 8) * np.logspace(-1, 1, 8, dtype=np.float32)[:, None, None]
    quantized(net, net.conv(BETWEEN[name](net, y), 8, group=4), keep_float=["Conv"], within=1e-5)


def test_biases_take_back_the_mean_error_of_rounded_weights():
    net = Net()
    w = np.full((4, 64, 1, 1), 0.4 / 127, np.float32)  # which all round to 0
    w[:, 0] = 1
    y = net.Conv(net.input(1 + net.random((1, 64, 4, 4)) / 10), w)
    samples = [{"x": 1 + feeds["x"] / 10} for feeds in samples_for(net)]
    assert quantized(net, y, samples=samples, within=0.01).tensors == ["x"]


def with_a_ruinous_layer(net):
    """Its input has one huge channel, which it ignores."""
    y = net.conv(net.Relu(net.conv(net.input(IMAGE), 8, name="first")), 8, name="second")
    y = net.Concat(y, net.Exp(y) + 1e4, axis=1)
    w = np.concatenate([net.weights(8, 8, 1, 1), np.zeros((8, 8, 1, 1), np.float32)], 1)
    return net.Conv(y, w, name="ruinous")


def test_a_layer_that_would_ruin_the_result_stays_float(caplog):
    net = Net()
    y = with_a_ruinous_layer(net)
    worst, *others = quantized(net, y).report.layers
    assert (worst.name, worst.stays_float) == ("ruinous", "ruinous")
    assert all(not layer.stays_float and layer.distance < 0.05 < worst.distance for layer in others)
    with caplog.at_level(logging.INFO, "micrort.quantize"):
        micrort.quantize(net.proto(y), samples_for(net))
    assert [record.levelname for record in caplog.records] == ["INFO", "WARNING", "INFO", "INFO"]
    assert "Conv 'ruinous' stays float" in caplog.text


def test_a_small_layer_with_most_of_the_error_stays_float(caplog):
    net = Net()
    y = net.Concat(x := net.input(IMAGE), x + 40, axis=1)  # whose second half widens the range, and is ignored
    w = np.concatenate([net.weights(8, 4, 1, 1), np.zeros((8, 4, 1, 1), np.float32)], 1)
    y = net.Conv(net.Conv(y, w, name="sensitive"), net.weights(32, 8, 3, 3))
    result = quantized(net, y)
    worst, other = result.report.layers
    assert (worst.name, worst.stays_float, other.stays_float) == ("sensitive", "sensitive", None)
    with mock.patch.object(budget, "MAX_FLOAT_SHARE", 0):
        assert quantized(net, y, within=0.1).error > 2 * result.error
    with caplog.at_level(logging.INFO, "micrort.quantize"):
        micrort.quantize(net.proto(y), samples_for(net))
    assert "Conv 'sensitive' stays float" in caplog.text
    assert {record.levelname for record in caplog.records} == {"INFO"}


@pytest.mark.parametrize(
    ("costs", "products", "spared"),
    [
        pytest.param([0.02, 0.01, 0.01], [1, 1, 98], {}, id="tolerable"),
        pytest.param([0.05, 0.02, 0.01], [1, 1, 98], {0: "sensitive"}, id="until tolerable"),
        pytest.param([0.06, 0.05, 0.01], [8, 3, 89], {1: "sensitive"}, id="most for its work"),
        pytest.param([0.09, 0.04, 0.01], [11, 9, 80], {}, id="too large, or too little of the error"),
        pytest.param([0.5, 0.05, 0.01], [20, 1, 79], {0: "ruinous"}, id="a ruinous one spends the budget"),
        pytest.param([0.01] * 50, [1] * 50, {}, id="all alike"),
        pytest.param([0.01], [0], {}, id="empty tensors"),
    ],
)
def test_which_layers_are_spared(costs, products, spared):
    assert budget.layers_to_spare(dict(enumerate(costs)), dict(enumerate(products))) == spared


def test_layers_are_judged_before_a_last_softmax():
    net = Net()
    logits = net.Flatten(net.conv(net.Relu(net.conv(net.input(IMAGE), 8)), 8)) * 100
    samples = samples_for(net)
    after, before = (quantized(net, y, samples=samples, within=2).report for y in (net.Softmax(logits), logits))
    assert after.layers == before.layers


def test_layers_are_judged_before_a_ranking():
    net = Net()
    scores = net.Flatten(net.conv(net.Relu(net.conv(net.input(IMAGE), 8)), 8))
    _, places = net.TopK(scores, [100], outputs=2)
    report = quantized(net, places, within=2).report
    assert report.distances[places.name] > 0.1
    assert all(not layer.stays_float and 0 < layer.distance < 0.05 for layer in report.layers)


def test_the_reported_distance_is_the_real_one():
    net = Net()
    y = net.conv(net.Relu(net.conv(net.input(IMAGE), 8)), 8, name="y")
    samples = samples_for(net)
    result = quantized(net, y, samples=samples)
    actual, expected = ([model(feeds["x"]) for feeds in samples] for model in (micrort.load(result.proto), net.load(y)))
    assert result.report.distances == {"y": pytest.approx(error_of(actual, expected), 1e-4)}
