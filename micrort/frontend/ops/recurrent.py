"""The reader of RNN, GRU and LSTM."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from micrort.errors import ModelError, UnsupportedError
from micrort.frontend.ops.activations import NAMED, activation_named, parameter_count
from micrort.frontend.reader import Call, need_floats, need_integers, reads
from micrort.ir.graph import ABSENT, Value
from micrort.ir.op import apply_all
from micrort.ops.math.elementwise import Unary
from micrort.ops.nn.recurrent import Recurrence, RecurrentLayer

DEFAULT_ACTIVATIONS = {"RNN": ("Tanh",), "GRU": ("Sigmoid", "Tanh"), "LSTM": ("Sigmoid", "Tanh", "Tanh")}


@reads("RNN", "GRU", "LSTM", since=7)
def read_recurrent(
    call: Call,
    x: Value,
    w: Value,
    r: Value,
    bias: Value = ABSENT,
    lengths: Value = ABSENT,
    hidden: Value = ABSENT,
    cell: Value = ABSENT,
    peepholes: Value = ABSENT,
) -> Sequence[Value]:
    """The activations ScaledTanh and ThresholdedRelu are not supported. `input_forget` needs Sigmoid for the gates.

    A sequence of length 0 keeps its initial state, where ONNX Runtime gives zeros.
    """
    is_lstm = call.operator == "LSTM"
    if not is_lstm:
        call.refuse(cell, peepholes)
    need_floats(x)
    need_integers(lengths)
    call.need_same_type(x, w, r, bias, hidden, cell, peepholes)
    results = apply_all(read_layer(call, RecurrentLayer), x, w, r, bias, hidden, cell, lengths, peepholes)
    return results if is_lstm else results[:2]


def read_layer(call: Call, kind: type[RecurrentLayer]) -> RecurrentLayer:
    loop = _read_loop(call)
    couples_gates = call.operator == "LSTM" and call.get("input_forget", False)
    if couples_gates and any(own[0].function != "sigmoid" for own in loop.activations):
        raise UnsupportedError("input_forget with gates that are not Sigmoid")
    batch_first = call.choice("layout", 0, 1) == 1
    return kind(loop, call.optional("hidden_size", int), batch_first, couples_gates)


def _read_loop(call: Call) -> Recurrence:
    cell = call.operator.lower()
    if cell == "gru" and call.get("linear_before_reset", False):
        cell = "gru_reset_last"
    direction = call.choice("direction", "forward", "reverse", "bidirectional")
    backward = (False, True) if direction == "bidirectional" else (direction == "reverse",)
    clip = call.get("clip", 0.0)
    if clip < 0 or math.isnan(clip):
        raise ModelError(f"clip is {clip}")
    return Recurrence(cell, backward, tuple(_read_activations(call, len(backward))), clip)


def _read_activations(call: Call, directions: int) -> Iterator[tuple[Unary, ...]]:
    """Yield each direction's activations. Each takes the next alpha and beta, if it has any."""
    defaults = DEFAULT_ACTIVATIONS[call.operator]
    names = call.get("activations", defaults * directions)
    if len(names) < len(defaults) * directions:
        raise ModelError(f"{len(names)} activations for {directions} × {len(defaults)}")
    unused = [list(call.floats("activation_alpha")), list(call.floats("activation_beta"))]
    functions = []
    for name in names[: len(defaults) * directions]:
        name = next((known for known in NAMED if known.lower() == str(name).lower()), name)
        parameters = [numbers.pop(0) for numbers in unused[: parameter_count(name)] if numbers]
        functions.append(activation_named(name, *parameters))
    for direction in range(directions):
        yield tuple(functions[direction * len(defaults) : (direction + 1) * len(defaults)])
