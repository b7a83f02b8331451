import numpy as np
import pytest
from builder import Net, assert_same
from onnx import TensorProto

from compiler.passes.test_activations import work

ONES = np.ones((1, 1, 2, 2), np.float32)


def box_mean(net, x):
    """Of ones, this is exactly 1, and less if the division is folded into the weights."""
    return net.Conv(x, np.ones((1, 1, 7, 7), np.float32)) / 49


STEPS = {
    "floor": lambda net, y: net.Floor(y),
    "ceil": lambda net, y: net.Neg(net.Ceil(net.Neg(y))),
    "round": lambda net, y: net.Round(y + 0.5) - 1,
    "cast": lambda net, y: net.Cast(y, to=TensorProto.INT32),
    "cast to bool": lambda net, y: net.Not(net.Cast(y - 1, to=TensorProto.BOOL)),
    "equal": lambda net, y: net.Equal(y, 1.0),
    "at least": lambda net, y: net.GreaterOrEqual(y, 1.0),
    "sign": lambda net, y: net.Sign(y - 1) + 1,
    "mod": lambda net, y: net.Mod(y, 1.0, fmod=1) + 1,
    "a tie": lambda net, y: 1 - net.ArgMax(net.Concat(y, ONES, axis=1), axis=1),
    "through others": lambda net, y: net.Floor(net.Transpose(net.MaxPool(net.Relu(y), kernel_shape=[1, 1]))),
    "through a sum": lambda net, y: net.Floor(net.Conv(y, np.ones((1, 1, 1, 1), np.float32))),
    "in a later block": lambda net, y: net.Floor(net.GatherND(y, net.Transpose(net.NonZero(y)))),
}


@pytest.mark.parametrize("declared", [..., None], ids=["fixed", "unknown rank"])
@pytest.mark.parametrize("step", STEPS)
def test_a_division_before_a_discontinuous_step_stays(step, declared):
    net = Net()
    y = STEPS[step](net, box_mean(net, net.input(np.ones((1, 1, 8, 8), np.float32), declared=declared)))
    np.testing.assert_array_equal(net.run(y).ravel(), [1] * 4)


def test_a_scale_is_not_folded_into_weights_whose_sums_are_exact():
    net = Net()
    sums = net.Conv(net.input(np.ones((1, 1, 2, 11), np.float32)), np.ones((1, 1, 1, 10), np.float32))
    assert_same(net.run(net.Equal(sums * 0.1, 1.0)), ONES.astype(bool))


def test_a_gate_before_a_discontinuous_step_keeps_its_division():
    net = Net()
    x = net.input(np.arange(-20, 100, dtype=np.float32))
    y = net.Floor(x * net.Clip(x + 3, 0.0, 41.0) / 41)
    np.testing.assert_array_equal(net.run(y), np.floor(net.feeds["x"] * np.clip(net.feeds["x"] + 3, 0, 41) / 41))


def test_a_division_is_folded_where_its_rounding_cannot_matter():
    net = Net()
    x = net.input((1, 1, 8, 8))
    assert work(net.load(box_mean(net, x)).plan) == work(net.load(net.Floor(net.conv(x, 1, 7) / 4)).plan)
    through_trained_weights = net.Floor(net.conv(net.conv(x, 8, 7) / 49, 8))
    assert work(net.load(through_trained_weights).plan) == ["conv", "conv"]
