"""Between two convolutions, data moves only where it must."""

import pytest
from builder import Net, kinds

BETWEEN = {
    "nothing": lambda net, x: x,
    "there and back": lambda net, x: net.Transpose(net.Tanh(net.Transpose(x, perm=[0, 2, 3, 1])), perm=[0, 3, 1, 2]),
    "concat": lambda net, x: net.Concat(net.conv(x, 5), x, net.MaxPool(x, kernel_shape=[1, 1]), axis=1),
    "split": lambda net, x: net.Mul(*net.Split(x, axis=1, num_outputs=2, outputs=2)),
    "crop": lambda net, x: net.Slice(x, [1, 1], [-1, -1], [2, 3]),
    "gate": lambda net, x: x * net.Sigmoid(net.conv(net.GlobalAveragePool(x), 16)),
    "resize": lambda net, x: net.Resize(x, None, [1.0, 1.0, 2.0, 2.0]),
    "softmax": lambda net, x: net.Softmax(x, axis=1),
    "instance norm": lambda net, x: net.InstanceNormalization(x, net.random(16), net.random(16)),
    "tokens": lambda net, x: net.Reshape(
        net.Transpose(
            net.MatMul(net.Transpose(net.Reshape(x, [2, 16, 42]), perm=[0, 2, 1]), net.weights(16, 16)), perm=[0, 2, 1]
        ),
        [2, 16, 6, 7],
    ),
}


@pytest.mark.parametrize("name", BETWEEN)
def test_no_copy(name):
    net = Net()
    y = net.conv(BETWEEN[name](net, net.conv(net.input((2, 3, 6, 7)), 16)), 8)
    assert "copy" not in kinds(net.check(net.Transpose(y, perm=[0, 2, 3, 1])))


def test_a_channel_shuffle_is_one_copy():
    net = Net()
    halves = net.Reshape(net.conv(net.input((2, 3, 6, 7)), 16), [2, 2, 8, 6, 7])
    y = net.conv(net.Reshape(net.Transpose(halves, perm=[0, 2, 1, 3, 4]), [2, 16, 6, 7]), 8)
    assert kinds(net.check(net.Transpose(y, perm=[0, 2, 3, 1]))).count("copy") <= 1


def test_a_tensor_with_several_places_to_be_reaches_them_all():
    net = Net()
    y = net.conv(net.input((2, 3, 6, 7)), 16)
    twice = net.Concat(y, y, axis=1)
    net.check(y, net.Identity(y), twice, net.Concat(twice, y, axis=1), net.Pad(y, [0, 0, 1, 1] * 2))


def test_a_reshaped_result_is_made_in_the_callers_array():
    net = Net()
    y = net.conv(net.input((2, 3, 6, 7)), 16)
    boxes = net.Reshape(net.Transpose(net.conv(y, 8), perm=[0, 2, 3, 1]), [2, -1, 4])
    assert "copy" not in kinds(net.check(boxes, net.Flatten(net.GlobalAveragePool(y))))


def test_a_pointwise_convolution_reads_every_other_channel_in_place():
    net = Net()
    y = net.Slice(net.conv(net.input((2, 3, 40, 37)), 48), [1], [48], [1], [2])
    assert "layout" not in [step.method for step in net.check(net.conv(y, 24)).steps]
