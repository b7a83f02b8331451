import numpy as np
import pytest
from builder import Net

from micrort import InputError, MicrortError, ModelError, UnsupportedError
from ops.situations import cases, check_anywhere, check_refused, check_values, run_evaluator


def statistics(net, *shape):
    return [net.random(shape), net.random(shape), net.random(shape), np.abs(net.random(shape)) + 0.5]


@pytest.mark.quick_cases(5)
@cases(
    softmax=lambda net, x: [net.node(op, x, axis=axis) for op in ("Softmax", "LogSoftmax") for axis in range(4)],
    batch=lambda net, x: net.BatchNormalization(x, *statistics(net, 6)),
    instance=lambda net, x: net.InstanceNormalization(x, net.random(6), net.input((6,))),
    layer=lambda net, x: net.LayerNormalization(x, net.random(7), outputs=3),
    layer_of_three_axes=lambda net, x: net.LayerNormalization(x, net.random((6, 5, 7)), net.random((6, 5, 7)), axis=1),
    group=lambda net, x: net.GroupNormalization(x, net.random(6), net.random(6), num_groups=2),
    rms=lambda net, x: net.RMSNormalization(x, net.random((5, 7)), axis=-2),
    lp=lambda net, x: [net.LpNormalization(net.Relu(x), axis=0, p=p) for p in (1, 2)],
    local=lambda net, x: net.LRN(x, size=5, alpha=0.7),
)
def test_anywhere(build):
    check_anywhere(build, opset=23)


@cases(
    softmax=lambda net, x: [net.Softmax(x), net.LogSoftmax(x, axis=2), net.Softmax(x, axis=0)],
    batch_by_element=lambda net, x: net.BatchNormalization(x, *statistics(net, 6, 5, 7), spatial=0),
)
def test_opset_7(build):
    check_anywhere(build, opset=7)


@pytest.mark.parametrize("shape", [(3, 6), (3, 6, 4), (2, 6, 2, 3, 2)])
def test_batch_norm_of_any_rank(shape):
    check_anywhere(lambda net, x: net.BatchNormalization(x, *statistics(net, 6)), shape)


@pytest.mark.parametrize("declared", [(2, 6, 1), (2, 6, "n")])
def test_statistics_of_each_element_may_not_enlarge_the_input(declared):
    net = Net(7)
    net.BatchNormalization(net.input((2, 6, 1), declared=declared), *[np.ones((6, 7), np.float32)] * 4, spatial=0)
    with pytest.raises(MicrortError, match="its parameters"):
        net.run()


@pytest.mark.parametrize(("name", "count"), [("BatchNormalization", 4), ("InstanceNormalization", 2)])
def test_one_channel_does_not_stand_for_all(name, count):
    net = Net()
    net.node(name, net.input((2, 1, 3), declared=(2, "channels", 3)), *[np.ones(7, np.float32)] * count)
    with pytest.raises(InputError, match="channels of the input"):
        net.run()


def test_group_norm_scales_by_group_before_opset_21():
    net, scale = Net(18), np.float32([2, -3])
    net.GroupNormalization(net.input((2, 6, 5)), scale, scale, num_groups=2)
    x = net.feeds["x"].reshape(2, 2, 15)
    y = (x - x.mean(2, keepdims=True)) / np.sqrt(x.var(2, keepdims=True) + 1e-5)
    check_values(net, ((y + 1) * scale[:, None]).reshape(2, 6, 5))


def test_an_even_lrn_reaches_further_up():
    check_anywhere(lambda net, x: net.LRN(x, size=4, alpha=0.7), (5, 5, 2, 3), oracle=run_evaluator)


def test_nan_spreads_over_all_that_its_norm_divides():
    net = Net()
    net.LpNormalization(net.input(np.float32([[np.nan, 1], [0, 0], [3, 4]])))
    check_values(net, np.float32([[np.nan, np.nan], [0, 0], [0.6, 0.8]]))


@pytest.mark.parametrize(
    ("build", "kind", "words"),
    [
        (lambda net, x: net.BatchNormalization(x, *statistics(net, 5)), ModelError, "channels"),
        (lambda net, x: net.BatchNormalization(x, [1.0], *statistics(net, 6)[1:]), ModelError, "differ in shape"),
        (lambda net, x: net.BatchNormalization(x, *statistics(net, 6), training_mode=1), UnsupportedError, "training"),
        (lambda net, x: net.GroupNormalization(x, [1.0], [1.0], num_groups=4), ModelError, "don't divide"),
        (lambda net, x: net.LayerNormalization(x, net.random(5)), ModelError, "the scale"),
        (lambda net, x: net.Softmax(x, axis=4), ModelError, "out of range"),
        (lambda net, x: net.LRN(x, size=0), ModelError, "size is 0"),
    ],
)
def test_wrong_nodes(build, kind, words):
    check_refused(build, kind, words)
