"""Weights of 8 or 4 bits stay that small, and a tied table is held once."""

import ml_dtypes
import numpy as np
import pytest
from builder import Net, assert_close, kinds, methods, run_ort

import micrort

TYPES = {"int8": np.int8, "uint8": np.uint8, "int4": ml_dtypes.int4, "uint4": ml_dtypes.uint4}


def integers(net, shape, name):
    limits = ml_dtypes.iinfo(TYPES[name])
    return net.rng.integers(limits.min, limits.max + 1, shape).astype(TYPES[name])


def dequantized(net, shape, name, axis=None, block=0):
    """Return random weights, with a scale for the tensor, along an axis, or for its blocks."""
    parameters = () if axis is None else (shape[axis],)
    if block:
        parameters = tuple(-(-size // block) if own == axis else size for own, size in enumerate(shape))
    terms = integers(net, shape, name), net.random(parameters) / 50, integers(net, parameters, name)
    return net.DequantizeLinear(*terms, axis=axis or 0, block_size=block)


def title(name):
    return f"{name[-1]}-bit weights"


@pytest.mark.parametrize("name", ["int8", "uint4"])
@pytest.mark.parametrize(("axis", "block"), [(None, 0), (1, 0), (0, 16), (0, 200)])
@pytest.mark.parametrize(("rows", "depth", "channels"), [(1, 301, 70), (3, 32, 5), (14, 523, 41)])
def test_products(rows, depth, channels, axis, block, name):
    net = Net(21)
    y = net.MatMul(net.input((rows, depth)), dequantized(net, (depth, channels), name, axis, block))
    net.Relu(y + net.random((channels,)) + net.input((rows, channels)))
    assert methods(net.check()) == [title(name)]


@pytest.mark.parametrize("name", TYPES)
def test_a_transposed_gemm_agrees_with_onnx_runtime_and_is_small(name):
    net = Net(21)
    net.Gemm(net.input((2, 256)), dequantized(net, (64, 256), name, 1, 32), net.random((64,)), transB=1, alpha=0.5)
    assert net.check_with_ort().weight_bytes < 64 * 256 * (int(name[-1]) + 2) / 8


@pytest.mark.parametrize(("axis", "block"), [(0, 0), (0, 3), (1, 4)])
def test_scales_that_vary_within_a_word_are_right(axis, block):
    net = Net(21)
    net.MatMul(net.input((2, 30)), dequantized(net, (30, 20), "int4", axis, block))
    net.check_with_ort()


@pytest.mark.parametrize("value", [np.inf, np.nan, 1e35])
def test_a_huge_input_gives_what_floats_would(value):
    net = Net(21)
    x = net.random((3, 40))
    x[1, 7] = value
    net.MatMul(net.input(x), dequantized(net, (40, 40), "uint8", 1))
    net.check()


@pytest.mark.parametrize("name", ["uint8", "int4"])
@pytest.mark.parametrize(("inputs", "groups", "axis", "block"), [(3, 1, 0, 0), (10, 2, None, 0), (32, 2, 1, 8)])
def test_convolutions(inputs, groups, axis, block, name):
    net = Net(21)
    w = dequantized(net, (38, inputs // groups, 3, 2), name, axis, block)
    net.Conv(net.input((2, inputs, 6, 5)), w, net.random((38,)), group=groups, pads=[1] * 4) * net.random((38, 1, 1))
    assert f"3x2 {title(name)}" in methods(net.check())


@pytest.mark.parametrize("name", ["int8", "int4"])
@pytest.mark.parametrize(("axis", "block"), [(None, 0), (0, 0), (1, 0), (1, 32), (1, 50)])
def test_gathers(axis, block, name):
    net = Net(21)
    indices = net.input(np.array([[0, 199, -200], [7, -1, 7]]), declared=("N", "L"))
    net.Gather(dequantized(net, (200, 96), name, axis, block), indices)
    net.check_with_ort()
    model = net.load()
    model.run(net.feeds)
    assert model.plan.weight_bytes < 200 * 96 * (int(name[-1]) + 2) / 8


def test_a_gather_of_4_bit_integers_is_dequantized():
    net = Net(21)
    table = integers(net, (9, 5), "int4")
    net.DequantizeLinear(net.Gather(table, net.input(np.array([8, 0]))), 0.5)
    assert_close(net.run(), table[[8, 0]].astype(np.float32) / 2)


def test_half_precision_scales_keep_the_integers():
    net = Net(21)
    w = net.DequantizeLinear(integers(net, (64, 20), "int4"), net.random((2, 20), np.float16), axis=0, block_size=32)
    net.MatMul(net.input((2, 64), np.float16), w)
    assert title("int4") in methods(net.check(tolerance=1e-3))


@pytest.mark.parametrize("name", ["int4", "uint4", "int16", "uint16"])
@pytest.mark.parametrize(("parameters", "block"), [((), 0), ((8,), 0), ((3, 2), 4)])
def test_activations_of_4_and_16_bits(parameters, block, name):
    net = Net(21)
    scale = np.full(parameters, 0.2 if name in TYPES else 4e-5, np.float32)
    zero = np.full(parameters, 3).astype(TYPES.get(name, name))
    quantized = net.QuantizeLinear(net.input((3, 8)), scale, zero, block_size=block)
    net.DequantizeLinear(quantized, scale, zero, block_size=block)
    net.check_with_ort()


def n_bits(net, x, bits, block, zeros, depth=72, channels=21):
    blocks = -(-depth // block)
    zero_points = {
        "none": None,
        "packed": net.random((channels, -(-blocks * bits // 8)), np.uint8),
        "whole": np.rint(np.abs(net.random((channels * blocks,)))),
        "fractions": net.random((channels * blocks,)),
    }[zeros]
    w, scales = net.random((channels, blocks, block * bits // 8), np.uint8), net.random((channels * blocks,))
    terms = x, w, scales, zero_points, None, net.random((channels,))
    return net.MatMulNBits(*terms, K=depth, N=channels, bits=bits, block_size=block, domain="com.microsoft")


@pytest.mark.parametrize("shape", [(72,), (2, 9, 72)])
@pytest.mark.parametrize(
    ("bits", "block", "zeros"),
    [(4, 16, "none"), (4, 32, "packed"), (4, 128, "whole"), (4, 16, "fractions"), (8, 32, "packed"), (2, 16, "none")],
)
def test_matmul_n_bits(bits, block, zeros, shape):
    net = Net(21)
    n_bits(net, net.input(shape), bits, block, zeros)
    assert methods(net.check_with_ort())[0] == ("" if zeros == "fractions" else f"{max(bits, 4)}-bit weights")


@pytest.mark.parametrize("declared", [("N", "L", 72), None])
def test_matmul_n_bits_with_free_sizes(declared):
    net = Net(21)
    n_bits(net, net.input((1, 1, 72), declared=declared), 4, 32, "packed")
    model = net.load()
    for feeds in net.feeds, {"x": net.random((2, 30, 72))}:
        assert_close(model.run(feeds), run_ort(net.proto(), feeds))


@pytest.mark.filterwarnings("error")
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("backend", ["native", "reference"])
def test_a_weight_that_overflows_is_infinite(backend):
    net = Net(21)
    terms = net.input(np.ones((1, 16), np.float32)), np.full((2, 1, 8), 0xFF, np.uint8), np.float32([3e38, np.inf])
    net.MatMulNBits(*terms, K=16, N=2, block_size=16, domain="com.microsoft")
    assert net.load(backend=backend).run(net.feeds).popitem()[1].tolist() == [[np.inf, np.inf]]


def test_matmul_n_bits_names_a_wrong_size():
    net = Net(21)
    terms = net.input((1, 32)), net.random((4, 2, 8), np.uint8), net.random((7,))
    net.MatMulNBits(*terms, K=32, N=4, block_size=16, domain="com.microsoft")
    with pytest.raises(micrort.ModelError, match=r"scales of shape \(7,\)"):
        net.load()


@pytest.mark.parametrize("name", ["int4", "uint8"])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_gather_block_quantized(has_zeros, name):
    net = Net(21)
    packing = 2 if name == "uint8" else 1
    zeros = integers(net, (10, 4 // packing), name) if has_zeros else None
    terms = integers(net, (10, 64 // packing), name), net.input(np.array([[9, 0, 3]])), net.random((10, 4)), zeros
    net.GatherBlockQuantized(*terms, block_size=16, domain="com.microsoft")
    net.check_with_ort()


def tied(net, kind, tokens):
    table = net.random((1003, 64), np.float32 if kind == "float" else np.uint8)
    stored, indices = net.constant(table), net.input(np.array(tokens))
    if kind == "float":
        return table, net.MatMul(net.Gather(stored, indices), net.Transpose(stored))
    if kind == "dequantized first":
        floats = net.DequantizeLinear(stored, 0.01, np.uint8(120))
        return table, net.MatMul(net.Gather(floats, indices), net.Transpose(floats))
    x, w = (net.DequantizeLinear(y, 0.01, np.uint8(120)) for y in (net.Gather(stored, indices), net.Transpose(stored)))
    return table, net.MatMul(net.Tanh(x), w)


@pytest.mark.parametrize("kind", ["float", "dequantized first", "gathered first"])
@pytest.mark.parametrize("tokens", [[1002], [-1003, 5, 17, 16, -1, 3, 999]])
def test_a_tied_table_is_held_once(tokens, kind):
    net = Net(21)
    table, _ = tied(net, kind, tokens)
    plan = net.check()
    assert plan.weight_bytes < 1.25 * table.nbytes and "matmul" in kinds(plan)
    with pytest.raises(micrort.InputError, match="Gather"):
        net.load().run({"x": np.full(len(tokens), 1003)})


@pytest.mark.parametrize("block", [0, 32])
@pytest.mark.parametrize("factor", [1, 2])
def test_integers_that_are_dequantized_twice_are_packed_once_for_each_scale(factor, block):
    net = Net(21)
    x, stored, scale = (
        net.input((2, 64)),
        net.constant(net.random((64, 64), np.int8)),
        net.random((2, 64) if block else ()),
    )
    products = (
        net.MatMul(x, net.DequantizeLinear(stored, scale * own, axis=0, block_size=block)) for own in (1, factor)
    )
    assert net.check(*products).weight_bytes // (64 * 64) == factor
