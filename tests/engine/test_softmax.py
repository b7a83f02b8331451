import numpy as np
import pytest
from builder import Net


@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("shape", [(512, 3), (513, 70), (1500, 9)])
def test_a_strided_line_of_any_length(operator, shape):
    net = Net()
    net.check(net.node(operator, net.input(5 * net.random(shape)), axis=0))


@pytest.mark.parametrize("axis", [0, 1])
def test_a_long_line_takes_little_scratch_and_adds_up_to_one(axis):
    net = Net()
    x = np.zeros((2, 3_000_000) if axis else (3_000_000, 2), np.float32)
    x[0, 0] = 0.3
    model = net.load(net.Softmax(net.input(x), axis=axis))
    np.testing.assert_allclose(model(x).sum(axis, np.float64), 1, rtol=1e-4)
    assert model.plan.arena_bytes < 200_000
