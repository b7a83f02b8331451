"""RNN, GRU and LSTM. The inputs of all time steps are projected by one matrix product; only the rest is a loop."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from micrort.engine import PANEL
from micrort.ir.dim import Shape, ShapeError, agree, free
from micrort.ir.dtypes import INT32, Array, DType, widened
from micrort.ir.frozen import frozen
from micrort.ir.graph import ABSENT, Value, constant, integers
from micrort.ir.limits import count_work
from micrort.ir.op import Composite, Op, apply
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.steps import RecurrentStep
from micrort.ops.math.elementwise import Unary, add, cast, mul, unary
from micrort.ops.nn.matmul import matmul
from micrort.ops.nn.packing import Panels
from micrort.ops.tensor.movement import concat
from micrort.ops.tensor.reshaping import Reshape, reshape, squeeze
from micrort.ops.tensor.views import Slice, slice_axis, transpose

GATES = {"rnn": 1, "gru": 3, "gru_reset_last": 3, "lstm": 4}
INPUT_GATE, FORGET_GATE = 0, 2  # among an LSTM's, whose order is input, output, forget and candidate
PEEPHOLES = 3  # of an LSTM: one for each gate but the candidate
PYTHON_STEP_WORK = 2**15  # the multiply-adds that take about as long as a turn of the reference's loop


@frozen
class Recurrence(Op):
    """The loop over gate inputs [time, batch, directions, gates · H], with panels [directions, gates, H / 16, H, 16].

    The result is [time + 2, batch, directions, H]: the hidden state at each time, the last one, and the last cell.
    `extra` is an LSTM's peepholes, or the bias inside a GRU's reset.
    """

    cell: str
    backward: tuple[bool, ...]
    activations: tuple[tuple[Unary, ...], ...]
    clip: float

    step_type: ClassVar[type[RecurrentStep]] = RecurrentStep

    def hidden_size(self, weights_shape: Shape) -> int:
        return weights_shape[3]

    def infer(self, x: Value, panels: Value, hidden: Value, cell: Value, lengths: Value, extra: Value) -> Shape:
        time, batch, directions, _ = x.shape_of_rank(4)
        state = (batch, directions, self.hidden_size(panels.shape))
        for value in filter(None, (hidden, cell)):
            for size, wanted in zip(value.shape_of_rank(3), state):
                agree(size, wanted, "the sizes of an initial state and of the layer")
        if lengths:
            agree(lengths.shape_of_rank(1)[0], batch, "the numbers of lengths and of sequences")
        return time + 2, *state

    def compute(self, x: Array, panels: Array, *optional: Array | None) -> Array:
        hidden, cell, lengths, extra = optional
        time, batch, directions, _ = x.shape
        size, weights = self.hidden_size(panels.shape), self.unpacked(panels)
        count_work(time * batch * (weights.size + PYTHON_STEP_WORK))
        y = np.zeros((time + 2, batch, directions, size))
        states = y[time:]
        states[0] = 0 if hidden is None else hidden
        states[1] = 0 if cell is None else cell
        for n, d in np.ndindex(batch if time else 0, directions):
            length = time if lengths is None else lengths[n]
            if not 0 <= length <= time:
                raise ShapeError(f"a sequence length of {length} is out of range for {time} steps")
            for t in range(length)[:: -1 if self.backward[d] else 1]:
                inputs = widened(x[t, n, d]).reshape(-1, size)
                h, c = states[:, n, d]
                states[:, n, d] = self._advance(d, inputs, weights[d], h, c, None if extra is None else extra[d])
                y[t, n, d] = states[0, n, d]
        return y

    def unpacked(self, panels: Array) -> Array:
        """Return the weights as [directions, gates, H, H], with a column for each unit."""
        directions, gates, count, size, _ = panels.shape
        return widened(panels).swapaxes(2, 3).reshape(directions, gates, size, count * PANEL)[..., :size]

    def multiplied(self, hidden: Array) -> Array:
        """Return a hidden state as an LSTM's weights see it."""
        return hidden

    def _advance(self, direction: int, x: Array, r: Array, h: Array, c: Array, extra: Array | None) -> Any:
        """Return the hidden state and the cell after one time step, from its gate inputs `x`."""
        bound = self.clip or math.inf

        def activate(which: int, value: Array) -> Any:
            return self.activations[direction][which].compute(np.clip(value, -bound, bound))

        if self.cell == "rnn":
            return activate(0, x[0] + h @ r[0]), c
        if self.cell == "lstm":
            input_gate, output_gate, forget_gate, candidate = x + self.multiplied(h) @ r
            peepholes = np.zeros((PEEPHOLES, 1)) if extra is None else extra.reshape(PEEPHOLES, -1)
            kept = activate(0, forget_gate + peepholes[2] * c) * c
            c = kept + activate(0, input_gate + peepholes[0] * c) * activate(1, candidate)
            return activate(0, output_gate + peepholes[1] * c) * self.activations[direction][2].compute(c), c
        update, reset = activate(0, x[:2] + h @ r[:2])
        carried = (reset * h) @ r[2] if self.cell == "gru" else reset * (h @ r[2] + (0 if extra is None else extra))
        return (1 - update) * activate(1, x[2] + carried) + update * h, c

    def lower(self, b: Builder, y: Value, x: Value, panels: Value, *optional: Value) -> None:
        hidden, cell, lengths, extra = optional
        time, _, directions, _ = x.shape
        axes = (2, 0, 1, 3)  # The step takes the directions first.
        result = b.output(y)
        for index, state in enumerate((hidden, cell)):
            b.copy(result.at(0, time + index), b.view(state or constant(0, y.dtype)))
        step = self.step_type(
            y=result.slice(0, 0, time).transpose(axes),
            x=b.dense_along(b.view(x), 3).transpose(axes),
            weights=b.dense_along(b.reshaped(b.view(panels), (directions, panels.size // directions)), 1),
            bias=b.optional(extra, 1),
            state=result.slice(0, time, 2).transpose(axes),
            lengths=b.view(lengths) if lengths else None,
            cell=self.cell,
            backward=self.backward,
            activations=[[function.activation for function in own] for own in self.activations],
            clip=self.clip,
            macs=x.size * y.shape[3],
            method=self.cell,
        )
        b.emit(step)


@frozen
class RecurrentLayer(Composite):
    """A whole layer. It gives the hidden state at each time, the last one, and the last cell.

    It takes [time, batch, inputs] and gives [time, directions, batch, H], with states [directions, batch, H]. With
    `batch_first`, the batch is moved to the front of them all.
    """

    loop: Recurrence
    hidden_size: int | None  # if it is declared
    batch_first: bool = False
    couples_gates: bool = False  # whether an LSTM's forget gate is 1 minus its input gate

    def dtypes(self, *inputs: Value) -> Sequence[DType]:
        return [inputs[0].dtype] * 3

    def infer_all(self, *inputs: Value, **_: Any) -> Sequence[Shape]:
        return [tuple(free() for _ in range(rank)) for rank in (4, 3, 3)]

    def decompose(
        self, x: Value, w: Value, r: Value, bias: Value, hidden: Value, cell: Value, lengths: Value, extra: Value
    ) -> Sequence[Value]:
        self._check_weights(w, r, bias, extra)
        if self.couples_gates:
            w, r, bias, extra = (own and _coupled(own, int(r.shape[2])) for own in (w, r, bias, extra))
        directions, gates, size = len(self.loop.backward), GATES[self.loop.cell], int(r.shape[2])
        columns = transpose(reshape(w, (directions * gates * size, w.shape[2])), (1, 0))
        panels = apply(Panels(), transpose(reshape(r, (directions, gates, size, size)), (0, 1, 3, 2)))
        return self._run(self.loop, matmul(self._by_time(x), columns), panels, bias, hidden, cell, lengths, extra)

    def _by_time(self, x: Value) -> Value:
        return transpose(x, (1, 0, 2) if self.batch_first else (0, 1, 2))

    def _check_weights(self, w: Value, r: Value, bias: Value, extra: Value) -> None:
        directions, gates = len(self.loop.backward), GATES[self.loop.cell]
        size = int(r.shape_of_rank(3)[2])
        rows = gates * size
        is_size_wrong = not size or self.hidden_size not in (None, size)
        expected = [
            (w, (rows, w.shape_of_rank(3)[2])),
            (r, (rows, size)),
            (bias, (2 * rows,)),
            (extra, (PEEPHOLES * size,)),
        ]
        for value, shape in expected:
            if value and (value.shape != (directions, *shape) or is_size_wrong):
                units = f"{directions} × {self.hidden_size or size} hidden units"
                raise ShapeError(f"weights of shape {value.shape} don't fit {units}")

    def _run(self, loop: Recurrence, projected: Value, panels: Value, bias: Value, *optional: Value) -> Sequence[Value]:
        """Return the layer's outputs, given the products of its inputs at all times."""
        hidden, cell, lengths, extra = optional
        size = loop.hidden_size(panels.shape)
        rows = GATES[loop.cell] * size
        if bias:
            own, carried = slice_axis(bias, 1, 0, rows), slice_axis(bias, 1, rows, rows)
            if loop.cell == "gru_reset_last":  # The candidate's recurrent bias goes inside the reset.
                extra = slice_axis(carried, 1, 2 * size, size)
                carried = mul(carried, constant(np.arange(rows) < 2 * size, bias.dtype))
            projected = add(projected, reshape(add(own, carried), [-1]))
        projected = apply(Reshape(allow_zero=False), projected, integers([0, 0, len(loop.backward), rows]))
        state_axes, y_axes = ((0, 1, 2), (1, 0, 2, 3)) if self.batch_first else ((1, 0, 2), (0, 2, 1, 3))
        hidden, cell = (state and transpose(state, state_axes) for state in (hidden, cell))
        states = apply(loop, projected, panels, hidden, cell, lengths and cast(lengths, INT32), extra)
        sequence = transpose(_times(states, 0, -2), y_axes)
        last_hidden = transpose(squeeze(_times(states, -2, -1), 0), state_axes)
        last_cell = transpose(squeeze(_times(states, -1, sys.maxsize), 0), state_axes)
        return sequence, last_hidden, last_cell


def _times(states: Value, start: int, stop: int) -> Value:
    """Slice the first axis by bounds that may count from its end, since its size may be free."""
    return apply(Slice(), states, integers([start]), integers([stop]), ABSENT, ABSENT)


def _coupled(weights: Value, size: int) -> Value:
    """Make each forget gate in an LSTM's weights the negative of its input gate, since 1 − σ(z) is σ(−z).

    A gate is `size` long along the second axis. A bias holds the gates twice: those of `w`, and then those of `r`.
    """
    parts = [slice_axis(weights, 1, start, size) for start in range(0, weights.shape[1], size)]
    for first in range(0, len(parts), GATES["lstm"]):
        parts[first + FORGET_GATE] = unary("neg", parts[first + INPUT_GATE])
    return concat(parts, 1)
