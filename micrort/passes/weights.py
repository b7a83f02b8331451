"""Packs the weights, and gathers all constants in one block."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from micrort.dtypes import FLOAT32, Array, DType
from micrort.graph import Graph, Node
from micrort.limits import check_weights
from micrort.lowering.builder import without_repeats
from micrort.lowering.steps import ALIGNMENT
from micrort.memory import allocate
from micrort.ops.base import credit
from micrort.ops.elementwise import cast
from micrort.ops.filter import Filter
from micrort.ops.integer import IntegerFilter
from micrort.shapes import is_fixed, round_up


def hold_weights_in(graph: Graph, dtype: DType) -> None:
    """Ask for 16-bit weights, before any are packed."""
    for node in graph.nodes:
        if isinstance(node.op, Filter):
            node.op = replace(node.op, weight_type=dtype)


def pack_weights(graph: Graph) -> None:
    """Weights that several nodes share are packed once for each way of reading them."""
    uses, changed, total = graph.uses(), False, 0
    shared: dict[tuple[Node, object], Node] = {}
    for node in graph.nodes:
        op = node.op
        inner = op.inner if isinstance(op, IntegerFilter) else op
        if not isinstance(inner, Filter) or inner.unpacked or not is_fixed(node.inputs[1].known_shape):
            continue
        x, w, *rest = node.inputs
        if isinstance(op, IntegerFilter):
            op, inputs = op.packed(*node.inputs)
        else:
            op = replace(inner, layout=inner.layout_for(node), unpacked=w.shape)
            key = (w, replace(op, epilogue=Filter.epilogue))
            inputs = (x, shared.get(key) or _narrowed(op.pack(w), op), *rest)
            if uses[w] > 1:
                shared[key] = inputs[1]
        for source in inputs[1:]:
            credit(source, node.origins)
        node.become(op, *inputs)
        changed = True
        if uses[w] == 1:
            del uses[w]  # which frees it before the next is packed
            if inputs[1].data is not None:
                check_weights(total := total + without_repeats(inputs[1].data).nbytes)
    if changed:
        graph.sort()


def _narrowed(packed: Node, op: Filter) -> Node:
    """Only panels are large enough to matter. Weights beyond the type's range stay as they are."""
    if op.weight_type == FLOAT32 or op.layout != "panels" or packed.data is None:
        return packed
    narrow = cast(packed, op.weight_type)
    return narrow if np.isfinite(narrow.value).all() else packed


def gather_weights(graph: Graph) -> Array:
    """Move the constants that steps will read into one block, in the order of their use, and return it."""
    offsets: dict[Node, int] = {}
    size = 0
    for node in graph.nodes:
        assert node.op is not None
        for index, source in enumerate(node.inputs):
            wanted = index not in node.op.static_inputs and source not in offsets
            if wanted and source.data is not None and source.data.size > 1:
                offsets[source] = size
                size += round_up(without_repeats(source.data).nbytes, ALIGNMENT)
    check_weights(size)
    block = allocate(size)
    for node, offset in offsets.items():
        distinct = without_repeats(node.value)
        place = block[offset : offset + distinct.nbytes].view(node.dtype).reshape(distinct.shape)
        place[...] = distinct
        node.data = place if place.shape == node.shape else np.broadcast_to(place, node.shape)
    return block
