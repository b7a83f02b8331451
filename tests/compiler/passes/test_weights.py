import numpy as np
from builder import Net, check_with_ort, methods, recorded_plans
from onnx import helper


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


def test_weights_that_two_branches_pack_alike_are_held_once():
    def branch(operator):
        nodes = [helper.make_node(operator, ["x"], [f"{operator}_x"])]
        nodes += [helper.make_node("MatMul", [f"{operator}_x", "c0"], [operator])]
        return helper.make_graph(nodes, operator, [], [helper.make_tensor_value_info(operator, 1, None)])

    net = Net()
    net.input((3, 256)), net.constant(net.weights(256, 128))
    net.If(net.input(np.array(True)), then_branch=branch("Abs"), else_branch=branch("Neg"))
    assert net.load().plan.weight_bytes == 256 * 128 * 4
    for condition in (True, False):
        check_with_ort(net.proto(), {**net.feeds, "x1": np.array(condition)})


def test_weights_that_differ_in_one_element_are_not_shared():
    net = Net()
    x, first = net.input((3, 256)), net.weights(256, 128)
    second = first.copy()
    second[101, 77] += 1
    assert net.check(net.MatMul(x, first), net.MatMul(x, second)).weight_bytes == 2 * first.nbytes
