"""Readers of Softmax and the normalisations."""

from __future__ import annotations

from micrort.errors import ModelError, UnsupportedError
from micrort.frontend.reader import Call, Result, Tensor, need_floats, reads
from micrort.frontend.tensors import element_type
from micrort.ir.graph import ABSENT, Value
from micrort.ir.op import Op, apply, apply_all
from micrort.ops.math.elementwise import cast
from micrort.ops.nn.normalization import (
    AnyLayerNorm,
    BatchNorm,
    GroupNorm,
    InstanceNorm,
    LayerNorm,
    LocalResponseNorm,
    LpNorm,
    Moments,
)
from micrort.ops.nn.softmax import FlatSoftmax, Softmax

EPSILON = 1e-5  # the default in every normalisation that has one


@reads("Softmax", "LogSoftmax")
def read_softmax(call: Call, x: Value) -> Value:
    need_floats(x)
    return apply(softmax_of(call, call.opset, default_axis=1 if call.opset < 13 else -1), x)


def softmax_of(call: Call, opset: int, default_axis: int) -> Op:
    """Read a Softmax. Before opset 13, it takes all the axes from `axis` on as one."""
    kind = FlatSoftmax if opset < 13 else Softmax
    return kind(call.get("axis", default_axis), call.operator == "LogSoftmax")


@reads("BatchNormalization", since=7)
def read_batch_norm(call: Call, x: Value, scale: Value, bias: Value, mean: Value, variance: Value) -> Value:
    """Training mode is not supported."""
    need_floats(x, scale, bias, mean, variance)
    call.ignore("momentum")
    if call.get("training_mode", False) or call.output_count > 1:
        raise UnsupportedError("training mode")
    return apply(BatchNorm(call.get("epsilon", EPSILON), call.get("spatial", True)), x, scale, bias, mean, variance)


@reads("InstanceNormalization")
def read_instance_norm(call: Call, x: Value, scale: Value, bias: Value) -> Value:
    need_floats(x, scale, bias)
    return apply(InstanceNorm(call.get("epsilon", EPSILON)), x, scale, bias)


@reads("GroupNormalization")
def read_group_norm(call: Call, x: Value, scale: Value, bias: Value) -> Value:
    need_floats(x, scale, bias)
    call.ignore("stash_type")
    op = GroupNorm(call.require("num_groups", int), call.get("epsilon", EPSILON), scales_by_group=call.opset < 21)
    return apply(op, x, scale, bias)


@reads("LayerNormalization")
def read_layer_norm(call: Call, x: Value, scale: Value, bias: Value = ABSENT) -> list[Result]:
    need_floats(x, scale, bias)
    axis, epsilon = call.get("axis", -1), call.get("epsilon", EPSILON)
    stash = element_type(call.get("stash_type", 1))  # the type of the statistics, by default float32
    y = apply(AnyLayerNorm(axis, LayerNorm(epsilon)), x, scale, bias)
    statistics = apply_all(Moments(axis, epsilon), x) if call.output_count > 1 else ()
    return [y, *(Tensor.of(cast(value, stash)) for value in statistics)]


@reads("RMSNormalization")
def read_rms_norm(call: Call, x: Value, scale: Value) -> Tensor:
    need_floats(x, scale)
    call.ignore("stash_type")
    op = AnyLayerNorm(call.get("axis", -1), LayerNorm(call.get("epsilon", EPSILON), centered=False))
    return Tensor(cast(apply(op, x, scale, ABSENT), scale.dtype), call.declared(1))


@reads("LpNormalization")
def read_lp_normalization(call: Call, x: Value) -> Value:
    need_floats(x)
    return apply(LpNorm(call.get("axis", -1), call.choice("p", 2, 1)), x)


@reads("LRN")
def read_lrn(call: Call, x: Value) -> Value:
    need_floats(x)
    if (size := call.require("size", int)) < 1:
        raise ModelError(f"size is {size}")
    return apply(LocalResponseNorm(size, call.get("alpha", 1e-4), call.get("beta", 0.75), call.get("bias", 1.0)), x)
