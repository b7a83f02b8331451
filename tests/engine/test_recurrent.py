import numpy as np
import pytest
from builder import Net
from hypothesis import given
from hypothesis import strategies as st

from .geometry import channels

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def recurrent(net, cell, shape, hidden, direction, given=(), **attributes):
    """`given` names the optional inputs to pass."""
    (steps, batch, inputs), sides, rows = shape, 1 + (direction == "bidirectional"), GATES[cell] * hidden
    weights = [net.weights(sides * rows, depth).reshape(sides, rows, depth) for depth in (inputs, hidden)]
    optional = {
        "bias": lambda: net.random((sides, 2 * rows)),
        "lengths": lambda: net.input(net.rng.integers(1, steps + 1, batch, np.int32)),
        "hidden": lambda: net.input((sides, batch, hidden)),
        "cell": lambda: net.input((sides, batch, hidden)),
        "peepholes": lambda: net.random((sides, 3 * hidden)),
    }
    rest = [make() if name in given else None for name, make in optional.items()][: 5 if cell == "LSTM" else 3]
    attributes |= {"hidden_size": hidden, "direction": direction, "outputs": 2 + (cell == "LSTM")}
    return net.node(cell, net.input(shape), *weights, *rest, **attributes)


@given(
    st.sampled_from(list(GATES)),
    st.tuples(st.integers(1, 6), st.integers(1, 9), channels),
    channels,
    st.sampled_from(["forward", "reverse", "bidirectional"]),
    st.sets(st.sampled_from(["bias", "lengths", "hidden", "cell", "peepholes"])),
    st.sampled_from([None, 0.7]),
    st.booleans(),
)
def test_cells(cell, shape, hidden, direction, given, clip, reset_last):
    net, own = Net(), {"linear_before_reset": reset_last} if cell == "GRU" else {}
    net.check(*recurrent(net, cell, shape, hidden, direction, given, clip=clip, **own))


@pytest.mark.slow
@pytest.mark.parametrize("cell", GATES)
def test_threads_share_a_large_one(cell):
    net = Net()
    net.check(*recurrent(net, cell, (20, 7, 50), 99, "bidirectional", ["bias", "lengths"]), divided=True)
