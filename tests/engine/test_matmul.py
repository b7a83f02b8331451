import pytest
from builder import Net
from hypothesis import given
from hypothesis import strategies as st

from .geometry import channels, sides

outer_shapes = st.sampled_from(
    [((), ()), ((3,), ()), ((), (2,)), ((2,), (2,)), ((2, 3), (2, 3)), ((2, 1), (3,)), ((2, 3), (1, 1)), ((1,), (4, 2))]
)


def operand(draw, net, shape, constant):
    """Perhaps stored with its axes in another order."""
    order = draw(st.permutations(range(len(shape))) | st.just(list(range(len(shape)))))
    stored = net.random(shape).transpose(order).copy()
    x = net.constant(stored) if constant else net.input(stored)
    return net.Transpose(x, perm=[order.index(axis) for axis in range(len(shape))])


@given(st.data(), outer_shapes, sides, channels, channels, st.sampled_from([None, 0, 1]))
def test_batched_and_broadcast(data, outer, rows, depth, columns, constant):
    net = Net()
    x = operand(data.draw, net, (*outer[0], rows, depth), constant == 0)
    y = net.MatMul(x, operand(data.draw, net, (*outer[1], depth, columns), constant == 1))
    if data.draw(st.booleans()):
        y = net.Relu(y + net.random(columns)) + operand(data.draw, net, y.shape, False)
    net.check(y)


@given(st.data(), sides, channels | st.just(2050), channels, st.booleans(), st.booleans())
def test_gemm(data, rows, depth, columns, turn_x, turn_w):
    net = Net()
    x = net.input((depth, rows) if turn_x else (rows, depth))
    w = net.random((columns, depth) if turn_w else (depth, columns))
    bias = net.random(data.draw(st.sampled_from([(), (columns,), (rows, 1), (rows, columns)])))
    net.check(net.Gemm(x, w, bias, transA=turn_x, transB=turn_w, alpha=0.5, beta=-2.0))


@pytest.mark.parametrize(("left", "right"), [((33,), (33,)), ((33,), (2, 33, 5)), ((2, 5, 33), (33,))])
def test_vectors(left, right):
    net = Net()
    net.check(net.MatMul(net.input(left), net.input(right)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("left", "right"), [((1, 2000), (2000, 1001)), ((601, 130), (130, 97)), ((5, 199, 70), (5, 70, 101))]
)
def test_threads_share_a_large_one(left, right):
    net = Net()
    net.check(net.MatMul(net.input(left), net.random(right)), divided=True)
