"""Folds what follows a convolution or matrix product into it.

A scale or shift by channel, which is all that BatchNormalization is by now, goes into the weights and bias if
nothing stands between. Activations, residuals and later scales go into the epilogue.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from micrort.dtypes import FLOAT32, Array
from micrort.graph import Graph, Node, constant
from micrort.lowering.builder import without_repeats
from micrort.ops.elementwise import UNARY, Elementwise
from micrort.ops.filter import Filter
from micrort.passes.discontinuities import before_discontinuities, is_power_of_two, rounds_anyway
from micrort.shapes import is_fixed, surely_same

Fused = tuple[Filter, tuple[Node, ...]]


def fuse_epilogues(graph: Graph) -> None:
    uses, changed = graph.uses(), False
    sensitive = before_discontinuities(graph)
    for node in graph.nodes:
        if not isinstance(node.op, Elementwise) or node.dtype != FLOAT32 or len(node.inputs) > 2:
            continue
        for position in reversed(range(len(node.inputs))):
            source = node.inputs[position]
            if not isinstance(source.op, Filter) or uses[source] != 1:
                continue
            if node in sensitive and _would_round_differently(node.op, source, node.inputs[position - 1]):
                continue
            if fused := _fuse(node, node.op, position):
                node.become(fused[0], *fused[1], absorbing=[source])
                changed = True
                break
    if changed:
        graph.sort()


def _would_round_differently(step: Elementwise, source: Node, other: Node) -> bool:
    """Tell whether folding the step would take a reciprocal, or would scale weights whose sums are exact."""
    if other.data is None or step.function not in ("div", "mul"):
        return False
    if step.function == "mul" and rounds_anyway(source):
        return False
    return not all(map(is_power_of_two, other.data.flat))


def _fuse(node: Node, step: Elementwise, position: int) -> Fused | None:
    source, other = node.inputs[position], node.inputs[position - 1]
    op, (x, w, bias, residual) = source.op, source.inputs
    assert isinstance(op, Filter)
    epilogue = op.epilogue
    if epilogue.residual_last or _is_denormal_guard(other):
        return None
    if step.function in UNARY:
        activated = replace(epilogue, function=step.function, alpha=step.alpha, beta=step.beta)
        return (replace(op, epilogue=activated), source.inputs) if epilogue.is_linear else None
    if is_fixed(op.unpacked or w.known_shape) and (values := by_channel(other, source, *op.channels(w))) is not None:
        if step.function == "prelu" and position == 0 and epilogue.is_linear:
            return replace(op, epilogue=replace(epilogue, function="prelu", slope=values)), source.inputs
        terms = _scale_and_shift(step.function, values, position)
        with np.errstate(over="raise", invalid="raise"):
            return _rescaled(op, source.inputs, *terms) if terms else None
    if step.function == "add" and not residual and surely_same(source.known_shape, other.known_shape):
        return replace(op, epilogue=replace(epilogue, residual_last=not epilogue.is_linear)), (x, w, bias, other)
    return None


def _is_denormal_guard(node: Node) -> bool:
    """Whether a constant holds nothing but denormals and zeros, which a filter would take for zeros."""
    if node.data is None or node.dtype != FLOAT32:
        return False
    return bool(0 < np.abs(without_repeats(node.data)).max(initial=0) < np.finfo(FLOAT32).smallest_normal)


def by_channel(node: Node, result: Node, channels: int, later_axes: int) -> Array | None:
    """The constant as one value for each channel of the result, if that is all it varies by."""
    if node.data is None or node.dtype != FLOAT32:
        return None
    if node.rank > len(result.known_shape or range(later_axes + 2)):
        return None
    along = node.shape[-1 - later_axes] if node.rank > later_axes else 1
    if node.size != along or along not in (1, channels):
        return None
    return np.broadcast_to(node.data.reshape(-1), channels)


def _scale_and_shift(function: str, values: Array, position: int) -> tuple[Array, Array] | None:
    ones, zeros = np.ones_like(values), np.zeros_like(values)
    if function == "div" and position == 0 and (np.abs(values) > 1e-30).all():
        function, values = "mul", 1 / values
    terms = {"mul": (values, -zeros), "add": (ones, values), "sub": (-ones, values) if position else (ones, -values)}
    return terms.get(function) if np.isfinite(values).all() else None


def _rescaled(op: Filter, inputs: tuple[Node, ...], scale: Array, shift: Array) -> Fused | None:
    (x, w, bias, residual), epilogue = inputs, op.epilogue
    only_shifts = (scale == 1).all()
    weights_can_scale = op.is_plain and w.data is not None and not residual
    try:
        if epilogue.is_linear and bias.data is not None and (only_shifts or weights_can_scale):
            w = w if only_shifts else constant(op.scaled(w.value, scale))
            return op, (x, w, constant(bias.data * scale + shift if bias else np.array(shift)), residual)
        if epilogue.scale is not None:
            scale, shift = epilogue.scale * scale, epilogue.shift * scale + shift
    except FloatingPointError:  # The constants overflow together, though the model's results may not.
        return None
    return replace(op, epilogue=replace(epilogue, scale=scale, shift=shift)), inputs
