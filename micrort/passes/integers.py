"""Keeps the tensors of a quantized model 8-bit from layer to layer.

Every form of such a model is read as float operators between Dequantize and Quantize. Going forward, a Dequantize
sinks past whatever only moves elements, until a filter or a mean takes its codes. Each Quantize then looks back
for what can make its codes directly: a filter, or a table. What is left runs in float, between conversions.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from micrort.dtypes import FLOAT32, INT32, UINT8, Array
from micrort.graph import Graph, Node, constant
from micrort.lowering.filters import Coding
from micrort.ops.base import Op, apply, credit
from micrort.ops.codes import ALL_CODES, Dequantize, Dequantized, Lookup, Quantize, is_codes, is_shift, shifted_to
from micrort.ops.conv import Conv
from micrort.ops.elementwise import Cast, Elementwise, add, cast, is_scalar_for, mul
from micrort.ops.integer import CodeMean, IntegerFilter, channel_shape, signed_weights
from micrort.ops.matmul import MatMul
from micrort.ops.movement import Blocks, Concat, Pad
from micrort.ops.pool import Pool
from micrort.ops.reduce import Reduce
from micrort.ops.reshaping import Reshaping
from micrort.ops.views import Expand, Narrow, Slice, Transpose
from micrort.passes.epilogues import by_channel
from micrort.passes.patterns import function_of
from micrort.passes.rebuild import reapply, rebuild

FARTHEST_LOOK_BACK = 8  # in operators
GREATEST_PRODUCT = 255 * 255
BIAS_ROUNDING = 0.25  # the most, in steps of the result, by which a bias may move to become a whole number


@dataclass(frozen=True)
class Sums:
    """A float tensor that is (the sums of an integer filter + bias) · scale, each by channel."""

    op: IntegerFilter
    inputs: tuple[Node, Node, Node]
    weights: Dequantized
    scale: Array
    bias: Array
    parts: tuple[Node, ...]

    def with_bias(self, node: Node, values: Array) -> Sums:
        """A bias that was quantized with the sums' own scale has its exact integers."""
        whole = values.astype(np.float64) / self.scale
        if isinstance(node, Dequantized) and np.allclose(node.scale.ravel(), self.scale, 1e-6, 0):
            whole = (node.codes - node.zero).ravel()
        return replace(self, bias=self.bias + whole)

    def fits_int32(self) -> bool:
        w, bias = self.weights, np.abs(self.bias)
        if bias.max() + GREATEST_PRODUCT * (w.size // len(bias)) < 2**31:
            return True
        later = tuple(range(1, w.rank)) if isinstance(self.op.inner, Conv) else 0
        return bool((bias + 255.0 * np.abs(w.codes - w.zero).sum(later, np.int64) < 2**31).all())

    def as_floats(self) -> Node:
        shape = (-1, *[1] * self.op.inner.channels(self.weights)[1])
        sums = apply(self.op, *self.inputs, constant(np.zeros(len(self.bias), INT32)))
        y = mul(cast(sums, FLOAT32), constant(self.scale.reshape(shape)))
        return add(y, constant((self.bias * self.scale).reshape(shape), FLOAT32)) if self.bias.any() else y

    def as_codes(self, target: Quantize, low: int, high: int) -> Node | None:
        multipliers, bias = self.scale / np.float32(target.scale), np.rint(self.bias)
        if not (self.fits_int32() and (np.abs(bias - self.bias) * multipliers <= BIAS_ROUNDING).all()):
            return None
        coding = replace(self.op.coding, y_zero=target.zero, low=low, high=high, multipliers=multipliers)
        return apply(replace(self.op, coding=coding), *self.inputs, constant(bias.astype(INT32)))


def keep_codes(graph: Graph) -> None:
    if any(is_codes(source.dtype) for node in graph.nodes for source in node.inputs):
        graph.outputs = rebuild(graph, {}, _Rewriter(graph).remake)
        graph.sort()


class _Rewriter:
    def __init__(self, graph: Graph) -> None:
        self.uses = graph.uses()
        self.shared: set[Node] = set()  # new nodes that several others read
        self.sums: dict[Node, Sums] = {}

    def remake(self, old: Node, inputs: list[Node]) -> Node:
        op, better = old.op, None
        assert op is not None
        with np.errstate(all="ignore"):
            if isinstance(op, Quantize):
                better = self.quantized(op, inputs[0], FARTHEST_LOOK_BACK)
            elif isinstance(op, Conv | MatMul):
                better = self.noted(_filter_sums(op, *inputs), old)
            elif function_of(old) == "add":
                better = self.noted(self.biased(*inputs) or self.biased(*inputs[::-1]), old)
            else:
                better = _sunk(op, inputs) or _mean_of_codes(op, inputs) or _round_trip(op, inputs)
        new = better or reapply(old, inputs)
        if self.uses[old] > 1:
            self.shared.add(new)
        return new

    def noted(self, sums: Sums | None, old: Node) -> Node | None:
        if sums is None:
            return None
        sums = replace(sums, parts=(*sums.parts, old))
        node = sums.as_floats()
        self.sums[node] = sums
        return _credited(node, sums.parts)

    def biased(self, x: Node, bias: Node) -> Sums | None:
        if (sums := self.sums.get(x)) is None or x in self.shared:
            return None
        values = by_channel(bias, x, *sums.op.inner.channels(sums.weights))
        return None if values is None else sums.with_bias(bias, values)

    def quantized(self, target: Quantize, x: Node, reach: int) -> Node | None:
        """The codes of `x`, if there is a better way than to make it and convert it."""
        if codes := _looked_up(target, x):
            return codes
        if x in self.shared or not reach:
            return None
        if x.op is None or not (count := moved_inputs(x.op, x.inputs)):
            return self.requantized(target, x)
        better = [self.quantized(target, source, reach - 1) for source in x.inputs[:count]]
        if not any(better):
            return None
        moved = [codes or apply(target, source) for codes, source in zip(better, x.inputs)]
        return _credited(apply(x.op, *moved, *x.inputs[count:]), (x,))

    def requantized(self, target: Quantize, x: Node) -> Node | None:
        bounds = np.array([0, 255])
        clips: list[Node] = []
        while function_of(x) == "clip" and x not in self.shared and len(clips) < FARTHEST_LOOK_BACK:
            clips, x = [x, *clips], x.inputs[0]
        if x not in self.sums or x in self.shared:
            return None
        for clip in clips:
            assert isinstance(clip.op, Elementwise)
            low, high = target.compute(np.array([clip.op.alpha, clip.op.beta]))
            bounds = np.minimum(np.maximum(bounds, low), high)
        codes = self.sums[x].as_codes(target, *map(int, bounds))
        return codes and _credited(codes, (*self.sums[x].parts, *clips))


def _credited(node: Node, parts: tuple[Node, ...]) -> Node:
    credit(node, tuple(origin for part in parts for origin in part.origins))
    return node


def moved_inputs(op: Op, inputs: tuple[Node, ...] | list[Node]) -> int:
    """How many of its first inputs the operator only picks elements from, whatever rising function they pass."""
    if isinstance(op, Concat | Pad):
        return len(inputs)
    moves = isinstance(op, Reshaping | Transpose | Narrow | Slice | Expand | Blocks)
    return int(moves or (isinstance(op, Pool) and op.function == "max"))


def _sunk(op: Op, inputs: list[Node]) -> Node | None:
    """op(convert(x)) as convert(op(x))."""
    count, first = moved_inputs(op, inputs), inputs[0]
    if not count or first.op is None:
        return None
    if isinstance(op, Pool):
        converts = isinstance(first.op, Cast | Dequantize) and is_codes(first.inputs[0].dtype)
        if not converts:
            return None
        codes = first.inputs[0]
        return apply(first.op, shifted_to(apply(op, shifted_to(codes, UINT8)), codes.dtype))
    if not (isinstance(first.op, Dequantize) or is_shift(first)):
        return None
    sources = [_unconverted(source, first) for source in inputs[:count]]
    return apply(first.op, apply(op, *filter(None, sources), *inputs[count:])) if all(sources) else None


def _unconverted(x: Node, like: Node) -> Node | None:
    """What the conversion that made `like` turns into `x`."""
    dtype = like.inputs[0].dtype
    if x.op == like.op and x.inputs[0].dtype == dtype:
        return x.inputs[0]
    if x.data is not None and isinstance(like.op, Dequantize):
        return None if x.data.any() else constant(np.full(x.shape, like.op.zero, dtype))
    return None if x.data is None else shifted_to(x, dtype)


def _round_trip(op: Op, inputs: list[Node]) -> Node | None:
    """Codes cast to float and back, as they are around a pool."""
    x = inputs[0]
    if isinstance(op, Cast) and is_codes(op.to) and isinstance(x.op, Cast) and x.dtype == FLOAT32:
        return x.inputs[0] if x.inputs[0].dtype == op.to else None
    return None


def _codes_behind(x: Node) -> Node | None:
    return x.inputs[0] if isinstance(x.op, Dequantize) and x.inputs[0].dtype == UINT8 else None


def _mean_of_codes(op: Op, inputs: list[Node]) -> Node | None:
    x = inputs[0]
    if not (codes := _codes_behind(x)) or x.op is None or x.known_shape is None or x.rank not in (3, 4):
        return None
    if op == Reduce("mean", tuple(range(2, x.rank))) and not inputs[1]:
        return apply(x.op, apply(CodeMean(None), codes))
    if isinstance(op, Pool) and op.function == "mean" and not op.count_padding:
        return apply(x.op, apply(CodeMean(op.window), codes))
    return None


def _filter_sums(op: Conv | MatMul, x: Node, w: Node, bias: Node, residual: Node) -> Sums | None:
    if not (codes := _codes_behind(x)) or not isinstance(w, Dequantized) or not is_codes(w.codes.dtype):
        return None
    if residual or bias.data is None or not op.is_plain or not w.size or (isinstance(op, MatMul) and w.rank != 2):
        return None
    assert isinstance(x.op, Dequantize)
    shape = channel_shape(op, w)
    if any(size not in (1, wanted) for part in (w.scale, w.zero) for size, wanted in zip(part.shape, shape)):
        return None
    scale = np.float32(x.op.scale) * np.broadcast_to(w.scale, shape).ravel()
    weights, zeros = signed_weights(constant(w.codes), constant(w.zero), shape)
    sums = Sums(IntegerFilter(op, Coding(x.op.zero)), (codes, weights, zeros), w, scale, np.zeros(math.prod(shape)), ())
    if not (((scale > 0) & (scale < np.inf)).all() and sums.fits_int32()):
        return None
    return sums.with_bias(bias, bias.data) if bias else sums


def _looked_up(target: Quantize, x: Node) -> Node | None:
    """A table in place of all that lies between a Dequantize and the Quantize, if each element goes its own way."""
    steps: list[tuple[Node, Node]] = []
    while function_of(x) and len(steps) < FARTHEST_LOOK_BACK:
        varying = {source for source in x.inputs if source.data is None}
        if len(varying) != 1:
            return None
        (source,) = varying
        if not all(other is source or is_scalar_for(other, source) for other in x.inputs):
            return None
        steps, x = [(x, source), *steps], source
    if not (codes := _codes_behind(x)):
        return None
    values = reapply(x, [constant(ALL_CODES)])
    for step, source in steps:
        values = reapply(step, [values if other is source else other for other in step.inputs])
    return _credited(apply(Lookup(apply(target, values).value.tobytes()), codes), tuple(step for step, _ in steps))
