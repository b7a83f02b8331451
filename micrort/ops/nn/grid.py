"""Reading an image at the places of a grid, and making such a grid."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import reduce
from itertools import product

import numpy as np

from micrort.errors import UnsupportedError
from micrort.ir.dim import Shape, ShapeError, Undecided, agree, generic, is_fixed, is_symbolic, maximum, typical
from micrort.ir.dtypes import BOOL, FLOAT32, INT32, INT64, Array, is_floating, widened
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value, constant
from micrort.ir.op import Composite, Op, apply
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.images import as_image
from micrort.ops.lowering.steps import GridSampleStep
from micrort.ops.lowering.views import channels_last, row_major
from micrort.ops.math.elementwise import add, binary, cast, div, mul, sub, unary, where
from micrort.ops.tensor.constants import count_up
from micrort.ops.tensor.indexing import gather_coordinates
from micrort.ops.tensor.movement import concat
from micrort.ops.tensor.reshaping import reshape, squeeze
from micrort.ops.tensor.views import slice_axis, transpose

MARGIN = 3  # pixels outside the image, from where on all the taps of a GridSample are in the padding
MAX_SPATIAL_RANK = 4
TAPS = {"nearest": 1, "linear": 2, "cubic": 4}  # along each axis
PADDINGS = ("zeros", "border", "reflection")  # as the engine numbers them
MIN_VECTOR_CHANNELS = 3  # from which on a vector along a pixel's channels is quicker than one along the places
MIN_TRANSPOSED_CHANNELS = 8  # from which on that repays making the image channels-last
PIXELS_PER_TAP = 4  # that are transposed in the time of one tap from a plane


@frozen
class SampleImage(Op):
    """Samples a float32 image in two dimensions, by a step of its own."""

    mode: str
    padding: str
    align_corners: bool

    reads_image = True

    def infer(self, x: Value, grid: Value) -> Shape:
        batch, channels, *sizes = x.shape_of_rank(4)
        grids, rows, columns, coordinates = grid.shape_of_rank(4)
        if (is_fixed((coordinates,)) and coordinates != 2) or (is_fixed(tuple(sizes)) and 0 in sizes):
            raise ShapeError(f"a grid of shape {grid.shape} does not address an input of shape {x.shape}")
        return agree(batch, grids, "the batches of the input and of the grid"), channels, rows, columns

    def compute(self, x: Array, grid: Array) -> Array:
        pixels, images = widened(x).transpose(channels_last(4)), np.arange(len(x))[:, None, None]
        y = np.zeros((*grid.shape[:3], x.shape[1]))
        taps = product(self._taps(grid[..., 1], x.shape[2]), self._taps(grid[..., 0], x.shape[3]))
        for (row, row_weight, has_row), (column, column_weight, has_column) in taps:
            weighted = pixels[images, row, column] * (row_weight * column_weight)[..., None]
            y += np.where((has_row & has_column)[..., None], weighted, 0)
        return y.transpose(0, 3, 1, 2)

    def _taps(self, coordinate: Array, size: int) -> Iterator[tuple[Array, Array, Array]]:
        """Yield the index and weight of each tap along one axis, and whether it counts."""
        low, span = (0, size - 1) if self.align_corners else (-0.5, size)

        def reflected(at: Array) -> Array:
            if self.padding != "reflection":
                return at
            return np.asarray(low + span - abs((at - low) % (2 * span) - span) if span else 0 * at)

        # In float32 and in this order, since rounding decides which pixel is the nearest.
        at = widened((coordinate + np.float32(1)) * np.float32(span / 2) + np.float32(low))
        if self.padding != "reflection":
            at = np.clip(at, -MARGIN, size - 1 + MARGIN)
        at = np.where(np.isfinite(at), at, np.nan)
        finite = np.nan_to_num(at, nan=-MARGIN)
        first = np.rint(reflected(finite)) if self.mode == "nearest" else np.floor(finite)
        for step in np.arange(TAPS[self.mode]) - (TAPS[self.mode] - 1) // 2:
            weight, place = self._weight(abs(at - first - step)), reflected(first + step)
            index = np.clip(place, 0, size - 1)
            yield index.astype(INT64), weight, (index == place) | (self.padding != "zeros")

    def _weight(self, distance: Array) -> Array:
        if self.mode == "cubic":
            near, far = np.polyval([1.25, -2.25, 0, 1], distance), np.polyval([-0.75, 3.75, -6, 3], distance)
            return np.where(distance <= 1, near, far)
        return 1 - distance if self.mode == "linear" else np.ones_like(distance)

    def lower(self, b: Builder, y: Value, x: Value, grid: Value) -> None:
        source, channels, taps = b.view(x), generic(x.shape[1]), TAPS[self.mode]
        reads_most_pixels = typical(math.prod(y.shape[2:])) * taps**2 * PIXELS_PER_TAP >= typical(
            math.prod(x.shape[2:])
        )
        if channels >= MIN_TRANSPOSED_CHANNELS and reads_most_pixels:
            source = b.dense_along(source, 1)
        by_pixel = channels >= MIN_VECTOR_CHANNELS and source.is_dense_along(1)
        step = GridSampleStep(
            y=as_image(b.output(y, channels_last(4) if by_pixel else row_major(4))),
            x=as_image(source),
            grid=b.view(grid),
            taps=taps,
            padding=PADDINGS.index(self.padding),
            align_corners=self.align_corners,
            method=self.mode,
        )
        b.emit(step)


@frozen
class GridSample(Composite):
    """Samples any type at any rank. What SampleImage doesn't take is a gather for each tap, and their weighted sum."""

    mode: str
    padding: str
    align_corners: bool

    def decompose(self, x: Value, grid: Value) -> Value:
        rank = x.rank - 2
        if rank == 2 and x.dtype == FLOAT32:
            return apply(SampleImage(self.mode, self.padding, self.align_corners), x, cast(grid, FLOAT32))
        if rank < 1 or grid.shape_of_rank(x.rank)[-1] != rank or 0 in x.shape[2:]:
            raise ShapeError(f"a grid of shape {grid.shape} does not address an input of shape {x.shape}")
        if rank > MAX_SPATIAL_RANK:
            raise UnsupportedError(f"{rank} spatial dimensions")
        agree(x.shape[0], grid.shape[0], "the batches of the input and of the grid")
        if not is_fixed(x.shape[2:]):
            raise Undecided
        real = x.dtype if is_floating(x.dtype) else FLOAT32
        pixels, grid = transpose(x, channels_last(x.rank)), cast(grid, real)
        axes = []
        for axis, size in enumerate(x.shape[2:]):
            coordinate = slice_axis(grid, rank + 1, rank - 1 - axis, 1)  # The grid lists the last axis first.
            axes.append(self._taps(coordinate, size))
        parts = []
        for taps in product(*axes):
            indices, weights = zip(*taps)
            values = gather_coordinates(pixels, concat(indices, -1), 1)
            weight = reduce(mul, weights)
            if self.mode != "nearest":
                values = mul(cast(values, real), weight)
            # A tap in the padding has read a pixel at the edge, which may be one that no weight makes zero.
            parts.append(where(cast(weight, BOOL), values, 0) if self.padding == "zeros" else values)
        return transpose(cast(reduce(add, parts), x.dtype), (0, rank + 1, *range(1, rank + 1)))

    def _taps(self, coordinate: Value, size: int) -> list[tuple[Value, Value]]:
        """Return the index and weight of each tap along one axis."""
        at = _halved_affine(coordinate, size - self.align_corners, size - 1)
        if self.padding != "reflection":
            at = _clipped(at, -MARGIN, size - 1 + MARGIN)
        finite = where(binary("less", unary("abs", at), math.inf), at, -MARGIN)  # Nothing else makes an index.
        if self.mode == "nearest":
            return [self._tap(unary("round", self._reflected(finite, size)), constant(1, at.dtype), size)]
        first = unary("floor", finite)
        t = sub(at, first)
        weights = {0: sub(1, t), 1: t}
        if self.mode == "cubic":
            weights = {
                -1: _cubic_far(add(t, 1)),
                0: _cubic_near(t),
                1: _cubic_near(sub(1, t)),
                2: _cubic_far(sub(2, t)),
            }
        return [self._tap(self._reflected(add(first, k), size), weight, size) for k, weight in weights.items()]

    def _reflected(self, at: Value, size: int) -> Value:
        """Mirror a position into the image, if the padding is by reflection."""
        if self.padding != "reflection":
            return at
        low, span = (0, size - 1) if self.align_corners else (-0.5, size)
        if not span:
            return mul(at, 0)
        within_period = binary("mod", sub(at, low), 2 * span)
        return sub(add(constant(span, at.dtype), low), unary("abs", sub(within_period, span)))

    def _tap(self, at: Value, weight: Value, size: int) -> tuple[Value, Value]:
        """Return the index of the pixel nearest to a whole position, and the weight that it gets."""
        clipped = _clipped(at, 0, size - 1)
        if self.padding == "zeros":
            weight = where(binary("equal", clipped, at), weight, 0)
        return cast(clipped, INT32), weight


