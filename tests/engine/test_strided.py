"""Products of two run-time inputs read both where they lie."""

import pytest
from builder import Net, kinds, methods


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("rows", "depth", "channels"),
    [(1, 1, 1), (1, 37, 1100), (4, 16, 5), (5, 300, 70), (50, 600, 23), (90, 45, 1), (7, 16, 4)],
)
def test_nothing_is_packed(rows, depth, channels, transposed):
    net = Net()
    w = (
        net.Transpose(net.input((2, channels, depth)), perm=[0, 2, 1])
        if transposed
        else net.input((2, depth, channels))
    )
    net.Relu(net.MatMul(net.input((2, rows, depth)), w) + net.random((channels,)) + net.input((2, rows, channels)))
    assert kinds(net.check()) == ["matmul"]


@pytest.mark.parametrize("rows", [1, 9])
@pytest.mark.parametrize("steps", [(-1, 1), (1, -1), (2, 3)])
def test_any_strides(steps, rows):
    net = Net()
    starts, stops = [0 if step > 0 else -1 for step in steps], [1000 * step for step in steps]
    w = net.Slice(net.input((40, 90)), starts, stops, [0, 1], list(steps))
    net.MatMul(net.input((rows, w.shape[0])), w)
    assert kinds(net.check()) == ["matmul"]


def test_weights_for_very_many_rows_are_packed_once():
    net = Net()
    net.MatMul(net.input((300, 5)), net.input((5, 20)))
    assert "pack" in methods(net.check())
