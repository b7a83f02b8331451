"""A dynamically quantized product is a search for the range, and one step."""

import numpy as np
import pytest
from builder import Net, assert_close, assert_same, kinds, methods, run_ort
from onnx import TensorProto

import micrort


def product(net, quantized, w, zeros=None, by_channel=True):
    values, scale, zero = quantized
    sums = net.Cast(net.MatMulInteger(values, w, zero, zeros), to=TensorProto.FLOAT)
    return sums * (scale * (np.abs(net.random(w.shape[1:] if by_channel else ())) / 100))


def quantize(net, x):
    return net.DynamicQuantizeLinear(x, outputs=3)


@pytest.mark.parametrize("weights", ["small", "int8", "uint8"])
@pytest.mark.parametrize(("rows", "depth", "channels"), [(1, 130, 70), (5, 1, 3), (21, 64, 200), (300, 37, 41)])
def test_sizes_and_weights(rows, depth, channels, weights):
    net = Net()
    w = net.random((depth, channels), np.uint8 if weights == "uint8" else np.int8)
    zeros = net.random((channels,), np.uint8) if weights == "uint8" else None
    y = product(net, quantize(net, net.input((1, rows, depth))), w // 2 if weights == "small" else w, zeros)
    net.Relu(y + net.random((channels,)) + net.input((1, rows, channels)))
    assert kinds(net.check()) == ["range", "dynamic_matmul"]


def test_it_agrees_with_onnx_runtime():
    net = Net()
    product(net, quantize(net, net.input((9, 40))), net.random((40, 20), np.int8) // 2, by_channel=False)
    net.check_with_ort()


def test_products_share_their_range_and_take_in_a_gelu():
    net = Net()
    quantized = quantize(net, net.input((2, 6, 16)))
    first, second = (product(net, quantized, net.random((16, 16), np.int8)) + net.random((16,)) for _ in range(2))
    gelu = first * (net.Erf(first / 2**0.5) + 1.0) * 0.5
    plan = net.check(product(net, quantize(net, gelu), net.random((16, 4), np.int8)), second * 0.125, tolerance=0.01)
    assert sorted(kinds(plan)) == ["dynamic_matmul"] * 3 + ["range"] * 2
    assert "int8 gelu" in methods(plan)


@pytest.mark.parametrize("fill", [0, 3, -3, np.nan, np.inf])
def test_odd_ranges_give_what_the_operators_do(fill):
    net = Net()
    x = np.full((3, 5000), 0 if np.isfinite(fill) else 2, np.float32)
    x[2, -1] = fill
    product(net, quantize(net, net.input(x)), net.random((5000, 3), np.int8))
    assert kinds(net.check()) == ["range", "dynamic_matmul"]


def test_quantized_values_that_are_wanted_too_are_made():
    net = Net()
    quantized = quantize(net, net.Transpose(net.input((8, 5))))
    assert "dynamic_matmul" in kinds(net.check(product(net, quantized, net.random((8, 6), np.int8)), *quantized))


def test_sums_that_are_not_scaled_stay_integers():
    net = Net()
    values, _, zero = quantize(net, net.input((5, 8)))
    net.MatMulInteger(values, net.random((8, 6), np.int8), zero)
    assert "dynamic_matmul" not in kinds(net.check())


@pytest.mark.parametrize("declared", [("N", "L", 24), None])
def test_free_sizes(declared, tmp_path):
    net = Net()
    x = net.input((2, 5, 24), declared=declared)
    product(net, quantize(net, x), net.random((24, 24), np.int8) // 2) + x
    model = net.load()
    all_feeds = [{"x": net.random(shape)} for shape in [(2, 5, 24), (1, 1, 24), (3, 200, 24)]]
    for feeds in all_feeds:
        assert_close(model.run(feeds), run_ort(net.proto(), feeds))
        assert [step.kind for step in model.profile(feeds)] == ["range", "dynamic_matmul"]
    if declared:
        model.save(tmp_path / "model.mrt")
        assert_same(micrort.load(tmp_path / "model.mrt").run(all_feeds[-1]), model.run(all_feeds[-1]))
