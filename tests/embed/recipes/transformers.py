"""Attention, and the products that language models use."""

import ml_dtypes
import numpy as np
from onnx import TensorProto

from . import recipe


@recipe
def masked_attention(net):
    keys, values = net.input((2, 6, 9)), net.input((2, 9, 5))
    kept, bias = net.input(np.arange(9) % 4 < 3), net.input((9,))
    scores = (net.Tanh(net.MatMul(net.input((2, queries, 6)), keys) / 4.0) * 3.0 for queries in (1, 5))
    return [net.MatMul(net.Softmax(net.Where(kept, own, -np.inf) + bias), values) for own in scores]


@recipe
def dynamic_product(net):
    x = net.input((5, 7))
    values, scale, zero = net.DynamicQuantizeLinear(x, outputs=3)
    sums = net.MatMulInteger(values, net.random((7, 7), np.uint8), zero, net.random((7,), np.uint8))
    return (net.Tanh(net.Cast(sums, to=TensorProto.FLOAT) * (scale * 0.002) + x),)


@recipe
def dynamic_lstm_and_integer_products(net):
    weights = [net.random((2, depth, 20), np.uint8) for depth in (3, 5)]
    scale, zero = np.full((2, 20), 0.004, np.float32), net.random((2, 20), np.uint8)
    inputs = net.input((3, 2, 3)), *weights, *[None] * 5, scale, zero, scale, zero
    lstm = net.node("DynamicQuantizeLSTM", *inputs, domain="com.microsoft", hidden_size=5, direction="bidirectional")
    shapes = (np.int32, 17), (np.int64, 9), (np.int64, 1)
    return lstm, *(net.MatMul(net.input((2, 3), dtype), net.input((3, width), dtype)) for dtype, width in shapes)


@recipe
def narrow_and_strided_products(net):
    net.opsets[""] = 21
    nibbles = net.rng.integers(-8, 8, (20, 18)).astype(ml_dtypes.int4)
    weights = (
        net.DequantizeLinear(nibbles, net.random((3, 18)), axis=0, block_size=8),
        net.DequantizeLinear(net.random((20, 18), np.int8), 0.02),
        net.input((20, 18)),
        net.Transpose(net.input((6, 20))),
        net.input((20, 2)),
    )
    return [net.MatMul(x, w) for x in (net.input((1, 20)), net.input((6, 20))) for w in weights]
