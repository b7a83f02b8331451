"""RNN, GRU and LSTM. The inputs of all time steps are projected by one matrix product; only the rest is a loop."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from micrort.dtypes import INT32, Array, widened
from micrort.errors import ModelError, UnsupportedError
from micrort.graph import ABSENT, Node, constant, integers
from micrort.limits import count_work
from micrort.lowering.builder import Builder
from micrort.lowering.terms import activation_record
from micrort.ops.activations import NAMED, activation_named, parameter_count
from micrort.ops.base import Op, apply, compose
from micrort.ops.elementwise import Elementwise, add, cast, mul, unary
from micrort.ops.matmul import matmul
from micrort.ops.movement import concat
from micrort.ops.packing import Panels
from micrort.ops.reading import Call, need_floats, need_integers, need_same_type, reads
from micrort.ops.reshaping import Reshape, reshape, squeeze
from micrort.ops.views import Slice, narrow, transpose
from micrort.shapes import Shape, ShapeError, agree

GATES = {"rnn": 1, "gru": 3, "gru_reset_last": 3, "lstm": 4}
DEFAULT_ACTIVATIONS = {"RNN": ("Tanh",), "GRU": ("Sigmoid", "Tanh"), "LSTM": ("Sigmoid", "Tanh", "Tanh")}


@dataclass(frozen=True)
class Recurrence(Op):
    """From gate inputs [time, batch, directions, gates · H], with panels [directions, gates, H / 16, H, 16].

    The result is [time + 2, batch, directions, H]: the hidden state at each time, the last one, and the last cell.
    `extra` is an LSTM's peepholes, or the bias inside a GRU's reset.
    """

    cell: str
    backward: tuple[bool, ...]
    activations: tuple[tuple[Elementwise, ...], ...]
    clip: float

    def shape(self, x: Node, panels: Node, hidden: Node, cell: Node, lengths: Node, extra: Node) -> Shape:
        time, batch, directions, _ = x.shape_of_rank(4)
        state = (batch, directions, panels.shape[3])
        for node in filter(None, (hidden, cell)):
            for size, wanted in zip(node.shape_of_rank(3), state):
                agree(size, wanted, "the sizes of an initial state and of the layer")
        if lengths:
            agree(lengths.shape_of_rank(1)[0], batch, "the numbers of lengths and of sequences")
        return time + 2, *state

    def compute(self, x: Array, panels: Array, *optional: Array | None) -> Array:
        hidden, cell, lengths, extra = optional
        (time, batch, directions, _), size = x.shape, panels.shape[3]
        weights = widened(panels).swapaxes(2, 3).reshape(directions, -1, size, panels.shape[2] * 16)[..., :size]
        count_work(time * batch * (weights.size + 2**15))  # A turn of the loop in Python takes about as long as that.
        y = np.zeros((time + 2, batch, directions, size))
        y[time], y[time + 1] = (0 if state is None else state for state in (hidden, cell))
        for n, d in np.ndindex(batch, directions):
            if not 0 <= (length := time if lengths is None else lengths[n]) <= time:
                raise ShapeError(f"a sequence length of {length} is out of range for {time} steps")
            for t in range(length)[:: -1 if self.backward[d] else 1]:
                inputs = widened(x[t, n, d]).reshape(-1, size)
                y[time:, n, d] = self._advance(
                    d, inputs, weights[d], y[time, n, d], y[-1, n, d], None if extra is None else extra[d]
                )
                y[t, n, d] = y[time, n, d]
        return y

    def _advance(self, direction: int, x: Array, r: Array, h: Array, c: Array, extra: Array | None) -> Any:
        bound = self.clip or math.inf

        def activate(which: int, value: Array) -> Any:
            return self.activations[direction][which].compute(np.clip(value, -bound, bound))

        if self.cell == "rnn":
            return activate(0, x[0] + h @ r[0]), c
        if self.cell == "lstm":
            admit, emit, forget, candidate = x + h @ r
            peep = np.zeros((3, 1)) if extra is None else extra.reshape(3, -1)
            c = activate(0, forget + peep[2] * c) * c + activate(0, admit + peep[0] * c) * activate(1, candidate)
            return activate(0, emit + peep[1] * c) * self.activations[direction][2].compute(c), c
        update, reset = activate(0, x[:2] + h @ r[:2])
        carried = (reset * h) @ r[2] if self.cell == "gru" else reset * (h @ r[2] + (0 if extra is None else extra))
        return (1 - update) * activate(1, x[2] + carried) + update * h, c

    def lower(self, b: Builder, y: Node, x: Node, panels: Node, *optional: Node) -> None:
        hidden, cell, lengths, extra = optional
        time, directions, axes = x.shape[0], x.shape[2], (2, 0, 1, 3)
        result = b.output(y)
        for index, state in enumerate((hidden, cell), time):
            b.copy(result.at(0, index), b.view(state or constant(0, y.dtype)))
        operands = [
            result.narrow(0, 0, time).transpose(axes),
            b.dense_along(b.view(x), 3).transpose(axes),
            b.dense_along(b.reshaped(b.view(panels), (directions, panels.size // directions)), 1),
            b.dense_along(b.view(extra), 1) if extra else None,
            result.narrow(0, time, 2).transpose(axes),
            b.view(lengths) if lengths else None,
        ]
        activations = [f for own in (self.activations * 2)[:2] for f in (own * 3)[:3]]
        options = {"cell": self.cell, "backward": (self.backward * 2)[:2], "clip": self.clip}
        options["activations"] = [activation_record(f.function, f.alpha, f.beta) for f in activations]
        b.emit("recurrent", operands, {"recurrent": options}, macs=x.size * y.shape[3], method=self.cell)


def recurrence(op: Recurrence, declared: int | None, x: Node, w: Node, r: Node, bias: Node, *optional: Node) -> Node:
    """From ONNX's inputs, with the time first and each state as [batch, directions, H]."""
    hidden, cell, lengths, extra = optional
    directions, gates, size = len(op.backward), GATES[op.cell], int(r.shape_of_rank(3)[2])
    shapes = [(w, (gates * size, w.shape_of_rank(3)[2])), (r, (gates * size, size))]
    for node, shape in [*shapes, (bias, (2 * gates * size,)), (extra, (3 * size,))]:
        if node and (node.shape != (directions, *shape) or declared not in (None, size) or not size):
            raise ShapeError(f"weights of shape {node.shape} don't fit {directions} × {declared or size} hidden units")
    projected = matmul(x, transpose(reshape(w, (directions * gates * size, w.shape[2])), (1, 0)))
    if bias:
        own, carried = narrow(bias, 1, 0, gates * size), narrow(bias, 1, gates * size, gates * size)
        if op.cell == "gru_reset_last":
            extra = narrow(carried, 1, 2 * size, size)
            carried = mul(carried, constant(np.arange(3 * size) < 2 * size, bias.dtype))
        projected = add(projected, reshape(add(own, carried), [-1]))
    projected = apply(Reshape(allow_zero=False), projected, integers([0, 0, directions, gates * size]))
    panels = apply(Panels(), transpose(reshape(r, (directions, gates, size, size)), (0, 1, 3, 2)))
    return apply(op, projected, panels, hidden, cell, lengths and cast(lengths, INT32), extra)


