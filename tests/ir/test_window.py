"""The padding rules, against ONNX Runtime. Each input is a ramp, so a result shows which inputs a window met."""

from itertools import product

import numpy as np
import pytest
from builder import Net, run_ort

from micrort import InputError, LimitError, ModelError
from micrort.ir.dim import free, is_free
from micrort.ir.window import Window

PADDINGS = ["VALID", "SAME_UPPER", "SAME_LOWER", ((0, 1),), ((1, 0),), ((1, 1),)]


def windows(padding, *, dilations=(1,), ceil_mode=False):
    for size, kernel, stride, dilation in product((5, 6, 7), (2, 3), (1, 2, 3, 4), dilations):
        yield size, Window((kernel,), (stride,), (dilation,), padding, ceil_mode)


def attributes(window):
    padding = {"auto_pad": window.padding} if isinstance(window.padding, str) else {"pads": window.padding[0]}
    return {"kernel_shape": window.kernel, "strides": window.strides, "dilations": window.dilations, **padding}


def ramp(net, size):
    return net.input(np.arange(1, size + 1, dtype=np.float32).reshape(1, 1, size))


def digits(window):
    """Weights that put each tap in a decimal place of its own."""
    return np.float32(10.0 ** np.arange(window.kernel[0])).reshape(1, 1, -1)


def compare(net, expected):
    """Both the rule's answer and each backend's must be ONNX Runtime's."""
    proto = net.proto(*expected)
    results = run_ort(proto, net.feeds)
    assert [y.shape[2] for y in results.values()] == list(expected.values())
    net.check_with_ort(*expected)


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("padding", PADDINGS)
def test_convolution(padding):
    net, dilations = Net(), (1,) if "SAME" in padding[:4] else (1, 2)  # ONNX Runtime has no dilated SAME.
    found = {
        net.Conv(ramp(net, size), digits(w), **attributes(w)): w.output([size])[0]
        for size, w in windows(padding, dilations=dilations)
    }
    compare(net, found)


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("operator", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize("padding", PADDINGS[3:])
@pytest.mark.parametrize("ceil_mode", [False, True])
def test_pooling(operator, padding, ceil_mode):
    net = Net(22)
    found = {
        net.node(operator, ramp(net, size), ceil_mode=int(ceil_mode), **attributes(w)): w.output([size])[0]
        for size, w in windows(padding, dilations=(1, 2), ceil_mode=ceil_mode)
    }
    compare(net, found)


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("extra", [0, 1])
def test_transposed_convolution(padding, extra):
    net, found = Net(), {}
    for size, w in windows(padding, dilations=(1, 2)):
        # Where SAME would need negative padding, ONNX Runtime gives less than the input times the stride.
        if extra < w.strides[0] and ("SAME" not in padding[:4] or w.strides[0] <= w.extent(0)):
            y = net.ConvTranspose(ramp(net, size), digits(w), output_padding=[extra], **attributes(w))
            found[y] = w.transposed(0, size, extra)[1]
    compare(net, found)


@pytest.mark.parametrize("padding", PADDINGS[:3])
def test_transposed_convolution_to_a_given_size(padding):
    net, w = Net(), Window((4,), (2,), (1,), padding)
    options = attributes(w) | {"auto_pad": "NOTSET" if padding == "VALID" else padding}
    compare(
        net,
        {
            net.ConvTranspose(ramp(net, 5), digits(w), output_shape=[n], **options): w.transposed(0, 5, 0, n)[1]
            for n in (9, 10, 11, 12)
        },
    )


def test_same_is_sized_for_the_dilated_kernel():
    assert Window((2, 3), (1, 2), (3, 2), "SAME_UPPER").pads([8, 8]) == ((1, 2), (1, 2))
    assert Window((2, 3), (1, 2), (3, 2), "SAME_LOWER").pads([8, 8]) == ((2, 1), (2, 1))


def test_full_padding_is_as_numpys():
    assert Window((3,), (1,), (2,), "FULL").output([6]) == np.convolve(np.ones(6), np.ones(5), "full").shape


def test_a_free_size_gives_a_free_size():
    height, width = Window((3, 3), (2, 2), (1, 1)).output([free(), 9])
    assert is_free(height) and width == 4


def test_a_window_that_a_free_dimension_leaves_no_room_for():
    net = Net()
    net.conv(net.input((1, 1, 2), declared=(1, 1, "W")), 1, 3)
    model = net.load()
    with pytest.raises(InputError, match='Conv "conv0": a window of 3 does not fit in 2'):
        model.run(net.feeds)


@pytest.mark.parametrize(
    ("arguments", "kind"),
    [
        (((0,), (1,), (1,)), ModelError),
        (((3,), (1, 1), (1,)), ModelError),
        (((3,), (1,), (-1,)), ModelError),
        (((3,), (1,), (1,), "SAME"), ModelError),
        (((3,), (1,), (1,), ((0, -1),)), ModelError),
        (((3,), (2**31,), (1,)), LimitError),
        (((2**20,), (1,), (2**20,)), LimitError),
    ],
)
def test_wrong_windows(arguments, kind):
    with pytest.raises(kind):
        Window(*arguments)
