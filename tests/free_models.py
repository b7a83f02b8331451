"""Small models with free sizes, each with inputs of many shapes. A shape that the model can't take is marked."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from builder import Net
from onnx import TensorProto
from other_shapes import resized

import micrort

MODELS = {}


@dataclass
class FreeModel:
    build: object
    taken: list[dict]  # sizes by the dimensions' names; one template serves them all
    rare: list[dict] = field(default_factory=list)  # each of which may need another
    refused: list[dict] = field(default_factory=list)

    @cached_property
    def net(self):
        net = Net()
        self.outputs = self.build(net)
        return net

    @cached_property
    def proto(self):
        return self.net.proto(*(self.outputs if isinstance(self.outputs, tuple) else [self.outputs]))

    @cached_property
    def reference(self):
        return micrort.load(self.proto, backend="reference")

    def feeds(self, sizes):
        return resized(self.reference, self.net.feeds, sizes)


def free_model(names, taken, rare=(), refused=()):
    def register(build):
        lists = ([dict(zip(names.split(), sizes)) for sizes in own] for own in (taken, rare, refused))
        MODELS[build.__name__] = FreeModel(build, *lists)

    return register


def image(net, channels=3):
    return net.input((2, channels, 37, 41), declared=("N", channels, "H", "W"))


def size_of(net, x, axis):
    return net.Gather(net.Shape(x), [axis])


@free_model(
    "N H W", [(1, 9, 8), (3, 1, 1), (2, 64, 33), (1, 2, 70), (1, 130, 129)], rare=[(0, 5, 5)], refused=[(1, 0, 4)]
)
def classifier(net):
    x = net.Relu(net.conv(image(net), 16, 3, strides=[2, 2], auto_pad="SAME_UPPER"))
    x = x + net.conv(net.conv(x, 16, 3, group=16, pads=[1] * 4), 16, 3, pads=[1] * 4)
    x = x * net.Sigmoid(net.conv(net.GlobalAveragePool(x), 16))
    x = net.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2], pads=[0, 0, 1, 1], ceil_mode=1)
    return net.Softmax(net.MatMul(net.Flatten(net.GlobalMaxPool(x)), net.weights(5, 16).T))


@free_model("N H W", [(1, 4, 4), (2, 16, 8), (1, 64, 100)], rare=[(0, 4, 8)], refused=[(1, 6, 8), (1, 8, 7), (1, 1, 4)])
def unet(net):
    top = net.conv(image(net), 8, 3, pads=[1] * 4)
    middle = net.Conv(net.MaxPool(top, kernel_shape=[2, 2], strides=[2, 2]), net.weights(16, 8, 3, 3), pads=[1] * 4)
    bottom = net.AveragePool(middle, kernel_shape=[2, 2], strides=[2, 2])
    middle = net.Concat(middle, net.Resize(bottom, None, [1.0, 1.0, 2.0, 2.0], mode="linear"), axis=1)
    joined = net.Concat(top, net.ConvTranspose(middle, net.weights(32, 8, 2, 2), strides=[2, 2]), axis=1)
    return net.Conv(joined, net.weights(2, 16, 1, 1))


@free_model("N H W", [(1, 1, 1), (1, 8, 16), (2, 13, 7), (1, 40, 33)], rare=[(0, 3, 3)])
def resized_to_its_input(net):
    x = image(net)
    small = net.conv(x, 8, 3, strides=[3, 3], pads=[1] * 4)
    sizes = net.Concat(net.Slice(net.Shape(small), [0], [2]), net.Slice(net.Shape(x), [2], [4]), axis=0)
    return tuple(net.Resize(small, None, None, sizes, mode=mode) for mode in ("nearest", "linear", "cubic"))


@free_model("H W", [(5, 3), (8, 8), (1, 17), (30, 16)])
def padded_to_a_multiple(net):
    """The sizes go through floats, as PyTorch exports math.ceil."""
    x = net.input((1, 2, 37, 41), declared=(1, 2, "H", "W"))
    sides = net.Slice(net.Shape(x), [2], [4])
    rounded = net.Cast(net.Ceil(net.Cast(sides, to=TensorProto.FLOAT) / 8) * 8, to=TensorProto.INT64)
    padded = net.Pad(x, net.Concat([0] * 6, rounded - sides, axis=0))
    return net.SpaceToDepth(net.Conv(padded, net.weights(2, 2, 3, 3), pads=[1] * 4), blocksize=8)


@free_model("N T", [(1, 1), (1, 16), (3, 5), (2, 17), (1, 48), (1, 64)], rare=[(0, 3), (2, 0)], refused=[(1, 65)])
def attention(net):
    tokens = net.input(net.rng.integers(0, 50, (2, 64)), name="tokens", declared=("N", "T"))
    mask = net.input(net.rng.random((2, 64), np.float32), name="mask", declared=("N", "T"))
    batch, length = size_of(net, tokens, 0), size_of(net, tokens, 1)
    x = net.Gather(net.weights(50, 24), tokens) + net.Slice(net.weights(64, 24), [0], length)

    def heads(order):
        split = net.Reshape(net.MatMul(x, net.weights(24, 24)), net.Concat(batch, length, [3, 8], axis=0), allowzero=1)
        return net.Transpose(split, perm=order)

    places = net.Range(0, net.Squeeze(length), 1)
    is_past = net.LessOrEqual(places, net.Unsqueeze(places, [1]))
    scores = net.MatMul(heads([0, 2, 1, 3]), heads([0, 2, 3, 1])) / 8**0.5 + net.Unsqueeze(mask, [1, 2])
    mixed = net.MatMul(net.Softmax(net.Where(is_past, scores, -1e9)), heads([0, 2, 1, 3]))
    merged = net.Reshape(net.Transpose(mixed, perm=[0, 2, 1, 3]), net.Concat(batch, length, [24], axis=0), allowzero=1)
    return net.LayerNormalization(merged + x, net.weights(24))


@free_model("past new", [(1, 1), (7, 1), (20, 3)], rare=[(0, 4), (3, 0)], refused=[(31, 2)])
def cache(net):
    past = net.input((2, 31, 8), name="past", declared=(2, "past", 8))
    new = net.input((2, 4, 8), name="new", declared=(2, "new", 8))
    start = size_of(net, past, 1)
    positions = net.Slice(net.weights(32, 8), start, start + size_of(net, new, 1))
    joined = net.Concat(past, new + net.Reshape(positions, net.Slice(net.Shape(new), [1], [3]), allowzero=1), axis=1)
    return joined, net.MatMul(new, net.Transpose(joined, perm=[0, 2, 1]))


@free_model("N T", [(1, 3), (2, 4), (3, 40), (1, 301)], rare=[(0, 5)], refused=[(1, 2)])
def speech(net):
    x = net.conv(net.input((2, 4, 50), declared=("N", 4, "T")), 16, 3)
    x = net.InstanceNormalization(net.Pad(x, [0, 0, 2, 0, 0, 1], mode="edge"), net.weights(16), net.weights(16))
    states = net.LSTM(net.Transpose(x, perm=[2, 0, 1]), net.weights(1, 32, 16), net.weights(1, 32, 8), hidden_size=8)
    return net.Gather(states, -1), net.CumSum(net.ReduceMean(states, [3]), 0), net.Slice(x, [-1], [-(2**62)], [2], [-2])


@free_model("N H W", [(1, 3, 3), (2, 10, 21), (1, 64, 64)], refused=[(1, 2, 9)])
def quantized(net):
    def rounded(x):
        return net.DequantizeLinear(net.QuantizeLinear(x, 2.0**-3, np.uint8(128)), 2.0**-3, np.uint8(128))

    w = net.DequantizeLinear(net.random((16, 3, 3, 3), np.int8), 2.0**-8, np.int8(0))
    return net.GlobalAveragePool(rounded(net.Relu(net.Conv(rounded(image(net)), w))))


@free_model("a b", [(3, 3), (1, 1), (8, 8)], rare=[(1, 5), (5, 1), (0, 1), (0, 0)], refused=[(2, 3), (0, 2)])
def two_that_broadcast(net):
    return net.Tanh(net.input((8, 4), declared=("a", 4)) * net.input((8, 4), declared=("b", 4)))
