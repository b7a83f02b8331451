"""Tells which free dimensions are batches, for callers that take one sample at a time."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from micrort.ir.dim import DeclaredDim, Shape
from micrort.runtime.frames import FRAME_WIDTH
from micrort.runtime.signature import TensorInfo, has_free_sizes

BATCH_NAMES = ("n", "b", "batch", "batch_size", "batchsize")


def shapes_for_one_sample(inputs: Sequence[TensorInfo]) -> dict[str, Shape]:
    """Return a shape for each input in which only the batch is free."""
    # A name that stands first in one input is the batch in the others too, wherever it stands there.
    batch_names = {info.shape[0] for info in inputs if info.shape and _batch_axes(info.shape) == [0]} - {None}
    shapes = {}
    for info in inputs:
        sizes = sizes_for_one_sample(info.shape or (), batch_names)
        known = tuple(size for size in sizes if isinstance(size, int))
        if has_free_sizes(info.shape) and sizes and len(known) == len(sizes):
            shapes[info.name] = known
    return shapes


def sizes_for_one_sample(shape: Sequence[DeclaredDim], batch_names: Collection[object] = ()) -> list[DeclaredDim]:
    batch_axes = _batch_axes(shape, batch_names)
    return [1 if axis in batch_axes else size for axis, size in enumerate(shape)]


def _batch_axes(shape: Sequence[DeclaredDim], batch_names: Collection[object] = ()) -> list[int]:
    """Return the free axes that are named like a batch, or else the first of several axes if it is free."""
    names = {axis: size for axis, size in enumerate(shape) if isinstance(size, str)}
    if named := [axis for axis, name in names.items() if name.lower() in BATCH_NAMES or name in batch_names]:
        return named
    if FRAME_WIDTH in names.values():  # A frame has no batch.
        return []
    return [0] if len(shape) > 1 and not isinstance(shape[0], int) else []
