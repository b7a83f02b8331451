"""Steps that take and give 8-bit images."""

import numpy as np

from . import recipe


@recipe
def byte_images(net):
    parameters = 0.125, np.uint8(100)
    x = net.DequantizeLinear(net.input((1, 5, 4, 6), np.uint8), *parameters)
    results = [net.Resize(x, None, [1.0, 1, 2, 2], mode=mode) for mode in ("nearest", "linear")]
    results.append(net.AveragePool(x, kernel_shape=[2, 2]))
    return [net.QuantizeLinear(y, *parameters) for y in results]
