"""Pooling over windows."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from micrort.dtypes import FLOAT32, INT64, Array, is_floating, widened
from micrort.errors import ModelError
from micrort.graph import ABSENT, Node, constant
from micrort.limits import count_folded, count_work
from micrort.lowering.builder import Builder
from micrort.lowering.filters import Slide, as_image
from micrort.lowering.views import channels_last
from micrort.ops.base import Op, apply, compose
from micrort.ops.constants import count_up
from micrort.ops.elementwise import add, binary, cast, mul
from micrort.ops.indexing import gather, gather_elements, scatter_elements
from micrort.ops.ranking import Rank
from micrort.ops.reading import Call, need_floats, need_integers, reads
from micrort.ops.reduce import p_norm, reduce_over
from micrort.ops.reshaping import reshape
from micrort.ops.sliding import read_window, taps
from micrort.ops.views import expand, transpose
from micrort.shapes import Shape, ShapeError
from micrort.window import Window


@dataclass(frozen=True)
class Pool(Op):
    """The maximum or the mean, in one dimension or two. A mean never counts what ceil_mode overhangs."""

    function: str
    window: Window
    count_padding: bool = False

    keeps_axes = reads_image = True

    def shape(self, x: Node) -> Shape:
        batch, channels, *sizes = x.shape_of_rank(self.window.rank + 2)
        return batch, channels, *self.window.output(sizes)

    def simplify(self, x: Node) -> Node | None:
        window, sizes = self.window, x.shape[2:]
        if window.kernel == sizes and max(window.dilations) == 1 and not any(map(any, window.pads(sizes))):
            return reduce_over(self.function, x, range(2, x.rank))
        return None

    def compute(self, x: Array) -> Any:
        window, sizes = self.window, self.window.output(x.shape[2:])
        count_taps(window, x.shape)

        def windows(array: Array, padding: float, overhang: float) -> list[Array]:
            array = np.pad(array, [(0, 0), (0, 0), *window.pads(x.shape[2:])], constant_values=padding)
            array = np.pad(array, [(0, 0), (0, 0), *((0, s) for s in window.strides)], constant_values=overhang)
            return [array[positions] for _, positions in taps(window, sizes)]

        if self.function == "max":
            return reduce(np.maximum, windows(widened(x), -np.inf, -np.inf))
        counts = sum(windows(np.ones((1, 1, *x.shape[2:])), self.count_padding, 0))
        return sum(windows(widened(x), 0, 0)) / np.maximum(counts, 1)

    def lower(self, b: Builder, y: Node, x: Node) -> None:
        slide = Slide.of(self.window, x.shape[2:])
        slide = slide.flat(0) if x.rank == 3 else slide
        source = as_image(b.dense_along(b.view(x), 1))
        function = "max" if self.function == "max" else "add"
        b.emit(
            "pool",
            [as_image(b.output(y, channels_last(y.rank))), source],
            {"pool": {"window": slide._asdict(), "function": function, "count_padding": self.count_padding}},
            band=slide.band(),
            method="{}x{} ".format(*slide.size) + self.function,
        )


def count_taps(window: Window, shape: Shape) -> None:
    """NumPy goes over a window with a view for each tap, in a padded copy."""
    padded = [
        size + sum(pads) + stride for size, pads, stride in zip(shape[2:], window.pads(shape[2:]), window.strides)
    ]
    count_work(math.prod((*shape[:2], *window.output(shape[2:]), *window.kernel)))
    count_folded(4 * math.prod((*shape[:2], *padded)) + 256 * math.prod(window.kernel))


def pool(x: Node, function: str, window: Window, count_padding: bool = False) -> Node:
    if window.rank < 3:
        return apply(Pool(function, window, count_padding), x)
    # A box is separable: pool each plane, then along the depth.
    batch, channels, depth, *sizes = x.shape_of_rank(5)
    planes = reshape(transpose(x, (0, 2, 1, 3, 4)), (batch * depth, channels, *sizes))
    planes = pool(planes, function, window.only(slice(1, 3)), count_padding)
    lines = transpose(reshape(planes, (batch, depth, math.prod(planes.shape[1:]))), (0, 2, 1))
    lines = pool(lines, function, window.only(slice(1)), count_padding)
    return transpose(reshape(lines, (batch, *planes.shape[1:], lines.shape[2])), (0, 1, 4, 2, 3))


def window_sums(x: Node, window: Window) -> Node:
    """The mean times the window's size, once the padding is made to cover every window."""
    sizes = [int(size) for size in x.shape_of_rank(window.rank + 2)[2:]]
    pads = [
        (before, max(after, (count - 1) * window.strides[axis] + window.extent(axis) - before - sizes[axis]))
        for axis, ((before, after), count) in enumerate(zip(window.pads(sizes), window.output(sizes)))
    ]
    covered = replace(window, padding=tuple(pads), ceil_mode=False)
    return mul(pool(x, "mean", covered, count_padding=True), math.prod(window.kernel))


