"""Steps that work along an axis: reductions, softmax, norms, scans and rankings."""

import numpy as np
import pytest
from builder import Net
from hypothesis import given
from hypothesis import strategies as st

from .geometry import shapes


def transposed(draw, net, shape, offset=0.0, scale=1.0):
    """An input stored with its axes in any order, and one of its axes."""
    order = draw(st.permutations(range(len(shape))))
    x = net.input(net.random(shape) * np.float32(scale) + np.float32(offset))
    return net.Transpose(x, perm=order), draw(st.integers(-len(shape), len(shape) - 1))


@given(st.data(), shapes(), st.sampled_from(["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "LogSumExp"]))
def test_reduce(data, shape, name):
    net = Net()
    x, _ = transposed(data.draw, net, shape, offset=data.draw(st.sampled_from([1, -1])), scale=0.01)
    axes = data.draw(st.lists(st.integers(0, len(shape) - 1), min_size=1, unique=True))
    net.check(net.node(f"Reduce{name}", x, axes, keepdims=data.draw(st.booleans())))


@pytest.mark.parametrize(("shape", "axis"), [((2_000_003,), 0), ((500_001, 3), 0), ((3, 500_001), 1)])
def test_long_sums_stay_accurate(shape, axis):
    net = Net()
    net.check(net.ReduceMean(net.input(net.random(shape) + np.float32(10)), [axis]))


@given(st.data(), shapes(), st.sampled_from(["Softmax", "LogSoftmax"]), st.sampled_from([0, 1e4, -1e4]))
def test_softmax(data, shape, name, offset):
    net = Net()
    x, axis = transposed(data.draw, net, shape, offset, scale=data.draw(st.sampled_from([1, 100])))
    net.check(net.node(name, x, axis=axis))


@pytest.mark.parametrize("axis", [0, 1])
def test_softmax_gives_nothing_to_what_is_masked(axis):
    net = Net()
    x = net.input(np.where(np.tri(37, dtype=bool), net.random((37, 37)), np.float32(-np.inf)))
    net.check(net.Softmax(x, axis=axis), net.LogSoftmax(x, axis=axis))


@given(st.data(), shapes(), st.sampled_from(["LayerNormalization", "RMSNormalization"]), st.booleans())
def test_layer_norm(data, shape, name, bias):
    net = Net(opset=23)
    x, axis = transposed(data.draw, net, shape)
    terms = [net.random(x.shape[axis:]) for _ in range(1 + (bias and name == "LayerNormalization"))]
    net.check(net.node(name, x, *terms, axis=axis, epsilon=0.01))


def test_norms_do_not_cancel_when_the_mean_is_large():
    net = Net()
    x, ones = net.input(net.random((2, 70, 70)) + np.float32(100)), np.ones(70, np.float32)
    net.check(net.LayerNormalization(x, ones), net.InstanceNormalization(x, ones, ones))


@given(st.data(), shapes(), st.booleans(), st.booleans())
def test_scans_and_rankings(data, shape, first, second):
    net = Net()
    x, axis = transposed(data.draw, net, shape, scale=3)
    x = net.Round(x)  # for ties
    best = net.TopK(x, [data.draw(st.integers(1, x.shape[axis]))], axis=axis, largest=first, outputs=2)
    where = net.node("ArgMax" if first else "ArgMin", x, axis=axis, select_last_index=second)
    net.check(*best, where, net.CumSum(x, axis, exclusive=first, reverse=second), tolerance=0)


@pytest.mark.slow
@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("name", ["ReduceSum", "ReduceMax", "Softmax", "ArgMax"])
def test_threads_share_a_large_one(name, axis):
    net = Net()
    x = net.input((67, 131, 203))
    net.check(net.node(name, x, [axis]) if "Reduce" in name else net.node(name, x, axis=axis), divided=True)


def test_threads_share_a_large_norm():
    net = Net()
    net.check(net.LayerNormalization(net.input((2, 1001, 203)), net.random(203), net.random(203)), divided=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8, np.int32])
@pytest.mark.parametrize("shape", [(70, 45), (3, 700), (700, 5)])
def test_rankings_with_ties_and_special_values(dtype, shape):
    net = Net()
    elements = np.round(net.random(shape) * 4)
    if np.dtype(dtype).kind == "f":
        specials = net.rng.choice([np.nan, np.inf, -np.inf, -0.0], shape)
        elements = np.where(net.rng.random(shape) < 0.01, specials, elements)
        elements[0], elements[1, :2] = np.nan, np.nan
    x, results = net.input(elements.astype(dtype)), []
    for axis in (0, 1):
        for flag in (0, 1):
            results += [net.node(name, x, axis=axis, select_last_index=flag) for name in ("ArgMax", "ArgMin")]
            counts = {3, shape[axis] * 2 // 3, shape[axis]}
            results += [net.TopK(x, [count], axis=axis, largest=flag, outputs=2)[1] for count in counts]
    net.check(*results, threads=(1, 2))


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint32, np.int64, np.uint64])
@pytest.mark.parametrize("shape", [(5, 1100), (70, 9)])
def test_scans_and_reductions_of_integers(dtype, shape):
    net, limits = Net(opset=26), np.iinfo(dtype)
    x, results = net.input(net.rng.integers(limits.min, limits.max, shape, dtype) | 1), []
    for axis in (0, 1):
        results += [net.node(f"Reduce{name}", x, [axis]) for name in ("Sum", "Prod", "Max", "Min")]
        results += [net.CumSum(x, axis, reverse=1), net.CumProd(x, axis, exclusive=1)]
    net.check(*results, threads=(1, 2))


def test_running_totals_of_floats_are_kept_in_float64_in_any_layout():
    net = Net(opset=26)
    elements = 1 + net.random((300, 21)) / 10
    x, turned_x = net.input(elements), net.Transpose(net.input(elements.T.copy()))
    net.check(*(net.node(name, own, 0) for name in ("CumSum", "CumProd") for own in (x, turned_x)), tolerance=0)


@pytest.mark.parametrize("length", [2, 3, 7, 9, 40])
def test_many_short_slices(length):
    net = Net()
    elements = net.random((77, length))
    elements[5], elements[6, -1], elements[70, 0] = 0.1, np.nan, -np.inf
    x = net.input(elements)
    net.check(*(net.node(f"Reduce{name}", x, [1]) for name in ("Sum", "Mean", "Prod", "Max", "Min")))
    assert net.run(net.ReduceMean(x, [1]))[5] == np.float32(0.1)


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_many_results_of_a_long_slice_whatever_a_sample_suggests(dtype, largest):
    net = Net()
    x = net.rng.integers(0, 900, (5, 2000)).astype(dtype)
    x[1, ::8], x[2, ::8], x[3] = 1000, -1, 7
    x[4, 5::300] = np.nan if dtype == np.float32 else 0
    net.check(*net.TopK(net.input(x), [200], largest=largest, outputs=2), tolerance=0, threads=(1, 2))
