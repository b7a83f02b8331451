"""How quantized operators are read. The integer kernels, and finding them, are tested with the engine and passes."""

import numpy as np
import pytest
from builder import Net
from onnx import TensorProto, helper

from micrort import ModelError
from ops.situations import check_refused, check_values


def quantized_input(net, shape, scale_shape):
    """Return a uint8 input with its scales and zero points, and the real numbers that it stands for."""
    x, zero = net.input(shape, np.uint8), net.random(scale_shape, np.uint8)
    scale = np.float32(2.0 ** net.rng.integers(-7, -4, scale_shape))
    return (x, np.asarray(scale), zero), (net.feeds[x.name] - zero.astype(np.float64)) * scale


@pytest.mark.parametrize(("rows", "columns"), [((), (2, 1, 5)), ((2, 3, 1), ()), ((2, 3, 1), (2, 1, 5)), ((), (5,))])
def test_a_batch_of_matrices_with_a_scale_for_each_row_or_column(rows, columns):
    net = Net()
    (a, real_a), (b, real_b) = quantized_input(net, (2, 3, 4), rows), quantized_input(net, (2, 4, 5), columns)
    net.QLinearMatMul(*a, *b, 0.25, np.uint8(128))
    check_values(net, (np.rint(real_a @ real_b * 4) + 128).clip(0, 255).astype(np.uint8))


def test_weights_with_a_scale_for_each_column_in_a_row_of_their_own():
    net = Net()
    (a, real_a), w = quantized_input(net, (3, 4), ()), net.random((4, 5), np.int8)
    scale = np.float32([[2**-7, 2**-6, 2**-5, 2**-7, 2**-6]])
    net.QLinearMatMul(*a, w, scale, np.zeros((1, 5), np.int8), 0.25, np.uint8(128))
    check_values(net, (np.rint(real_a @ (w * scale) * 4) + 128).clip(0, 255).astype(np.uint8))


def test_weights_with_a_scale_for_each_element():
    net = Net()
    (a, real_a), w = quantized_input(net, (3, 4), ()), net.random((4, 5), np.int8)
    scale = np.float32(2.0 ** net.rng.integers(-7, -4, w.shape))
    net.QLinearMatMul(*a, w, scale, np.zeros_like(w), 0.25, np.uint8(128))
    check_values(net, (np.rint(real_a @ (w * scale) * 4) + 128).clip(0, 255).astype(np.uint8))


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda net, x: net.QuantizeLinear(x, 1.0, np.uint8(0), output_dtype=TensorProto.INT8), "int8.*uint8"),
        (lambda net, x: net.QuantizeLinear(x, [1.0, 2.0]), "numbers of scales and of channels"),
        (lambda net, x: net.QuantizeLinear(x, np.ones((2, 3, 1, 1), np.float32)), "doesn't broadcast"),
        (lambda net, x: net.QuantizeLinear(x, np.ones((2, 2, 5, 7), np.float32), block_size=2), "blocks of 2"),
    ],
)
def test_wrong_nodes(build, words):
    check_refused(build, ModelError, words, opset=21)


@pytest.mark.parametrize("scales", [(), (3,)], ids=["per tensor", "per axis"])
@pytest.mark.parametrize(
    ("stored", "precision"),
    [("FLOAT16", None), ("BFLOAT16", None), ("FLOAT16", "FLOAT"), ("FLOAT", "FLOAT16"), ("FLOAT", "BFLOAT16")],
)
def test_quantizing_divides_in_the_scales_type_or_the_one_given(stored, precision, scales):
    dtype, working = (helper.tensor_dtype_to_np_dtype(getattr(TensorProto, n)) for n in (stored, precision or stored))
    net = Net(23)
    x, scale = (net.random((2000, 3)) * 15).astype(dtype), np.asarray(net.rng.uniform(0.2, 0.4, scales)).astype(dtype)
    options = {"precision": getattr(TensorProto, precision)} if precision else {}
    net.QuantizeLinear(net.input(x), scale, np.full(scales, 3, np.int8), **options)
    quotients = (x.astype(working) / scale.astype(working)).astype(np.float32)
    check_values(net, np.clip(np.rint(quotients) + 3, -128, 127).astype(np.int8))
    if not scales:
        assert net.load().outputs[0].scale == float(scale.astype(working))
