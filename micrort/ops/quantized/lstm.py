"""The LSTM that ONNX Runtime's dynamic quantization writes, whose weights are 8-bit."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from micrort.engine import PANEL, QUAD
from micrort.ir.dim import Shape, ShapeError, round_up
from micrort.ir.dtypes import FLOAT32, INT8, INT32, Array
from micrort.ir.frozen import frozen
from micrort.ir.graph import ABSENT, Value, constant
from micrort.ir.op import apply, apply_all
from micrort.ops.lowering.steps import DynamicRecurrentStep
from micrort.ops.nn.recurrent import GATES, Recurrence, RecurrentLayer
from micrort.ops.quantized.bytewise import MAX_UINT8
from micrort.ops.quantized.conversion import DequantizeLinear
from micrort.ops.quantized.dynamic import ScaledIntegerMatMul
from micrort.ops.quantized.dynamic_range import SCALES_ROW, DynamicQuantize, pack_dynamic
from micrort.ops.quantized.layers import signed_weights
from micrort.ops.tensor.reshaping import reshape, unsqueeze
from micrort.ops.tensor.views import expand, transpose

UNIT_ROWS = 3  # before each direction's weights: their scales, sums and zero points


@frozen
class DynamicRecurrence(Recurrence):
    """An LSTM's loop that rounds each hidden state to 8 bits. `engine/core/steps.pxi` gives its weights' layout."""

    size: int

    step_type = DynamicRecurrentStep

    def hidden_size(self, weights_shape: Shape) -> int:
        return self.size

    def unpacked(self, panels: Array) -> Array:
        directions, _, units = panels.shape
        scales, _, zeros = panels[:, :UNIT_ROWS, None].view(FLOAT32).astype(np.float64).swapaxes(0, 1)
        quads = panels[:, UNIT_ROWS:].view(INT8).reshape(directions, units // PANEL, -1, PANEL, QUAD)
        columns = (quads.transpose(0, 2, 4, 1, 3).reshape(directions, -1, units) - zeros) * scales
        by_gate: Array = columns[:, : self.size].reshape(directions, self.size, GATES["lstm"], -1).swapaxes(1, 2)
        return by_gate[..., : self.size]

    def multiplied(self, hidden: Array) -> Array:
        low, high = hidden.min(initial=0), hidden.max(initial=0)
        scale = (high - low) / MAX_UINT8 or 1
        zero = np.rint(-low / scale)
        return np.asarray(np.clip(np.rint(hidden / scale), -zero, MAX_UINT8 - zero) * scale)


@frozen
class DynamicLstm(RecurrentLayer):
    """A layer with weights [directions, depth, gates · H], whose scales and zero points are its last four inputs.

    Each direction has one scale and zero point, or one for each of its gates' units.
    """

    def decompose(self, x: Value, w: Value, r: Value, *others: Value) -> Sequence[Value]:
        bias, hidden, cell, lengths, peepholes, w_scale, w_zero, r_scale, r_zero = others
        w_scale, w_zero = _by_unit(w, w_scale, w_zero)
        r_scale, r_zero = _by_unit(r, r_scale, r_zero)
        if self.couples_gates or any(own.data is None for own in (r, r_scale, r_zero)):
            x = apply(DequantizeLinear(), *apply_all(DynamicQuantize(), x))
            w, r = _dequantized(w, w_scale, w_zero), _dequantized(r, r_scale, r_zero)
            return super().decompose(x, w, r, bias, hidden, cell, lengths, peepholes)
        self._check_weights(transpose(w, (0, 2, 1)), transpose(r, (0, 2, 1)), bias, peepholes)
        values, scale, zero = apply_all(DynamicQuantize(), self._by_time(x))
        columns = reshape(transpose(w, (1, 0, 2)), (w.shape[1], w_scale.size))
        w_scale, w_zero = reshape(w_scale, (-1,)), reshape(w_zero, (-1,))
        projected = apply(ScaledIntegerMatMul(), values, columns, scale, w_scale, zero, w_zero, ABSENT)
        loop = DynamicRecurrence(**vars(self.loop), size=r.shape[1])
        packed = constant(list(map(_packed, r.array, r_scale.array, r_zero.array)))
        return self._run(loop, projected, packed, bias, hidden, cell, lengths, peepholes)


def _by_unit(w: Value, scale: Value, zero: Value) -> list[Value]:
    """Return the scales and zero points as [directions, gates · H]."""
    if scale.shape != zero.shape or scale.shape not in (w.shape_of_rank(3)[:1], w.shape[::2]):
        raise ShapeError(f"scales {scale.shape} and zero points {zero.shape} don't fit weights {w.shape}")
    return [expand(own if own.rank == 2 else unsqueeze(own, 1), w.shape[::2]) for own in (scale, zero)]


def _dequantized(w: Value, scale: Value, zero: Value) -> Value:
    """Return float weights as a plain layer has them."""
    return apply(DequantizeLinear(), transpose(w, (0, 2, 1)), unsqueeze(scale, 2), unsqueeze(zero, 2))


def _packed(r: Array, scales: Array, zeros: Array) -> Array:
    """Pack one direction's recurrent weights, as rows of words."""
    size = len(r)

    def in_panels(columns: Array) -> Array:
        padded = np.zeros((*columns.shape[:-1], GATES["lstm"], round_up(size, PANEL)), columns.dtype)
        padded[..., :size] = columns.reshape(*padded.shape[:-1], size)
        return padded.reshape(*columns.shape[:-1], -1)

    signed, moved = signed_weights(constant(r), constant(zeros), (1, r.shape[1]))
    _, quads, by_unit = pack_dynamic(in_panels(signed.array), in_panels(moved.array) if moved else None)
    by_unit[SCALES_ROW] = in_panels(scales)
    return np.concatenate([by_unit[SCALES_ROW:].view(INT32), quads.view(INT32).reshape(-1, by_unit.shape[1])])
