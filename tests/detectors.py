"""Tiny detectors for tests."""

import numpy as np
from builder import Net


def constant_detector(outputs, picture=(1, 3, 64, 96), declared=...):
    """Returns a model that gives these arrays, by name, whatever picture it is shown."""
    net = Net()
    nothing = net.ReduceMax(net.input(picture, declared=declared), keepdims=0) * 0
    return net.proto(*(net.Add(nothing, np.float32(array), name=name) for name, array in outputs.items()))


def spot_detector():
    """Returns a YOLOv8 that finds bright red, green and blue, in the 8 × 8 cells of a picture of 64 × 32."""
    net = Net()
    x = net.input((1, 3, 32, 64))
    contrast = np.float32(2 * np.eye(3) - 1)[..., None, None]
    scores = net.Relu(net.Conv(net.AveragePool(x, kernel_shape=[8, 8], strides=[8, 8]), contrast))
    down, across = np.mgrid[4:32:8, 4:64:8].reshape(2, -1)
    boxes = np.float32([[across, down, [8] * 32, [8] * 32]])
    return net.proto(net.Concat(boxes, net.Reshape(scores, [1, 3, -1]), axis=1, name="output0"))


def spots():
    """Returns red, green and blue of 256 × 96, and the boxes and classes in it when it is letterboxed."""
    rgb = np.zeros((96, 256, 3), np.uint8)
    rgb[16:48, 32:64, 0], rgb[48:80, 192:224, 2] = 250, 200
    return rgb, [[32, 16, 64, 48], [192, 48, 224, 80]], [0, 2]
