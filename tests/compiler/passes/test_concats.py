import pytest
from builder import Net, methods


def thirds(net, x, axis=1):
    return net.Split(x, axis=axis, num_outputs=3, outputs=3)


def test_a_split_that_is_put_back_together_costs_no_copy():
    net = Net()
    parts = thirds(net, net.conv(net.input((1, 3, 6, 6)), 24))
    assert "concat" not in methods(net.check(net.conv(net.Concat(*parts, net.conv(parts[2], 8), axis=1), 8)))


@pytest.mark.parametrize(("order", "axis"), [((1, 0, 2), 1), ((0, 2), 1), ((0, 0, 1), 1), ((0, 1), 2), ((1, 2), -3)])
def test_parts_in_any_other_arrangement(order, axis):
    net = Net()
    parts = thirds(net, net.Relu(net.input((2, 6, 6, 6))))
    net.check(net.Concat(*(parts[number] for number in order), axis=axis))


def test_parts_of_two_tensors_are_not_joined():
    net = Net()
    net.check(net.Concat(thirds(net, net.input((2, 6)))[0], thirds(net, net.input((2, 6)))[1], axis=1))


def test_a_dense_block_costs_no_copy():
    net = Net()
    parts = [net.conv(net.input((1, 3, 6, 6)), 8)]
    for _ in range(4):
        parts.append(net.conv(net.Relu(net.Concat(*parts, axis=1)), 8))
    assert "concat" not in methods(net.check(net.conv(net.Concat(*parts, axis=1), 8)))


def test_joins_that_start_alike_and_then_differ():
    net = Net()
    a, b, c = (net.Relu(net.input((2, 2))) for _ in range(3))
    orders = [(a, b), (a, b, c), (a, c, b, a), (a, c, b, a), (a, c)]
    net.check(*(net.Concat(*parts, axis=axis) for parts in orders for axis in (0, -1)))


@pytest.mark.slow
def test_joins_nested_a_thousand_deep():
    net = Net()
    y = x = net.input((1, 2))
    for _ in range(1000):
        y = net.Concat(y, net.Neg(x), axis=1)
    net.check(y, threads=(1,))
