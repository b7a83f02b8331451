"""A frame of each layout, chained into a convolution or given as it is."""

import numpy as np

from micrort import Frame

from . import recipe

FRAMES = {
    "x": Frame("nv21", (20, 6), resize="letterbox", fill=(1, 2, 3), mean=0.5),
    "x1": Frame("bgr", (17, 9), resize="crop", antialias=True),
    "x2": Frame("yuyv", (4, 3), matrix="bt709", full_range=True),
    "x3": Frame("i420", (6, 10), resize="letterbox"),
    "x4": Frame("rgba", (5, 4), bgr=True),
    "x5": Frame("grey", (9, 9), antialias=True),
}


@recipe(frames=FRAMES)
def frames(net):
    outputs = [
        net.conv(net.input((1, 3, 6, 8)), 4, 3),
        net.Identity(net.input((1, 5, 6, 3), np.uint8)),
        net.Identity(net.input((1, 1, 4, 7))),
        net.Identity(net.input((1, 3, 4, 5), np.int8)),
        net.Identity(net.input((1, 4, 5, 3))),
        net.Identity(net.input((1, 4, 4), np.uint8)),
    ]
    net.feeds = {name: net.random(how.pixels.shape_of(how.size[::-1]), np.uint8) for name, how in FRAMES.items()}
    return outputs
