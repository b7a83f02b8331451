import pytest
from builder import Net, methods

AROUND = [0, 0, 1, 2, 0, 0, 4, 0]


def plan_of(reader, around=AROUND, value=None, mode="constant", declared=..., **attributes):
    net = Net()
    x = net.Pad(net.input((2, 5, 6, 7), declared=declared), around, value, mode=mode)
    net.conv(x, 4, 3, **attributes) if reader == "Conv" else net.node(reader, x, kernel_shape=[3, 3], **attributes)
    return net.check()


@pytest.mark.parametrize("declared", [..., None])
@pytest.mark.parametrize(
    ("reader", "attributes"),
    [
        ("Conv", {}),
        ("Conv", {"auto_pad": "VALID", "strides": [2, 2]}),
        ("Conv", {"pads": [1, 0, 0, 2]}),
        ("AveragePool", {}),
        ("AveragePool", {"pads": [1] * 4, "count_include_pad": 1}),
    ],
)
def test_zeros_become_part_of_the_window(reader, attributes, declared):
    assert "pad" not in methods(plan_of(reader, declared=declared, **attributes))


@pytest.mark.parametrize(
    ("reader", "attributes"),
    [
        ("Conv", {"value": 1.0}),
        ("Conv", {"mode": "reflect"}),
        ("Conv", {"around": [0, 1, 1, 1, 0, 0, 1, 1]}),
        ("Conv", {"auto_pad": "SAME_UPPER", "strides": [2, 2]}),
        ("MaxPool", {}),
        ("AveragePool", {"auto_pad": "SAME_UPPER"}),
        ("AveragePool", {"pads": [1] * 4, "count_include_pad": 0}),
        ("AveragePool", {"ceil_mode": 1, "strides": [3, 3]}),
    ],
)
def test_other_padding_is_really_made(reader, attributes):
    assert "pad" in methods(plan_of(reader, **attributes))


def test_negative_padding_crops():
    plan_of("Conv", [0, 0, -1, 2, 0, 0, 1, -2])


@pytest.mark.parametrize("shape", [(1, 20, 0, 7), (1, 20, 6, 0)])
def test_an_image_that_is_all_padding(shape):
    net = Net()
    x = net.Pad(net.input(shape), [0, 0, 9, 9] * 2)
    outputs = net.conv(x, 32, 3), net.conv(x, 2, 3), net.conv(x, 4), net.conv(x, 20, 3, group=20)
    net.check(*outputs, net.AveragePool(x, kernel_shape=[3, 3]))


@pytest.mark.parametrize("height", [3, 9])
def test_few_outputs_of_all_padding_read_no_stale_scratch(height):
    net = Net()
    y = net.conv(net.Pad(net.input((1, 20, height, 0)), [0, 0, 9, 9] * 2), 2, 3)
    net.check(y, threads=(1, 1))
