"""float64 keeps its precision through every operator that takes it, and the others refuse it."""

import numpy as np
import pytest
from builder import Net, assert_close, kinds, run_ort
from onnx import TensorProto

from micrort import UnsupportedError, load
from ops.samples import IN_THIS_ONNX, sample, versions
from ops.situations import cases, check_anywhere

PRECISE = 1e-13
FAMILIES = ("Reduce", "Arg", "Gather", "Scatter", "Cum", "Global")
MUST_RUN = {"MatMul", "Gemm", "Softmax", "LogSoftmax", "TopK", "Add", "Tanh", "Gelu", "Where", "MaxPool", "LRN"}
MUST_RUN |= {"DFT", "STFT", "Conv", "ConvTranspose", "DeformConv", "Resize", "GridSample"}


def takes_float64(operator):
    _, schema = versions(operator)[-1]
    return bool(schema.inputs) and "tensor(double)" in schema.inputs[0].types


@pytest.mark.quick_cases(40)
@pytest.mark.parametrize("operator", list(filter(takes_float64, IN_THIS_ONNX)))
def test_each_operator_is_precise_or_refused(operator):
    opset, schema = versions(operator)[-1]
    net = sample(schema, opset, "float64")
    try:
        net.check(threads=(1,), tolerance=PRECISE)
    except UnsupportedError as error:
        assert "type float64" in str(error) and operator in str(error)
        assert operator not in MUST_RUN and not operator.startswith(FAMILIES) and "Normalization" not in operator


@pytest.mark.quick_cases(2)
@cases(
    softmax=lambda net, x: net.Softmax(x, axis=1),
    log_softmax=lambda net, x: net.LogSoftmax(x),
    layer_norm=lambda net, x: net.LayerNormalization(x, np.float64(0.1) * np.ones(1), stash_type=TensorProto.DOUBLE),
    matmul=lambda net, x: net.MatMul(x, net.Transpose(x, perm=[0, 1, 3, 2])),
    mean=lambda net, x: net.ReduceMean(x, [1, 3]),
    max_pool=lambda net, x: net.MaxPool(x, kernel_shape=[2, 3], strides=[2, 2], pads=[1, 1, 0, 0], ceil_mode=1),
    top_k=lambda net, x: net.TopK(x, [1], axis=2, outputs=2),
)
def test_it_runs_anywhere(build):
    check_anywhere(lambda net, x: build(net, net.Cast(x, to=TensorProto.DOUBLE)))


def test_against_formulas():
    net = Net()
    x, w = net.random((5, 7), np.float64) + 1e3, net.random((7, 3), np.float64)
    given, deviation = net.input(x), x - x.mean(1, keepdims=True)
    powers = np.exp(x - x.max(1, keepdims=True))
    results = {
        net.MatMul(given, w): x @ w,
        net.Softmax(given): powers / powers.sum(1, keepdims=True),
        net.LayerNormalization(given, w[:, 0], epsilon=0.25): deviation / np.sqrt(x.var(1)[:, None] + 0.25) * w[:, 0],
        given * 0.1 + 1 / 3: x * 0.1 + 1 / 3,
        net.CumSum(given, 0): x.cumsum(0),
    }
    net.check(*results, expected={y.name: array for y, array in results.items()}, tolerance=1e-12)


def test_numbers_that_float32_would_confuse_are_told_apart():
    net = Net()
    x = net.input(np.array([1, 1 + 2e-16 * 4, 1 - 1e-15, 1e300, 1e301, -1e-300]))
    outputs = [*net.TopK(x, [6], outputs=2), net.ArgMax(x), net.Greater(x, np.ones(1)), net.CastLike(x, True)]
    assert_close(net.load(*outputs).run(net.feeds), run_ort(net.proto(*outputs), net.feeds), 0)


def test_a_cast_to_16_bits_rounds_once():
    net = Net()
    x = (1 + 2.0**-11 + np.array([2.0**-40, -(2.0**-40), 0])) * np.array([[1], [-1], [1e-300], [1e300]])
    with np.errstate(over="ignore"):
        assert net.run(net.Cast(net.input(x), to=TensorProto.FLOAT16)).tobytes() == x.astype(np.float16).tobytes()


def test_it_is_not_fused_with_float32():
    net = Net()
    x = net.Cast(net.Neg(net.input(np.float32([1, 2]))), to=TensorProto.DOUBLE)
    y = net.Abs(net.Cast(x + 1e-12 - x, to=TensorProto.FLOAT))
    assert set(kinds(net.check(y))) == {"map", "float64_map"}
    np.testing.assert_allclose(net.run(y), 1e-12, 1e-3)


def test_a_matrix_product_never_holds_its_terms():
    net = Net()
    plan = net.check(net.MatMul(net.input((40, 50), np.float64), net.input((50, 60), np.float64)), tolerance=PRECISE)
    assert kinds(plan) == ["scan"]


@pytest.mark.parametrize("declared", [..., ("N", 4, "H", "W")])
@pytest.mark.parametrize(
    ("operator", "weights", "window"),
    [
        ("Conv", (6, 2, 3, 2), {"group": 2, "strides": [2, 1], "dilations": [1, 3], "pads": [2, 0, 1, 4]}),
        ("Conv", (6, 4, 2, 2), {"auto_pad": "SAME_LOWER", "strides": [2, 3]}),
        ("ConvTranspose", (4, 3, 3, 2), {"group": 2, "strides": [2, 3], "dilations": [2, 1], "pads": [1, 0, 2, 1]}),
        ("ConvTranspose", (4, 6, 4, 3), {"strides": [2, 2], "output_padding": [1, 0]}),
        ("ConvTranspose", (4, 6, 2, 2), {"strides": [2, 2]}),
    ],
)
def test_convolutions(operator, weights, window, declared):
    net = Net()
    x = net.input((2, 4, 5, 7), np.float64, declared=declared)
    y = net.node(operator, x, net.random(weights, np.float64), net.random(6, np.float64), **window)
    net.check(net.Relu(y), threads=(1,), tolerance=PRECISE)


@pytest.mark.parametrize("declared", [..., ("N", 1, "time")])
def test_a_linear_resize_has_precise_weights(declared):
    net = Net()
    x = net.input((2, 1, 5), np.float64, declared=declared)
    y = net.Resize(x, None, np.float32([1, 1, 3]), mode="linear", coordinate_transformation_mode="asymmetric")
    expected = np.apply_along_axis(lambda row: np.interp(np.arange(15) / 3, np.arange(5), row), 2, net.feeds["x"])
    net.check(y, expected={y.name: expected}, tolerance=PRECISE)


def test_a_recurrent_cell_is_refused_at_load_even_with_free_sizes():
    net = Net()
    x = net.input((5, 1, 2), np.float64, declared=("time", "N", 2))
    net.RNN(x, np.ones((1, 3, 2)), np.ones((1, 3, 3)), hidden_size=3, name="cell")
    with pytest.raises(UnsupportedError, match=r'RNN "cell".*type float64'):
        load(net.proto())