def positions_of_maxima(x: Node, window: Window, column_major: bool) -> Node:
    """Gathers each window and ranks it. A tap in the padding is pointed at the window's first real one."""
    batch, channels, *sizes = map(int, x.shape_of_rank(window.rank + 2))
    counts, area = window.output(sizes), math.prod(sizes)
    count_taps(window, (1, 1, *sizes))
    count_folded(8 * math.prod((*counts, *window.kernel)))
    pads = [(before, after + stride) for (before, after), stride in zip(window.pads(sizes), window.strides)]
    numbered = np.pad(np.arange(area).reshape(sizes), pads, constant_values=-1)
    table = np.stack([numbered[positions].ravel() for _, positions in taps(window, counts)], 1)
    first = np.take_along_axis(table, np.argmax(table >= 0, 1)[:, None], 1)
    table = np.maximum(np.where(table < 0, first, table), 0)
    best = apply(Rank(3, 1, "max"), gather(reshape(x, (batch, channels, area)), constant(table, INT64), 2))
    if column_major:
        table = np.ravel_multi_index(np.unravel_index(table, sizes), sizes, order="F")
    inside = gather_elements(expand(constant(table, INT64), (batch, channels, *table.shape)), best, 3)
    planes = mul(reshape(count_up(0, batch * channels), (batch, channels, 1, 1)), area)
    return reshape(add(inside, planes), (batch, channels, *counts))


def read_pool_window(call: Call) -> Window:
    if "kernel_shape" not in call.unread:
        raise ModelError('attribute "kernel_shape" is missing')
    return read_window(call, ceil_mode=call.get("ceil_mode", False))(())


@reads("MaxPool")
def read_max_pool(call: Call, x: Node) -> list[Node]:
    """Up to three spatial dimensions. As in ONNX Runtime, `ceil_mode` applies to VALID padding too, in all pools."""
    window, column_major = read_pool_window(call), call.get("storage_order", False)
    if x.dtype.kind not in "iu" or x.dtype.itemsize > 1:
        need_floats(x)
    maxima = compose(lambda x: pool(x, "max", window), x if is_floating(x.dtype) else cast(x, FLOAT32))
    if not is_floating(x.dtype) and window.may_meet_only_padding:
        maxima = binary("max", maxima, np.iinfo(x.dtype).min)
    results = [cast(maxima, x.dtype)]
    if call.output_count > 1:
        results.append(compose(lambda x: positions_of_maxima(x, window, column_major), x, result_type=INT64))
    return results


@reads("AveragePool")
def read_average_pool(call: Call, x: Node) -> Node:
    """Up to three spatial dimensions. As in PyTorch, the divisor never counts what `ceil_mode` overhangs."""
    need_floats(x)
    window, count_padding = read_pool_window(call), call.get("count_include_pad", False)
    return compose(lambda x: pool(x, "mean", window, count_padding), x)


@reads("GlobalAveragePool", "GlobalMaxPool")
def read_global_pool(call: Call, x: Node) -> Node:
    need_floats(x)
    function = "max" if call.operator == "GlobalMaxPool" else "mean"
    return compose(lambda x: reduce_over(function, x, range(2, x.rank)), x)


def read_exponent(call: Call) -> int:
    if (p := call.get("p", 2)) < 1:
        raise ModelError(f"p is {p}")
    return p


@reads("GlobalLpPool", since=2)
def read_global_lp_pool(call: Call, x: Node) -> Node:
    need_floats(x)
    p = read_exponent(call)
    return compose(lambda x: p_norm(x, p, lambda x: reduce_over("add", x, range(2, x.rank))), x)


@reads("LpPool", since=2)
def read_lp_pool(call: Call, x: Node) -> Node:
    """Up to three spatial dimensions."""
    need_floats(x)
    p, window = read_exponent(call), read_pool_window(call)
    return compose(lambda x: p_norm(x, p, lambda x: window_sums(x, window)), x)


@reads("MaxUnpool")
def read_max_unpool(call: Call, x: Node, positions: Node, output_shape: Node = ABSENT) -> Node:
    """An index out of range is an error."""
    need_integers(positions, output_shape)
    kernel = call.ints("kernel_shape")
    ones, rank = (1,) * len(kernel), len(kernel)
    pads = call.ints("pads") or (0,) * 2 * rank
    if not rank or len(pads) != 2 * rank:
        raise ModelError(f"a kernel of {list(kernel)} does not go with pads {list(pads)}")
    window = Window(kernel, call.ints("strides") or ones, ones, tuple(zip(pads[:rank], pads[rank:])))

    def unpool(x: Node, positions: Node, output_shape: Node) -> Node:
        batch, channels, *sizes = map(int, x.shape_of_rank(rank + 2))
        if positions.shape != x.shape:
            raise ShapeError(f"the indices have shape {positions.shape}, but the values {x.shape}")
        if not output_shape:
            shape = [batch, channels, *(window.transposed(axis, size)[1] for axis, size in enumerate(sizes))]
        elif len(shape := output_shape.ints()) != rank + 2 or min(shape) < 0:
            raise ShapeError(f"output_shape {shape} is not a shape of {rank + 2} dimensions")
        zeros = reshape(expand(constant(0, x.dtype), shape), [math.prod(shape)])
        return reshape(scatter_elements(zeros, reshape(positions, [x.size]), reshape(x, [x.size]), 0), shape)

    return compose(unpool, x, positions, output_shape, static=[2])
