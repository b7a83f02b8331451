import numpy as np
import pytest
from builder import Net

from micrort import InputError, ModelError, UnsupportedError
from ops.situations import check_anywhere, check_refused, run_evaluator

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def layer(net, operator, x, *optional, size=19, direction="forward", **options):
    directions, rows = 1 + (direction == "bidirectional"), GATES[operator] * size
    w, r, bias = (net.random((directions, *shape)) / 3 for shape in ((rows, 6), (rows, size), (2 * rows,)))
    options |= {"hidden_size": size, "direction": direction, "outputs": 2 + (operator == "LSTM")}
    return net.node(operator, x, w, r, bias, *optional, **options)


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("operator", GATES)
def test_sequences_of_different_lengths(operator, direction):
    def build(net, x):
        state = net.input((1 + (direction == "bidirectional"), 3, 19))
        return layer(net, operator, x, net.input(np.int32([4, 1, 3])), state, direction=direction)

    check_anywhere(build, (4, 3, 6), opset=7)


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize(
    ("operator", "options"),
    [
        ("GRU", {"linear_before_reset": 1}),
        ("GRU", {"clip": 0.5}),
        ("LSTM", {"clip": 0.5}),
        ("LSTM", {"input_forget": 1}),
        ("RNN", {"activations": ["Relu"]}),
    ],
)
def test_options(operator, options):
    check_anywhere(lambda net, x: layer(net, operator, x, **options), (4, 3, 6))


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("operator", GATES)
def test_batch_first(operator):
    check_anywhere(lambda net, x: layer(net, operator, x, layout=1)[:2], (3, 4, 6), oracle=run_evaluator)


@pytest.mark.parametrize("backend", ["native", "reference"])
@pytest.mark.parametrize("length", [-1, 5])
def test_a_length_out_of_range(length, backend):
    net = Net()
    layer(net, "GRU", net.input((4, 1, 6)), net.input(np.int32([length])))
    with pytest.raises(InputError, match="out of range"):
        net.run(backend=backend)


def test_only_an_lstm_takes_a_cell():
    def build(net, x):
        return layer(net, "GRU", net.Reshape(x, [-1, 1, 6]), None, None, net.random((1, 1, 19)))

    check_refused(build, ModelError, "more inputs than GRU takes")


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"activations": ["Tanh"]}, ModelError, "1 activations"),
        ({"activations": ["Sigmoid", "ScaledTanh", "Tanh"]}, UnsupportedError, "ScaledTanh"),
        ({"activations": ["Relu", "Tanh", "Tanh"], "input_forget": 1}, UnsupportedError, "input_forget"),
        ({"clip": -1.0}, ModelError, "clip"),
    ],
)
def test_wrong_nodes(options, kind, words):
    check_refused(lambda net, x: layer(net, "LSTM", net.Reshape(x, [-1, 1, 6]), **options), kind, words)
