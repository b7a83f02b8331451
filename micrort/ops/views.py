"""Operators that see the same elements another way. They change only strides, and cost nothing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import accumulate

import numpy as np

from micrort.dtypes import Array
from micrort.errors import ModelError, UnsupportedError
from micrort.graph import ABSENT, Node, constant, integers
from micrort.limits import check_rank
from micrort.lowering.builder import Builder
from micrort.lowering.views import row_major
from micrort.ops.base import Op, apply, compose
from micrort.ops.codes import Dequantized
from micrort.ops.reading import Call, need_bools, need_integers, reads
from micrort.shapes import Shape, ShapeError, axes_of, axis_of, broadcast, ceil_div, free, surely_same, with_size


@dataclass(frozen=True)
class Transpose(Op):
    axes: tuple[int, ...]

    is_view = True

    def shape(self, x: Node) -> Shape:
        sizes = x.shape_of_rank(len(self.axes))
        return tuple(sizes[axis] for axis in self.axes)

    def simplify(self, x: Node) -> Node | None:
        if isinstance(x, Dequantized) and x.rank == len(self.axes):
            return x.transposed(self.axes)
        if isinstance(x.op, Transpose):
            return transpose(x.inputs[0], [x.op.axes[axis] for axis in self.axes])
        return x if self.axes == row_major(x.rank) else None

    def compute(self, x: Array) -> Array:
        return x.transpose(self.axes)

    def lower(self, b: Builder, y: Node, x: Node) -> None:
        b.bind(y, b.view(x).transpose(self.axes))


@dataclass(frozen=True)
class Narrow(Op):
    axis: int
    start: int
    count: int
    step: int = 1

    keeps_axes = is_view = True

    def shape(self, x: Node) -> Shape:
        return with_size(x.shape, self.axis, self.count)

    def simplify(self, x: Node) -> Node | None:
        return x if self.step == 1 and self.count == x.shape[self.axis] else None

    def compute(self, x: Array) -> Array:
        stop = self.start + self.count * self.step
        part = slice(self.start, stop if stop >= 0 else None, self.step) if self.count else slice(0)
        return x[(slice(None),) * self.axis + (part,)]

    def lower(self, b: Builder, y: Node, x: Node) -> None:
        b.bind(y, b.view(x).narrow(self.axis, self.start, self.count, self.step))


@dataclass(frozen=True)
class Slice(Op):
    """ONNX's form, which becomes a Narrow for each axis once their sizes are known."""

    keeps_axes = True
    static_inputs = (1, 2, 3, 4)

    def shape(self, x: Node, *_: Node) -> Shape:
        return tuple(free() for _ in x.shape)

    def simplify(self, x: Node, starts: Node, stops: Node, axes: Node, steps: Node) -> Node:
        count = starts.size
        check_rank(count)
        chosen = axes_of(axes.ints() if axes else range(count), x.rank)
        strides = steps.ints() if steps else [1] * count
        if not count == stops.size == len(chosen) == len(strides) or 0 in strides:
            raise ShapeError("starts, ends, axes and steps must be of one length, and no step zero")
        for axis, start, stop, step in zip(chosen, starts.ints(), stops.ints(), strides):
            size = int(x.shape[axis])
            # Going backwards, ONNX clamps a start before the first element to that element; Python does not.
            taken = range(size)[max(start, -size) : stop : step]
            x = narrow(x, axis, taken.start, len(taken), step if len(taken) > 1 else 1)
        return x


@dataclass(frozen=True)
class Expand(Op):
    keeps_axes = is_view = True
    static_inputs = (1,)

    def shape(self, x: Node, target: Node) -> Shape:
        check_rank(target.size)
        if any(size < 0 for size in target.ints()):
            raise ShapeError(f"{target.ints()} is not a shape")
        return broadcast(x.shape, tuple(target.ints()))

    def simplify(self, x: Node, target: Node) -> Node | None:
        return x if surely_same(self.shape(x, target), x.shape) else None

    def compute(self, x: Array, target: Array) -> Array:
        return np.broadcast_to(x, broadcast(x.shape, tuple(target.ravel().tolist())))

    def lower(self, b: Builder, y: Node, x: Node, _: Node) -> None:
        b.bind(y, b.view(x).expand(y.shape))


