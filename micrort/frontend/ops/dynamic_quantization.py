"""Readers of the operators that ONNX Runtime's dynamic quantization writes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from micrort.errors import ModelError, UnsupportedError
from micrort.frontend.ops.recurrent import read_layer
from micrort.frontend.reader import MICROSOFT, Call, need_all, need_floats, need_integers, reads
from micrort.ir.dtypes import FLOAT32, is_8_bit
from micrort.ir.graph import ABSENT, Value, constant
from micrort.ir.op import apply, apply_all
from micrort.ops.math.elementwise import cast
from micrort.ops.quantized.dynamic import ScaledIntegerMatMul
from micrort.ops.quantized.dynamic_range import DynamicQuantize
from micrort.ops.quantized.lstm import DynamicLstm


@reads("MatMulIntegerToFloat", domain=MICROSOFT)
def read_matmul_integer_to_float(
    call: Call,
    x: Value,
    w: Value,
    x_scale: Value,
    w_scale: Value,
    x_zero: Value = ABSENT,
    w_zero: Value = ABSENT,
    bias: Value = ABSENT,
) -> Value:
    need_floats(x_scale, w_scale, bias)
    x_scale, w_scale, bias = (value and cast(value, FLOAT32) for value in (x_scale, w_scale, bias))
    return apply(ScaledIntegerMatMul(), x, w, x_scale, w_scale, _zero_point(x, x_zero), _zero_point(w, w_zero), bias)


@reads("DynamicQuantizeMatMul", domain=MICROSOFT)
def read_dynamic_matmul(
    call: Call, x: Value, w: Value, w_scale: Value, w_zero: Value = ABSENT, bias: Value = ABSENT
) -> Value:
    need_floats(x)
    quantized, x_scale, x_zero = apply_all(DynamicQuantize(), x)
    return read_matmul_integer_to_float(call, quantized, w, x_scale, w_scale, x_zero, w_zero, bias)


@reads("DynamicQuantizeLSTM", domain=MICROSOFT)
def read_dynamic_lstm(
    call: Call,
    x: Value,
    w: Value,
    r: Value,
    bias: Value = ABSENT,
    lengths: Value = ABSENT,
    hidden: Value = ABSENT,
    cell: Value = ABSENT,
    peepholes: Value = ABSENT,
    w_scale: Value = ABSENT,
    w_zero: Value = ABSENT,
    r_scale: Value = ABSENT,
    r_zero: Value = ABSENT,
) -> Sequence[Value]:
    """Each sequence's hidden state is rounded to 8 bits by its own range, where ONNX Runtime takes the batch's.

    With `input_forget`, or recurrent weights that are not constant, it runs in floats and doesn't round the state.
    """
    need_all(w_scale, w_zero, r_scale, r_zero)
    need_integers(lengths)
    call.need_same_type(x, w_scale, r_scale, bias, hidden, cell, peepholes)
    if x.dtype != FLOAT32:
        raise UnsupportedError(f"type {x.dtype}")
    layer = read_layer(replace(call, operator="LSTM"), DynamicLstm)
    parameters = w_scale, _zero_point(w, w_zero), r_scale, _zero_point(r, r_zero)
    return apply_all(layer, x, w, r, bias, hidden, cell, lengths, peepholes, *parameters)


def _zero_point(x: Value, zero: Value) -> Value:
    """Check a tensor of 8 bits and its zero point. One that is left out is 0."""
    if not is_8_bit(x.dtype):
        raise UnsupportedError(f"type {x.dtype}")
    if zero and zero.dtype != x.dtype:
        raise ModelError(f"its inputs differ in type: {x.dtype}, {zero.dtype}")
    return zero or constant(0, x.dtype)
