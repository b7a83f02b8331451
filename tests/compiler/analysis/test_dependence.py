import numpy as np
from builder import Net, assert_close, kinds


def test_shape_arithmetic_leaves_no_step():
    net = Net()
    x = net.input((2, 3, 4), declared=("N", "C", "L"))
    target = net.Concat(net.Gather(net.Shape(x), [0]) * 2, [-1], axis=0)
    assert kinds(net.check(net.Relu(net.Reshape(x, target)))) == ["map"]


def test_an_input_that_decides_a_shape_may_change():
    net = Net()
    net.Reshape(net.Relu(net.input((4, 6))), net.input(np.array([2, 12]), name="target"))
    model, target = net.load(), np.array([0, 0])
    for shape in [(2, 12), (3, 8), (2, 12)]:
        target[:] = shape
        assert_close(model(net.feeds["x"], target), net.feeds["x"].clip(0).reshape(shape), 0)


def test_an_input_may_decide_a_shape_and_be_data_too():
    net = Net()
    target = net.input(np.array([2, 12]))
    net.check(net.Reshape(net.input((4, 6), np.int64), target) + net.ReduceSum(target), target)


def test_a_shape_may_be_computed_from_bulk_data():
    net = Net()
    x = net.input((1000,))
    assert net.check(net.Expand(net.ReduceMax(x), net.ArgMax(x))).steps[-1].shape == (net.feeds["x"].argmax(),)


def test_only_what_follows_a_size_from_data_is_in_a_later_block():
    net = Net()
    positive = net.Relu(net.input((5, 7)))
    plan = net.check(net.NonZero(positive) + 1, positive)
    blocks = {step.operators: step.block for step in plan.steps}
    assert (blocks[("Relu",)], blocks[("Add",)], len(plan.blocks)) == (0, 1, 2)
