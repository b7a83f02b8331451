"""The float64 forms of operators whose own steps take only float32. They keep the precision, and are not fast."""

from __future__ import annotations

import math
from functools import partial, reduce

from micrort.ir.dim import Shape, Undecided, is_fixed, maximum
from micrort.ir.frozen import frozen
from micrort.ir.graph import ABSENT, Value, constant, integers
from micrort.ir.op import Composite, apply
from micrort.ops.math.elementwise import add, binary, div, mul, sub, unary, where
from micrort.ops.math.reduce import Reduction
from micrort.ops.nn.conv import Conv
from micrort.ops.nn.conv_transpose import ConvTranspose
from micrort.ops.nn.normalization import LayerNorm, by_channel
from micrort.ops.nn.pool import Pool
from micrort.ops.nn.scanned_matmul import ScannedMatMul
from micrort.ops.nn.softmax import Softmax
from micrort.ops.tensor.constants import count_up
from micrort.ops.tensor.indexing import gather
from micrort.ops.tensor.pad import pad
from micrort.ops.tensor.reshaping import reshape, unsqueeze
from micrort.ops.tensor.views import expand, slice_axis, transpose


@frozen
class Float64Conv(Composite):
    """Gathers what each output's taps meet, and multiplies the weights by that."""

    conv: Conv | ConvTranspose

    keeps_axes = True

    def infer(self, x: Value, w: Value, bias: Value) -> Shape:
        return self.conv.infer(x, w, bias, ABSENT)

    def decompose(self, x: Value, w: Value, bias: Value) -> Value:
        if not (is_fixed(x.shape) and is_fixed(w.shape)):
            raise Undecided
        batch, outputs, *counts = shape = self.infer(x, w, bias)
        groups, rank, taps = self.conv.groups, len(counts), math.prod(w.shape[2:])
        inputs = x.shape[1] // groups
        met = pad(x, [(0, 0), (0, 0), *[(0, 1)] * rank])  # for the taps that meet no input
        for axis in reversed(range(rank)):
            met = gather(met, self._places(x.shape[2:], axis, counts[axis]), axis + 2)
        met = transpose(met, (0, 1, *range(2, met.rank, 2), *range(3, met.rank, 2)))
        if isinstance(self.conv, ConvTranspose):
            w = transpose(reshape(w, (groups, inputs, outputs // groups, taps)), (0, 2, 1, 3))
        rows = reshape(w, (groups, outputs // groups, inputs * taps))
        columns = reshape(met, (batch, groups, inputs * taps, math.prod(counts)))
        y = reshape(apply(ScannedMatMul(), rows, columns), shape)
        return add(y, by_channel(bias, y)) if bias else y

    def _places(self, sizes: Shape, axis: int, count: int) -> Value:
        """Return the input that each tap meets for each output along an axis, or the axis's size if it meets none."""
        window, size = self.conv.window, sizes[axis]
        taps = unsqueeze(mul(count_up(0, window.kernel[axis]), window.dilations[axis]), 1)
        outputs, stride = count_up(0, count), window.strides[axis]
        if isinstance(self.conv, ConvTranspose):
            spread = sub(add(outputs, self.conv.cuts(sizes)[axis][0]), taps)
            places = where(binary("equal", binary("mod", spread, stride), 0), div(spread, stride), -1)
        else:
            places = add(sub(mul(outputs, stride), window.pads(sizes)[axis][0]), taps)
        return where(binary("less", places, 0), constant(size, places.dtype), binary("min", places, size))


@frozen
class Float64Pool(Composite):
    """Pools along one axis after another, by combining a slice for each tap."""

    pool: Pool

    keeps_axes = True

    def infer(self, x: Value) -> Shape:
        return self.pool.infer(x)

    def decompose(self, x: Value) -> Value:
        if not is_fixed(sizes := x.shape[2:]):
            raise Undecided
        if self.pool.function == "max":
            return self._combined("max", x, -math.inf, -math.inf)
        ones = expand(constant(1, x.dtype), (1, 1, *sizes))
        counts = self._combined("add", ones, self.pool.count_padding, 0)
        return div(self._combined("add", x, 0, 0), binary("max", counts, 1))

    def _combined(self, function: str, x: Value, padding: float, overhang: float) -> Value:
        window, sizes = self.pool.window, x.shape[2:]
        x = pad(x, [(0, 0), (0, 0), *window.pads(sizes)], constant(padding, x.dtype))
        for axis, count in enumerate(window.output(sizes)):
            stride, spacing = window.strides[axis], window.dilations[axis]
            pads = [(0, 0)] * x.rank
            pads[axis + 2] = 0, maximum((count - 1) * stride + window.extent(axis) - x.shape[axis + 2], 0)
            x = pad(x, pads, constant(overhang, x.dtype))
            taps = [slice_axis(x, axis + 2, tap * spacing, count, stride) for tap in range(window.kernel[axis])]
            x = reduce(partial(binary, function), taps)
        return x


def softmax(op: Softmax, x: Value) -> Value:
    shifted = sub(x, _along("max", x, op.axis))
    powers = unary("exp", shifted)
    total = _along("sum", powers, op.axis)
    return sub(shifted, unary("log", total)) if op.logarithm else div(powers, total)


def layer_norm(op: LayerNorm, x: Value, scale: Value, bias: Value) -> Value:
    deviation = sub(x, _along("mean", x, -1)) if op.centered else x
    variance = _along("mean", mul(deviation, deviation), -1)
    y = mul(div(deviation, unary("sqrt", add(variance, op.epsilon))), scale)
    return add(y, bias) if bias else y


def elu(x: Value, alpha: float, beta: float) -> Value:
    """Spell an ELU, since an instruction would round its parameters to float32."""
    return where(binary("less", 0, x), x, mul(unary("expm1", mul(x, beta)), alpha))


def hard_swish(x: Value, alpha: float, beta: float) -> Value:
    """Spell a hard swish, since an instruction would round its parameters to float32."""
    return mul(x, unary("clip", add(mul(x, alpha), beta), 0, 1))


def _along(function: str, x: Value, axis: int) -> Value:
    """Reduce along one axis, even while the rank is unknown."""
    return apply(Reduction(function, keep_axes=True, empty_means_all=False), x, integers([axis]))
