import pytest
from builder import Net
from hypothesis import given
from hypothesis import strategies as st


def convolution_of(plan):
    return next(step for step in plan.steps if step.kind in ("conv", "depthwise"))


@pytest.mark.parametrize(
    ("side", "padding", "pooled", "kept"),
    [(13, {}, 2, 10), (14, {"auto_pad": "SAME_UPPER"}, 3, 12), (14, {}, 2, 12), (65, {}, 2, 63)],
)
def test_only_what_the_pool_reads_is_convolved_if_that_saves_much(side, padding, pooled, kept):
    net = Net()
    y = net.Relu(net.conv(net.input((1, 8, side, side)), 16, 3, **padding))
    step = convolution_of(net.check(net.MaxPool(y, kernel_shape=[pooled] * 2, strides=[pooled] * 2)))
    assert step.shape == (1, kept, kept, 16) and step.operators == ("Conv", "Relu")


def test_a_result_that_another_reads_stays_whole():
    net = Net()
    y = net.conv(net.input((1, 8, 7, 7)), 16, 3)
    assert convolution_of(net.check(y, net.MaxPool(y, kernel_shape=[3, 3], strides=[3, 3]))).shape == (1, 5, 5, 16)


@given(st.data(), st.integers(1, 2), st.sampled_from([1, 8]), st.sampled_from(["MaxPool", "AveragePool"]))
def test_any_windows(data, rank, groups, operator):
    def numbers(low, high, count=rank):
        return data.draw(st.lists(st.integers(low, high), min_size=count, max_size=count))

    net = Net()
    window = {"strides": numbers(1, 3), "dilations": numbers(1, 2), "pads": numbers(0, 4, 2 * rank)}
    y = net.conv(net.input((2, 8, *numbers(11, 17))), 8, numbers(1, 3), group=groups, **window)
    window = {"strides": numbers(2, 5), "pads": numbers(0, 1, 2 * rank), "ceil_mode": numbers(0, 1, 1)[0]}
    pooled = net.node(operator, y, kernel_shape=numbers(2, 3), **window)
    net.check(pooled)
