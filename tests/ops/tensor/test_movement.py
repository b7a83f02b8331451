import numpy as np
import pytest
from builder import Net

from micrort import InputError, ModelError
from ops.situations import cases, check_anywhere, check_refused, check_values


@pytest.mark.quick_cases(3)
@cases(
    concat=lambda net, x: [net.Concat(x, net.Relu(x), x, axis=axis) for axis in (0, 1, -1)],
    concat_empty=lambda net, x: net.Concat(np.zeros((2, 0, 5, 7), np.float32), x, axis=1),
    pad_value_at_run_time=lambda net, x: net.Pad(x, [1, 2, 0, 3], net.input(()), [-1, 1]),
    blocks=lambda net, x: net.DepthToSpace(
        net.SpaceToDepth(net.Pad(x, [1, 1, 0, 0], None, [2, 3]), blocksize=2), blocksize=2, mode="CRD"
    ),
    triangles=lambda net, x: [net.Trilu(x, k, upper=upper) for k in (None, -2, 3, 50, -50) for upper in (0, 1)],
)
def test_anywhere(build):
    check_anywhere(build)


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad_modes(mode):
    check_anywhere(lambda net, x: net.Pad(x, [0, 1, 3, -1, 1, 2, -1, 4], mode=mode))


@pytest.mark.parametrize("mode", ["reflect", "wrap"])
@pytest.mark.parametrize("size", [1, 2, 3, 5])
def test_pads_many_times_the_input_take_few_steps(mode, size):
    net = Net()
    net.Pad(net.input((size,)), [1000, 37], mode=mode)
    x = net.feeds["x"]
    period = np.concatenate([x, x[-2:0:-1]]) if mode == "reflect" else x
    check_values(net, period[np.arange(-1000, size + 37) % len(period)])
    assert len(net.load().plan.steps) < 25


@pytest.mark.parametrize("pads", [[-4, 2], [3, -5], [-3, 1], [-5, 2]])
def test_a_crop_beyond_the_input_takes_from_the_other_border(pads):
    net = Net()
    net.Pad(net.input((3,)), pads, 9.0)
    check_values(net, np.full(3 + sum(pads), 9, np.float32))


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda net, x: net.Concat(x, net.random((2, 6, 5, 8)), axis=1), "along axis 3"),
        (lambda net, x: net.Concat(x, None, x, axis=1), "left out"),
        (lambda net, x: net.Pad(x, [-5, -3], None, [3]), "crop more"),
        (lambda net, x: net.Pad(x, [-8, 3], None, [3], mode="edge"), "crop more"),
        (lambda net, x: net.Pad(x, [1, 1]), "expected 1 dimensions"),
        (lambda net, x: net.DepthToSpace(x, blocksize=2), "does not divide"),
        (lambda net, x: net.SpaceToDepth(x, blocksize=0), "blocksize"),
    ],
)
def test_wrong_nodes(build, words):
    check_refused(build, ModelError, words)


def test_axes_that_arrive_at_run_time():
    net = Net()
    x, axes = net.input((2, 3, 4)), net.input(np.int64([-1, 0]))
    outputs = net.Pad(x, [1, 2, 3, 4], None, axes), net.Unsqueeze(x, axes), net.ReduceSum(x, axes)
    net.check_with_ort(*outputs)
    model = net.load(*outputs)
    assert [model(net.feeds["x"], axes)[0].shape for axes in ([-1, 0], [1, 2])] == [(8, 3, 8), (2, 7, 10)]
    with pytest.raises(InputError, match="twice"):
        model(net.feeds["x"], [1, 1])
