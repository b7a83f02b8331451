"""Keeps the tensors of a quantized model 8-bit from layer to layer.

Every form of such a model is read as float operators between Dequantize and Quantize. Going forward, a Dequantize
sinks past whatever only picks elements, until a convolution or a mean takes its integers. Each Quantize then looks
back for what can make its integers directly: a convolution, a table, a pool or a resize. What is left runs in float.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from micrort.compiler.analysis.channels import per_channel
from micrort.compiler.passes.integer_sums import IntegerSums, integer_sums_of, integers_behind
from micrort.compiler.passes.padding import without_integer_pad
from micrort.ir.dtypes import FLOAT32, UINT8, is_8_bit
from micrort.ir.graph import Value, constant, origins_of, set_origins, sorted_nodes
from micrort.ir.op import apply
from micrort.ir.rewrite import Rewriter
from micrort.ops.math.elementwise import Cast, Unary, function_of, is_scalar_for
from micrort.ops.math.reduce import Reduce
from micrort.ops.nn.conv import Conv
from micrort.ops.nn.matmul import MatMul
from micrort.ops.nn.pool import Pool
from micrort.ops.nn.resize import Resample
from micrort.ops.quantized.bytewise import (
    ALL_BYTES,
    Dequantize,
    Lookup,
    Quantize,
    is_shift,
    selected_inputs,
    shifted_to,
)
from micrort.ops.quantized.layers import QuantizedMean
from micrort.ops.tensor.pad import pad

MAX_LOOK_BACK = 8  # in operators


def fuse_qdq(rewriter: Rewriter) -> None:
    _Fusion(rewriter).run()


class _Fusion:
    def __init__(self, rewriter: Rewriter) -> None:
        self._rewriter = rewriter
        self._sums: WeakKeyDictionary[Value, IntegerSums] = WeakKeyDictionary()

    def run(self) -> None:
        for y in self._rewriter.values():
            if sums := self._sums_of(y):
                result = sums.as_floats()
                self._sums[result] = sums
                self._rewriter.replace(y, result, absorbing=[x for x in y.inputs if x in self._sums])
            elif isinstance(y.op, Quantize):
                if better := self._quantized(y.op, y.inputs[0], MAX_LOOK_BACK):
                    self._rewriter.replace(y, better)
            elif better := _sunk(y) or _mean_of_integers(y) or _without_round_trip(y):
                self._rewriter.replace(y, better)
            else:
                self._rewriter.simplify(y)

    def _is_shared(self, value: Value) -> bool:
        return self._rewriter.uses(value) > 1

    def _sums_of(self, y: Value) -> IntegerSums | None:
        """Read a value as an integer convolution or matrix product, perhaps with a bias added."""
        if isinstance(y.op, Conv):
            return integer_sums_of(*without_integer_pad(y.op, y.inputs[0]), *y.inputs[1:])
        if isinstance(y.op, MatMul):
            return integer_sums_of(y.op, *y.inputs)
        for x, bias in (y.inputs, y.inputs[::-1]) if function_of(y) == "add" else ():
            if (sums := self._sums.get(x)) and not self._is_shared(x):
                numbers = per_channel(bias, x, *sums.channels)
                if numbers is not None:
                    return sums.with_bias(bias, numbers)
        return None

    def _quantized(self, target: Quantize, x: Value, reach: int) -> Value | None:
        """Return `x` quantized, if there is a better way than to make it and convert it."""
        if result := _looked_up(target, x):
            return result
        if self._is_shared(x) or not reach:
            return None
        if x.producer is None or not (count := selected_inputs(x)):
            return self._requantized(target, x) or _blended(target, x) or self._unclipped(target, x, reach)
        better = [self._quantized(target, source, reach - 1) for source in x.inputs[:count]]
        if not any(better):
            return None
        selected = [result or apply(target, source) for result, source in zip(better, x.inputs)]
        return _standing_for([x], apply(x.producer.op, *selected, *x.inputs[count:]))

    def _unclipped(self, target: Quantize, x: Value, reach: int) -> Value | None:
        """Look back past a clip that leaves all the 256 values to be reached, and so changes none."""
        if not (isinstance(x.op, Unary) and x.op.function == "clip"):
            return None
        if target.compute(np.array([x.op.alpha, x.op.beta])).tolist() != [0, 255]:
            return None
        return self._quantized(target, x.inputs[0], reach - 1)

    def _requantized(self, target: Quantize, x: Value) -> Value | None:
        clips: list[Value] = []
        while function_of(x) == "clip" and not self._is_shared(x) and len(clips) < MAX_LOOK_BACK:
            clips, x = [x, *clips], x.inputs[0]
        if x not in self._sums or self._is_shared(x):
            return None
        bounds = np.array([0, 255])
        for clip in clips:
            assert isinstance(clip.op, Unary)
            low, high = target.compute(np.array([clip.op.alpha, clip.op.beta]))
            bounds = np.minimum(np.maximum(bounds, low), high)
        result = self._sums[x].requantized(target.quant, int(bounds[0]), int(bounds[1]))
        return result and _standing_for([x, *clips], result)


def _standing_for(values: Sequence[Value], result: Value) -> Value:
    """Name a result in profiles after the float operators that it replaces, and not after their conversions."""
    set_origins(result, origins_of(values))
    return result


def _sunk(y: Value) -> Value | None:
    """Return op(convert(x)) as convert(op(x))."""
    if not (count := selected_inputs(y)) or y.op is None or (conversion := y.inputs[0].op) is None:
        return None
    first = y.inputs[0]
    if isinstance(y.op, Pool | Resample):  # whose steps take no int8
        if not isinstance(conversion, Cast | Dequantize) or not is_8_bit((x := first.inputs[0]).dtype):
            return None
        return apply(conversion, shifted_to(apply(y.op, shifted_to(x, UINT8)), x.dtype))
    if not (isinstance(conversion, Dequantize) or is_shift(first)):
        return None
    sources = [_unconverted(source, first) for source in y.inputs[:count]]
    return apply(conversion, apply(y.op, *filter(None, sources), *y.inputs[count:])) if all(sources) else None


def _unconverted(x: Value, like: Value) -> Value | None:
    """Return what the conversion that made `like` turns into `x`."""
    dtype = like.inputs[0].dtype
    if x.op == like.op and x.inputs[0].dtype == dtype:
        return x.inputs[0]
    if x.data is None:
        return None
    if isinstance(like.op, Dequantize):
        return None if x.data.any() else constant(np.full(x.shape, like.op.quant.zero_point[0], dtype))
    return shifted_to(x, dtype)


def _without_round_trip(y: Value) -> Value | None:
    """Return the 8-bit value that `y` is, cast to float and back, as it is around a pool."""
    if not (isinstance(y.op, Cast) and is_8_bit(y.dtype)):
        return None
    x = y.inputs[0]
    return x.inputs[0] if isinstance(x.op, Cast) and x.dtype == FLOAT32 and x.inputs[0].dtype == y.dtype else None


def _mean_of_integers(y: Value) -> Value | None:
    op = y.op
    if not isinstance(op, Reduce | Pool) or op.function != "mean":
        return None
    x = y.inputs[0]
    if not isinstance(x.op, Dequantize) or x.known_shape is None or x.rank not in (3, 4):
        return None
    if op == Reduce("mean", tuple(range(2, x.rank))) and not y.inputs[1]:
        return apply(x.op, apply(QuantizedMean(None), *x.inputs)) if x.inputs[0].dtype == UINT8 else None
    if not isinstance(op, Pool) or not (source := integers_behind(x)):
        return None
    window = op.window
    if op.count_padding and window.padding != "VALID":  # Then the padding must be there, as zero points.
        if isinstance(window.padding, str) or window.ceil_mode:
            return None
        source = pad(source, ((0, 0), (0, 0), *window.padding), constant(x.op.quant.zero_point[0], UINT8))
        window = replace(window, padding="VALID")
    return apply(x.op, apply(QuantizedMean(window), source))


def _blended(target: Quantize, y: Value) -> Value | None:
    """Round a window's mean or an interpolation in its own step, if the result has the scale of its input."""
    unchanged, zero_point = Dequantize(target.quant), int(target.quant.zero_point[0])
    if y.op == unchanged and isinstance(mean := y.inputs[0].op, QuantizedMean) and mean.window:
        return _standing_for([y], apply(replace(mean, to=UINT8, zero_point=zero_point), *y.inputs[0].inputs))
    if isinstance(y.op, Resample) and y.op.is_one_step(x := y.inputs[0]) and x.op == unchanged:
        resample = replace(y.op, zero_point=zero_point)
        return (source := integers_behind(x)) and _standing_for([y], apply(resample, source))
    return None


def _looked_up(target: Quantize, y: Value) -> Value | None:
    """Put a table in place of all between a Dequantize and the Quantize, if each element goes its own way."""
    parts = _functions_behind(y)
    leaves = {x for part in parts for x in part.inputs if x.data is None and x not in parts} if parts else {y}
    if len(leaves) != 1 or not (source := integers_behind(x := leaves.pop())):
        return None
    if not all(is_scalar_for(other, x) for part in parts for other in part.inputs if other.data is not None):
        return None
    tables = {source: constant(ALL_BYTES)}
    for node in sorted_nodes([y], [source.producer]):
        tables[node.output] = apply(node.op, *(tables.get(other, other) for other in node.inputs))
    lookup = Lookup(apply(target, tables[y]).array.tobytes())
    return _standing_for([part for part in tables if part in parts], apply(lookup, source))


def _functions_behind(y: Value) -> set[Value]:
    """Collect the nearest few elementwise functions that a value is made by, its own included."""
    parts, stack = set[Value](), [y]
    while stack and len(parts) < MAX_LOOK_BACK:
        if function_of(part := stack.pop()) and part not in parts:
            parts.add(part)
            stack += part.inputs
    return parts
