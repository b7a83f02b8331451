"""Packs the weights, and gathers all constants in one block."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from micrort.compiler.analysis.zeros import gains_by_skipping_zeros
from micrort.engine import ALIGNMENT, PANEL
from micrort.host.memory import allocate
from micrort.host.staging import staging
from micrort.host.tuples import NamedTuple
from micrort.ir.dim import is_fixed, round_up
from micrort.ir.dtypes import FLOAT32, Array, DType
from micrort.ir.graph import Graph, Value
from micrort.ir.limits import check_weights
from micrort.ir.op import apply_like
from micrort.ir.rewrite import Rewriter
from micrort.ops.lowering.views import without_repeats
from micrort.ops.math.elementwise import cast
from micrort.ops.nn.linear import AroundConvOrGemm, ConvOrGemm

MIN_SHARED_BYTES = 1 << 16
SAMPLED_ELEMENTS = 16


class Precision(NamedTuple):
    """What the user allows float32 convolutions and matrix products to lose."""

    weight_type: DType = FLOAT32
    arithmetic: str = "float32"  # the type in which they may multiply


FULL_PRECISION = Precision()


@staging()
def pack_weights(rewriter: Rewriter, precision: Precision, will_gather: bool = False) -> None:
    """Weights that several nodes share are packed once for each way of reading them.

    If they will be gathered, they may stay views until then, which saves a copy.
    """
    shared: dict[Value, dict[ConvOrGemm, Value]] = {}
    weight_type, total = precision.weight_type, 0
    for y in rewriter.values(ConvOrGemm, AroundConvOrGemm):
        op, (x, w, *others) = y.op, y.inputs
        inner = op.inner if isinstance(op, AroundConvOrGemm) else op
        assert isinstance(inner, ConvOrGemm)
        if inner.unpacked or not is_fixed(w.known_shape):
            continue
        is_last_use = rewriter.uses(w) == 1
        if isinstance(op, AroundConvOrGemm):
            result = op.packed(*y.inputs)
        else:
            op = replace(inner, layout=inner.layout_for(y, w, weight_type), unpacked=w.shape)
            op = replace(op, arithmetic=precision.arithmetic)
            if is_last_use and w not in shared:
                packed = _held_in(weight_type, op.pack(w), op.layout)
            else:
                ways, way = shared.setdefault(w, {}), replace(op, epilogue=ConvOrGemm.epilogue)
                packed = ways[way] = ways.get(way) or _held_in(weight_type, op.pack(w), op.layout)
            if not will_gather and packed.data is not None and packed is not w:
                packed.data = np.ascontiguousarray(packed.data)
            op = replace(op, may_skip_zeros=gains_by_skipping_zeros(op, y, x, w))
            result = apply_like(y, op, x, packed, *others)
        rewriter.replace(y, result)
        if is_last_use and result.inputs and (held := result.inputs[1].data) is not None:
            check_weights(total := total + without_repeats(held).nbytes)


def _held_in(dtype: DType, packed: Value, layout: str) -> Value:
    """Convert panels, which alone are large enough to matter. Weights beyond the type's range stay as they are."""
    if dtype == FLOAT32 or layout not in ("panels", "winograd_taps") or packed.data is None:
        return packed
    converted = cast(packed, dtype)
    return converted if np.isfinite(converted.array).all() else packed


def gather_weights(*graphs: Graph) -> Array:
    """Move the constants that steps will read into one block, in the order of their use, and return it.

    Large ones that are equal share a place. Both branches of a decoder, with and without its cache, pack the same.
    """
    offsets: dict[Value, int] = {}
    placed: dict[Hashable, Value] = {}
    size = 0
    for node in (node for graph in graphs for node in graph.nodes):
        for index, source in enumerate(node.inputs):
            wanted = index not in node.op.static_inputs and source not in offsets
            if not wanted or source.data is None or source.data.size <= 1:
                continue
            if twin := _earlier_twin(source, placed):
                offsets[source] = offsets[twin]
            else:
                offsets[source] = size
                size += round_up(without_repeats(source.data).nbytes, ALIGNMENT)
    check_weights(size)
    block = allocate(size)
    for value, offset in offsets.items():
        distinct = without_repeats(value.array)
        place = block[offset : offset + distinct.nbytes].view(value.dtype).reshape(distinct.shape)
        _copy(place, distinct)
        value.data = place if place.shape == value.shape else np.broadcast_to(place, value.shape)
    return block


def _copy(place: Array, source: Array) -> None:
    """NumPy moves a panel's row twice as fast as one element as it does as sixteen."""
    if source.shape[-1:] == (PANEL,) and source.strides[-1] == source.itemsize:
        row = f"V{PANEL * source.itemsize}"
        place, source = place.view(row), source.view(row)
    place[...] = source


def _earlier_twin(value: Value, placed: dict[Hashable, Value]) -> Value | None:
    """Return a large constant with the same bits that has been seen before. A few elements tell which it could be."""
    array = without_repeats(value.array)
    if array.nbytes < MIN_SHARED_BYTES:
        return None
    sample = array.flat[:: array.size // SAMPLED_ELEMENTS | 1]
    twin = placed.setdefault((array.dtype, array.shape, sample.tobytes()), value)
    bits = f"u{array.itemsize}"
    is_equal = twin is not value and np.array_equal(without_repeats(twin.array).view(bits), array.view(bits))
    return twin if is_equal else None
