"""Float layers on a picture, with a camera's frame to make that from."""

import numpy as np

import micrort
from micrort.ir.frames import FORMATS, RESIZE_MODES

from .layers import CHANNELS, RandomGraph


class FrameGraph(RandomGraph):
    """Its first input, "x", is the picture."""

    forms = ("fixed",)

    def start(self):
        sides = self.between(4, self.pick([20, 20, 160])), self.between(4, 60)
        self.picture = x = self.input((1, self.pick([1, 3, 3]), *sides))
        self.tensors.append(self.stem(x))
        width, height = (2 * self.between(1, 120) for _ in range(2))
        self.frame = micrort.Frame(
            self.pick(list(FORMATS)),
            self.pick([(width, height), None]),
            resize=self.pick(RESIZE_MODES),
            antialias=self.chance(0.3),
            mean=self.pick([0, 0.5]),
            bgr=self.chance(0.3),
            fill=self.pick([0, 114]),
        )
        self.pixels = self.net.random(self.frame.pixels.shape_of((height, width)), np.uint8)

    def stem(self, x):
        """Only this convolution reads the picture, so that the graph tells which axis has the channels."""
        window = self.window(x)
        return self.net.conv(x, self.pick(CHANNELS), window.pop("kernel_shape"), **window)
