"""The wider and unsigned types, and the functions that came with them."""

import numpy as np
from onnx import TensorProto

from . import recipe


@recipe
def float64(net):
    x = net.Cast(net.input((3, 5)), to=TensorProto.DOUBLE) * net.input((5,), np.float64)
    scores = net.Softmax(net.MatMul(net.Tanh(x / 3), net.random((5, 4), np.float64)))
    return *net.TopK(scores, [2], outputs=2), net.CumSum(x, 1), net.Cast(net.ReduceMean(x), to=TensorProto.FLOAT)


@recipe
def bits(net):
    results = []
    for dtype in (np.int16, np.uint16, np.uint32, np.uint64):
        x, z = net.input((2, 5), dtype), net.input((5,), dtype)
        shifted = net.BitShift(net.BitShift(x, dtype(5), direction="LEFT"), dtype(2), direction="RIGHT")
        results.append(net.BitwiseXor(net.BitwiseAnd(shifted, z), net.BitwiseOr(net.BitwiseNot(x), z)) / 3)
    return results


@recipe
def more_functions(net):
    net.opsets[""] = 29
    x = net.Softsign(net.input((2, 5)))
    results = [
        net.node(name, x) for name in ["Tan", "Asin", "Acos", "Sinh", "Cosh", "Asinh", "Atanh", "Expm1", "Log1p"]
    ]
    return (net.Concat(*results, net.Acosh(x + 2), net.CumProd(x, 1), axis=0),)


@recipe(arithmetic="float16")
def float16_arithmetic(net):
    """Its operands and sums are small whole numbers, which float16 holds."""
    x, w = ((net.random(shape, np.int8) // 32).astype(np.float32) for shape in [(1, 5, 5, 17), (33, 17, 2, 2)])
    return (net.Conv(net.Transpose(net.input(x), perm=[0, 3, 1, 2]), w),)


@recipe(arithmetic="bfloat16")
def bfloat16_arithmetic(net):
    """Its operands are small whole numbers, which rounding leaves as they are."""
    x, w = (net.random(shape, np.int8).astype(np.float32) for shape in [(1, 5, 5, 17), (33, 17, 2, 2)])
    return (net.Conv(net.Transpose(net.input(x), perm=[0, 3, 1, 2]), w),)


@recipe(weights="float16")
def winograd_from_taps(net):
    """Its weights have so few bits that rounding leaves them as they are."""
    x = net.Tile(net.input((1, 17, 1, 1)) + net.input((1, 1, 10, 10)), [1, 1, 2, 2])
    first, second = (net.random((17, 17, 3, 3), np.int8).astype(np.float32) / 1024 for _ in range(2))
    y = net.Relu(net.Conv(x, first, pads=[1] * 4))
    return (net.Conv(net.MaxPool(y, kernel_shape=[1, 1], strides=[1, 2]), second, pads=[1] * 4),)


@recipe
def skipped_zeros(net):
    hidden = net.Relu(net.MatMul(net.input((1, 9)), net.random((9, 40))))
    return (net.Gemm(hidden, net.random((40, 150)), net.random((150,))),)
