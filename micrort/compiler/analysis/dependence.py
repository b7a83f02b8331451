"""What depends on what: which inputs decide a plan, and which nodes cannot be in one."""

from __future__ import annotations

from micrort.ir.graph import Graph, Node, Value
from micrort.ir.specialise import specialise

HANDED = "#"  # begins the name of a tensor that the planned part hands to the tail


def unplannable(graph: Graph) -> set[Node]:
    """Find the nodes whose shapes depend on data, and all that follow them."""
    nodes: set[Node] = set()
    for node in graph.nodes:
        if node.op.shapes_by_data or (nodes and any(value.producer in nodes for value in node.inputs)):
            nodes.add(node)
    return nodes


def find_shape_inputs(graph: Graph) -> dict[str, Node]:
    """Find the inputs whose elements decide a shape or a branch, each with a node that needs it so."""
    late = unplannable(graph)
    needed_by: dict[Value | Node, Node] = {}
    for node in reversed(graph.nodes):
        if node in needed_by and node.op.reads_data:
            needed, user = node.inputs, needed_by[node]
        elif node not in late:
            needed, user = [node.inputs[position] for position in node.op.static_inputs], node
        else:
            continue
        for value in needed:
            needed_by[value.producer or value] = user
    return {name: needed_by[value] for name, value in graph.inputs.items() if value in needed_by}


def split_off_tail(graph: Graph) -> tuple[Graph, Graph | None]:
    """Return the part that can be planned, and the rest. The tail's inputs are the first part's outputs."""
    late = unplannable(graph)
    if not late:
        return graph, None
    read = [*graph.outputs.values(), *(value for node in graph.nodes if node in late for value in node.inputs)]
    early = [value for value in dict.fromkeys(read) if value.producer not in late and value.data is None]
    handed = {f"{HANDED}{number}": value for number, value in enumerate(early)}
    stand_ins = {name: Value(value.dtype, value.known_shape) for name, value in handed.items()}
    outputs = specialise(Graph(handed, graph.outputs), dict(zip(handed.values(), stand_ins.values())))
    graph.outputs = handed
    graph.sort()
    return graph, Graph(stand_ins, outputs)