def transpose(x: Node, axes: Sequence[int]) -> Node:
    return apply(Transpose(tuple(axes)), x)


def narrow(x: Node, axis: int, start: int, count: int, step: int = 1) -> Node:
    return apply(Narrow(axis, int(start), int(count), step), x)


def expand(x: Node, shape: Sequence[int]) -> Node:
    return apply(Expand(), x, integers(shape))


@reads("Transpose")
def read_transpose(call: Call, x: Node) -> Node:
    if axes := call.ints("perm"):
        return transpose(x, axes_of(axes, len(axes)))
    return compose(lambda x: transpose(x, range(x.rank)[::-1]), x)


@reads("Slice")
def read_slice(
    call: Call, x: Node, starts: Node = ABSENT, stops: Node = ABSENT, axes: Node = ABSENT, steps: Node = ABSENT
) -> Node:
    """Going backwards, the greatest integer as an end gives nothing, where ONNX Runtime gives everything."""
    starts, stops, axes = call.ints_or("starts", starts), call.ints_or("ends", stops), call.ints_or("axes", axes)
    if not (starts and stops):
        raise ModelError("it needs both starts and ends")
    need_integers(steps)
    return apply(Slice(), x, starts, stops, axes, steps)


@reads("Split", since=2)
def read_split(call: Call, x: Node, sizes: Node = ABSENT) -> list[Node]:
    given_axis, count = call.get("axis", 0), call.get("num_outputs", call.output_count)

    @lru_cache(maxsize=1)  # All the parts ask in turn, and there may be thousands.
    def bounds(total: int, sizes: Node) -> list[int]:
        if not sizes and call.opset < 18 and total % count:
            raise ShapeError(f"{total} elements cannot be split into {count} equal parts")
        each = ceil_div(total, count)
        lengths = sizes.ints() if sizes else [max(min(each, total - i * each), 0) for i in range(count)]
        if len(lengths) != count or sum(lengths) != total or min(lengths) < 0:
            raise ShapeError(f"{total} elements cannot be split into {count} parts of {lengths!s:.80}")
        return [0, *accumulate(lengths)]

    def part(index: int, x: Node, sizes: Node) -> Node:
        axis = axis_of(given_axis, x.rank)
        start, stop = bounds(int(x.shape[axis]), sizes)[index : index + 2]
        return narrow(x, axis, start, stop - start)

    if count != call.output_count:
        raise ModelError(f"num_outputs is {count}, but it has {call.output_count} outputs")
    sizes = call.ints_or("split", sizes)
    return [compose(partial(part, index), x, sizes, static=[1]) for index in range(count)]


@reads("Expand")
def read_expand(call: Call, x: Node, target: Node) -> Node:
    need_integers(target)
    return apply(Expand(), x, target)


@reads("Identity")
def read_identity(call: Call, x: Node) -> Node:
    return x


@reads("Dropout", since=7)
def read_dropout(call: Call, x: Node, ratio: Node = ABSENT, training: Node = ABSENT) -> list[Node]:
    """Not in training mode."""
    call.ignore("ratio", "seed")
    need_bools(training)
    kept = constant(1, np.bool_ if call.opset >= 10 else x.dtype)

    def unchanged(x: Node, training: Node) -> Node:
        if training and training.item():
            raise UnsupportedError("training mode")
        return x

    y = compose(unchanged, x, training, static=[1], keeps_shape=True)
    return [y, compose(lambda y: expand(kept, y.shape), y, result_type=kept.dtype, keeps_shape=True)]
