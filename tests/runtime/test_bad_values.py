"""Whatever the inputs hold, a run gives the right answer or a clear error, and leaves the model as it was."""

import numpy as np
import pytest
from builder import KERNEL_SETS, Net, assert_same, guarded, kernel_set

from micrort import InputError

backends = pytest.mark.parametrize("backend", ["native", "reference"])

INDEXED = {
    "Gather": lambda net, x, indices: net.Gather(x, indices, name="reader"),
    "GatherElements": lambda net, x, indices: net.GatherElements(x, indices, name="reader"),
    "GatherND": lambda net, x, indices: net.GatherND(x, indices, name="reader"),
    "ScatterElements": lambda net, x, indices: net.ScatterElements(x, indices, net.random((3, 1)), name="reader"),
    "ScatterND": lambda net, x, indices: net.ScatterND(x, indices, net.random((3, 1)), name="reader"),
}


@backends
@pytest.mark.parametrize("index", [4, -5, 2**32, 2**63 - 1, -(2**63)])
@pytest.mark.parametrize("operator", INDEXED)
def test_an_index_out_of_range(operator, index, backend):
    net = Net()
    INDEXED[operator](net, net.input((4, 1)), net.input(np.array([[0], [-1], [2]])))
    model = net.load(backend=backend)
    before = model.run(net.feeds)
    with pytest.raises(InputError, match=f'{operator} "reader".*(range|outside)'):
        model(guarded(net.feeds["x"]), np.array([[0], [index], [2]]))
    assert_same(model.run(net.feeds), before)


def test_a_bad_index_in_any_thread_is_reported():
    net = Net()
    net.Gather(net.input((10, 64)), net.input(np.zeros(20_000, np.int64), name="rows"))
    model = net.load(threads=3)
    for place in (0, 10_000, -1):
        rows = net.feeds["rows"].copy()
        rows[place] = 10
        with pytest.raises(InputError, match="out of range"):
            model(net.feeds["x"], rows)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_integer_division_overflow(dtype):
    net, least = Net(), np.iinfo(dtype).min
    a, b = net.input(np.array([least], dtype)), net.input(np.array([-1], dtype))
    outputs = net.Div(a, b), net.Mod(a, b), net.Mod(a, b, fmod=1)
    net.check(*outputs)
    assert [y.tolist() for y in net.run(*outputs)] == [[least], [0], [0]]


LAYERS = {
    "conv": lambda net, x: net.conv(x, 19, 3, strides=[2, 2], pads=[1] * 4),
    "pointwise": lambda net, x: net.conv(x, 19),
    "winograd": lambda net, x: net.conv(x, 40, 3, pads=[1] * 4),
    "few outputs": lambda net, x: net.conv(x, 2, 3, pads=[1] * 4),
    "few inputs": lambda net, x: net.conv(net.conv(x, 3), 8, 3, pads=[1] * 4),
    "depthwise": lambda net, x: net.conv(x, 35, 3, group=35, pads=[1] * 4),
    "transposed": lambda net, x: net.ConvTranspose(x, net.weights(35, 4, 3, 3), strides=[2, 2]),
    "maximum": lambda net, x: net.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4),
    "mean": lambda net, x: net.AveragePool(x, kernel_shape=[3, 3], pads=[1] * 4),
    "global": lambda net, x: net.Gemm(net.Flatten(net.GlobalAveragePool(x)), net.weights(35, 10)),
    "resize": lambda net, x: net.Resize(x, None, [1.0, 1.0, 2.0, 2.0], mode="linear"),
    "matmul": lambda net, x: net.MatMul(x, net.Transpose(x, perm=[0, 1, 3, 2])),
    "softmax": lambda net, x: net.Softmax(x, axis=1),
    "layer norm": lambda net, x: net.LayerNormalization(x, net.random(13)),
    "instance norm": lambda net, x: net.InstanceNormalization(x, net.random(35), net.random(35)),
    "map": lambda net, x: net.Gelu(x) * x,
    "pad": lambda net, x: net.Pad(x, [0, 0, 1, 1] * 2, mode="edge"),
    "argmax": lambda net, x: net.ArgMax(x, axis=1),
    "top k": lambda net, x: net.TopK(x, [3], axis=1, outputs=2),
}


@pytest.mark.quick_cases(10)
@pytest.mark.parametrize("kernels", KERNEL_SETS)
@pytest.mark.parametrize("name", LAYERS)
def test_nan_and_infinity_stay_in_their_sample_and_their_run(name, kernels):
    net = Net()
    LAYERS[name](net, net.input((3, 35, 18, 13)))
    with kernel_set(kernels):
        model = net.load(threads=2)
    before = model.run(net.feeds)
    for value in (np.nan, np.inf):
        x = net.feeds["x"].copy()
        x[1] = value
        for output, y in model.run({"x": x}).items():
            assert_same(y[::2], before[output][::2])
        assert_same(model.run(net.feeds), before)


@pytest.mark.parametrize("name", ["Relu", "Clip", "Max", "Min", "ReduceMax", "ReduceMin", "GlobalMaxPool", "MaxPool"])
def test_nan_passes_through_maxima_and_clamps(name):
    net = Net()
    values = net.random((36, 19, 6, 6))
    values.reshape(36, 19, 36)[range(36), :, range(36)] = np.nan  # in each place once
    x = net.input(values)
    inputs = {"Clip": [0.0, 6.0], "Max": [0.0], "Min": [0.0], "ReduceMax": [[3]], "ReduceMin": [[2]]}.get(name, [])
    y = net.node(name, x, *inputs, **({"kernel_shape": [3, 3], "pads": [1] * 4} if name == "MaxPool" else {}))
    assert np.isnan(net.run(y)).any((1, 2, 3)).all()
    net.check(y, tolerance=0)


@pytest.mark.quick_cases(10)
@pytest.mark.parametrize("declared", [..., ("N", 35, 18, 13)], ids=["fixed", "free"])
@pytest.mark.parametrize("name", LAYERS)
def test_an_empty_batch(name, declared):
    net = Net()
    LAYERS[name](net, net.input((0, 35, 18, 13), declared=declared))
    assert not net.check().steps


def test_an_empty_operand_with_a_result_that_is_not():
    net = Net()
    empty, full = net.input((3, 0)), net.input((3, 4))
    reduced = [net.node(f"Reduce{name}", empty, [1]) for name in ("Sum", "Prod", "Max", "Min", "L2")]
    products = net.MatMul(empty, net.input((0, 4))), net.Gemm(empty, net.random((0, 4)), net.random(4))
    net.check(*reduced, *products, net.Concat(empty, full, empty, axis=1), net.Pad(empty, [0, 1, 0, 1], 2.0))


def test_the_callers_floating_point_state_is_restored():
    net = Net()
    net.Tanh(net.input((500_000,)))
    net.run(threads=2)
    assert (np.float32(1e-38) / np.float32(16)).view(np.int32) != 0
