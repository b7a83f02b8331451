"""Readers of the Fourier transforms, and of their windows and filter banks."""

from __future__ import annotations

from micrort.errors import ModelError
from micrort.frontend.reader import Call, Tensor, need_floats, need_integers, reads
from micrort.frontend.tensors import element_type
from micrort.ir.dtypes import BOOL, INT64, DType
from micrort.ir.graph import ABSENT, Value, constant
from micrort.ir.op import apply
from micrort.ops.signal.filters import CosineWindow, MelWeights
from micrort.ops.signal.fourier import AnyFourier, ShortTimeFourier

ONNX_FLOAT = 1  # the number of that type in a file


@reads("DFT", since=17)
def read_dft(call: Call, x: Value, length: Value = ABSENT, axis: Value = ABSENT) -> Value:
    need_floats(x)
    need_integers(length, axis)
    if call.opset < 20:
        call.refuse(axis)
        axis = constant(call.get("axis", 1), INT64)
    op = AnyFourier(call.get("inverse", False), call.get("onesided", False))
    return apply(op, x, length, axis or constant(-2, INT64))


@reads("STFT", since=17)
def read_stft(call: Call, x: Value, step: Value, window: Value = ABSENT, length: Value = ABSENT) -> Value:
    """As in ONNX Runtime, a real signal may lack its last axis.

    Before atan(imaginary / real), a part that is zero becomes 2⁻¹²⁶, unless the length is a power of two.
    """
    need_floats(x)
    call.need_same_type(x, window)
    need_integers(step, length)
    return apply(ShortTimeFourier(call.get("onesided", True)), x, step, window, length)


@reads("HannWindow", since=17)
def read_hann_window(call: Call, size: Value) -> Tensor:
    return _cosine_window(call, size, 0.5, -0.5)


@reads("HammingWindow", since=17)
def read_hamming_window(call: Call, size: Value) -> Tensor:
    if call.opset < 29:
        return _cosine_window(call, size, 25 / 46, -21 / 46)
    return _cosine_window(call, size, call.get("alpha", 0.54), -call.get("beta", 0.46))


@reads("BlackmanWindow", since=17)
def read_blackman_window(call: Call, size: Value) -> Tensor:
    return _cosine_window(call, size, 0.42, -0.5, 0.08)


def _cosine_window(call: Call, size: Value, *coefficients: float) -> Tensor:
    need_integers(size)
    return Tensor.of(apply(CosineWindow(coefficients, call.get("periodic", True), _output_type(call)), size))


@reads("MelWeightMatrix", since=17)
def read_mel_weight_matrix(call: Call, bands: Value, length: Value, rate: Value, low: Value, high: Value) -> Tensor:
    """Its inputs must be known while planning."""
    need_integers(bands, length, rate)
    need_floats(low, high)
    return Tensor.of(apply(MelWeights(_output_type(call)), bands, length, rate, low, high))


def _output_type(call: Call) -> DType:
    dtype = element_type(call.get("output_datatype", ONNX_FLOAT))
    if dtype == BOOL:
        raise ModelError("output_datatype must be a type of numbers, not bool")
    return dtype
