import numpy as np
import pytest
from builder import Net, kinds


def spelled_out(net, x, max_axes, sum_axes):
    powers = net.Exp(x - net.ReduceMax(x, max_axes))
    return powers / net.ReduceSum(powers, sum_axes)


@pytest.mark.parametrize("axis", [0, -1])
def test_it_becomes_one_step_that_keeps_special_values(axis):
    net = Net()
    x = 50 * net.random((9, 21))
    x[0], x[2, 3], x[4, 5], x[6, 7] = -np.inf, np.inf, np.nan, -np.inf
    assert kinds(net.check(spelled_out(net, net.input(x), [axis], [axis]))) == ["softmax"]


@pytest.mark.parametrize(("max_axes", "sum_axes"), [([0], [1]), ([0, 1], [0, 1])])
def test_a_lookalike_keeps_its_meaning(max_axes, sum_axes):
    net = Net()
    assert "softmax" not in kinds(net.check(spelled_out(net, net.input((6, 6)), max_axes, sum_axes)))
