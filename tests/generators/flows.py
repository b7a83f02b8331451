"""Puts the float layers inside branches and loops, and after sizes that depend on data.

Integer inputs decide the ways and the sizes, so that all runtimes take the same ones.
"""

from itertools import count

import numpy as np
import onnx
from builder import Net, Tensor
from onnx import TensorProto, helper

from .layers import RandomGraph, layer, layers_of

MAX_DEPTH = 2


class NestingNet(Net):
    """Keeps its names unique when nodes move into a body."""

    def __init__(self, seed):
        super().__init__(seed=seed)
        self.numbers = count()

    def name(self, kind):
        return f"{kind.lower()}{next(self.numbers)}"

    def node(self, operator, *inputs, **attributes):
        return super().node(operator, *inputs, name=self.name(operator), **attributes)


def with_size(y, like, axis, size):
    """Give a tensor the shape that it has for the net's own feeds, which ONNX can't infer."""
    y.type = helper.make_tensor_type_proto(TensorProto.FLOAT, [*like.shape[:axis], size, *like.shape[axis + 1 :]])
    return y


class FlowGraph(RandomGraph):
    net_type = NestingNet
    forms = ("fixed", "fixed", "free batch", "free", "some free")

    def __init__(self, seed):
        self.depth, self.deciders = 0, {}
        super().__init__(seed)

    def layers(self):
        return [*super().layers(), *layers_of(FlowGraph)]

    def decider(self, value, other):
        """Add an input that is fed `value`, and `other` in a second run."""
        x = self.net.input(np.asarray(value))
        self.deciders[x.name] = np.asarray(other)
        return x

    def body(self, x):
        """Grow layers on x, which may read any earlier tensor. Return their nodes, and a result shaped like x."""
        net, outer, first = self.net, self.tensors, len(self.net.nodes)
        self.tensors, self.depth = [*outer, x], self.depth + 1
        self.grow(self.between(0, 5))
        y = net.Tanh([y for y in self.tensors if y.shape == x.shape][-1])
        self.tensors, self.depth = outer, self.depth - 1
        nodes, net.nodes[first:] = net.nodes[first:], []
        return nodes, onnx.ValueInfoProto(name=y.name)

    @layer(5)
    def branch(self, x):
        if self.depth == MAX_DEPTH:
            return None
        bodies = (self.body(x) for _ in range(2))
        then, otherwise = (helper.make_graph(nodes, "branch", [], [y]) for nodes, y in bodies)
        flag = self.chance(0.5)
        y = self.net.If(self.decider(flag, not flag), then_branch=then, else_branch=otherwise)
        y.type = x.type
        return y

    @layer(5)
    def loop(self, x):
        if self.depth == MAX_DEPTH:
            return None
        net = self.net
        carried, going = Tensor(net, net.name("carried"), x.type), net.name("going")
        nodes, result = self.body(carried)
        inputs = [
            helper.make_tensor_value_info(net.name("turn"), TensorProto.INT64, []),
            helper.make_tensor_value_info(going, TensorProto.BOOL, []),
            helper.make_tensor_value_info(carried.name, TensorProto.FLOAT, [None] * len(x.shape)),
        ]
        body = helper.make_graph(nodes, "loop", inputs, [inputs[1], result])
        turns = self.decider(self.between(0, 3), self.between(0, 3)) if self.chance(0.7) else self.between(0, 3)
        y = net.Loop(turns, None, x, body=body)
        y.type = x.type
        return y

    @layer(4)
    def selection(self, x):
        net, axis = self.net, self.pick([0, len(x.shape) - 1, self.axis(x)])
        flags, others = net.random((2, x.shape[axis]), bool)
        flags[-1] = True
        chosen = self.decider(flags, others)
        if self.chance(0.5):
            y = net.Compress(x, chosen, axis=axis)
        else:
            y = net.Gather(x, net.Squeeze(net.NonZero(chosen), [0]), axis=axis)
        return with_size(y, x, axis, int(flags.sum()))

    @layer(3)
    def first_few(self, x):
        net, axis = self.net, self.axis(x)
        size, other = (self.between(1, x.shape[axis]) for _ in range(2))
        k = self.decider([size], [other])
        y = net.Slice(x, [0], k, [axis]) if self.chance(0.5) else net.TopK(x, k, axis=axis, outputs=2)[0]
        return with_size(y, x, axis, size)
