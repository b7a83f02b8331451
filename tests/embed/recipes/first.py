"""How the files in v1/ were made."""

import numpy as np
from onnx import TensorProto

from . import RECIPES, recipe


@recipe
def convolutions(net):
    x = net.conv(net.input((2, 3, 9, 8)), 20, 3, strides=[2, 1], pads=[1, 0, 1, 2])
    y = net.PRelu(net.conv(x, 20, 3, group=20, pads=[1] * 4) + x, net.weights(20, 1, 1))
    grouped = net.HardSwish(net.conv(y, 6, 2, group=2, dilations=[2, 2]))
    return net.conv(y, 2, 3), net.ConvTranspose(grouped, net.weights(6, 2, 3, 3), strides=[2, 2])


@recipe
def winograd(net):
    x = net.Tile(net.input((1, 16, 1, 1)) + net.input((1, 1, 10, 10)), [1, 1, 2, 2])
    y = net.Relu(net.conv(x, 16, 3, pads=[1] * 4))
    return (net.conv(net.MaxPool(y, kernel_shape=[10, 1], strides=[10, 1]), 16, 3, pads=[1] * 4),)


@recipe
def thin_layers(net):
    """Those that some CPUs have a kernel apart for."""
    first = net.Relu(net.conv(net.input((1, 3, 5, 37)), 12, 3, strides=[2, 2], pads=[1] * 4))
    line = net.conv(net.input((1, 32, 1)) + net.input((1, 1, 100)), 32, 3, dilations=[2], pads=[4, 0])
    return net.conv(net.conv(first, 8), 2, 3, pads=[1] * 4), net.conv(line, 1)


@recipe
def chain(net):
    x = net.Resize(net.input((2, 4, 6, 5)), None, np.float32([1, 1, 16, 16]), mode="linear")
    y = net.conv(net.Relu(net.conv(x, 24)), 24, 3, group=24, pads=[1] * 4)
    return (net.AveragePool(net.Sigmoid(y) * net.Abs(y), kernel_shape=[16, 16], strides=[16, 16]),)


@recipe
def resampling(net):
    x = net.input((2, 5, 6, 7))
    boxes = net.input(np.float32([[0, 1, 4, 5], [2.5, 0.5, 6, 3], [-1, 2, 9, 4]]))
    return (
        net.Resize(x, None, np.float32([1, 1, 2, 0.5])),
        net.Resize(x, None, np.float32([1, 1, 0.7, 1.5]), mode="cubic"),
        net.AveragePool(x, kernel_shape=[3, 2], strides=[2, 2], pads=[1] * 4, ceil_mode=1, count_include_pad=1),
        net.RoiAlign(x, boxes, net.input(np.array([1, 0, 1])), output_height=2, output_width=3),
    )


@recipe
def functions(net):
    x, z = net.input((2, 5)), net.input((5,))
    unary = "Sigmoid HardSigmoid HardSwish Tanh Gelu Mish Elu Softplus Softsign LeakyRelu Relu Neg Sign Exp Erf"
    results = [net.node(name, x) for name in [*unary.split(), "Sin", "Cos", "Atan", "Floor", "Ceil", "Round"]]
    results += [net.Gelu(x, approximate="tanh"), x * net.Sigmoid(x), net.Log(net.Sqrt(net.Abs(x))), 2 / z + x * 3]
    results += [net.Pow(net.Abs(x), z), net.Mod(x, z, fmod=1), net.Min(x, z) - net.Max(x, z), net.PRelu(x, z)]
    results += [net.Where(net.node(name, x, z), x, z) for name in ("Less", "LessOrEqual", "Equal")]
    return (net.Concat(*results, axis=0),)


@recipe
def types(net):
    a, b, half = net.input((3, 4), np.int64), net.input((4,), np.int32), net.input((3, 4), np.float16)
    wide = net.Cast(b, to=TensorProto.INT64)
    brain = net.Cast(net.Cast(net.input((3, 4)), to=TensorProto.BFLOAT16), to=TensorProto.FLOAT)
    narrow = net.Cast(net.Mod(a, wide * wide + 1), to=TensorProto.INT8)
    return narrow, net.Less(a, wide), net.Neg(half), brain, net.Transpose(net.input((3, 4), np.uint8))


