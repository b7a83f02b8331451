"""Activations."""

from __future__ import annotations

import math

from micrort.dtypes import is_floating
from micrort.errors import ModelError, UnsupportedError
from micrort.graph import ABSENT, Node, constant
from micrort.ops.base import apply
from micrort.ops.elementwise import Elementwise, binary, mul, unary, where
from micrort.ops.reading import Call, need_floats, need_numbers, need_same_type, reads
from micrort.ops.reshaping import reshape
from micrort.shapes import broadcast_to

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
FIXED = {"Relu": (0.0, math.inf), "HardSwish": (1 / 6, 0.5)}


def parameter_count(name: str) -> int:
    if name not in NAMED:
        raise UnsupportedError(f"activation {name}")
    return len(NAMED[name][1])


def activation_named(name: str, *given: float) -> Elementwise:
    count = parameter_count(name)
    if not all(isinstance(value, int | float) for value in given):
        raise ModelError(f"the parameters of activation {name} should be floats, not {given!r:.40}")
    function, defaults = NAMED[name]
    parameters = FIXED.get(name) or (*given[:count], *defaults[len(given) :])
    return Elementwise(function, *parameters, *([1.0] if name == "Elu" else []))


def fused_activation(call: Call, x: Node, parameters: tuple[float, ...]) -> Node:
    """That of a com.microsoft operator."""
    name = call.get("activation", "")
    return apply(activation_named(name, *parameters), x) if name else x


@reads(*(name for name in NAMED if name not in ("Affine", "Clip")))  # One is no operator, and the other has inputs.
def read_activation(call: Call, x: Node) -> Node:
    need_numbers(x)
    if call.operator == "Relu" and not is_floating(x.dtype):
        return binary("max", x, 0)
    need_floats(x)
    parameters = [call.get(name, default) for name, default in zip(("alpha", "beta"), NAMED[call.operator][1])]
    return apply(activation_named(call.operator, *parameters), x)


@reads("Clip")
def read_clip(call: Call, x: Node, low: Node = ABSENT, high: Node = ABSENT) -> Node:
    """A bound that is left out is infinite, where ONNX Runtime takes the greatest finite number."""
    need_numbers(x)
    if call.opset < 11:
        need_floats(x)
        call.refuse(low, high)
        low, high = constant(call.get("min", -math.inf)), constant(call.get("max", math.inf))
    else:
        need_same_type(x, low, high)
    if x.dtype.itemsize <= 4 and is_floating(x.dtype) and low.data is not None and high.data is not None:
        return unary("clip", x, float(low.item()) if low else -math.inf, float(high.item()) if high else math.inf)
    x = binary("max", x, reshape(low, ())) if low else x
    return binary("min", x, reshape(high, ())) if high else x


@reads("PRelu", since=7)
def read_prelu(call: Call, x: Node, slope: Node) -> Node:
    need_numbers(x)
    need_same_type(x, slope)
    if x.known_shape is not None and slope.known_shape is not None:
        broadcast_to(slope.shape, x.shape, "the slope")
    return binary("prelu", x, slope)


@reads("Gelu")
def read_gelu(call: Call, x: Node) -> Node:
    need_floats(x)
    return unary("gelu" if call.choice("approximate", "none", "tanh") == "none" else "gelu_tanh", x)


@reads("Selu", since=6)
def read_selu(call: Call, x: Node) -> Node:
    need_floats(x)
    return mul(unary("elu", x, call.get("alpha", 1.6732632423543772), 1.0), call.get("gamma", 1.0507009873554805))


@reads("Celu")
def read_celu(call: Call, x: Node) -> Node:
    need_floats(x)
    if not (alpha := call.get("alpha", 1.0)):
        raise ModelError("alpha is zero")
    return unary("elu", x, alpha, 1 / alpha)


@reads("ThresholdedRelu")
def read_thresholded_relu(call: Call, x: Node) -> Node:
    need_floats(x)
    return where(binary("less", call.get("alpha", 1.0), x), x, 0)
