"""Seeded quantized layers at the edges of the integer kernels, for CPUs that the usual tests don't run on."""

import numpy as np
from builder import Net
from onnx import TensorProto

CHANNELS = [1, 3, 4, 8, 12, 16, 20, 24, 33, 48, 64, 100]
KERNELS = [(1, 1), (1, 1), (3, 3), (3, 3), (2, 3), (5, 1), (1, 4), (5, 5)]


def values(net, shape, dtype, is_extreme):
    limits = np.iinfo(dtype)
    if is_extreme:
        return net.rng.choice([limits.min, limits.min + 1, limits.max], shape).astype(dtype)
    return net.random(shape, dtype)


def convolution(net, is_depthwise):
    draw = net.rng.choice
    inputs, outputs, kernel = int(draw(CHANNELS)), int(draw(CHANNELS)), draw(KERNELS).tolist()
    groups = outputs if is_depthwise else int(draw([1, 1, 1, 2]))
    inputs, outputs = (1, outputs) if is_depthwise else (inputs, outputs * groups)
    dilations = draw([1, 1, 1, 2], 2).tolist()
    sides = [(size - 1) * apart + int(draw([1, 1, 2, 7, 40])) for size, apart in zip(kernel, dilations)]
    pads = [int(draw([0, size // 2, size // 2, size - 1])) for size in kernel * 2]
    attributes = {"group": groups, "strides": draw([1, 1, 2], 2).tolist(), "pads": pads, "dilations": dilations}

    x = net.Transpose(net.input(values(net, (1, *sides, groups * inputs), np.uint8, draw(2))), perm=[0, 3, 1, 2])
    w = values(net, (outputs, inputs, *kernel), np.int8, draw(3) == 0)
    x_zero, y_zero = net.random((), np.uint8), net.random((), np.uint8)
    w_zero = net.random(outputs, np.int8) if draw(8) == 0 else np.zeros(outputs, np.int8)
    if draw(6) == 0:
        return net.ConvInteger(x, w, x_zero, w_zero, **attributes)
    # Powers of two make ties, and the largest takes results far out of range.
    scale = draw([2.0**-8, 2.0**-10, 0.0007, 0.0031, 2.0**20], outputs).astype(np.float32)
    bias = net.rng.integers(-20000, 20000, outputs, np.int32)
    return net.QLinearConv(x, 1.0, x_zero, w, scale, w_zero, 1.0, y_zero, bias, **attributes)


def one_row(net):
    depth, outputs = net.rng.choice([8, 16, 36, 40, 128]), net.rng.choice([16, 32, 56, 128])
    x, w = values(net, (1, depth), np.uint8, False), values(net, (depth, outputs), np.int8, True)
    return net.QLinearMatMul(net.input(x), 1.0, np.uint8(7), w, 0.001, np.int8(0), 1.0, np.uint8(120))


def dynamic_product(net):
    rows, depth, outputs = (int(net.rng.choice(sizes)) for sizes in ([3, 13, 70], [5, 20, 64, 75], [8, 16, 41]))
    x, scale, zero = net.DynamicQuantizeLinear(net.input((rows, depth)), outputs=3)
    sums = net.MatMulInteger(x, values(net, (depth, outputs), np.int8, net.rng.choice(2)), zero)
    return net.Cast(sums, to=TensorProto.FLOAT) * (scale * 0.01)


def every_sum(net):
    scales, zeros = net.rng.choice([0.01, 0.02, 0.03, 0.0137], 3).astype(np.float32), net.random(3, np.uint8)
    a, b = (net.input(x) for x in np.indices((256, 256), np.uint8))
    total = net.DequantizeLinear(a, scales[0], zeros[0]) + net.DequantizeLinear(b, scales[1], zeros[1])
    return net.QuantizeLinear(net.Clip(total, -0.5, 1.5) if net.rng.choice(2) else total, scales[2], zeros[2])


def max_pool(net):
    x = net.input(net.random((1, 7, 9, int(net.rng.choice(CHANNELS))), np.uint8))
    return net.MaxPool(net.Transpose(x, perm=[0, 3, 1, 2]), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)


def layer_of(seed):
    """Return a model of one layer, and its feeds."""
    net = Net(seed=seed)
    others = {0: one_row, 1: every_sum, 2: max_pool, 3: dynamic_product}
    y = others[seed % 15](net) if seed % 15 in others else convolution(net, is_depthwise=seed % 2)
    return net.proto(y), net.feeds
