"""Pooling the bins of boxes."""

from __future__ import annotations

import math

import numpy as np

from micrort.engine import MAX_BIN_SAMPLES
from micrort.ir.dim import Shape, ShapeError, agree, is_fixed, is_free
from micrort.ir.dtypes import INT64, Array, widened
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value
from micrort.ir.limits import count_folded
from micrort.ir.op import Op
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.images import as_image
from micrort.ops.lowering.steps import RoiAlignStep
from micrort.ops.lowering.views import channels_last

CORNERS = 4  # the pixels that one bilinear sample reads


@frozen
class RoiAlign(Op):
    """Cuts each box into bins, and takes the mean or the maximum of a grid of bilinear samples in each."""

    bins: tuple[int, int]
    averages: bool
    samples: int
    half_pixel: bool
    scale: float

    reads_image = keeps_axes = True

    def infer(self, x: Value, boxes: Value, images: Value) -> Shape:
        count, coordinates = boxes.shape_of_rank(2)
        if not is_free(coordinates) and coordinates != 4:
            raise ShapeError(f"a box has 4 coordinates, not {coordinates}")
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
                result[:] = CORNERS * weighted.mean((3, 4)) if self.averages else weighted.max((3, 4))
        return y

    def _corners(self, low: float, high: float, axis: int, size: int) -> tuple[Array, Array]:
        """Return, for each bin along an axis, the two neighbours of each of its samples, and their weights."""
        start, stop = (np.float32(end * np.float32(self.scale) - 0.5 * self.half_pixel) for end in (low, high))
        length = (stop - start if self.half_pixel else max(stop - start, np.float32(1))) / self.bins[axis]
        samples = self.samples or (math.ceil(min(float(length), MAX_BIN_SAMPLES)) if length > 0 else 0)
        count_folded(INT64.itemsize * self.bins[axis] * samples)
        # In float32 and in this order, since rounding decides whether a sample on the image's edge counts.
        bins, steps = np.arange(self.bins[axis], dtype=np.float32), np.arange(samples, dtype=np.float32) + 0.5
        at = start + bins[:, None] * np.float32(length) + steps * np.float32(length) / max(samples, 1)
        inside = (at >= -1) & (at <= size)
        at = np.clip(np.nan_to_num(at), 0, size - 1)
        first = np.floor(at).astype(INT64)
        fraction = widened(at) - first
        weights = np.hstack([(1 - fraction) * inside, fraction * inside])
        return np.hstack([first, np.minimum(first + 1, size - 1)]), weights

    def lower(self, b: Builder, y: Value, x: Value, boxes: Value, images: Value) -> None:
        step = RoiAlignStep(
            x=as_image(b.dense_along(b.view(x), 1)),
            images=b.view(images),
            boxes=b.dense_along(b.view(boxes), 1),
            y=as_image(b.output(y, channels_last(4))),
            function="add" if self.averages else "max",
            samples=self.samples,
            half_pixel=self.half_pixel,
            scale=self.scale,
        )
        b.emit(step)
