"""Reading an image at places that are computed as the model runs."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import reduce
from itertools import product

import numpy as np

from micrort.dtypes import BOOL, FLOAT32, INT32, INT64, Array, is_floating, widened
from micrort.errors import ModelError, UnsupportedError
from micrort.graph import Node, constant
from micrort.limits import count_folded
from micrort.lowering.builder import Builder
from micrort.lowering.filters import as_image
from micrort.lowering.views import channels_last
from micrort.ops.base import Op, apply, compose
from micrort.ops.elementwise import add, binary, cast, mul, precise, sub, unary, where
from micrort.ops.indexing import gather_coordinates
from micrort.ops.movement import concat
from micrort.ops.reading import Call, need_floats, need_integers, reads
from micrort.ops.reshaping import reshape, squeeze
from micrort.ops.views import narrow, transpose
from micrort.shapes import Shape, ShapeError, agree, is_fixed

MAX_SAMPLES = 4096  # along each side of a RoiAlign bin
MARGIN = 3  # pixels outside the image, from where on all the taps of a GridSample are in the padding


@dataclass(frozen=True)
class GridSampler:
    """Spells GridSample out as a gather of whole pixels for each tap, and their weighted sum."""

    mode: str
    padding: str
    align_corners: bool

    def __call__(self, x: Node, grid: Node) -> Node:
        rank = x.rank - 2
        if rank < 1 or grid.shape_of_rank(x.rank)[-1] != rank or 0 in x.shape[2:]:
            raise ShapeError(f"a grid of shape {grid.shape} does not address an input of shape {x.shape}")
        if rank > 4:
            raise UnsupportedError(f"{rank} spatial dimensions")
        agree(x.shape[0], grid.shape[0], "the batches of the input and of the grid")
        pixels, grid = transpose(x, channels_last(x.rank)), cast(grid, FLOAT32)
        axes = [self._taps(narrow(grid, rank + 1, rank - 1 - a, 1), int(x.shape[2 + a])) for a in range(rank)]
        parts = []
        for taps in product(*axes):
            indices, weights = zip(*taps)
            values, weight = gather_coordinates(pixels, concat(indices, -1), 1), reduce(mul, weights)
            if self.mode != "nearest":
                values = mul(values if is_floating(x.dtype) else cast(values, FLOAT32), weight)
            # A tap in the padding has read a pixel at the edge, which may be one that no weight makes zero.
            parts.append(where(cast(weight, BOOL), values, 0) if self.padding == "zeros" else values)
        return transpose(cast(reduce(add, parts), x.dtype), (0, rank + 1, *range(1, rank + 1)))

    def _taps(self, coordinate: Node, size: int) -> list[tuple[Node, Node]]:
        """The index and weight of each tap along one axis."""
        at = unary("affine", coordinate, (size - self.align_corners) / 2, (size - 1) / 2)
        if self.padding != "reflection":
            at = unary("clip", at, -MARGIN, size - 1 + MARGIN)
        finite = where(binary("less", unary("abs", at), math.inf), at, -MARGIN)  # Nothing else makes an index.
        if self.mode == "nearest":
            return [self._tap(unary("round", self._inside(finite, size)), constant(1, FLOAT32), size)]
        first = unary("floor", finite)
        t = sub(at, first)
        weights = {0: sub(1, t), 1: t}
        if self.mode == "cubic":
            weights = {-1: _far(add(t, 1)), 0: _near(t), 1: _near(sub(1, t)), 2: _far(sub(2, t))}
        return [self._tap(self._inside(add(first, k), size), weight, size) for k, weight in weights.items()]

    def _inside(self, at: Node, size: int) -> Node:
        if self.padding != "reflection":
            return at
        low, span = (0, size - 1) if self.align_corners else (-0.5, size)
        return sub(low + span, unary("abs", sub(binary("mod", sub(at, low), 2 * span), span))) if span else mul(at, 0)

    def _tap(self, at: Node, weight: Node, size: int) -> tuple[Node, Node]:
        clipped = unary("clip", at, 0, size - 1)
        if self.padding == "zeros":
            weight = where(binary("equal", clipped, at), weight, 0)
        return cast(clipped, INT32), weight


def _near(d: Node) -> Node:
    """Keys' cubic kernel with a = -0.75, up to a distance of one."""
    return add(mul(mul(unary("affine", d, 1.25, -2.25), d), d), 1)


def _far(d: Node) -> Node:
    return unary("affine", mul(add(mul(sub(d, 5), d), 8), d), -0.75, 3)


@dataclass(frozen=True)
class AffineGrid(Op):
    """Becomes a sum of theta's columns, each times the coordinates along one axis."""

    align_corners: bool

    static_inputs = (1,)

    def shape(self, theta: Node, size: Node) -> Shape:
        sizes = size.ints()
        if len(sizes) not in (4, 5) or min(sizes) < 0:
            raise ShapeError(f"{sizes} is not the size of a batch of images or volumes")
        rank = len(sizes) - 2
        for own, wanted in zip(theta.shape_of_rank(3), (sizes[0], rank, rank + 1)):
            agree(own, wanted, "the sizes of theta and of the matrices that the grid needs")
        return sizes[0], *sizes[2:], rank

    def simplify(self, theta: Node, size: Node) -> Node:
        batch, *sides, rank = self.shape(theta, size)
        matrices = reshape(precise(theta), (batch, *[1] * rank, rank, rank + 1))
        columns = [squeeze(narrow(matrices, rank + 2, k, 1), rank + 2) for k in range(rank + 1)]
        grid = columns[rank]
        for axis, side in enumerate(sides):
            count_folded(8 * side)
            at = (2 * np.arange(side) + 1 - side) / max(side - self.align_corners, 1)
            coordinates = constant(at.reshape(side, *[1] * (rank - axis)), matrices.dtype)
            grid = add(grid, mul(columns[rank - 1 - axis], coordinates))
        return cast(grid, theta.dtype)


