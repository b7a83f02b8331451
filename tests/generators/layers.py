"""Composes float operators at random.

They are continuous and keep their values near 1, so a difference is a fault and never bad conditioning.
"""

import math
import random

import numpy as np
import onnx
from builder import Net

MAX_ELEMENTS = 400_000
CHANNELS = [1, 2, 3, 4, 6, 8, 12, 16, 17, 24, 32, 40]
ACTIVATIONS = ["Relu", "Sigmoid", "Tanh", "HardSwish", "HardSigmoid", "LeakyRelu", "Elu", "Gelu", "Neg", "Abs", "Mish"]


def layer(weight=1, ranks=range(1, 7)):
    """Marks a method that makes a tensor from one of such a rank. It may decline by returning None."""

    def mark(method):
        method.weight, method.ranks = weight, ranks
        return method

    return mark


def layers_of(kind):
    """Return the layers that a class itself defines."""
    return [method for method in vars(kind).values() if hasattr(method, "weight")]


class RandomGraph:
    net_type = Net
    forms = ("fixed", "fixed", "free batch", "free", "some free", "unknown rank")

    def __init__(self, seed):
        self.dice, self.net = random.Random(seed), self.net_type(seed=seed)
        self.pick, self.between = self.dice.choice, self.dice.randint
        self.form = self.pick(self.forms)
        self.kernels, self.tensors, self.outputs = {}, [], []
        # Each graph favours some layers, so that rare ones meet often.
        self.weights = [method.weight * self.pick([0, 1, 1, 6]) + 0.01 for method in self.layers()]
        self.start()
        self.grow(self.between(2, 24))
        read = {name for node in self.net.nodes for name in node.input}
        self.outputs += [y for y in self.tensors[:-1] if self.chance(0.08 if y.name in read else 0.6)]
        self.outputs = list(dict.fromkeys([*self.outputs, self.tensors[-1]]))
        self.dice.shuffle(self.outputs)

    @property
    def proto(self):
        return self.net.proto(*self.outputs)

    def layers(self):
        return layers_of(RandomGraph)

    def start(self):
        self.tensors.append(self.input(self.first_shape()))

    def grow(self, count):
        for method in self.dice.choices(self.layers(), self.weights, k=count):
            if fitting := [x for x in self.tensors if len(x.shape) in method.ranks]:
                y = method(self, fitting[-1] if self.chance(0.65) else self.pick(fitting))
                if y is not None and 0 < math.prod(y.shape) <= MAX_ELEMENTS:
                    self.tensors.append(y)

    def chance(self, probability):
        return self.dice.random() < probability

    def first_shape(self):
        batch, channels = self.pick([1, 1, 2, 3]), self.pick(CHANNELS)
        if self.chance(0.15):  # large enough for chains and threads
            return self.pick([1, 1, 2]), self.pick([8, 16, 24]), self.between(60, 130), self.between(30, 60)
        return batch, channels, *(self.between(1, 14) for _ in range(self.pick([2, 2, 2, 2, 1])))

    def input(self, shape, dtype=np.float32):
        names = [f"axis{axis}_of_{size}" for axis, size in enumerate(shape)]  # Axes that share a name are equal.
        forms = {"fixed": shape, "free batch": (*names[:1], *shape[1:]), "free": names, "unknown rank": None}
        forms["some free"] = [name if self.chance(0.25) else size for name, size in zip(names, shape)]
        return self.net.input(shape, dtype, declared=forms[self.form])

    def axis(self, x):
        return 1 if len(x.shape) > 1 and self.chance(0.4) else self.dice.randrange(len(x.shape))

    def some_axes(self, x):
        return self.dice.sample(range(len(x.shape)), self.between(1, len(x.shape)))

    def by_channel(self, x):
        return self.net.random((x.shape[1], *[1] * (len(x.shape) - 2)))

    def partner(self, x):
        """Something that broadcasts to x: an earlier tensor if there is one, or else a constant or an input."""

        def fits(y):
            return len(y.shape) <= len(x.shape) and all(a in (1, b) for a, b in zip(y.shape[::-1], x.shape[::-1]))

        if self.chance(0.6):
            return self.pick([y for y in self.tensors if fits(y) and y is not x] or [x])
        shape = [size if self.chance(0.6) else 1 for size in x.shape][self.pick([0, 0, 1, 2, 9]) :]
        return self.input(shape) if self.chance(0.3) else self.net.constant(self.net.random(shape))

    def kernel(self, *shape):
        """Weights, often shared with an earlier layer, and sometimes given at run time."""
        if shape not in self.kernels or self.chance(0.3):
            self.kernels[shape] = (self.net.input if self.chance(0.08) else self.net.constant)(self.net.weights(*shape))
        return self.kernels[shape]

    def window(self, x):
        size, rank = self.pick([1, 1, 1, 2, 3, 3, 3, 3, 3, 5, 5, 7]), len(x.shape) - 2
        pads = [size // 2] * rank + [(size - 1) // 2] * rank
        return {"kernel_shape": [size] * rank, "strides": [self.pick([1, 1, 1, 2])] * rank, "pads": pads}

    @layer(8, ranks=(3, 4))
    def conv(self, x):
        inputs, window = x.shape[1], self.window(x)
        if inputs > 200 or math.prod(x.shape) > MAX_ELEMENTS // 40 * inputs:
            return None
        group = self.pick([1, 1, 1, inputs, inputs, math.gcd(inputs, 2)])
        outputs = self.pick([inputs, self.pick(CHANNELS) if group == 1 else group * self.pick([1, 2, 3])])
        if min(x.shape[2:]) >= window["kernel_shape"][0] and self.chance(0.2):
            del window["pads"]
        w, bias = (
            self.kernel(outputs, inputs // group, *window["kernel_shape"]),
            self.pick([self.kernel(outputs), None]),
        )
        return self.net.Conv(x, w, bias, group=group, **window)

    @layer(ranks=(3, 4))
    def conv_transpose(self, x):
        inputs, rank = x.shape[1], len(x.shape) - 2
        group, outputs = self.pick([(1, self.pick(CHANNELS)), (1, inputs), (inputs, 1)])
        if inputs > 64:
            return None
        w = self.kernel(inputs, outputs, *[self.between(1, 3)] * rank)
        return self.net.ConvTranspose(x, w, group=group, strides=[self.between(1, 2)] * rank) * 0.5

    @layer(2, ranks=(3, 4))
    def pool(self, x):
        if self.chance(0.5):
            return self.net.MaxPool(x, **self.window(x))
        return self.net.AveragePool(x, count_include_pad=self.between(0, 1), **self.window(x))

    @layer(ranks=(4,))
    def resize(self, x):
        scales = [1.0, 1.0, *(self.pick([1.0, 2.0, 2.0, 0.5 if size % 2 == 0 else 3.0]) for size in x.shape[2:])]
        return self.net.Resize(x, None, scales, mode=self.pick(["nearest", "linear"]))

    @layer(ranks=(3, 4))
    def squeeze_and_excite(self, x):
        gate = self.net.GlobalAveragePool(x)
        return x * self.net.Sigmoid(self.net.conv(gate, x.shape[1])) if x.shape[1] <= 200 else gate

    @layer(2, ranks=range(2, 6))
    def matmul(self, x):
        depth = x.shape[-1]
        if depth > 300 or math.prod(x.shape[:-1]) * x.shape[-2] > MAX_ELEMENTS:
            return None
        if self.chance(0.3):
            order = [*range(len(x.shape) - 2), len(x.shape) - 1, len(x.shape) - 2]
            other = self.pick([y for y in self.tensors if y.shape == x.shape])
            return self.net.MatMul(x, self.net.Transpose(self.net.Tanh(other), perm=order)) / depth
        w = self.kernel(self.pick([depth, self.pick(CHANNELS)]), depth)
        return self.net.Gemm(x, w, transB=1) if len(x.shape) == 2 else self.net.MatMul(x, self.net.Transpose(w))

    @layer(ranks=(3, 4))
    def attention(self, x):
        net, rank, (tokens, depth) = self.net, len(x.shape), x.shape[-2:]
        if depth > 300 or math.prod(x.shape[:-1]) * tokens > MAX_ELEMENTS:
            return None
        keys, values = self.dice.choices([y for y in self.tensors if y.shape == x.shape], k=2)
        scores = net.MatMul(x, net.Transpose(net.Tanh(keys), perm=[*range(rank - 2), rank - 1, rank - 2])) / depth
        return net.MatMul(net.Softmax(scores + self.partner(scores) if self.chance(0.5) else scores), values)

    @layer(ranks=(3,))
    def recurrent(self, x):
        (cell, gates), units, depth = self.pick([("RNN", 1), ("GRU", 3), ("LSTM", 4)]), self.pick(CHANNELS), x.shape[2]
        if depth > 300:
            return None
        w, r = (self.net.weights(gates * units, size)[None] / 2 for size in (depth, units))
        return self.net.node(cell, x, w, r, hidden_size=units, direction=self.pick(["forward", "reverse"]))

    @layer()
    def running_sum(self, x):
        axis = self.axis(x)
        return self.net.CumSum(x, axis, exclusive=self.between(0, 1), reverse=self.between(0, 1)) / x.shape[axis]

    @layer(4, ranks=range(7))
    def activation(self, x):
        return self.net.node(self.pick(ACTIVATIONS), x)

    @layer(2, ranks=range(7))
    def spelled_out_activation(self, x):
        """Often gated by another tensor, or with a part that is used again, where no fusion is right."""
        net, inner = self.net, x if self.chance(0.7) else self.partner(x)
        gate = self.pick(
            [
                lambda: net.Sigmoid(inner),
                lambda: net.Sigmoid(inner * 1.702),
                lambda: net.HardSigmoid(inner),
                lambda: net.Clip(inner + 3, 0.0, 6.0) / 6,
                lambda: (net.Erf(inner / math.sqrt(2)) + 1) * 0.5,
                lambda: net.Tanh(net.Softplus(inner)),
            ]
        )()
        self.tensors += [gate] * self.chance(0.3)
        return self.pick([lambda: x * gate, lambda: gate * x, lambda: x * 0.5 * gate, lambda: gate * gate])()

    @layer(6, ranks=range(7))
    def arithmetic(self, x):
        net, name, other = (
            self.net,
            self.pick(["Add", "Add", "Add", "Sub", "Mul", "Max", "Min", "Div"]),
            self.partner(x),
        )
        if name == "Div":
            return x / (net.Abs(other) + 1)
        operands = [x, net.Clip(other, -1.5, 1.5) if name == "Mul" else other]
        return net.node(name, *self.dice.sample(operands, 2))

    @layer(ranks=range(7))
    def choose(self, x):
        net, other = self.net, self.partner(x)
        if self.chance(0.5):
            return net.Where(net.Less(x, other), x, other)
        mask = self.pick([net.input, net.constant])(net.random(other.shape, bool))
        return net.Where(mask, x, other) if self.chance(0.5) else x * net.Cast(mask, to=onnx.TensorProto.FLOAT)

    @layer(3, ranks=range(2, 6))
    def per_channel(self, x):
        net, (a, b, c) = self.net, (self.net.random(x.shape[1]) for _ in range(3))
        return self.pick(
            [
                lambda: net.BatchNormalization(x, a, b, c, a * a + 1),
                lambda: net.PRelu(x, self.by_channel(x) / 2),
                lambda: self.by_channel(x) - x,
                lambda: x * np.tanh(self.by_channel(x)),
            ]
        )()

    @layer(2, ranks=range(3, 6))
    def norm(self, x):
        net, channels, last = self.net, self.net.random(x.shape[1]), self.net.random(x.shape[-1])
        if self.chance(0.25):
            return net.InstanceNormalization(x, np.tanh(channels), channels, epsilon=0.5)
        if self.chance(0.33):
            return net.LayerNormalization(x, np.tanh(last), last, epsilon=0.5)
        axis = self.pick([-1, self.axis(x)])
        deviation = x - net.ReduceMean(x, [axis])
        variance = net.ReduceMean(net.Pow(deviation, 2.0), [self.pick([axis, axis, axis, 0])])
        self.tensors += [deviation] * self.chance(0.3)
        return deviation / net.Sqrt(variance + 0.5) * np.tanh(last) + last

    @layer(2)
    def reduce(self, x):
        name = self.pick(["ReduceMean", "ReduceMax", "ReduceMin"])
        return self.net.node(name, x, self.some_axes(x)[:2], keepdims=self.chance(0.8))

    @layer()
    def softmax(self, x):
        return self.net.Softmax(x, axis=self.axis(x))

    @layer(3, ranks=range(2, 7))
    def transpose(self, x):
        rank = len(x.shape)
        usual = [[0, *range(2, rank), 1], [0, rank - 1, *range(1, rank - 1)]]
        return self.net.Transpose(x, perm=self.pick([*usual, self.dice.sample(range(rank), rank)]))

    @layer(3)
    def reshape(self, x):
        shape, axis = list(x.shape), self.axis(x)
        if len(shape) < 6 and self.chance(0.6 if len(shape) <= 4 else 0.2):
            factor = self.pick([n for n in range(1, 17) if shape[axis] % n == 0])
            shape[axis : axis + 1] = self.dice.sample([factor, shape[axis] // factor], 2)
        elif self.chance(0.3):
            self.dice.shuffle(shape)
        else:
            shape[axis : axis + 2] = [math.prod(shape[axis : axis + 2])]
        shape[0] = self.pick([shape[0], -1])
        return self.net.Reshape(x, shape)

    @layer()
    def reshape_like(self, x):
        other = self.pick([y for y in self.tensors if y.shape and math.prod(y.shape) == math.prod(x.shape)])
        y = self.net.Reshape(x, self.net.Shape(other))
        y.type = other.type
        return y

    @layer(ranks=(4,))
    def shuffle(self, x):
        net, (_, channels, height, width) = self.net, x.shape
        if channels % 4 == 0 and self.chance(0.5):
            return net.DepthToSpace(x, blocksize=2, mode=self.pick(["DCR", "CRD"]))
        if channels % 2 == 0:
            halves = net.Reshape(x, [0, 2, channels // 2, height, width])
            return net.Reshape(net.Transpose(halves, perm=[0, 2, 1, 3, 4]), [0, channels, height, width])
        return net.SpaceToDepth(x, blocksize=2) if height % 2 == width % 2 == 0 else None

    @layer(4)
    def concat(self, x):
        axis = self.axis(x)

        def others(y):
            return len(y.shape), y.shape[:axis], y.shape[axis + 1 :]

        fitting = [y for y in self.tensors if others(y) == others(x)]
        parts = [x, *self.dice.choices(fitting, k=self.between(1, 3))]
        if self.chance(0.15):
            parts.append(self.net.constant(self.net.random(x.shape)))
        return self.net.Concat(*self.dice.sample(parts, len(parts)), axis=axis)

    @layer(2)
    def split(self, x):
        axis = self.axis(x)
        if (size := x.shape[axis]) < 2:
            return None
        cut = self.pick([size // 2, self.between(1, size - 1)])
        a, b = self.net.Split(x, [cut, size - cut], axis=axis, outputs=2)
        self.tensors += [a, b]
        return self.net.Concat(a, b, self.net.Relu(b), axis=axis) if self.chance(0.3) else None

    @layer(2)
    def slice(self, x):
        axis, step = self.axis(x), self.pick([1, 1, 2, -1, -2])
        start = self.between(0, x.shape[axis] // 2 if x.shape[axis] > 1 else 0)
        bounds = ([start], [10**6]) if step > 0 else ([-1 - start], [-(10**6)])
        return self.net.Slice(x, *bounds, [axis], [step])

    @layer(2)
    def pad(self, x):
        rank, mode = len(x.shape), self.pick(["constant", "constant", "constant", "edge", "reflect"])
        axes = range(2, rank) if self.chance(0.6) else self.some_axes(x)[:2]
        most = [min(size - 1, 2) if mode == "reflect" else 2 for size in x.shape]
        pads = [self.between(0, most[axis]) if axis in axes else 0 for axis in [*range(rank)] * 2]
        return self.net.Pad(x, pads, self.pick([None, None, 0.5]) if mode == "constant" else None, mode=mode)

    @layer()
    def spread(self, x):
        if 1 in x.shape and self.chance(0.7):
            return self.net.Expand(x, [self.pick([1, 2, 5]) if size == 1 else 1 for size in x.shape])
        return self.net.Tile(x, [self.pick([1, 1, 2]) for _ in x.shape])

    @layer()
    def gather(self, x):
        axis = self.axis(x)
        indices = self.net.rng.integers(-x.shape[axis], x.shape[axis], self.pick([(), (1,), (4,)]))
        return self.net.Gather(x, self.pick([self.net.input, self.net.constant])(np.asarray(indices)), axis=axis)
