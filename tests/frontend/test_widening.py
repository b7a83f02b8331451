import numpy as np
from builder import Net


def test_float16_is_computed_in_float32_and_keeps_its_type_outside():
    net = Net()
    x = net.input(np.full((2, 3), 60_000, np.float16))
    y = net.run((x + x) / 4)
    assert y.dtype == np.float16 and (y == 30_000).all()


def test_float16_weights():
    net = Net()
    x = net.input((1, 8, 5, 5), np.float16)
    net.check(net.Relu(net.Conv(x, net.weights(8, 8, 3, 3).astype(np.float16))), tolerance=2**-10)