def coupled(weights: Node, gates: int) -> Node:
    """An LSTM's, with each forget gate made the negative of its input gate, as 1 − σ(z) is σ(−z)."""

    def expand(weights: Node) -> Node:
        if weights.rank < 2 or weights.shape[1] % gates:
            raise ShapeError(f"weights of shape {weights.shape} don't hold {gates} gates")
        size = weights.shape[1] // gates
        parts = [narrow(weights, 1, gate * size, size) for gate in range(gates)]
        return concat([unary("neg", parts[gate - 2]) if gate % 4 == 2 else part for gate, part in enumerate(parts)], 1)

    return compose(expand, weights, keeps_shape=True)


def read_activations(call: Call, directions: int) -> Iterator[tuple[Elementwise, ...]]:
    """Each activation takes the next alpha and beta, if it has any."""
    defaults = DEFAULT_ACTIVATIONS[call.operator]
    names = call.get("activations", defaults * directions)
    if len(names) < len(defaults) * directions:
        raise ModelError(f"{len(names)} activations for {directions} × {len(defaults)}")
    lists = [list(call.floats(f"activation_{name}")) for name in ("alpha", "beta")]
    functions = []
    for name in names[: len(defaults) * directions]:
        name = next((known for known in NAMED if known.lower() == str(name).lower()), name)
        functions.append(activation_named(name, *(own.pop(0) for own in lists[: parameter_count(name)] if own)))
    for direction in range(directions):
        yield tuple(functions[direction * len(defaults) : (direction + 1) * len(defaults)])


@reads("RNN", "GRU", "LSTM", since=7)
def read_recurrent(call: Call, x: Node, w: Node, r: Node, *optional: Node) -> list[Node]:
    """Not the activations ScaledTanh and ThresholdedRelu. `input_forget` needs Sigmoid for the gates.

    A sequence of length 0 keeps its initial state, where ONNX Runtime gives zeros.
    """
    if len(optional) > (5 if call.operator == "LSTM" else 3):
        raise ModelError(f"it has {3 + len(optional)} inputs")
    bias, lengths, hidden, cell, peepholes = (*optional, *[ABSENT] * 5)[:5]
    need_floats(x)
    need_integers(lengths)
    need_same_type(x, w, r, bias, hidden, cell, peepholes)
    kind = call.operator.lower()
    if kind == "gru" and call.get("linear_before_reset", False):
        kind = "gru_reset_last"
    direction = call.choice("direction", "forward", "reverse", "bidirectional")
    backward = (False, True) if direction == "bidirectional" else (direction == "reverse",)
    op = Recurrence(kind, backward, tuple(read_activations(call, len(backward))), call.get("clip", 0.0))
    if not op.clip >= 0:
        raise ModelError(f"clip is {op.clip}")
    if kind == "lstm" and call.get("input_forget", False):
        if any(own[0].function != "sigmoid" for own in op.activations):
            raise UnsupportedError("input_forget with gates that are not Sigmoid")
        w, r, bias, peepholes = (
            coupled(w, 4),
            coupled(r, 4),
            bias and coupled(bias, 8),
            peepholes and coupled(peepholes, 3),
        )
    batch_first = call.choice("layout", 0, 1)
    time_axes, state_axes = ((1, 0, 2), (0, 1, 2)) if batch_first else ((0, 1, 2), (1, 0, 2))

    states = [state and transpose(state, state_axes) for state in (hidden, cell)]
    layer = partial(recurrence, op, call.optional("hidden_size", int))
    y = compose(layer, transpose(x, time_axes), w, r, bias, *states, lengths, peepholes)

    def times(start: int, stop: int) -> Node:
        return apply(Slice(), y, integers([start]), integers([stop]), ABSENT, ABSENT)

    finals = [transpose(squeeze(part, 0), state_axes) for part in (times(-2, -1), times(-1, 2**62))]
    return [transpose(times(0, -2), (1, 0, 2, 3) if batch_first else (0, 2, 1, 3)), *finals[: 1 + (kind == "lstm")]]
