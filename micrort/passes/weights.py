"""Packs the weights, and gathers all constants in one block."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from micrort.dtypes import Array
from micrort.graph import Graph, Node
from micrort.lowering.builder import without_repeats
from micrort.lowering.steps import ALIGNMENT
from micrort.memory import allocate
from micrort.ops.base import credit
from micrort.ops.filter import Filter
from micrort.shapes import is_fixed, round_up


def pack_weights(graph: Graph) -> None:
    """Weights that several nodes share are packed once for each way of reading them."""
    uses, changed = graph.uses(), False
    shared: dict[tuple[Node, object], Node] = {}
    for node in graph.nodes:
        op = node.op
        if not isinstance(op, Filter) or op.unpacked or not is_fixed(node.inputs[1].known_shape):
            continue
        x, w, *rest = node.inputs
        layout = op.layout_for(node)
        packed_op = replace(op, layout=layout, unpacked=w.shape)
        key = (w, replace(packed_op, epilogue=Filter.epilogue))
        packed = shared.get(key) or packed_op.pack(w)
        credit(packed, node.origins)
        node.become(packed_op, x, packed, *rest)
        changed = True
        if uses[w] > 1:
            shared[key] = packed
        else:
            del uses[w]  # which frees it before the next is packed
    if changed:
        graph.sort()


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
    block = allocate(size)
    for node, offset in offsets.items():
        distinct = without_repeats(node.value)
        place = block[offset : offset + distinct.nbytes].view(node.dtype).reshape(distinct.shape)
        place[...] = distinct
        node.data = place if place.shape == node.shape else np.broadcast_to(place, node.shape)
    return block
