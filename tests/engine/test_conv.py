import numpy as np
import pytest
from builder import Net, kinds, methods
from hypothesis import assume, given
from hypothesis import strategies as st

from .geometry import batches, channels, channels_last, each, epilogues, images, ranks, sides, windows


def check_conv(draw, inputs, outputs, group=1):
    net, (sizes, window) = Net(), draw(windows(draw(ranks)))
    x = draw(images(net, (draw(batches), inputs, *sizes)))
    y = net.conv(x, outputs, window["kernel_shape"], group=group, bias=draw(st.booleans()), **window)
    return net.check(draw(epilogues(net, y)))


@given(st.data(), channels, channels)
def test_any_window(data, inputs, outputs):
    check_conv(data.draw, inputs, outputs)


@pytest.mark.slow
@given(st.data(), st.integers(1, 4), channels)
def test_few_input_channels(data, inputs, outputs):
    check_conv(data.draw, inputs, outputs)


@pytest.mark.slow
@given(st.data(), st.integers(1, 4), st.integers(1, 25), st.integers(1, 2), st.integers(14, 140))
def test_first_layers(data, inputs, outputs, stride, width):
    net, kernel = Net(), each(data.draw, 2, [3, 1, 2, 5, 7, 16, 17])
    pads = [data.draw(st.integers(0, size)) for size in kernel * 2]
    x = data.draw(
        images(net, (data.draw(batches), inputs, kernel[0] + data.draw(st.integers(0, 9)), kernel[1] + width))
    )
    strides = [data.draw(st.sampled_from([stride, 1, 4])), stride]
    y = net.conv(x, outputs, kernel, strides=strides, pads=pads, bias=data.draw(st.booleans()))
    net.check(data.draw(epilogues(net, y)))


@pytest.mark.parametrize("is_planar", [True, False])
@pytest.mark.parametrize(
    ("outputs", "width", "pads"), [(8, 59, [1] * 4), (16, 66, [1] * 4), (45, 97, [0, 0, 1, 1]), (80, 71, [4, 5, 3, 4])]
)
def test_stems_of_three_taps_and_a_stride_of_two(outputs, width, pads, is_planar):
    net = Net()
    x = net.input((2, 3, 9, width)) if is_planar else net.Transpose(net.input((2, 9, width, 3)), perm=[0, 3, 1, 2])
    net.feeds["x"].flat[1000] = np.nan
    net.check(channels_last(net, net.Relu(net.conv(x, outputs, 3, strides=[2, 2], pads=pads))))


@pytest.mark.parametrize(("inputs", "outputs"), [(8, 8), (16, 5), (24, 16), (32, 11)])
def test_shallow_layers_of_one_vector(inputs, outputs):
    net = Net()
    x, residual = (net.input((2, 7, 37, count)) for count in (inputs, outputs))
    y = net.conv(net.Transpose(x, perm=[0, 3, 1, 2]), outputs) + net.Transpose(residual, perm=[0, 3, 1, 2])
    assert kinds(net.check(channels_last(net, net.Relu(y)))) == ["conv"]


@pytest.mark.parametrize("strides", [(1, 1), (2, 2), (2, 1)])
@pytest.mark.parametrize("pads", [[1] * 4, [0, 0, 1, 1], [4, 1, 3, 4]])
def test_depthwise_rows_of_each_length(strides, pads):
    net = Net()
    inputs = [net.input((1, 21, 5, width)) for width in (2, 3, 4, 5, 6, 7, 8, 17)]
    net.check(*(net.conv(x, 21, 3, group=21, strides=strides, pads=pads) for x in inputs))


@pytest.mark.slow
@given(st.data(), st.sampled_from([2, 6, 8, 16, 24, 70]), st.integers(1, 25))
def test_narrow_layers(data, inputs, outputs):
    check_conv(data.draw, inputs, outputs)


@pytest.mark.slow
@given(st.data(), st.integers(16, 70), st.integers(1, 4))
def test_few_output_channels(data, inputs, outputs):
    check_conv(data.draw, inputs, outputs)


@given(st.data(), st.integers(2, 5), st.integers(2, 20), st.integers(1, 36))
def test_groups(data, group, inputs, outputs):
    check_conv(data.draw, group * inputs, group * outputs, group)


@given(st.data(), channels.filter(lambda count: count > 1), st.sampled_from([1, 1, 2, 3]))
def test_depthwise(data, count, multiplier):
    assert "depthwise" in kinds(check_conv(data.draw, count, count * multiplier, count))