@dataclass(frozen=True)
class RoiAlign(Op):
    bins: tuple[int, int]
    averages: bool
    samples: int
    half_pixel: bool
    scale: float

    reads_image = keeps_axes = True

    def shape(self, x: Node, boxes: Node, images: Node) -> Shape:
        count, corners = boxes.shape_of_rank(2)
        agree(corners, 4, "the numbers of coordinates in a box and in ONNX's")
        count = agree(count, images.shape_of_rank(1)[0], "the numbers of boxes and of batch indices")
        shape = count, x.shape_of_rank(4)[1], *self.bins
        if x.known_shape and is_fixed(x.shape[2:]) and 0 in x.shape[2:]:
            raise ShapeError(f"an input of shape {x.shape} has no pixels")
        return shape

    def compute(self, x: Array, boxes: Array, images: Array) -> Array:
        y = np.zeros((len(boxes), x.shape[1], *self.bins))
        for result, box, image in zip(y, boxes.astype(np.float32), images):
            if not 0 <= image < len(x):
                raise ShapeError(f"batch index {image} is out of range for shape {x.shape}")
            rows, down = self._corners(box[1], box[3], 0, x.shape[2])
            columns, across = self._corners(box[0], box[2], 1, x.shape[3])
            count_folded(x.shape[1] * rows.size * columns.size)
            values = widened(x[image])[:, rows[:, None, :, None], columns[None, :, None, :]]
            weighted = values * down[:, None, :, None] * across[None, :, None, :]
            if weighted.size:
                result[:] = 4 * weighted.mean((3, 4)) if self.averages else weighted.max((3, 4))
        return y

    def _corners(self, low: float, high: float, axis: int, size: int) -> tuple[Array, Array]:
        """For each bin along an axis, the two neighbours of each of its samples, and their weights."""
        start, stop = (np.float32(end * np.float32(self.scale) - 0.5 * self.half_pixel) for end in (low, high))
        length = (stop - start if self.half_pixel else max(stop - start, np.float32(1))) / self.bins[axis]
        samples = self.samples or (math.ceil(min(float(length), MAX_SAMPLES)) if length > 0 else 0)
        count_folded(8 * self.bins[axis] * samples)
        # In float32 and in this order, since rounding decides whether a sample on the image's edge counts.
        bins, steps = np.arange(self.bins[axis], dtype=np.float32), np.arange(samples, dtype=np.float32) + 0.5
        at = start + bins[:, None] * np.float32(length) + steps * np.float32(length) / max(samples, 1)
        inside, at = (at >= -1) & (at <= size), np.clip(np.nan_to_num(at), 0, size - 1)
        first = np.floor(at).astype(int)
        weights = np.hstack([(1 - at + first) * inside, (at - first) * inside])
        return np.hstack([first, np.minimum(first + 1, size - 1)]), weights

    def lower(self, b: Builder, y: Node, x: Node, boxes: Node, images: Node) -> None:
        inputs = as_image(b.dense_along(b.view(x), 1)), b.view(images), b.dense_along(b.view(boxes), 1)
        options: dict[str, object] = {"function": "add" if self.averages else "max", "samples": self.samples}
        options |= {"half_pixel": self.half_pixel, "scale": self.scale}
        b.emit("roi_align", [as_image(b.output(y, channels_last(4))), *inputs], {"roi": options})


@reads("AffineGrid", since=20)
def read_affine_grid(call: Call, theta: Node, size: Node) -> Node:
    """As in PyTorch, a side of one pixel lies at 0, even with `align_corners`."""
    need_floats(theta)
    need_integers(size)
    return apply(AffineGrid(call.get("align_corners", False)), theta, size)


@reads("GridSample")
def read_grid_sample(call: Call, x: Node, grid: Node) -> Node:
    """Up to four spatial dimensions. Integers are interpolated in float32, and truncated."""
    need_floats(grid)
    mode = call.choice("mode", "linear", "nearest", "cubic", "bilinear", "bicubic").removeprefix("bi")
    padding = call.choice("padding_mode", "zeros", "border", "reflection")
    return compose(GridSampler(mode, padding, call.get("align_corners", False)), x, grid)


@reads("RoiAlign")
def read_roi_align(call: Call, x: Node, boxes: Node, images: Node) -> Node:
    """`sampling_ratio` is at most 32. Without one, it takes at most 4,096 samples along each side of a bin."""
    need_floats(x, boxes)
    need_integers(images)
    transforms = ("half_pixel", "output_half_pixel")[:: 1 if call.opset >= 16 else -1]
    op = RoiAlign(
        (call.get("output_height", 1), call.get("output_width", 1)),
        call.choice("mode", "avg", "max") == "avg",
        call.get("sampling_ratio", 0),
        call.choice("coordinate_transformation_mode", *transforms) == "half_pixel",
        call.get("spatial_scale", 1.0),
    )
    if min(op.bins) < 1 or not 0 <= op.samples <= MAX_SAMPLES:
        raise ModelError(f"it asks for {op.bins} bins of {op.samples} samples")
    return apply(op, x, boxes, cast(images, INT64))
