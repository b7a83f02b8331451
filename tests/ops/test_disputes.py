"""Where ONNX's text, its evaluator and ONNX Runtime differ. The operators' notes say which side micrort takes."""

import numpy as np
import pytest
from builder import Net

from ops.situations import check_values


def ramp(net, *shape):
    return net.input(np.arange(np.prod(shape), dtype=np.float32).reshape(shape))


def test_ceil_mode_applies_to_valid_padding_too():
    net = Net()
    net.MaxPool(ramp(net, 1, 1, 5), kernel_shape=[2], strides=[2], auto_pad="VALID", ceil_mode=1)
    check_values(net, np.float32([[[1, 3, 4]]]))


def test_an_empty_list_of_axes_squeezes_all():
    net = Net()
    net.Squeeze(ramp(net, 1, 3, 1), np.int64([]))
    check_values(net, np.float32([0, 1, 2]))


def test_a_backward_slice_to_the_greatest_integer_is_empty():
    net = Net()
    net.Slice(ramp(net, 4), [-1], [2**63 - 1], [0], [-1])
    check_values(net, np.float32([]))


def test_a_scale_too_small_to_change_the_size_still_moves_the_samples():
    net = Net()
    net.Resize(ramp(net, 3), None, [1.25], mode="linear", coordinate_transformation_mode="asymmetric")
    check_values(net, np.float32([0, 0.8, 1.6]))


def test_a_crop_does_not_change_the_size_that_scales_give():
    net = Net()
    net.Resize(ramp(net, 5), [0.25, 0.75], [1.0], mode="linear", coordinate_transformation_mode="tf_crop_and_resize")
    check_values(net, np.float32([1, 1.5, 2, 2.5, 3]))


@pytest.mark.parametrize("opset", [7, 11, 13])
def test_a_bound_that_is_left_out_lets_infinity_through(opset):
    net = Net(opset)
    net.Clip(net.input(np.float32([-np.inf, 1, np.inf])))
    check_values(net, net.feeds["x"])


def test_a_sequence_of_no_steps_keeps_its_state():
    net = Net()
    state = net.random((1, 1, 2))
    inputs = net.input((4, 1, 3)), net.random((1, 2, 3)), net.random((1, 2, 2)), None, np.int32([0]), state
    net.Identity(net.RNN(*inputs, hidden_size=2, outputs=2)[1])
    check_values(net, state)
