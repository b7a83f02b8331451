import numpy as np
import pytest
from builder import Net

from micrort import ModelError
from ops.situations import cases, check_anywhere, check_refused, check_values

KINDS = ["Sum", "Mean", "Prod", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp"]


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("kind", KINDS)
def test_any_axes(kind):
    choices = [([1], 0), ([-1, 2], 1), ([0, 3], 0), (None, 0)]
    check_anywhere(
        lambda net, x: [net.node(f"Reduce{kind}", net.Sigmoid(x) + 0.5, axes, keepdims=keep) for axes, keep in choices]
    )


@pytest.mark.parametrize("kind", ["Sum", "Prod", "Max", "Min", "L2", "LogSumExp"])
def test_over_no_elements(kind):
    net = Net()
    net.check_with_ort(net.node(f"Reduce{kind}", net.input((2, 0, 3)), [1]))


def test_no_axes_still_square():
    net = Net()
    net.ReduceSumSquare(net.input((3, 2)), noop_with_empty_axes=1)
    check_values(net, net.feeds["x"] ** 2)


def test_a_mean_of_integers_whose_sum_overflows():
    net = Net()
    net.ReduceMean(net.input(np.int32([[2**30] * 4, [-3, -4, -3, -4]])), [1], keepdims=0)
    check_values(net, np.int32([2**30, -3]))


@pytest.mark.quick_cases(3)
@cases(
    running=lambda net, x: [net.CumSum(x, axis, exclusive=axis % 2, reverse=axis // 2) for axis in range(4)],
    extremes=lambda net, x: [net.node(op, x, axis=a, keepdims=0) for op in ("ArgMax", "ArgMin") for a in (1, -1)],
    ties=lambda net, x: [net.ArgMax(net.Sign(x), axis=1, select_last_index=last) for last in (0, 1)],
    top=lambda net, x: [*net.TopK(x, [3], axis=1, outputs=2), *net.TopK(net.Sign(x), [7], largest=0, outputs=2)],
    top_none=lambda net, x: net.TopK(x, [0], outputs=2),
    k_at_run_time=lambda net, x: net.TopK(x, net.input(np.int64([2])), axis=2, outputs=2),
    pools=lambda net, x: [net.GlobalAveragePool(x), net.GlobalMaxPool(x), net.GlobalLpPool(x, p=3)],
)
def test_anywhere(build):
    check_anywhere(build)


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda net, x: net.ReduceSum(x, [4]), "out of range"),
        (lambda net, x: net.ReduceSum(x, [1, -3]), "twice"),
        (lambda net, x: net.TopK(x, [8], outputs=2), "8 cannot be picked from 7"),
        (lambda net, x: net.TopK(x, [np.inf], outputs=2), "expected integers"),
        (lambda net, x: net.CumSum(x, [0, 1]), "single number"),
    ],
)
def test_wrong_nodes(build, words):
    check_refused(build, ModelError, words)
