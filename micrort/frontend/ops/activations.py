"""Readers of activations."""

from __future__ import annotations

import math

from micrort.errors import ModelError, UnsupportedError
from micrort.frontend.reader import Call, need_bools, need_floats, need_numbers, reads
from micrort.ir.dtypes import BOOL, is_floating
from micrort.ir.graph import ABSENT, Value, constant
from micrort.ir.op import apply
from micrort.ops.math.elementwise import Unary, binary, unary
from micrort.ops.nn.activations import Clip, Dropout, PRelu, Selu, ThresholdedRelu
from micrort.ops.tensor.views import FillLike

# By ONNX's name: the function, and its default parameters. Recurrent cells and fused operators use these too.
NAMED = {
    "Relu": ("clip", ()),
    "Sigmoid": ("sigmoid", ()),
    "Tanh": ("tanh", ()),
    "Softplus": ("softplus", ()),
    "Softsign": ("softsign", ()),
    "Mish": ("mish", ()),
    "HardSwish": ("hard_swish", ()),
    "LeakyRelu": ("leaky_relu", (0.01,)),
    "Elu": ("elu", (1.0,)),
    "Swish": ("swish", (1.0,)),
    "HardSigmoid": ("hard_sigmoid", (0.2, 0.5)),
    "Affine": ("affine", (1.0, 0.0)),
    "Clip": ("clip", (-math.inf, math.inf)),
}
# The parameters that a model cannot set.
FIXED = {"Relu": (0.0, math.inf), "HardSwish": (1 / 6, 0.5)}


def parameter_count(name: str) -> int:
    """Count the parameters that a model may give an activation, or refuse one that is unknown."""
    if name not in NAMED:
        raise UnsupportedError(f"activation {name}")
    return len(NAMED[name][1])


def activation_named(name: str, *given: float) -> Unary:
    """Return an activation by its ONNX name, with defaults for the parameters that are not given."""
    count = parameter_count(name)
    if not all(isinstance(value, int | float) for value in given):
        raise ModelError(f"the parameters of activation {name} should be floats, not {given!r:.40}")
    function, defaults = NAMED[name]
    parameters = FIXED.get(name) or (*given[:count], *defaults[len(given) :])
    return Unary(function, parameters[0], 1.0) if name == "Elu" else Unary(function, *parameters)


def activation_of(call: Call, name: str) -> Unary:
    """Read an activation whose parameters are the attributes `alpha` and `beta`."""
    defaults = zip(("alpha", "beta"), NAMED[name][1])
    return activation_named(name, *(call.get(attribute, default) for attribute, default in defaults))


def fused_activation(call: Call, parameters: tuple[float, ...]) -> Unary | None:
    """Read the activation of a com.microsoft operator, if it has one."""
    name = call.get("activation", "")
    return activation_named(name, *parameters) if name else None


@reads(*(name for name in NAMED if name not in ("Affine", "Clip")))  # One is no operator, and the other has inputs.
def read_activation(call: Call, x: Value) -> Value:
    need_numbers(x)
    if call.operator == "Relu" and not is_floating(x.dtype):
        return binary("max", x, 0)
    need_floats(x)
    return apply(activation_of(call, call.operator), x)


@reads("Clip")
def read_clip(call: Call, x: Value, low: Value = ABSENT, high: Value = ABSENT) -> Value:
    """A bound that is left out is infinite, where ONNX Runtime takes the greatest finite number."""
    need_numbers(x)
    if call.opset < 11:
        need_floats(x)
        call.refuse(low, high)
        low, high = constant(call.get("min", -math.inf), x.dtype), constant(call.get("max", math.inf), x.dtype)
    else:
        call.need_same_type(x, low, high)
    return apply(Clip(), x, low, high)


@reads("PRelu", since=7)
def read_prelu(call: Call, x: Value, slope: Value) -> Value:
    need_numbers(x)
    call.need_same_type(x, slope)
    return apply(PRelu(), x, slope)


@reads("Gelu")
def read_gelu(call: Call, x: Value) -> Value:
    need_floats(x)
    return unary("gelu" if call.choice("approximate", "none", "tanh") == "none" else "gelu_tanh", x)


@reads("Selu", since=6)
def read_selu(call: Call, x: Value) -> Value:
    need_floats(x)
    return apply(Selu(call.get("alpha", 1.6732632423543772), call.get("gamma", 1.0507009873554805)), x)


@reads("Celu")
def read_celu(call: Call, x: Value) -> Value:
    need_floats(x)
    if not (alpha := call.get("alpha", 1.0)):
        raise ModelError("alpha is zero")
    return unary("elu", x, alpha, 1 / alpha)


@reads("ThresholdedRelu")
def read_thresholded_relu(call: Call, x: Value) -> Value:
    need_floats(x)
    return apply(ThresholdedRelu(call.get("alpha", 1.0)), x)


@reads("Dropout", since=7)
def read_dropout(call: Call, x: Value, ratio: Value = ABSENT, training: Value = ABSENT) -> list[Value]:
    """Training mode is not supported."""
    call.ignore("ratio", "seed")
    need_bools(training)
    y = apply(Dropout(), x, training)
    mask = apply(FillLike(1, BOOL if call.opset >= 10 else x.dtype), y)
    return [y, mask]
