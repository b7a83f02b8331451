"""Finds the layout of each input and output that is an image, by following the axes of convolutions and pools."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from micrort.host.tuples import NamedTuple
from micrort.ir.dim import Shape, is_fixed, is_one, surely_same
from micrort.ir.graph import Graph, Value
from micrort.ops.lowering.views import matching_axes
from micrort.ops.nn.matmul import MatMul
from micrort.ops.tensor.movement import PixelShuffle
from micrort.ops.tensor.reshaping import Reshaping

BATCH, CHANNEL, SPACE, UNKNOWN = "N", "C", "S", "?"

Roles = dict[Value, dict[int, str]]  # by tensor and axis


class Link(NamedTuple):
    """Axes of a node's input, and the axes of its result that hold the same thing."""

    source: Value
    source_axes: list[int]
    result_axes: list[int]


def layouts(graph: Graph) -> dict[Value, str | None]:
    """Return a layout such as "NCHW" or "HWC" for each input and output, or None where the graph doesn't tell."""
    values = [value for node in graph.nodes for value in node.outputs if value and value.known_shape is not None]
    roles: Roles = defaultdict(dict)
    for value in filter(_is_channels_first, values):
        roles[value] = roles[value.inputs[0]] = dict(enumerate(BATCH + CHANNEL + SPACE * (value.rank - 2)))

    ports = (*graph.inputs.values(), *graph.outputs.values())
    values = _near(graph, values, roles) if roles else []
    _sweep_forward(values, roles)
    if any(_is_open(port, roles) for port in ports):
        _sweep_backward(values, roles)
        _sweep_forward(values, roles)  # which reaches an output that branches off before the first convolution
    return {value: _layout(value, roles[value]) for value in ports}


def _is_open(value: Value, roles: Roles) -> bool:
    """Tell whether a tensor has an axis whose role is still to be found."""
    return value.data is None and len(roles[value]) < len(value.known_shape or ())


def _sweep_forward(values: list[Value], roles: Roles) -> None:
    """Pass the roles of each node's inputs on to its result."""
    for value in values:
        if not _is_open(value, roles):
            continue
        for link in _links(value):
            _pass_on(roles[link.source], link.source_axes, roles[value], link.result_axes)


def _sweep_backward(values: list[Value], roles: Roles) -> None:
    """Pass the roles of each node's result back to its inputs."""
    for value in reversed(values):
        if not any(_is_open(source, roles) for source in value.inputs):
            continue
        links = list(_links(value))
        for link in reversed(links):
            _pass_on(roles[value], link.result_axes, roles[link.source], link.source_axes)


def _near(graph: Graph, values: list[Value], roles: Roles) -> list[Value]:
    """Keep the values that lie between an input or an output and the nearest tensors whose roles are all known."""
    reached = {value for value in graph.inputs.values() if _is_open(value, roles)}
    near = set(graph.outputs.values())
    for value in values if reached else ():
        if not reached.isdisjoint(value.inputs):
            near.add(value)
            if _is_open(value, roles):
                reached.add(value)
    for value in reversed(values):
        if value in near and _is_open(value, roles):
            near.update(value.inputs)
    return [value for value in values if value in near]


def _pass_on(known: dict[int, str], known_axes: list[int], other: dict[int, str], other_axes: list[int]) -> None:
    """Give axes the role of those that hold the same elements. Channels that merge with a spatial axis are pixels."""
    found = [known[axis] for axis in known_axes if axis in known]
    for axis in other_axes if found else ():
        other.setdefault(axis, SPACE if SPACE in found else found[-1])


def _is_channels_first(value: Value) -> bool:
    return value.op is not None and (value.op.reads_image or isinstance(value.op, PixelShuffle))


def _links(value: Value) -> Iterator[Link]:
    op = value.op
    if op is None or _is_channels_first(value):
        return
    for index, source in enumerate(value.inputs):
        if source.data is not None or source.known_shape is None or index in op.static_inputs:
            continue
        if (axes := op.axes_from(index, source)) is not None:
            yield from (Link(source, [old], [new]) for new, old in enumerate(axes) if old is not None)
        elif isinstance(op, Reshaping):
            yield from (Link(source, old, new) for old, new in _reshaped_axes(source.shape, value.shape))
        elif isinstance(op, MatMul) and index < 2:
            # A product with weights maps an axis to another of its kind; a product of two tensors sums it away.
            summed = source.rank - 1 - index if value.inputs[1 - index].data is None else None
            yield from (link for link in _broadcast_links(source, value) if link.source_axes != [summed])
        elif op.is_branch:
            is_its_result = (index - 1) % (len(value.inputs) // 2) == value.index
            yield from _broadcast_links(source, value) if is_its_result else ()
        elif op.keeps_axes:
            yield from _broadcast_links(source, value)


def _broadcast_links(source: Value, value: Value) -> Iterator[Link]:
    for old, new in zip(reversed(range(source.rank)), reversed(range(value.rank))):
        if not is_one(source.shape[old]) or is_one(value.shape[new]):
            yield Link(source, [old], [new])


def _reshaped_axes(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """Pair the runs of axes that hold the same elements. Free sizes pair up only if no axis is split or merged."""
    if is_fixed(old) and is_fixed(new):
        return [] if 0 in old else list(matching_axes(old, new))
    old_axes, new_axes = ([axis for axis, size in enumerate(shape) if not is_one(size)] for shape in (old, new))
    pairs = list(zip(old_axes, new_axes))
    if len(old_axes) == len(new_axes) and all(surely_same((old[a],), (new[b],)) for a, b in pairs):
        return [([a], [b]) for a, b in pairs]
    return []


def _layout(value: Value, roles: dict[int, str]) -> str | None:
    """Name the axes of a tensor that has two spatial ones, and at most a batch and channels besides."""
    found = [roles.get(axis, UNKNOWN) for axis in range(len(value.known_shape or ()))]
    others = [role for role in found if role != SPACE]
    if len(found) - len(others) != 2 or len(others) > 2:
        return None
    order = "CN" if others[-1:] == [BATCH] else "NC"
    sides, rest = iter("HW"), iter(order[2 - len(others) :])
    return "".join(next(sides if role == SPACE else rest) for role in found)
