import numpy as np
from builder import Net, methods, recorded_plans


def test_shared_weights_are_packed_once():
    net = Net()
    x, w = net.input((1, 64, 4, 4)), net.constant(net.weights(64, 64, 1, 1))
    assert net.check(net.Conv(net.Relu(net.Conv(x, w)), w)).weight_bytes == 64 * 64 * 4


def test_weights_that_are_read_in_two_ways_are_packed_for_each():
    net = Net()
    x, w = net.input((1, 32, 20, 20)), net.constant(net.weights(32, 32, 3, 3))
    net.check(net.Conv(x, w), net.Conv(x, w, strides=[2, 2]), net.ConvTranspose(x, w), net.Add(w, net.input((1,))))


def test_every_shape_runs_on_the_same_packed_weights():
    net = Net()
    net.conv(net.input((1, 32, 9, 9), declared=("N", 32, "H", "W")), 32, 3)
    model = net.load()
    with recorded_plans() as plans:
        for side in (9, 20):
            model(net.random((1, 32, side, side)))
    assert plans[0].records.weights is plans[1].records.weights
    assert plans[1].records.tables.nbytes == 0 and "pack" not in methods(model.plan)


def test_a_broadcast_constant_is_stored_once():
    net = Net()
    y = net.input((1000, 16)) + net.Expand(np.arange(16, dtype=np.float32), [1000, 16])
    assert net.check(y).weight_bytes == 64
