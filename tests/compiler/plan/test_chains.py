"""Whether a chain is legal, apart from whether it pays."""

from unittest import mock

import pytest
from builder import Net

from micrort.compiler.plan.chain_cost import ChainCost


def chains(net, *outputs, gain=None):
    """Returns each step's chain. With `gain`, each step that joins a chain gains that much."""
    if gain is None:
        return [step.chain for step in net.check(*outputs).steps]
    with mock.patch.object(ChainCost, "gain", lambda self: gain * len(self._costs) ** 2):
        return chains(net, *outputs)


def two_convolutions(side):
    net = Net()
    inner = net.conv(net.input((1, 3, side, side)), 32)
    return net, inner, net.conv(inner, 1)


def test_a_legal_chain_is_formed_only_if_it_pays():
    assert chains(two_convolutions(128)[0]) == [0, 0]
    assert chains(two_convolutions(128)[0], gain=-1) == [None, None]
    assert chains(two_convolutions(4)[0]) == [None, None]
    assert chains(two_convolutions(4)[0], gain=1) == [0, 0]


@pytest.mark.parametrize("reader", ["later", "of other rows"])
def test_no_gain_makes_a_ring_of_a_tensor_that_is_needed_whole(reader):
    net, inner, y = two_convolutions(8)
    if reader == "later":
        outputs = [net.Softmax(y, axis=2), net.Softmax(inner, axis=2)]
    else:
        outputs = [net.conv(net.Transpose(inner, perm=[0, 1, 3, 2]), 1)]
    assert chains(net, *outputs, gain=1)[0] is None
