"""Readers of the operators that mark places, or put elements in places that they work out."""

from __future__ import annotations

from micrort.errors import ModelError
from micrort.frontend.reader import Call, Tensor, need_floats, need_integers, need_numbers, reads
from micrort.frontend.tensors import element_type
from micrort.ir.graph import ABSENT, Value
from micrort.ir.op import apply
from micrort.ir.window import WindowOptions
from micrort.ops.tensor.indicators import EyeLike, Hardmax, OneHot
from micrort.ops.tensor.placement import CenterCropPad, Col2Im, ReverseSequence, TensorScatter


@reads("OneHot")
def read_one_hot(call: Call, indices: Value, depth: Value, values: Value) -> Tensor:
    """Before opset 11 a negative index marks nothing, where ONNX Runtime counts it from the end."""
    need_numbers(indices, depth)
    op = OneHot(call.get("axis", -1), wraps=call.opset >= 11)
    return Tensor(apply(op, indices, depth, values), call.declared(2))


@reads("EyeLike")
def read_eye_like(call: Call, x: Value) -> Tensor:
    wanted = call.optional("dtype", int)
    dtype = call.declared(0) if wanted is None else element_type(wanted)
    return Tensor.of(apply(EyeLike(call.get("k", 0), dtype), x))


@reads("Hardmax")
def read_hardmax(call: Call, x: Value) -> Value:
    need_floats(x)
    is_old = call.opset < 13
    return apply(Hardmax(call.get("axis", 1 if is_old else -1), joins_later_axes=is_old), x)


@reads("ReverseSequence")
def read_reverse_sequence(call: Call, x: Value, lengths: Value) -> Value:
    """A length or a write index out of range is an error."""
    need_integers(lengths)
    batch_axis, time_axis = call.get("batch_axis", 1), call.get("time_axis", 0)
    if {batch_axis, time_axis} != {0, 1}:
        raise ModelError(f"batch_axis and time_axis must be 0 and 1 in some order, not {batch_axis} and {time_axis}")
    return apply(ReverseSequence(batch_axis), x, lengths)


@reads("TensorScatter")
def read_tensor_scatter(call: Call, cache: Value, update: Value, starts: Value = ABSENT) -> Value:
    """A length or a write index out of range is an error."""
    call.need_same_type(cache, update)
    need_integers(starts)
    op = TensorScatter(call.get("axis", -2), call.choice("mode", "linear", "circular") == "circular")
    return apply(op, cache, update, starts)


@reads("CenterCropPad")
def read_center_crop_pad(call: Call, x: Value, sizes: Value) -> Value:
    need_integers(sizes)
    return apply(CenterCropPad(call.ints("axes")), x, sizes)


@reads("Col2Im")
def read_col2im(call: Call, x: Value, image: Value, block: Value) -> Value:
    need_integers(image, block)
    window = WindowOptions((), call.ints("strides"), call.ints("dilations"), call.ints("pads"))
    return apply(Col2Im(window), x, image, block)