def _halved_affine(x: Value, scale: int, shift: int) -> Value:
    """Return (scale · x + shift) / 2. Only numbers can be a function's parameters, and not expressions."""
    if is_symbolic(scale):
        return add(mul(x, mul(constant(scale, x.dtype), 0.5)), mul(constant(shift, x.dtype), 0.5))
    return unary("affine", x, scale / 2, shift / 2)


def _clipped(x: Value, low: int, high: int) -> Value:
    return binary("min", binary("max", x, low), high) if is_symbolic(high) else unary("clip", x, low, high)


def _cubic_near(d: Value) -> Value:
    """Evaluate Keys' cubic kernel with a = -0.75, up to a distance of one."""
    return add(mul(mul(unary("affine", d, 1.25, -2.25), d), d), 1)


def _cubic_far(d: Value) -> Value:
    """Evaluate Keys' cubic kernel with a = -0.75, at distances from one to two."""
    return unary("affine", mul(add(mul(sub(d, 5), d), 8), d), -0.75, 3)


@frozen
class AffineGrid(Composite):
    """Becomes a sum of theta's columns, each times the coordinates along one axis."""

    align_corners: bool

    static_inputs = (1,)

    def infer(self, theta: Value, size: Value) -> Shape:
        sizes = size.ints()
        if len(sizes) not in (4, 5) or any(side < 0 for side in sizes):
            raise ShapeError(f"{sizes} is not the size of a batch of images or volumes")
        rank = len(sizes) - 2
        for own, wanted in zip(theta.shape_of_rank(3), (sizes[0], rank, rank + 1)):
            agree(own, wanted, "the sizes of theta and of the matrices that the grid needs")
        return sizes[0], *sizes[2:], rank

    def decompose(self, theta: Value, size: Value) -> Value:
        batch, *sides, rank = self.infer(theta, size)
        matrices = reshape(theta, (batch, *[1] * rank, rank, rank + 1))
        columns = [squeeze(slice_axis(matrices, rank + 2, k, 1), rank + 2) for k in range(rank + 1)]
        grid = columns[rank]
        for axis, side in enumerate(sides):
            doubled = cast(add(mul(count_up(0, side), 2), 1 - side), matrices.dtype)
            coordinates = reshape(div(doubled, maximum(side - self.align_corners, 1)), (side, *[1] * (rank - axis)))
            grid = add(grid, mul(columns[rank - 1 - axis], coordinates))
        return grid
