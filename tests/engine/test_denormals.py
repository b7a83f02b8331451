"""A denormal guard holds wherever it stands."""

import numpy as np
import pytest
from builder import Net

TINY = np.float32(1e-40)

SOURCES = {
    "input": lambda net, x: x,
    "sum": lambda net, x: net.ReduceSum(x, [1]),
    "pool": lambda net, x: net.AveragePool(x, kernel_shape=[3, 3]),
    "conv": lambda net, x: net.conv(x, 8, 1, bias=False),
    "winograd": lambda net, x: net.conv(x, 16, 3, bias=False),
    "depthwise": lambda net, x: net.conv(x, 16, 3, group=16, bias=False),
    "matmul": lambda net, x: net.MatMul(x, net.weights(20, 5)),
}
GUARDS = {
    "clip": lambda net, x: net.Clip(x, TINY),
    "max": lambda net, x: net.Max(x, TINY),
    "add": lambda net, x: x + TINY,
    "add_whole": lambda net, x: x + np.full(x.shape, TINY),
    "relu_add": lambda net, x: net.Relu(x) + TINY,
    "exp": lambda net, x: net.Exp(x - 92.1034),
}


@pytest.mark.quick_cases(10)
@pytest.mark.parametrize("guard", GUARDS)
@pytest.mark.parametrize("source", SOURCES)
def test_the_logarithm_of_a_guarded_zero_is_finite(source, guard):
    net = Net()
    y = net.Log(GUARDS[guard](net, SOURCES[source](net, net.input(np.zeros((1, 16, 20, 20), np.float32)))))
    net.check(y, expected={y.name: np.full(y.shape, np.log(1e-40), np.float32)}, threads=(1,))


def test_zero_over_a_guarded_sum_is_zero():
    net = Net()
    x = net.input(np.zeros((3, 8), np.float32))
    assert not net.run(x / (net.ReduceSum(x, [1]) + TINY)).any()


def test_a_run_leaves_the_callers_arithmetic_alone():
    net = Net()
    net.run(net.conv(net.input((1, 4, 8, 8)), 4))
    assert np.full(8, TINY) * np.float32(2) == pytest.approx(2e-40, rel=1e-3, abs=0)
