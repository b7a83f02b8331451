"""How convolutions and matrix products are read. Their kernels are tested with the engine."""

import numpy as np
import pytest
from builder import Net

from micrort import ModelError
from ops.situations import cases, check_anywhere, check_refused, check_values


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_convolutions_of_each_rank(operator, rank):
    def build(net, x):
        options = {"strides": [2, 1, 3][:rank], "dilations": [1, 2, 1][:rank], "pads": [1, 0, 2, 1, 0, 0][: 2 * rank]}
        return net.node(operator, x, net.weights(6, 3, *[3, 2, 3][:rank]), net.weights(6), group=2, **options)

    check_anywhere(build, (2, 6, 5, 7, 4)[: rank + 2], opset=7)


@pytest.mark.quick_cases(4)
@cases(
    weights=lambda net, x: net.MatMul(x, net.random((7, 3))),
    batched=lambda net, x: net.MatMul(x, net.input((6, 7, 2))),
    on_the_right=lambda net, x: net.MatMul(net.random((3, 1, 1, 4, 5)), x),
    vectors=lambda net, x: [net.MatMul(x, net.random(7)), net.MatMul(net.random(5), x)],
    itself=lambda net, x: net.MatMul(x, net.Transpose(x, perm=[0, 1, 3, 2])),
    gemm=lambda net, x: net.Gemm(
        net.Flatten(x, axis=2), net.random((3, 12)), net.random((35, 1)), transA=1, transB=1, beta=0.5
    ),
    fused_conv=lambda net, x: net.FusedConv(
        x,
        net.weights(6, 6, 1, 1),
        net.weights(6),
        x,
        activation="Clip",
        activation_params=[-0.5, 1.0],
        domain="com.microsoft",
    ),
    fused_gemm=lambda net, x: net.FusedGemm(
        net.Flatten(x), net.random((210, 3)), activation="LeakyRelu", activation_alpha=0.3, domain="com.microsoft"
    ),
)
def test_anywhere(build):
    check_anywhere(build)


@pytest.mark.parametrize("declared", [..., None])
@pytest.mark.parametrize("shape", [(4,), (4, 3), (2, 4, 3), (2, 0, 4, 1)])
def test_gemm_of_any_rank(shape, declared):
    net = Net(29)
    w, bias = net.random((4, 5)), net.random(5)
    net.Gemm(net.input(shape, declared=declared), w, bias, transA=1, alpha=2.0)
    x = net.feeds["x"]
    check_values(net, 2 * (x.swapaxes(-1, -2) if x.ndim > 1 else x) @ w + bias)


def test_gemm_on_integers():
    net = Net()
    w = net.random((4, 5), np.int32)
    net.Gemm(net.input((3, 4), np.int32), w, np.int32([7]), alpha=2.0, beta=-3.0)
    check_values(net, 2 * net.feeds["x"] @ w - 21)


def test_a_product_over_no_elements_is_zero():
    net = Net()
    net.MatMul(net.input((3, 0)), net.input((0, 2)))
    check_values(net, np.zeros((3, 2), np.float32))


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda net, x: net.Conv(x, net.weights(4, 5, 1, 1)), "channels of the input and of the weights"),
        (lambda net, x: net.Conv(x, net.weights(4, 6, 1, 1), net.weights(3)), "channels of the bias"),
        (lambda net, x: net.Conv(x, net.weights(4, 2, 1, 1), group=3), "3 groups don't divide"),
        (lambda net, x: net.Conv(x, net.weights(4, 6, 1, 1), group=0), "group is 0"),
        (lambda net, x: net.Conv(x, net.weights(4, 6, 1, 1), strides=[-1, 1]), "strides"),
        (lambda net, x: net.Conv(x, net.weights(4, 6, 1, 1), strides=[1, 0]), "strides"),
        (lambda net, x: net.ConvTranspose(x, net.weights(6, 1, 1, 1), strides=[0, 1]), "strides"),
        (lambda net, x: net.ConvTranspose(x, net.weights(5, 1, 1, 1)), "channels of the input and of the weights"),
        (lambda net, x: net.ConvTranspose(x, net.weights(6, 1, 1, 1), group=4), "4 groups don't divide"),
        (lambda net, x: net.Conv(x, net.weights(4, 6, 1, 1), kernel_shape=[3, 3]), "kernel_shape"),
        (lambda net, x: net.Conv(x, net.weights(4, 6, 6, 1)), "does not fit"),
        (lambda net, x: net.ConvTranspose(x, net.weights(6, 1, 1, 1), pads=[3, 0, 2, 0]), "leaves nothing"),
        (lambda net, x: net.MatMul(x, net.random((5, 2))), "inner sizes"),
        (lambda net, x: net.Gemm(x, net.random((7, 2))), "expected 2 dimensions"),
        (lambda net, x: net.Gemm(net.Flatten(x), net.random((210, 1)), net.random(4)), "the bias"),
    ],
)
def test_wrong_nodes(build, words):
    check_refused(build, ModelError, words)
