"""Gates, norms and products that stand for several operators, most of which ONNX Runtime's optimiser writes."""

from functools import partial
from itertools import product

import numpy as np
import onnx
import pytest
from builder import Net, assert_close, run_ort

from micrort import InputError, ModelError, load
from ops.situations import cases, check_anywhere, check_refused, run_evaluator
from ops.sizes import check_sizes, free


def microsoft(net, operator):
    return partial(net.node, operator, domain="com.microsoft")


def needs(operator):
    return pytest.mark.skipif(not onnx.defs.has(operator), reason=f"this onnx lacks {operator}")


@cases(
    shrink=lambda net, x: net.Shrink(x, lambd=0.3, bias=0.1),
    mean_variance=lambda net, x: net.MeanVarianceNormalization(x, axes=[1, 3]),
    gelu=lambda net, x: microsoft(net, "Gelu")(x),
    quick_gelu=lambda net, x: microsoft(net, "QuickGelu")(x),
    biased_gelus=lambda net, x: [microsoft(net, name)(x, net.weights(7)) for name in ("BiasGelu", "FastGelu")],
    simplified_norm=lambda net, x: net.SimplifiedLayerNormalization(x, net.weights(5, 7), axis=2, epsilon=0.1),
)
def test_anywhere(build):
    check_anywhere(build)


@needs("GeGLU")
def test_gated_linear_units():
    def build(net, x):
        return [net.SwiGLU(x, net.Cos(x), alpha=1.5), net.GeGLU(x, net.Cos(x), approximate="tanh")]

    check_anywhere(build, opset=29, oracle=run_evaluator)
    check_refused(lambda net, x: net.SwiGLU(x, net.input((2, 6, 5, 1))), ModelError, "differ", opset=29)


@needs("GeGLU")
@pytest.mark.parametrize(("taps", "has_past"), [(1, False), (3, False), (4, True)])
def test_causal_conv_on_chunks_of_any_length(taps, has_past, folder):
    def build(net, batch, time):
        w, bias = net.weights(5, 1, taps), net.weights(5)
        past = free(net, (batch, 5, 2 * (taps - 1)), "B") if has_past else None
        x = free(net, (batch, 5, time), "B.T")
        return net.CausalConvWithState(x, w, bias, past, dilation=2, activation="silu", outputs=2)

    check_sizes(build, (2, 9), (1, 1), (3, 0), opset=29, oracle=run_evaluator, folder=folder)


