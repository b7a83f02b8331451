"""What depends on what: which inputs decide a plan, and which nodes cannot be in one."""

from __future__ import annotations

from micrort.dtypes import RUNNABLE, name_of
from micrort.graph import Graph, Node
from micrort.shapes import is_fixed

MAX_DECIDING_ELEMENTS = 64
HANDED = "#"  # begins the name of a tensor that the planned part hands to the tail


def unplannable(graph: Graph) -> set[Node]:
    """The nodes whose shapes depend on data, and all that follows them."""
    nodes: set[Node] = set()
    for node in graph.nodes:
        if node.op and (node.op.shapes_by_data or not nodes.isdisjoint(node.inputs)):
            nodes.add(node)
    return nodes


def deciding_inputs(graph: Graph) -> dict[str, Node]:
    """The inputs whose values decide a shape or a branch, each with a node that needs it so."""
    late = unplannable(graph)
    needed_by: dict[Node, Node] = {}
    for node in reversed(graph.nodes):
        assert node.op is not None
        if node in needed_by and node.op.reads_data:
            needed_by.update(dict.fromkeys(node.inputs, needed_by[node]))
        elif node not in late:
            needed_by.update({node.inputs[index]: node for index in node.op.static_inputs})
    return {name: needed_by[node] for name, node in graph.inputs.items() if node in needed_by}


def unsupported_nodes(graph: Graph) -> list[str]:
    """Those that the engine would have to run in a type that it lacks, or whose shapes come from bulk data."""
    deciding, late = deciding_inputs(graph), unplannable(graph)
    problems = [
        f'{user.label}: a shape or branch depends on the data in input "{name}"'
        for name, user in deciding.items()
        if _is_bulk(graph.inputs[name])
    ]
    running = {node for name, node in graph.inputs.items() if name not in deciding}
    problems += [
        f'input "{name}": type {node.dtype}'
        for name, node in graph.inputs.items()
        if node in running and name_of(node.dtype) not in RUNNABLE
    ]
    for node in graph.nodes:
        if node.op and node.op.reads_data and node not in late and not running.isdisjoint(node.inputs):
            running.add(node)
            operands = [source for i, source in enumerate(node.inputs) if i not in node.op.static_inputs]
            odd = [tensor.dtype for tensor in (node, *operands) if name_of(tensor.dtype) not in RUNNABLE]
            problems += [f"{node.label}: type {dtype}" for dtype in odd[:1]]
    problems += [
        f'output "{name}": type {node.dtype}'
        for name, node in graph.outputs.items()
        if node not in running and node not in late and name_of(node.dtype) not in RUNNABLE
    ]
    return list(dict.fromkeys(problems))


def _is_bulk(node: Node) -> bool:
    if is_fixed(node.known_shape):
        return node.size > MAX_DECIDING_ELEMENTS
    return len(node.known_shape or ()) > 1


def split_off_tail(graph: Graph) -> tuple[Graph, Graph | None]:
    """The part that can be planned, and the rest. The tail's inputs are the first part's outputs."""
    late = unplannable(graph)
    if not late:
        return graph, None
    early = [node for node in graph.outputs.values() if node not in late]
    early += [source for node in graph.nodes if node in late for source in node.inputs if source not in late]
    handed = {f"{HANDED}{number}": node for number, node in enumerate(dict.fromkeys(early)) if node.data is None}
    stand_ins = {node: Node(node.dtype, node.known_shape) for node in handed.values()}
    for node in late:
        node.inputs = tuple(stand_ins.get(source, source) for source in node.inputs)
    outputs = {name: stand_ins.get(node, node) for name, node in graph.outputs.items()}
    return Graph(graph.inputs, handed), Graph({name: stand_ins[node] for name, node in handed.items()}, outputs)
