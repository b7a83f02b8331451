"""Weights held in 16 bits give what a float32 model with those very weights gives."""

import numpy as np
import pytest
from builder import Net
from hypothesis import given
from hypothesis import strategies as st

from micrort.ir.dtypes import dtype_named

from .geometry import batches, channels, images, windows

HALVES = ["float16", "bfloat16"]


def rounded(w, name):
    return w.astype(dtype_named(name)).astype(np.float32)


@given(st.data(), st.sampled_from(HALVES), st.sampled_from([1, 1, 2]))
def test_convolution(data, name, groups):
    net = Net()
    sizes, window = data.draw(windows(2))
    inputs, outputs = data.draw(channels), data.draw(channels) * groups
    x = data.draw(images(net, (data.draw(batches), inputs * groups, *sizes)))
    w = rounded(net.weights(outputs, inputs, *window["kernel_shape"]), name)
    net.check(net.Relu(net.Conv(x, w, net.random(outputs), group=groups, **window)), weights=name)


@pytest.mark.parametrize("name", HALVES)
@pytest.mark.parametrize("rows", [1, 30])
def test_weights_take_half_the_bytes_and_are_rounded_once(name, rows):
    nets, w = (Net(), Net()), Net().weights(700, 300)
    for net, own in zip(nets, (w, rounded(w, name))):
        net.MatMul(net.input((rows, 700)), own)
    np.testing.assert_array_equal(nets[0].run(weights=name), nets[1].run())
    assert 2 * nets[0].load(weights=name).plan.weight_bytes == nets[0].load().plan.weight_bytes


def test_tiny_and_huge_weights_survive_float16():
    for scale in (2.0**-20, 1e6):
        net = Net()
        w = net.rng.integers(-8, 8, (20, 32)).astype(np.float32) * np.float32(scale)
        net.check(net.MatMul(net.input((3, 20)), w), weights="float16")