@pytest.mark.slow
@given(st.data(), channels, st.sampled_from([3, 5, 7]), st.integers(1, 2), sides, sides)
def test_depthwise_as_networks_use_it(data, count, size, stride, height, width):
    net = Net()
    x = data.draw(images(net, (data.draw(batches), count, height, width)))
    y = net.conv(x, count, size, group=count, strides=[stride] * 2, pads=[size // 2] * 4)
    net.check(data.draw(epilogues(net, y)))


@pytest.mark.slow
@given(st.data(), channels | st.sampled_from([257, 1030]), channels, sides, sides)
def test_pointwise(data, inputs, outputs, height, width):
    net = Net()
    x = data.draw(images(net, (data.draw(batches), inputs, height, width)))
    net.check(data.draw(epilogues(net, net.conv(x, outputs))))


@pytest.mark.slow
@given(st.data(), st.integers(16, 70), st.integers(8, 70), sides, sides, st.tuples(*[st.integers(0, 3)] * 4))
def test_winograd_sizes(data, inputs, outputs, height, width, pads):
    net = Net()
    x = data.draw(images(net, (data.draw(batches), inputs, height + 2, width + 2)))
    net.check(data.draw(epilogues(net, net.conv(x, outputs, 3, pads=pads))))


@pytest.mark.slow
@given(st.data(), st.integers(32, 70), st.integers(32, 90), st.integers(96, 700), st.sampled_from([1, 1, 2, 3, 8, 32]))
def test_lines_that_winograd_takes(data, inputs, outputs, length, dilation):
    net, pads = Net(), [data.draw(st.integers(0, 2 * dilation + 1)) for _ in "ab"]
    taps = data.draw(st.sampled_from([3, 3, 4, 5, 7, 9, 11, 14]))
    x = data.draw(images(net, (data.draw(batches), inputs, length + (taps - 1) * dilation)))
    net.check(data.draw(epilogues(net, net.conv(x, outputs, taps, pads=pads, dilations=[dilation]))))


def test_an_empty_line_with_long_padding():
    net = Net()
    net.check(net.conv(net.input((1, 32, 0)), 32, 3, pads=[100, 100]))


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("taps", [4, 5, 6, 7, 8, 9, 10, 11, 13, 33])
def test_each_way_of_grouping_a_line_s_taps(taps):
    net = Net()
    net.check(net.conv(net.input((1, 45, 263)), 35, taps, pads=[taps, 3], dilations=[2]))


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(("taps", "dilations"), [(7, (1, 3, 5)), (3, (1, 2, 4)), (5, (3, 2, 5)), (3, (32, 1, 7))])
def test_a_chain_of_such_lines(taps, dilations):
    net = Net()
    y = net.input((1, 32, 6001))
    for dilation in dilations:
        y = net.Tanh(net.conv(y, 32, taps, pads=[(taps - 1) * dilation, 0], dilations=[dilation])) + y
    assert any(step.chain is not None for step in net.check(y, divided=True).steps)


@pytest.mark.parametrize(
    ("method", "count", "side"), [("winograd4", 48, 50), ("winograd2", 160, 6), ("winograd_taps", 200, 7)]
)
def test_each_form_of_winograd_is_reached(method, count, side):
    net = Net()
    net.conv(net.input((1, count, side, side)), count, 3, pads=[1] * 4)
    assert f"3x3 {method}" in methods(net.check(divided=True))


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("weights", ["float16", "bfloat16"])
@pytest.mark.parametrize(
    ("inputs", "outputs", "size"), [(17, 23, (30, 27)), (70, 41, (11, 15)), (130, 100, (7, 8)), (65, 16, (20, 23))]
)
def test_winograd_transforms_16_bit_weights_as_it_goes(weights, inputs, outputs, size):
    net = Net()
    w = net.random((outputs, inputs, 3, 3), np.int8).astype(np.float32) / 1024  # which both types hold
    y = net.Conv(net.input((2, inputs, *size)), w, net.random(outputs), pads=[1] * 4)
    plan = net.check(net.Relu(y + net.input(y.shape)), weights=weights)
    assert f"3x3 winograd_taps {weights}" in methods(plan)


@given(st.data(), ranks, st.sampled_from(["plain", "grouped", "depthwise"]), channels, channels)
def test_transposed(data, rank, form, inputs, outputs):
    net, draw = Net(), data.draw
    group, inputs, outputs = {
        "plain": (1, inputs, outputs),
        "grouped": (3, inputs // 4 + 1, outputs // 4 + 1),
        "depthwise": (inputs, 1, outputs % 2 + 1),
    }[form]
    kernel, strides = each(draw, rank, [2, 1, 3, 4, 5]), each(draw, rank, [2, 1, 3, 4])
    x = draw(images(net, (draw(batches), group * inputs, *(draw(st.integers(1, 14)) for _ in range(rank)))))
    y = net.ConvTranspose(
        x,
        net.weights(group * inputs, outputs, *kernel),
        net.weights(group * outputs) if draw(st.booleans()) else None,
        group=group,
        strides=strides,
        dilations=each(draw, rank, [1, 1, 2, 3]),
        pads=[draw(st.integers(0, size)) for size in kernel * 2],
        output_padding=[draw(st.integers(0, stride - 1)) for stride in strides],
    )
    assume(min(y.shape) > 0)
    net.check(draw(epilogues(net, y)))


@given(st.data(), st.sampled_from([(1, 3, 20), (1, 20, 3), (1, 17, 33), (2, 5, 18), (19, 1, 1), (6, 1, 2)]))
def test_weights_that_arrive_at_run_time(data, counts):
    net, (group, inputs, outputs), (sizes, window) = Net(), counts, data.draw(windows(data.draw(ranks)))
    x = data.draw(images(net, (2, group * inputs, *sizes)))
    w = net.input(net.weights(group * outputs, inputs, *window["kernel_shape"]))
    net.check(data.draw(epilogues(net, net.Conv(x, w, net.input((group * outputs,)), group=group, **window))))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "outputs", "size", "attributes"),
    [
        pytest.param((1, 3, 197, 201), 24, 3, {"strides": [2, 2], "pads": [1] * 4}, id="first layer"),
        pytest.param((1, 40, 113, 97), 2, 3, {"pads": [1] * 4}, id="last layer"),
        pytest.param((1, 70, 51, 49), 50, 1, {}, id="pointwise"),
        pytest.param((1, 1500, 1, 1), 1001, 1, {}, id="one pixel"),
        pytest.param((1, 300, 7, 7), 200, 3, {"strides": [2, 2], "pads": [1] * 4}, id="deep"),
        pytest.param((1, 33, 61, 59), 35, 3, {"pads": [1] * 4}, id="winograd"),
        pytest.param((1, 40, 3, 700), 40, 3, {"pads": [1] * 4}, id="wide"),
        pytest.param((5, 24, 35, 33), 36, 3, {"group": 3, "dilations": [2, 2]}, id="groups"),
        pytest.param((2, 52, 57, 55), 52, 5, {"group": 52, "pads": [2] * 4}, id="depthwise"),
        pytest.param((1, 20, 2001), 30, 5, {"pads": [4, 0]}, id="line"),
        pytest.param((1, 100, 3001), 100, 9, {"group": 100, "pads": [8, 0]}, id="depthwise line"),
    ],
)
def test_threads_share_a_large_one(shape, outputs, size, attributes):
    net = Net()
    net.check(channels_last(net, net.Relu(net.conv(net.input(shape), outputs, size, **attributes))), divided=True)


def test_threads_share_a_large_transposed_one():
    net = Net()
    net.ConvTranspose(net.input((1, 33, 31, 29)), net.weights(33, 20, 4, 4), strides=[2, 2], pads=[1] * 4)
    net.check(divided=True)


@pytest.mark.parametrize(("inputs", "outputs", "group"), [(3, 40, 1), (6, 9, 1), (50, 70, 1), (10, 12, 2)])
@pytest.mark.parametrize(
    "window",
    [
        {"dilations": [7, 7], "pads": [7] * 4},
        {"dilations": [20, 2], "pads": [33, 1, 27, 0], "strides": [2, 1]},
        {"pads": [9, 1, 9, 1]},
    ],
)
def test_windows_whose_rows_lie_mostly_in_padding(inputs, outputs, group, window):
    net = Net()
    x = net.input((2, inputs, 13, 70), declared=(2, inputs, "H", "W"))
    net.check(net.conv(x, outputs, 3, group=group, **window))


@pytest.mark.parametrize("inputs", [1, 3, 8])
@pytest.mark.parametrize(("size", "stride", "dilation"), [(64, 16, 1), (3, 1, 300), (4, 2, 150)])
def test_long_signals_with_wide_padding(inputs, size, stride, dilation):
    net, pad = Net(), size // 2 * dilation
    net.check(net.conv(net.input((2, inputs, 700)), 20, size, strides=[stride], dilations=[dilation], pads=[pad] * 2))


@pytest.mark.parametrize("count", [2, 3, 4, 7])
@pytest.mark.parametrize(
    ("kernel", "window"),
    [
        ((3, 3), {"pads": [1] * 4}),
        ((2, 11), {"pads": [3, 9, 0, 2], "strides": [2, 1]}),
        ((1, 4), {"dilations": [1, 3]}),
    ],
)
def test_depthwise_of_few_channels_in_long_rows(count, kernel, window):
    net = Net()
    x = net.Transpose(net.input((2, 4, 150, count)), perm=[0, 3, 1, 2])
    net.feeds["x"][1, 2, 70, 1] = np.nan
    bias = [net.random(count)] * (count % 2)
    y = net.Relu(net.Conv(x, net.weights(count, 1, *kernel), *bias, group=count, **window))
    assert kinds(net.check(net.Transpose(y, perm=[0, 2, 3, 1]))) == ["depthwise"]