@recipe
def lines(net):
    x = net.input((3, 4, 37))
    return (
        net.Softmax(x),
        net.LogSoftmax(x, axis=1),
        net.LayerNormalization(x, net.weights(37), net.weights(37)),
        net.InstanceNormalization(x, net.weights(4), net.weights(4)),
        *(net.node(name, x, [1]) for name in ("ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd")),
        net.CumSum(x, np.array(1), reverse=1),
        net.ReduceSum(net.input((3, 5), np.int32), [1]),
        *net.TopK(x, [3], outputs=2),
        net.ArgMin(x, axis=0, select_last_index=1),
    )


@recipe
def indexing(net):
    x, where = net.input((4, 5, 3)), net.input(np.array([[3, -1], [0, 2], [3, -1]]))
    return (
        net.Gather(x, where, axis=1),
        net.GatherND(x, where),
        net.ScatterND(x, where, net.input((3, 3)), reduction="add"),
    )


@recipe
def recurrent(net):
    x, lengths = net.input((4, 2, 3)), net.input(np.int32([4, 2]))

    def cell(name, gates, directions=1, *more, **attributes):
        weights = net.weights(directions, gates * 5, 3), net.weights(directions, gates * 5, 5)
        return net.node(name, x, *weights, net.weights(directions, gates * 10), *more, hidden_size=5, **attributes)

    both = cell("LSTM", 4, 2, lengths, None, None, net.weights(2, 15), direction="bidirectional")
    return both, cell("GRU", 3), cell("GRU", 3, linear_before_reset=1), cell("RNN", 1, clip=0.5)


def _rounded_weights(net):
    """They are exact in either 16-bit type."""
    weights = net.random((20, 6, 3, 3), np.int8) / np.float32(512)
    return (net.Conv(net.input((1, 6, 5, 4)), weights),)


RECIPES |= {f"{name}_weights": (_rounded_weights, {"weights": name}) for name in ("float16", "bfloat16")}


@recipe
def integers(net):
    """Scales are powers of two, so results are exact."""
    zero = np.uint8(100)

    def coded(y, scale=0.25):
        return net.QuantizeLinear(y, scale, zero)

    def real(y, scale=0.25):
        return net.DequantizeLinear(y, scale, zero)

    def weights(*shape):
        scales = (2.0 ** net.rng.integers(-10, -7, shape[0])).astype(np.float32)
        return net.DequantizeLinear(net.random(shape, np.int8), scales, axis=0)

    x = real(coded(net.input((2, 3, 9, 8)), 2.0**-6), 2.0**-6)
    y = real(coded(net.Conv(x, weights(36, 3, 3, 3), pads=[1] * 4), 2.0**-5), 2.0**-5)
    y = real(coded(net.Relu(net.Conv(y, weights(36, 1, 3, 3), group=36, strides=[2, 2])), 2.0**-6), 2.0**-6)
    wide = real(coded(net.Conv(y, weights(32, 36, 1, 1)), 2.0**-6), 2.0**-6)
    pooled = coded(net.MaxPool(wide, kernel_shape=[2, 2]), 2.0**-6)
    extremes = net.input(net.rng.choice(np.uint8([0, 255]), (1, 8, 3, 5)))
    sums = net.ConvInteger(extremes, net.rng.choice(np.int8([-128, 127]), (18, 4, 2, 2)), zero, np.int8(3), group=2)
    return coded(net.Tanh(real(pooled, 2.0**-6)), 0.01), real(coded(wide + wide * 2)), sums


@recipe
def thin_integer_layers(net):
    zero = np.uint8(100)

    def layer(x, *shape, **attributes):
        w = net.random(shape, np.int8)
        return net.QLinearConv(x, 1.0, zero, w, 2.0**-8, np.int8(0), 1.0, zero, pads=[1] * 4, **attributes)

    x = layer(net.input((1, 3, 4, 19), np.uint8), 16, 3, 3, 3)
    y = layer(layer(x, 16, 1, 3, 3, group=16), 16, 16, 3, 3)
    return (net.QuantizeLinear(net.DequantizeLinear(x, 0.5, zero) + net.DequantizeLinear(y, 0.25, zero), 1.0, zero),)
