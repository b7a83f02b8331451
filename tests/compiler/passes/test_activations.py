import math

import numpy as np
import pytest
from builder import Net, kinds


def cubic(net, x, coefficient=0.044715):
    return (x + net.Pow(x, 3.0) * coefficient) * math.sqrt(2 / math.pi)


SPELLED_OUT = {
    "silu": lambda net, x: x * net.Sigmoid(x),
    "quick gelu": lambda net, x: net.Sigmoid(1.702 * x) * x,
    "hard swish from hard sigmoid": lambda net, x: x * net.HardSigmoid(x, alpha=1 / 6),
    "hard swish, divided last": lambda net, x: x * net.Clip(x + 3, 0.0, 6.0) / 6,
    "hard swish, divided first": lambda net, x: x * (net.Clip(x + 3, 0.0, 6.0) * (1 / 6)),
    "hard swish, scaled": lambda net, x: x * net.Clip(x + 3, 0.0, 6.0),
    "hard sigmoid": lambda net, x: net.Clip(x + 3, 0.0, 6.0) / 6,
    "mish": lambda net, x: x * net.Tanh(net.Softplus(x)),
    "gelu, halved last": lambda net, x: x * (net.Erf(x / math.sqrt(2)) + 1) * 0.5,
    "gelu, halved first": lambda net, x: (0.5 * x) * (1 + net.Erf(x * math.sqrt(0.5))),
    "gelu with tanh": lambda net, x: 0.5 * x * (1 + net.Tanh(cubic(net, x))),
}

LOOKALIKES = {
    "another tensor's gate": lambda net, x: x * net.Sigmoid(net.input(x.shape)),
    "shifted gate": lambda net, x: x * net.Sigmoid(x + 1),
    "gate scaled by channel": lambda net, x: x * net.Sigmoid(x * net.random((8, 1, 1))),
    "divided by the gate": lambda net, x: x / net.Sigmoid(x),
    "gate squared": lambda net, x: x * net.Sigmoid(x) * net.Sigmoid(x),
    "number over the gate": lambda net, x: 6 / net.Clip(x + 9, 0.0, 6.0),
    "clip from below zero": lambda net, x: x * net.Clip(x + 3, -1.0, 6.0) / 6,
    "clip to nothing": lambda net, x: x * net.Clip(x + 3, 0.0, 0.0),
    "another slope of erf": lambda net, x: x * (net.Erf(x * 0.7) + 1) * 0.5,
    "another shift of erf": lambda net, x: x * (net.Erf(x * math.sqrt(0.5)) + 2) * 0.5,
    "another cubic": lambda net, x: 0.5 * x * (1 + net.Tanh(cubic(net, x, 0.05))),
    "a number that adds an axis": lambda net, x: x * net.Sigmoid(x * [[[[[2]]]]]),
    "factors beyond float32": lambda net, x: (x * 1e-25) * net.Sigmoid(x) * 1e30 * 1e30,
}


def after_conv():
    net = Net()
    return net, net.conv(net.input((2, 5, 5, 3)), 8) * 1.5


def work(plan):
    return [kind for kind in kinds(plan) if kind != "copy"]


@pytest.mark.parametrize("name", SPELLED_OUT)
def test_it_becomes_one_function_that_a_convolution_takes_in(name):
    net, x = after_conv()
    assert work(net.check(SPELLED_OUT[name](net, x))) == ["conv"]


@pytest.mark.parametrize("name", LOOKALIKES)
def test_a_lookalike_keeps_its_meaning(name):
    net, x = after_conv()
    net.check(LOOKALIKES[name](net, x))


def test_a_gate_that_is_wanted_too_is_still_made():
    net, x = after_conv()
    gate = net.Sigmoid(x)
    net.check(x * gate, gate)


def test_a_clip_to_the_largest_float_is_no_gate():
    net = Net()
    x = net.input(np.float32([-4, -1, 2]))
    x * net.Clip(x + 3, 0.0, np.finfo(np.float32).max)
    assert net.run().tolist() == [0, -2, 10]


def test_gelu_is_recognised_before_quantization():
    net, x = after_conv()
    y = net.DynamicQuantizeLinear(SPELLED_OUT["gelu, halved last"](net, x), outputs=3)[0]
    assert any("Erf" in step.operators and step.kind == "conv" for step in net.load(y).plan.steps)
