"""Recognises activations that an exporter has spelled out. All are x times a gate, which is a function of x."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

from micrort.compiler.analysis.discontinuities import Discontinuities, is_power_of_two
from micrort.compiler.passes.arithmetic import Number, flattened, function, near, unshared, variable, with_number
from micrort.ir.graph import Value
from micrort.ir.op import apply
from micrort.ir.pattern import Match, Pattern, match
from micrort.ir.rewrite import Rewriter
from micrort.ops.math.elementwise import Binary, Unary, function_of, mul

MAX_GATE_HEIGHT = 2**20  # a clip to more stands for no bound

x, gain, slope, shift = variable("x"), Number("gain"), Number("slope"), Number("shift")

SIGMOID_GATE = function("sigmoid", slope * x, name="gate")
HARD_SIGMOID_GATE = function("hard_sigmoid", x, name="gate")
CLIP_GATE = function("clip", x + shift, name="gate")
MISH_GATE = function("tanh", function("softplus", x))
ERF_GATE = 1 + function("erf", math.sqrt(0.5) * x)
TANH_GATE = 1 + function("tanh", math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))

Recognised = tuple[Unary, float] | None  # an activation, and what x times its gate is a multiple of it by


def _swish(found: Match) -> Recognised:
    return Unary("swish", found.numbers["slope"]), 1


def _hard_swish(found: Match) -> Recognised:
    gate = found["gate"].op
    assert isinstance(gate, Unary)
    if gate.function == "hard_sigmoid":
        return Unary("hard_swish", gate.alpha, gate.beta), 1
    if not gate.alpha == 0 < gate.beta < MAX_GATE_HEIGHT:
        return None
    return Unary("hard_swish", 1 / gate.beta, found.numbers["shift"] / gate.beta), gate.beta


def _hard_sigmoid(found: Match) -> Recognised:
    if (swish := _hard_swish(found)) and near(swish[1] * found.numbers["gain"], 1):
        return replace(swish[0], function="hard_sigmoid"), swish[1]
    return None


# Each with the outermost functions of its gates, so that few products have to be matched at all.
ACTIVATIONS: list[tuple[set[str], Pattern, Callable[[Match], Recognised]]] = [
    ({"sigmoid"}, gain * x * unshared(SIGMOID_GATE), _swish),
    ({"hard_sigmoid", "clip"}, gain * x * unshared(HARD_SIGMOID_GATE | CLIP_GATE), _hard_swish),
    ({"hard_sigmoid", "clip"}, gain * unshared(HARD_SIGMOID_GATE | CLIP_GATE), _hard_sigmoid),
    ({"tanh"}, gain * x * unshared(MISH_GATE), lambda _: (Unary("mish"), 1)),
    ({"add"}, gain * x * unshared(ERF_GATE), lambda _: (Unary("gelu"), 2)),
    ({"add"}, gain * x * unshared(TANH_GATE), lambda _: (Unary("gelu_tanh"), 2)),
]


def recognise_activations(rewriter: Rewriter) -> None:
    """Find SiLU, hard-swish, hard-sigmoid, Mish and both GELUs. From the end, so that a whole product is seen first."""
    discontinuities = Discontinuities(rewriter)
    for y in rewriter.values(Binary, backwards=True):
        if function_of(y) not in ("mul", "div"):
            continue
        factors = set(map(function_of, flattened(y, rewriter).values))
        for gates, pattern, recognise in ACTIVATIONS:
            found = None if factors.isdisjoint(gates) else match(pattern, y, rewriter)
            if found and (recognised := recognise(found)):
                if not (_takes_a_reciprocal(found) and discontinuities.follow(y)):
                    _replace(rewriter, y, found, *recognised)
                break


def _replace(rewriter: Rewriter, y: Value, found: Match, activation: Unary, multiple: float) -> None:
    result, factor = apply(activation, found["x"]), multiple * found.numbers["gain"]
    rewriter.replace(y, result if near(factor, 1) else mul(result, factor), absorbing=found.parts)


def _takes_a_reciprocal(found: Match) -> bool:
    """Tell whether the activation would round the reciprocal of a divisor, or of its gate's upper bound."""
    divisors = [divided[1] for part in found.parts if (divided := with_number(part, "div"))]
    divisors += [op.beta for part in found.parts if isinstance(op := part.op, Unary) and op.function == "clip"]
    return not all(map(is_power_of_two, divisors))
