"""Finds the layout of each input and output that is an image, by following the axes of convolutions and pools."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from micrort.graph import Graph, Node
from micrort.lowering.views import matching_axes
from micrort.ops.constants import Select
from micrort.ops.indexing import Gather
from micrort.ops.matmul import MatMul
from micrort.ops.movement import Blocks
from micrort.ops.ranking import Rank
from micrort.ops.reshaping import Reshaping
from micrort.ops.views import Transpose
from micrort.shapes import Shape, is_fixed, is_free, surely_same

BATCH, CHANNEL, SPACE, UNKNOWN = "N", "C", "S", "?"

Roles = dict[tuple[Node, int], str]  # by tensor and axis


class Link(NamedTuple):
    """Axes of a node's input, and the axes of its result that hold the same thing."""

    source: Node
    source_axes: list[int]
    result_axes: list[int]


def layouts(graph: Graph) -> dict[Node, str | None]:
    """Return a layout such as "NCHW" or "HWC" for each input and output, or None where the graph doesn't tell."""
    nodes = [node for node in graph.nodes if node.known_shape is not None]
    roles: Roles = {}
    for node in filter(_is_channels_first, nodes):
        for image in (node, node.inputs[0]):
            roles |= {(image, axis): role for axis, role in enumerate(BATCH + CHANNEL + SPACE * (node.rank - 2))}

    links = [(node, link) for node in nodes for link in _links(node)]
    forward = [(link.source, link.source_axes, node, link.result_axes) for node, link in links]
    backward = [(node, link.result_axes, link.source, link.source_axes) for node, link in reversed(links)]
    # The last sweep reaches an output that branches off before the first convolution.
    for known, known_axes, other, other_axes in (*forward, *backward, *forward):
        found = [roles[known, axis] for axis in known_axes if (known, axis) in roles]
        for axis in other_axes if found else ():
            # Channels that merge with a spatial axis become pixels, as in a pixel shuffle.
            roles.setdefault((other, axis), SPACE if SPACE in found else found[-1])
    return {node: _layout(node, roles) for node in (*graph.inputs.values(), *graph.outputs.values())}


def _is_channels_first(node: Node) -> bool:
    return node.op is not None and (node.op.reads_image or isinstance(node.op, Blocks))


def _links(node: Node) -> Iterator[Link]:
    op = node.op
    if op is None or _is_channels_first(node):
        return
    for index, source in enumerate(node.inputs):
        if source.data is not None or source.known_shape is None or index in op.static_inputs:
            continue
        if isinstance(op, Transpose):
            yield from (Link(source, [old], [new]) for new, old in enumerate(op.axes))
        elif isinstance(op, Reshaping):
            yield from (Link(source, old, new) for old, new in _reshaped_axes(source.shape, node.shape))
        elif isinstance(op, Gather):
            axes = op.addressing.index_axes if index else op.addressing.data_axes
            yield from (Link(source, [old], [new]) for new, old in enumerate(axes) if old is not None)
        elif isinstance(op, MatMul) and index < 2:
            # A product with weights maps an axis to another of its kind; a product of two tensors sums it away.
            summed = source.rank - 1 - index if node.inputs[1 - index].data is None else None
            yield from (link for link in _broadcast_links(source, node) if link.source_axes != [summed])
        elif op.keeps_axes or isinstance(op, Select | Rank):
            yield from _broadcast_links(source, node)


def _broadcast_links(source: Node, node: Node) -> Iterator[Link]:
    for old, new in zip(reversed(range(source.rank)), reversed(range(node.rank))):
        if not _is_one(source.shape[old]) or _is_one(node.shape[new]):
            yield Link(source, [old], [new])


def _reshaped_axes(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """Pair the runs of axes that hold the same elements. Free sizes pair up only if no axis is split or merged."""
    if is_fixed(old) and is_fixed(new):
        return [] if 0 in old else list(matching_axes(old, new))
    old_axes, new_axes = ([axis for axis, size in enumerate(shape) if not _is_one(size)] for shape in (old, new))
    pairs = list(zip(old_axes, new_axes))
    if len(old_axes) == len(new_axes) and all(surely_same((old[a],), (new[b],)) for a, b in pairs):
        return [([a], [b]) for a, b in pairs]
    return []


def _is_one(size: int) -> bool:
    return not is_free(size) and size == 1


def _layout(node: Node, roles: Roles) -> str | None:
    """Name the axes of a tensor that has two spatial ones, and at most a batch and channels besides."""
    found = [roles.get((node, axis), UNKNOWN) for axis in range(len(node.known_shape or ()))]
    others = [role for role in found if role != SPACE]
    if len(found) - len(others) != 2 or len(others) > 2:
        return None
    order = "CN" if others[-1:] == [BATCH] else "NC"
    sides, rest = iter("HW"), iter(order[2 - len(others) :])
    return "".join(next(sides if role == SPACE else rest) for role in found)
