"""Transposed convolutions that are spelled in others: those with few outputs, and those of volumes."""

import pytest
from builder import Net, kinds

from ops.situations import check_anywhere


@pytest.mark.parametrize(
    ("kernel", "options"),
    [
        ([8], {"strides": [4]}),
        ([7], {"strides": [3], "pads": [4, 1], "output_padding": [2]}),
        ([5], {"strides": [2], "auto_pad": "SAME_UPPER"}),
        ([4, 4], {"strides": [2, 2], "pads": [1] * 4}),
        ([5, 3], {"strides": [3, 2], "pads": [0, 2, 1, 0], "output_padding": [1, 1]}),
        ([3, 2], {"strides": [1, 2], "auto_pad": "SAME_LOWER"}),
    ],
)
def test_few_outputs(kernel, options):
    def build(net, x):
        return net.ConvTranspose(x, net.weights(6, 3, *kernel), net.weights(3), **options)

    check_anywhere(build, (2, 6, 5, 7)[: 2 + len(kernel)])


def test_an_inverse_stft_is_one_step_and_not_one_for_each_phase():
    net = Net()
    plan = net.check_with_ort(net.ConvTranspose(net.input((1, 66, 9)), net.weights(66, 1, 64), strides=[16]))
    assert kinds(plan).count("conv") == 1


@pytest.mark.parametrize(
    ("size", "stride", "dilation", "pads"),
    [(2, 2, 1, (0, 0)), (5, 2, 1, (3, 1)), (1, 3, 1, (0, 0)), (4, 4, 2, (1, 0)), (3, 2, 3, (0, 2)), (3, 1, 2, (1, 1))],
)
def test_each_phase_of_depth(size, stride, dilation, pads):
    net = Net()
    window = {"strides": [stride, 2, 1], "dilations": [dilation, 1, 1], "pads": [pads[0], 0, 1, pads[1], 1, 0]}
    x, w = net.input((2, 4, 3, 2, 4)), net.weights(4, 3, size, 3, 2)
    net.ConvTranspose(x, w, net.weights(6), group=2, output_padding=[stride - 1, 0, 0], **window)
    net.check_with_ort()


def test_a_volume_anywhere():
    check_anywhere(lambda net, x: net.ConvTranspose(x, net.weights(2, 3, 3, 2, 3), strides=[2] * 3), (1, 2, 3, 4, 3))
