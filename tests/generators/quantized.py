"""Composes quantized operators at random. Their results are exact."""

import math

import numpy as np
from builder import Net

from .layers import CHANNELS, RandomGraph, layer, layers_of


class CoarseNet(Net):
    def random(self, shape, dtype=np.float32):
        values = super().random(shape, dtype)
        return np.asarray(np.round(values * 16) / np.float32(16)) if dtype == np.float32 else values


class QuantizedGraph(RandomGraph):
    """Scales are powers of two and all numbers have few bits, so no sum rounds, and there is one right answer."""

    net_type = CoarseNet

    def layers(self):
        shared = ["transpose", "reshape", "shuffle", "concat", "split", "slice", "pad", "spread", "gather"]
        return [*layers_of(QuantizedGraph), *(getattr(RandomGraph, name) for name in shared)]

    def quant_params(self):
        zeros = [np.uint8(128), np.uint8(128), np.uint8(0), np.uint8(77), np.int8(0), np.int8(-128), np.int8(21)]
        return self.pick([2**-4, 2**-4, 2**-5, 2**-3]), self.pick(zeros)

    def input(self, shape):
        if self.chance(0.3):
            return super().input(shape)
        scale, zero = self.quant_params()
        return self.net.DequantizeLinear(super().input(shape, zero.dtype), scale, zero)

    def kernel(self, *shape):
        if len(shape) == 1:
            return self.net.random(shape)
        if shape not in self.kernels or self.chance(0.3):
            dtype, each = self.pick([np.int8, np.int8, np.uint8]), self.pick([(), shape[:1]])
            scales = np.ldexp(
                np.float32(1), -self.net.rng.integers(7, 9, each) - math.prod(shape[1:]).bit_length() // 2
            )
            zeros = np.asarray(128 * (dtype == np.uint8) + self.net.rng.integers(-9, 9, each) * self.chance(0.3), dtype)
            self.kernels[shape] = self.net.DequantizeLinear(self.net.random(shape, dtype), scales, zeros, axis=0)
        return self.kernels[shape]

    def holds_sums(self, x):
        """Whether it has too many bits to be summed again exactly."""
        fine = set()
        for node in self.net.nodes:
            if node.op_type in ("Conv", "MatMul", "Gemm") or (
                node.op_type != "QuantizeLinear" and fine & {*node.input}
            ):
                fine.update(node.output)
        return x.name in fine

    @layer(12, ranks=range(7))
    def requantize(self, x):
        params = self.quant_params()
        quantized = self.net.QuantizeLinear(x, *params)
        self.outputs += [quantized] * self.chance(0.1)
        return self.net.DequantizeLinear(quantized, *params)

    @layer(10, ranks=(3, 4))
    def conv(self, x):
        # From 16 channels, floats could go through Winograd's transform, which rounds.
        y = super().conv(self.requantize(x) if self.holds_sums(x) or x.shape[1] >= 16 else x)
        return y and self.finished(y)

    @layer(3, ranks=range(2, 6))
    def matmul(self, x):
        net, x, columns = self.net, self.requantize(x) if self.holds_sums(x) else x, self.pick(CHANNELS)
        if x.shape[-1] > 300:
            return None
        w, bias = self.kernel(columns, x.shape[-1]), self.kernel(columns)
        y = net.Gemm(x, w, bias, transB=1) if len(x.shape) == 2 else net.MatMul(x, net.Transpose(w)) + bias
        return self.finished(y)

    def finished(self, y):
        for step in (self.activation, self.requantize):
            self.tensors += [y] * self.chance(0.1)
            y = step(y) if self.chance(0.6) else y
        return y

    @layer(3, ranks=range(7))
    def activation(self, x):
        net = self.net
        clips = [lambda: net.Clip(x, 0.0, 6.0), lambda: net.Clip(x, -0.75, -0.25), lambda: net.Relu(x)]
        return self.pick([*clips, lambda: net.Abs(x), lambda: 1 - x, lambda: net.Floor(x)])()

    @layer(3, ranks=range(7))
    def arithmetic(self, x):
        return self.net.node(self.pick(["Add", "Add", "Sub", "Max"]), *self.dice.sample([x, self.partner(x)], 2))

    @layer(2, ranks=(3, 4))
    def pool(self, x):
        return self.net.MaxPool(x, **self.window(x))

    @layer(ranks=(3, 4))
    def mean(self, x):
        """It rounds, so nothing reads it."""
        whole = self.chance(0.5)
        self.outputs.append(self.net.GlobalAveragePool(x) if whole else self.net.AveragePool(x, **self.window(x)))

    @layer(ranks=(4,))
    def resize(self, x):
        return self.net.Resize(x, None, [1.0, 1.0, 2.0, 2.0])
