"""Readers of the operators that reshape a tensor, or take a view of it."""

from __future__ import annotations

from collections.abc import Sequence

from micrort.errors import ModelError
from micrort.frontend.reader import Call, need_integers, reads
from micrort.ir.dim import axes_of
from micrort.ir.graph import ABSENT, Value
from micrort.ir.op import apply, apply_all
from micrort.ops.tensor.reshaping import Flatten, Reshape, Squeeze, Unsqueeze
from micrort.ops.tensor.views import Expand, ReverseAxes, Slice, Split, transpose


@reads("Reshape", since=5)
def read_reshape(call: Call, x: Value, target: Value) -> Value:
    need_integers(target)
    return apply(Reshape(call.get("allowzero", False)), x, target)


@reads("Flatten")
def read_flatten(call: Call, x: Value) -> Value:
    return apply(Flatten(call.get("axis", 1)), x)


@reads("Squeeze")
def read_squeeze(call: Call, x: Value, axes: Value = ABSENT) -> Value:
    """As in ONNX Runtime, an empty list of axes means all those of one element."""
    return apply(Squeeze(), x, call.ints_or("axes", axes))


@reads("Unsqueeze")
def read_unsqueeze(call: Call, x: Value, axes: Value = ABSENT) -> Value:
    if not (axes := call.ints_or("axes", axes)):
        raise ModelError("it has no axes")
    return apply(Unsqueeze(), x, axes)


@reads("Transpose")
def read_transpose(call: Call, x: Value) -> Value:
    if axes := call.ints("perm"):
        return transpose(x, axes_of(axes, len(axes)))
    return apply(ReverseAxes(), x)


@reads("Slice")
def read_slice(
    call: Call, x: Value, starts: Value = ABSENT, stops: Value = ABSENT, axes: Value = ABSENT, steps: Value = ABSENT
) -> Value:
    """Going backwards, the greatest integer as an end gives nothing, where ONNX Runtime gives everything."""
    starts, stops, axes = call.ints_or("starts", starts), call.ints_or("ends", stops), call.ints_or("axes", axes)
    if not (starts and stops):
        raise ModelError("it needs both starts and ends")
    need_integers(steps)
    return apply(Slice(), x, starts, stops, axes, steps)


@reads("Expand")
def read_expand(call: Call, x: Value, target: Value) -> Value:
    need_integers(target)
    return apply(Expand(), x, target)


@reads("Identity")
def read_identity(call: Call, x: Value) -> Value:
    return x


@reads("Split", since=2)
def read_split(call: Call, x: Value, sizes: Value = ABSENT) -> Sequence[Value]:
    if (count := call.get("num_outputs", call.output_count)) != call.output_count:
        raise ModelError(f"num_outputs is {count}, but it has {call.output_count} outputs")
    return apply_all(Split(call.get("axis", 0), count, uneven=call.opset >= 18), x, call.ints_or("split", sizes))
