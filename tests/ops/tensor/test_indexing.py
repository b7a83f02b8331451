import numpy as np
import pytest
from builder import Net

from micrort import InputError, ModelError
from ops.situations import cases, check_anywhere, check_refused, check_values


def indices(net, size, shape):
    return net.input(net.rng.integers(-size, size, shape))


@pytest.mark.quick_cases(3)
@cases(
    constant=lambda net, x: [net.Gather(x, i, axis=1) for i in (-1, [5, 3, 1], [0, 0], [4, 0, 1], [[1], [-2]])],
    none=lambda net, x: net.Gather(x, np.zeros(0, np.int64), axis=2),
    computed=lambda net, x: [net.Gather(x, indices(net, 2, (3, 2)), axis=axis) for axis in range(4)],
    elements=lambda net, x: net.GatherElements(x, indices(net, 5, (1, 4, 9, 7)), axis=-2),
    coordinates=lambda net, x: [net.GatherND(x, indices(net, 2, (2, 3, 2)), batch_dims=n) for n in (0, 1)],
    scatter=lambda net, x: net.ScatterND(x, [[1, -1], [0, 2]], net.input((2, 5, 7))),
)
def test_anywhere(build):
    check_anywhere(build)


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min"])
def test_updates_that_meet(reduction):
    shape = (2, 9, 3, 7)
    check_anywhere(
        lambda net, x: net.ScatterElements(x, indices(net, 6, shape), net.input(shape), axis=1, reduction=reduction)
    )


@pytest.mark.parametrize("operator", ["ScatterElements", "ScatterND"])
@pytest.mark.parametrize(("dtype", "means"), [(np.int8, [120, -4, 5]), (np.float32, [361 / 3, -3.5, 5])])
def test_a_mean_counts_the_old_value_and_rounds_down(operator, dtype, means):
    net, places = Net(29), np.array([0, -3, 1])
    data, updates = net.input(np.array([120, -3, 5], dtype)), net.input(np.array([120, 121, -4], dtype))
    net.node(
        operator, data, net.input(places[:, None] if operator == "ScatterND" else places), updates, reduction="mean"
    )
    check_values(net, np.array(means, dtype))


def test_no_coordinates_address_the_whole_tensor():
    net = Net(29)
    net.ScatterND(net.input((2, 3)), np.zeros((4, 0), np.int32), net.input((4, 2, 3)), reduction="add")
    check_values(net, net.feeds["x"] + net.feeds["x1"].sum(0))


@pytest.mark.parametrize("backend", ["native", "reference"])
@pytest.mark.parametrize("index", [3, -4, 2**40, -(2**63)])
@cases(
    gather=lambda net, x, i: net.Gather(x, i),
    elements=lambda net, x, i: net.GatherElements(x, i),
    coordinates=lambda net, x, i: net.GatherND(x, i),
    scatter=lambda net, x, i: net.ScatterElements(x, i, [1.0]),
)
def test_an_index_out_of_range_at_run_time(build, index, backend):
    net = Net()
    build(net, net.input((3,)), net.input(np.int64([index])))
    with pytest.raises(InputError, match="out of range"):
        net.run(backend=backend)


def test_indices_whose_rank_turns_out_wrong():
    net = Net()
    net.GatherElements(net.input((2, 3)), net.input(np.zeros((1, 1, 1), np.int64), declared=None))
    with pytest.raises(InputError, match="don't address"):
        net.run()


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda net, x: net.Gather(x, [0, 2]), "index 2 is out of range"),
        (lambda net, x: net.Gather(x, [0.0]), "expected integers"),
        (lambda net, x: net.GatherElements(x, np.zeros((1, 7, 1, 1), np.int64)), "reach outside"),
        (lambda net, x: net.GatherND(x, [[0]], batch_dims=1), "batches"),
        (lambda net, x: net.GatherND(x, [0] * 5), "don't address"),
        (lambda net, x: net.ScatterND(x, [[0]], net.random((1, 6, 5, 6))), "updates"),
    ],
)
def test_wrong_nodes(build, words):
    check_refused(build, ModelError, words)