@pytest.mark.parametrize("operator", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
@pytest.mark.parametrize("has_options", [False, True])
def test_skip_norms(operator, has_options, folder):
    def build(net, batch, time):
        vectors = [net.weights(8) for _ in range(1 + has_options * (1 if "Simplified" in operator else 2))]
        skip = free(net, (time, 8), "T") if has_options else free(net, (batch, time, 8), "BT")
        y, _, _, total = microsoft(net, operator)(free(net, (batch, time, 8), "BT"), skip, *vectors, outputs=4)
        return [y, total]

    check_sizes(build, (2, 3), (1, 5), folder=folder)


def test_the_statistics_of_the_norms():
    net = Net()
    x, scale = net.input((2, 3, 8)), net.weights(8)
    _, mean, inverse = microsoft(net, "SkipLayerNormalization")(x, x, scale, epsilon=0.1, outputs=3)
    _, inverse_rms = net.SimplifiedLayerNormalization(x, scale, epsilon=0.1, outputs=2)
    x = net.feeds["x"]
    expected = [2 * x.mean(2), (4 * x.var(2) + 0.1) ** -0.5, ((x * x).mean(2) + 0.1) ** -0.5]
    for actual, wanted in zip(net.run(mean, inverse, inverse_rms), expected):
        assert_close(actual, wanted[..., None])


def embeddings(net, batch, time, has_options):
    words, positions, segments, scale, shift = (net.weights(*shape) for shape in [(11, 8), (9, 8), (2, 8), [8], [8]])
    ids, kinds, places = (net.rng.integers(limit, size=(batch, time), dtype=np.int32) for limit in (11, 2, 9))
    mask = np.int32(np.arange(time) <= np.arange(batch)[:, None])
    optional = [free(net, array, "BT") if has_options else None for array in (kinds, mask, places)]
    tables = words, positions, segments if has_options else None
    inputs = free(net, ids, "BT"), optional[0], *tables, scale, shift, *optional[1:]
    return microsoft(net, "EmbedLayerNormalization")(*inputs, outputs=3)


@pytest.mark.parametrize("has_options", [False, True])
def test_embeddings(has_options, folder):
    check_sizes(partial(embeddings, has_options=has_options), (2, 3), (1, 9), (4, 1), folder=folder)


@pytest.mark.parametrize("has_segments", [False, True])
def test_quantized_embeddings(has_segments, folder):
    def build(net, batch, time):
        stored = [net.random(shape, "uint8") for shape in [(11, 8), (9, 8), (2, 8), [8], [8]]]
        scales, zeros = [0.01, 0.02, 0.03, 0.04, 0.05], list(np.uint8([120, 130, 100, 110, 128]))
        ids, kinds, mask = (free(net, np.int32(net.rng.integers(n, size=(batch, time))), "BT") for n in (11, 2, 2))
        if not has_segments:
            kinds = stored[2] = scales[2] = zeros[2] = None
        return microsoft(net, "QEmbedLayerNormalization")(ids, kinds, *stored, mask, *scales, *zeros, outputs=2)

    check_sizes(build, (2, 3), (1, 9), folder=folder)


def test_a_negative_token_is_refused():
    net = Net()
    embeddings(net, 2, 3, has_options=False)
    net.feeds["x"][0, 0] = -1
    with pytest.raises(InputError, match="out of range"):
        net.run()


@pytest.mark.parametrize("flags", list(product([0, 1], repeat=4)))
def test_fused_matmul(flags):
    net = Net()
    attributes = dict(zip(["transA", "transB", "transBatchA", "transBatchB"], flags))
    microsoft(net, "FusedMatMul")(net.input((3, 3, 3, 3)), net.input((3, 3, 3, 3)), alpha=0.5, **attributes)
    net.check_with_ort()


def quantized_weights(net, shape, scales, dtype):
    """Within 7 bits, since ONNX Runtime's sums of two products saturate on some CPUs."""
    w = net.random(shape, dtype) // 2
    return w, np.float32(net.rng.uniform(0.004, 0.008, scales)), net.random(scales, dtype) // 16


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("scales", [(), (5,)])
def test_quantized_products(dtype, scales, folder):
    def build(net, batch, time):
        (w, scale, zero), bias = quantized_weights(net, (8, 5), scales, dtype), net.weights(5)
        x = free(net, (batch, time, 8), "BT")
        quantized, x_scale, x_zero = net.DynamicQuantizeLinear(x, outputs=3)
        return [
            microsoft(net, "DynamicQuantizeMatMul")(x, w, scale, zero, bias),
            microsoft(net, "DynamicQuantizeMatMul")(x, w, scale),
            microsoft(net, "MatMulIntegerToFloat")(quantized, w, x_scale, scale, x_zero, zero, bias),
        ]

    check_sizes(build, (2, 3), (1, 1), folder=folder)


@pytest.mark.parametrize("scales", [(2,), (2, 16)])
def test_quantized_lstm(scales, folder):
    def build(net, time):
        (w, w_scale, zero), (r, r_scale, _) = (quantized_weights(net, (2, n, 16), scales, "int8") for n in (3, 4))
        bias, peepholes = net.weights(2, 32), net.weights(2, 12)
        x, lengths = free(net, (time, 2, 3), "T"), net.input(np.int32([time, time]))
        states = net.input((2, 2, 4)), net.input((2, 2, 4))
        inputs = x, w, r, bias, lengths, *states, peepholes, w_scale, zero * 0, r_scale, zero * 0
        return microsoft(net, "DynamicQuantizeLSTM")(*inputs, hidden_size=4, direction="bidirectional", outputs=3)

    # ONNX Runtime rounds the hidden states of a batch by their common range.
    check_sizes(build, (5,), (1,), folder=folder, tolerance=2**-7)


def quantized_lstm(net, batch, size, dtype="int8", spread=1, **attributes):
    """With a `spread` of 2, the weights take all 8 bits."""
    (w, w_scale, w_zero), (r, r_scale, r_zero) = (
        quantized_weights(net, (1, depth, 4 * size), (1, 4 * size), dtype) for depth in (5, size)
    )
    w_zero, r_zero = (zero * (dtype == "uint8") for zero in (w_zero, r_zero))
    inputs = net.input((3, batch, 5)), w, r * spread, net.weights(1, 8 * size), None, net.input((1, batch, size))
    inputs += None, None, w_scale, w_zero, r_scale / 4, r_zero
    return microsoft(net, "DynamicQuantizeLSTM")(*inputs, hidden_size=size, outputs=3, **attributes)


@pytest.mark.parametrize(("batch", "size", "dtype"), [(1, 7, "int8"), (2, 37, "uint8"), (7, 18, "uint8")])
def test_a_quantized_lstm_multiplies_in_integers(batch, size, dtype):
    net = Net()
    plan = net.check(*quantized_lstm(net, batch, size, dtype, spread=2))
    assert [step.kind for step in plan.steps if step.macs] == ["dynamic_matmul", "dynamic_recurrent"]


def test_a_quantized_lstm_stays_small_and_rounds_one_sequence_as_onnx_runtime_does():
    net = Net()
    proto = net.proto(*quantized_lstm(net, 1, 64))
    model = load(proto)
    assert_close(model.run(net.feeds), run_ort(proto, net.feeds), 1e-4)
    assert model.plan.weight_bytes < 2 * 4 * 64 * 64


def test_a_quantized_lstm_with_coupled_gates():
    net = Net()
    proto = net.proto(*quantized_lstm(net, 1, 6, input_forget=1))
    assert_close(load(proto).run(net.feeds), run_ort(proto, net.feeds), 2**-7)
