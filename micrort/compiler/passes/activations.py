"""Recognises activations that an exporter has spelled out. All are x times a gate, which is a function of x."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

from micrort.compiler.analysis.discontinuities import Discontinuities, is_power_of_two
from micrort.compiler.passes.arithmetic import (
    ArithmeticPattern,
    FunctionPattern,
    Number,
    flattened,
    function,
    near,
    unshared,
    variable,
    with_number,
)
from micrort.host.tuples import NamedTuple
from micrort.ir.graph import Value
from micrort.ir.op import apply
from micrort.ir.pattern import Either, Match, Pattern, match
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


class Spelling(NamedTuple):
    """One way to spell an activation out."""

    pattern: Pattern
    gate_functions: set[str]  # the outermost of each gate, so that few products have to be matched at all
    recognise: Callable[[Match], Recognised]


def _spelling(
    factor: ArithmeticPattern, gates: Sequence[Pattern], recognise: Callable[[Match], Recognised]
) -> Spelling:
    """Describe the product of a factor and any one of these gates."""
    functions = set()
    for gate in gates:
        assert isinstance(gate, FunctionPattern)
        functions.add(gate.function)
    return Spelling(factor * unshared(reduce(Either, gates)), functions, recognise)


ACTIVATIONS = [
    _spelling(gain * x, [SIGMOID_GATE], _swish),
    _spelling(gain * x, [HARD_SIGMOID_GATE, CLIP_GATE], _hard_swish),
    _spelling(gain, [HARD_SIGMOID_GATE, CLIP_GATE], _hard_sigmoid),
    _spelling(gain * x, [MISH_GATE], lambda _: (Unary("mish"), 1)),
    _spelling(gain * x, [ERF_GATE], lambda _: (Unary("gelu"), 2)),
    _spelling(gain * x, [TANH_GATE], lambda _: (Unary("gelu_tanh"), 2)),
]


def recognise_activations(rewriter: Rewriter) -> None:
    """Find SiLU, hard-swish, hard-sigmoid, Mish and both GELUs. From the end, so that a whole product is seen first."""
    discontinuities = Discontinuities(rewriter)
    for y in rewriter.values(Binary, backwards=True):
        if function_of(y) not in ("mul", "div"):
            continue
        factors = set(map(function_of, flattened(y, rewriter).values))
        for pattern, gate_functions, recognise in ACTIVATIONS:
            found = None if factors.isdisjoint(gate_functions) else match(pattern, y, rewriter)
            if found and (recognised := recognise(found)):
                if not (_takes_a_reciprocal(rewriter, y, found) and discontinuities.follow(y)):
                    _replace(rewriter, y, found, *recognised)
                break


def _replace(rewriter: Rewriter, y: Value, found: Match, activation: Unary, multiple: float) -> None:
    result, factor = apply(activation, found["x"]), multiple * found.numbers["gain"]
    rewriter.replace(y, result if near(factor, 1) else mul(result, factor), absorbing=found.parts)


def _takes_a_reciprocal(rewriter: Rewriter, y: Value, found: Match) -> bool:
    """Tell whether the activation would round the reciprocal of a divisor, or of its gate's upper bound.

    A divisor within a smooth gate, such as GELU's √2, doesn't count, since that gate rounds anyway.
    """
    divisors = [divided[1] for part in flattened(y, rewriter).parts if (divided := with_number(part, "div"))]
    divisors += [op.beta for part in found.parts if isinstance(op := part.op, Unary) and op.function == "clip"]
    return not all(map(is_power_of_two, divisors))
