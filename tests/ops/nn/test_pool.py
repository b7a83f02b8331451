import numpy as np
import pytest
from builder import Net

import micrort
from micrort import ModelError, UnsupportedError
from ops.situations import check_anywhere, check_refused, check_values


def window(rank):
    sizes = {"kernel_shape": [3, 2, 2], "strides": [2, 1, 2], "dilations": [1, 2, 1]}
    return {name: values[:rank] for name, values in sizes.items()} | {"pads": [1, 0, 1][:rank] + [0, 1, 0][:rank]}


@pytest.mark.quick_cases(4)
@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(
    ("operator", "options"),
    [
        ("MaxPool", {"ceil_mode": 1}),
        ("MaxPool", {"outputs": 2}),
        ("MaxPool", {"outputs": 2, "storage_order": 1, "ceil_mode": 1}),
        ("AveragePool", {"ceil_mode": 1}),
        ("AveragePool", {"count_include_pad": 1}),
        ("LpPool", {"p": 3, "ceil_mode": 1}),
    ],
)
def test_anywhere(operator, options, rank):
    check_anywhere(lambda net, x: net.node(operator, x, **window(rank), **options), (2, 5, 7, 6, 4)[: rank + 2])


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("operator", ["MaxPool", "AveragePool", "LpPool"])
def test_a_window_as_large_as_the_image(operator):
    check_anywhere(lambda net, x: net.node(operator, x, kernel_shape=[5, 7]), opset=11)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("sized", [False, True])
def test_unpooling_puts_each_maximum_back(sized):
    def build(net, x):
        options = {"kernel_shape": [2, 2], "strides": [2, 2]}
        return net.MaxUnpool(*net.MaxPool(x, outputs=2, **options), *[net.Shape(x)] * sized, **options)

    check_anywhere(build, (2, 3, 5, 7) if sized else (2, 3, 4, 6))


def test_maxima_of_bytes():
    net = Net()
    net.check_with_ort(*net.MaxPool(net.input((1, 3, 6, 6), np.int8), outputs=2, **window(2)))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_the_maximum_of_no_bytes_is_the_lowest(dtype):
    net = Net()
    net.MaxPool(net.input(np.array([[[1, 2]]], dtype)), kernel_shape=[2], dilations=[3], pads=[1, 1])
    check_values(net, np.full((1, 1, 1), np.iinfo(dtype).min, dtype))


@pytest.mark.parametrize(
    ("build", "kind", "words"),
    [
        (lambda net, x: net.MaxPool(x), ModelError, "kernel_shape"),
        (lambda net, x: net.MaxPool(x, kernel_shape=[2, 2], strides=[1, 0]), ModelError, "strides"),
        (lambda net, x: net.MaxPool(x, kernel_shape=[6, 2]), ModelError, "does not fit"),
        (lambda net, x: net.AveragePool(x, kernel_shape=[2]), ModelError, "expected 3 dimensions"),
        (lambda net, x: net.MaxPool(net.Cast(x, to=7), kernel_shape=[2, 2]), UnsupportedError, "int64"),
        (lambda net, x: net.MaxUnpool(x, [0], kernel_shape=[2, 2]), ModelError, "the indices have shape"),
    ],
)
def test_wrong_nodes(build, kind, words):
    check_refused(build, kind, words)


def test_pads_that_contradict_valid():
    net = Net()
    net.MaxPool(net.input((1, 1, 4, 4)), kernel_shape=[2, 2], auto_pad="VALID", pads=[1] * 4)
    with pytest.raises(micrort.ModelError, match="auto_pad is VALID"):
        net.load()
