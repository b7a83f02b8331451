"""Seeded float layers at the edges of the tiles, for CPUs that the usual tests don't run on.

Their operands are small whole numbers, so that float16 too holds every sum.
"""

import numpy as np
from builder import Net

CHANNELS = [3, 4, 8, 12, 16, 17, 24, 32, 36, 40, 48, 67, 88]
KERNELS = [(1, 1), (1, 1), (3, 3), (3, 3), (3, 3), (2, 3), (5, 5), (5, 5), (7, 7), (5, 1)]


def whole_numbers(net, shape):
    return net.rng.integers(-2, 3, shape).astype(np.float32)


def image(net, batch, channels, *sides):
    return net.Transpose(net.input(whole_numbers(net, (batch, *sides, channels))), perm=[0, 3, 1, 2])


def convolution(net, is_depthwise):
    draw = net.rng.choice
    inputs, outputs, kernel = int(draw(CHANNELS)), int(draw(CHANNELS)), draw(KERNELS).tolist()
    groups = outputs if is_depthwise else int(draw([1, 1, 1, 2]))
    inputs, outputs = (1, outputs) if is_depthwise else (inputs, outputs * groups)
    dilation = int(draw([1, 1, 1, 2]))
    pads = [size // 2 * dilation * int(draw(6) > 0) for size in kernel * 2]
    least = [(size - 1) * dilation + 1 - before - after for size, before, after in zip(kernel, pads, pads[2:])]
    sides = [size + int(draw([0, 1, 2, 3, 4, 5, 6, 6, 7, 9, 13, 22])) for size in least]
    attributes = {"group": groups, "strides": [int(draw([1, 1, 2]))] * 2, "pads": pads, "dilations": [dilation] * 2}
    bias = [whole_numbers(net, outputs)] if draw(4) else []
    w = whole_numbers(net, (outputs, inputs, *kernel))
    y = net.Conv(image(net, 1, groups * inputs, *sides), w, *bias, **attributes)
    return y + image(net, *y.shape) if draw(3) == 0 else y


def product(net):
    rows, depth, columns = (int(net.rng.choice(sizes)) for sizes in ([1, 1, 7, 20, 50], [18, 64, 130, 401], CHANNELS))
    return net.MatMul(net.input(whole_numbers(net, (rows, depth))), whole_numbers(net, (depth, columns)))


def layer_of(seed):
    """Return a model of one layer, and its feeds."""
    net = Net(seed=seed)
    y = product(net) if seed % 7 == 0 else convolution(net, is_depthwise=seed % 2)
    activations = [lambda y: y, net.Relu, lambda y: net.Clip(y, -3.0, 6.0)]
    return net.proto(activations[net.rng.choice(3)](y)), net.feeds
