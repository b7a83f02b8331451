"""Values and nodes, and copying a graph for other inputs."""

import gc
import pickle
import weakref

import numpy as np
import pytest
from builder import Net

from ir.graphs import Sort, functions, graph_of, source
from micrort import frontend
from micrort.ir.dim import free
from micrort.ir.dtypes import FLOAT32, INT64
from micrort.ir.graph import ABSENT, constant
from micrort.ir.op import apply_all
from micrort.ir.printer import format_graph
from micrort.ir.specialise import evaluate, specialise
from micrort.ops.math.elementwise import add, unary

X = np.array([3, 1, 2], np.float32)


def test_one_node_has_several_outputs():
    x = source(3)
    ordered, places = apply_all(Sort(), x)
    graph = graph_of(x, places, unary("neg", ordered))
    assert len(graph.nodes) == 2 and graph.nodes[0].outputs == [ordered, places]
    assert (ordered.dtype, places.dtype) == (FLOAT32, INT64)
    for copy in (graph, pickle.loads(pickle.dumps(graph))):
        assert [y.tolist() for y in evaluate(copy, {"x": X}).values()] == [[1, 2, 0], [-1, -2, -3]]


def test_an_output_that_nothing_reads_falls_away():
    x = source(3)
    graph = graph_of(x, places := apply_all(Sort(), x)[1])
    assert graph.nodes[0].outputs == [ABSENT, places]
    assert evaluate(graph, {"x": X})["y0"].tolist() == [1, 2, 0]


def test_constant_inputs_fold_every_output():
    assert [y.data.tolist() for y in apply_all(Sort(), constant(X))] == [[1, 2, 3], [1, 2, 0]]


def test_nodes_come_after_their_inputs_and_only_if_needed():
    x = source(3)
    first, unread = unary("neg", x), unary("tanh", x)
    graph = graph_of(x, add(unary("exp", first), first))
    assert functions(graph) == ["neg", "exp", "add"] and unread.producer not in graph.nodes


def test_specialising_leaves_the_graph_as_it_was():
    x = source(free())
    graph = graph_of(x, unary("exp", x))
    before = format_graph(graph)
    assert specialise(graph, {x: source(5)})["y0"].shape == (5,)
    assert format_graph(graph) == before


def test_a_graph_is_freed_without_a_garbage_collection():
    x, weights = source(3), constant(X)
    graph, held = graph_of(x, add(x, weights)), weakref.ref(weights)
    gc.disable()
    try:
        del weights, graph
        assert held() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("declared", [..., ("n", 4)], ids=["fixed", "free"])
def test_values_keep_the_names_that_the_file_gives_them(declared):
    net = Net()
    largest, _ = net.TopK(net.Relu(net.input((3, 4), declared=declared), name="positive"), [2], outputs=2, name="top")
    graph = frontend.read_model(net.proto(net.Neg(largest, name="negative"))).graph
    assert {"x", "positive", "top", "negative"} <= {value.name for value in graph.reads()}
