"""Runs of steps on images too large for the cache, which the engine carries through band by band."""

import pytest
from builder import Net, eager_chains
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from .geometry import channels_last


def same(net, x, count, size, stride=1, dilation=1, **attributes):
    window = {"strides": [stride] * 2, "dilations": [dilation] * 2, "pads": [size // 2 * dilation] * 4}
    return net.conv(x, count, size, **window, **attributes)


def depthwise(net, x, size=3, **window):
    return same(net, x, x.shape[1], size, group=x.shape[1], **window)


def inverted_residual(net, x):
    return x + net.conv(net.Relu(depthwise(net, net.Relu(net.conv(x, 3 * x.shape[1])))), x.shape[1])


def two_branches(net, x):
    return net.conv(net.Concat(net.conv(x, 9), depthwise(net, x, 5), x, axis=1), 20)


def gated_halves(net, x):
    a, b = net.Split(net.conv(x, 36), axis=1, num_outputs=2, outputs=2)
    return a * net.Tanh(depthwise(net, b))


LAYERS = {
    "pointwise": lambda net, x: net.Relu(net.conv(x, 27)),
    "3x3": lambda net, x: same(net, x, 24, 3),
    "strided": lambda net, x: same(net, x, 33, 3, stride=2),
    "skipping rows": lambda net, x: net.conv(x, 24, strides=[3, 1]),
    "lopsided": lambda net, x: net.conv(x, 18, [4, 1], pads=[6, 0, 0, 1]),
    "padded beyond the window": lambda net, x: net.conv(x, 18, pads=[3, 0, 40, 0]),
    "few outputs": lambda net, x: same(net, x, 3, 3),
    "grouped": lambda net, x: same(net, net.conv(x, 16), 16, 3, group=2),
    "depthwise": depthwise,
    "dilated": lambda net, x: depthwise(net, x, dilation=3),
    "strided depthwise": lambda net, x: depthwise(net, x, 5, stride=2),
    "multiplier": lambda net, x: same(net, x, 2 * x.shape[1], 3, group=x.shape[1]),
    "transposed": lambda net, x: net.ConvTranspose(x, net.weights(x.shape[1], 8, 3, 2), strides=[2, 1]),
    "maximum": lambda net, x: net.MaxPool(x, kernel_shape=[3, 3], strides=[2, 1], ceil_mode=1),
    "mean": lambda net, x: net.AveragePool(x, kernel_shape=[3, 3], pads=[1] * 4),
    "nearest": lambda net, x: net.Resize(x, None, [1.0, 1.0, 2.0, 1.0]),
    "linear": lambda net, x: net.Resize(x, None, [1.0, 1.0, 1.3, 0.8], mode="linear"),
    "cubic": lambda net, x: net.Resize(x, None, [1.0, 1.0, 0.7, 1.0], mode="cubic"),
    "map": lambda net, x: net.Max(x, net.Sigmoid(x) * net.random((x.shape[2], 1))),
    "pad": lambda net, x: net.Pad(x, [0, 0, 0, 1, 0, 2, 0, 1], 0.5),
    "flip": lambda net, x: net.Slice(x, [-1], [-10_000], [3], [-1]),
    "inverted residual": inverted_residual,
    "two branches": two_branches,
    "gated halves": gated_halves,
}


def chained(plan):
    return [step for step in plan.steps if step.chain is not None]


@pytest.mark.quick_cases(4)
@pytest.mark.parametrize("name", LAYERS)
def test_each_layer_between_two_others(name):
    net = Net()
    y = LAYERS[name](net, net.Relu(same(net, net.input((1, 3, 151, 61)), 24, 3)))
    with eager_chains():
        plan = net.check(channels_last(net, net.conv(y, 5)), divided=True)
    if name == "two branches":  # The chain starts after they join.
        assert chained(plan)
    elif name not in ("transposed", "flip"):  # These can't go by bands, and must be right without.
        assert {step.chain for step in plan.steps} == {0}


@pytest.mark.slow
@settings(max_examples=settings.default.max_examples // 2)
@given(
    st.tuples(st.integers(1, 2), st.sampled_from([3, 20]), st.integers(100, 200), st.integers(20, 70)),
    st.lists(st.sampled_from(list(LAYERS)), min_size=2, max_size=4),
    st.booleans(),
)
def test_any_run_of_layers(shape, names, expose):
    net = Net()
    tensors = [net.conv(net.input(shape), 24)]
    for name in names:
        tensors.append(LAYERS[name](net, tensors[-1]))
    outputs = tensors[-2 if expose else -1 :]
    assume(chained(net.load(*outputs).plan))  # Hypothesis draws another, and fails if none forms a chain.
    net.check(*outputs)


@pytest.mark.slow
def test_rows_wider_than_the_cache():
    net = Net()
    y = inverted_residual(net, net.conv(net.input((1, 3, 9, 3000)), 16))
    with eager_chains():
        plan = net.check(y, divided=True)
    assert "depthwise" in [step.kind for step in chained(plan)]


@pytest.mark.slow
def test_more_steps_than_one_chain_holds():
    net = Net()
    y = net.input((1, 8, 400, 40))
    for _ in range(30):
        y = net.Tanh(net.conv(y, 8))
    assert len({step.chain for step in chained(net.check(y))}) > 1


def test_what_passes_within_a_chain_takes_no_room_in_the_arena():
    net = Net()
    inverted_residual(net, net.conv(net.input((1, 3, 224, 112)), 32))
    plan = net.load().plan
    assert chained(plan)
    assert plan.arena_bytes < 224 * 112 * 96 * 4 / 2


@pytest.mark.slow
def test_a_long_signal_s_elementwise_steps_join_its_chain():
    net = Net()
    y = net.input((2, 16, 35_001))
    for dilation in (1, 3):
        y = net.conv(net.LeakyRelu(y), 16, 3, pads=[dilation] * 2, dilations=[dilation]) + y
    steps = net.check(net.Tanh(y) * net.random((16, 1)) * y, divided=True).steps
    assert any(step.kind == "map" and step.chain is not None for step in steps)
