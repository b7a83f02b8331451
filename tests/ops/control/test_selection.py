"""NonZero, Compress, Unique and NonMaxSuppression."""

import numpy as np
import pytest
from builder import Net, assert_same, kinds, run_ort
from hypothesis import given
from hypothesis import strategies as st

import micrort

TYPES = ["float32", "float64", "float16", "int64", "int32", "int16", "int8", "uint8", "uint64", "bool"]


def few_values(net, shape, dtype):
    return net.input(net.rng.integers(0 if np.dtype(dtype).kind in "ub" else -2, 3, shape).astype(dtype))


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", [(0,), (1,), (37,), (3, 1, 5), (2, 3, 0), (2, 2, 3, 2, 2, 2, 3)])
def test_non_zero(shape, dtype):
    net = Net()
    y = net.NonZero(few_values(net, shape, dtype))
    net.check(y, expected={y.name: np.argwhere(net.feeds["x"]).T}, threads=(1, 2))


def test_non_zero_counts_nan_and_denormals_but_no_negative_zero():
    net = Net()
    net.NonZero(net.input(np.float32([np.nan, -0.0, 1e-44, 0, -np.inf])))
    assert net.run().tolist() == [[0, 2, 4]]


def test_non_zero_of_a_view():
    net = Net()
    y = net.NonZero(net.Transpose(few_values(net, (4, 9, 3), "bool"), perm=[1, 2, 0]))
    assert "nonzero" in kinds(net.check_with_ort(y))


@pytest.mark.parametrize(("axis", "length"), [(0, 4), (1, 3), (-1, 6), (None, 50), (1, 0)])
def test_compress(axis, length):
    net = Net()
    y = net.Compress(net.input((4, 5, 6)), net.input((length,), bool), axis=axis)
    net.check(y, expected={y.name: np.compress(net.feeds["x1"], net.feeds["x"], axis)})


def test_compress_refuses_a_condition_that_holds_past_the_end():
    net = Net()
    net.Compress(net.input((2,)), net.input(np.array([True, False, True])), name="choose")
    with pytest.raises(micrort.InputError, match='Compress "choose"'):
        net.run()


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(("shape", "axis"), [((40,), None), ((3, 7), None), ((30, 2), 0), ((2, 20, 1), -2), ((0,), 0)])
def test_unique(shape, axis, dtype):
    net = Net()
    outputs = net.Unique(few_values(net, shape, dtype), axis=axis, outputs=4)
    values, *numbers = np.unique(net.feeds["x"], True, True, True, axis)
    arrays = [values, *(own.ravel().astype(np.int64) for own in numbers)]
    net.check(*outputs, expected={y.name: array for y, array in zip(outputs, arrays)}, threads=(1, 2))


@pytest.mark.parametrize("axis", [None, 0])
def test_unique_in_the_order_of_appearance(axis):
    net = Net()
    net.check_with_ort(*net.Unique(few_values(net, (30, 2), "float32"), axis=axis, sorted=0, outputs=4))


@pytest.mark.parametrize("backend", ["native", "reference"])
def test_unique_takes_all_nans_as_one_and_both_zeros(backend):
    net = Net()
    net.Unique(net.input(np.float32([np.nan, 0.0, np.inf, -np.nan, -0.0])), outputs=4)
    values, _, _, counts = net.run(backend=backend)
    assert_same(values, np.float32([0, np.inf, np.nan]))
    assert counts.tolist() == [2, 1, 2]


def suppression(net, batch, classes, count, *limits, centered=0):
    """Boxes lie on a grid, so that no overlap is near a threshold but for those that are exactly at it."""
    boxes = net.input(net.rng.integers(0, 12, (batch, count, 4)).astype(np.float32))
    scores = net.input(net.rng.permutation(batch * classes * count).reshape(batch, classes, count).astype(np.float32))
    return net.NonMaxSuppression(boxes, scores, *limits, center_point_box=centered)


@given(
    st.tuples(st.integers(1, 2), st.integers(1, 3), st.sampled_from([1, 2, 17, 90])),
    st.sampled_from([0, 1, 5, 2**63 - 1]),
    st.sampled_from([0.0, 0.25, 0.5, 1.0]),
    st.sampled_from([None, [-1.0], [20.0], [1e9]]),
    st.integers(0, 1),
)
def test_suppression_agrees_with_onnx_runtime(sizes, most, overlap, least, centered):
    net = Net()
    net.check_with_ort(suppression(net, *sizes, [most], [overlap], least, centered=centered))


def test_suppression_takes_its_limits_at_run_time_and_on_threads():
    net = Net()
    limits = [net.input(np.array([own], dtype)) for own, dtype in [(900, "int64"), (0.5, "float32"), (9, "float32")]]
    y = suppression(net, 2, 4, 3000, *limits)
    net.check(y, expected=run_ort(net.proto(y), net.feeds))


@pytest.mark.parametrize("sizes", [(0, 2, 3), (1, 0, 3), (1, 2, 0)])
def test_suppression_of_nothing(sizes):
    net = Net()
    y = suppression(net, *sizes, [5], [0.5])
    net.check(y, expected={y.name: np.empty((0, 3), np.int64)})


@pytest.mark.parametrize("backend", ["native", "reference"])
def test_suppression_takes_the_first_of_equals_and_never_nan(backend):
    net = Net()
    boxes = net.input(np.float32([[[0, 0, 1, 1]] * 3 + [[5, 5, 6, 6]] * 2]))
    net.NonMaxSuppression(boxes, net.input(np.float32([[[1, 2, 2, np.nan, -np.inf]]])), [9], [0.5])
    assert net.run(backend=backend)[:, 2].tolist() == [1, 4]
