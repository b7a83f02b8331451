import pytest

from ir.graphs import Sort, functions, graph_of, source
from micrort.errors import Origin
from micrort.ir.dtypes import INT32
from micrort.ir.graph import set_origins
from micrort.ir.op import apply_all
from micrort.ir.rewrite import RewriteError, Rewriter
from micrort.ir.verify import verify
from micrort.ops.math.elementwise import Unary, add, cast, unary
from micrort.ops.tensor.reshaping import reshape


def test_every_reader_gets_the_new_value_and_what_is_then_unread_goes():
    x = source(2, 3)
    old = unary("exp", unary("neg", x))
    rewriter = Rewriter(graph_of(x, old, total := add(old, old)))
    assert (rewriter.uses(old), rewriter.consumers(old)) == (3, [total.producer])
    rewriter.replace(old, new := unary("tanh", x))
    assert functions(rewriter.graph) == ["tanh", "add"]
    assert rewriter.graph.outputs["y0"] is new and total.inputs == [new, new]
    assert (rewriter.uses(old), rewriter.uses(new), rewriter.uses(x)) == (0, 3, 1)
    verify(rewriter)


@pytest.mark.parametrize("make", [lambda x: cast(x, INT32), lambda x: reshape(x, (3, 2))], ids=["type", "shape"])
def test_a_value_of_another_type_or_shape_is_refused(make):
    x = source(2, 3)
    rewriter = Rewriter(graph_of(x, old := unary("exp", x)))
    with pytest.raises(RewriteError, match="cannot stand for"):
        rewriter.replace(old, make(x))
    assert functions(rewriter.graph) == ["exp"]


def test_the_new_value_takes_the_name_and_the_origins():
    x, first, second = source(3), Origin("Neg", "first"), Origin("Exp", "second")
    set_origins(inner := unary("neg", x), (first,))
    set_origins(old := unary("exp", inner), (second,))
    old.name = "result"
    Rewriter(graph_of(x, old)).replace(old, new := unary("tanh", x), absorbing=[inner])
    assert (new.name, new.producer.origins) == ("result", (first, second))


def test_a_node_stays_while_any_output_is_read():
    x = source(3)
    ordered, places = apply_all(Sort(), x)
    rewriter = Rewriter(graph_of(x, ordered, places))
    rewriter.replace(ordered, x)
    assert [node.op for node in rewriter.graph.nodes] == [Sort()]
    rewriter.replace(places, cast(x, places.dtype))
    assert Sort() not in [node.op for node in rewriter.graph.nodes]
    verify(rewriter)


def test_a_walk_skips_what_was_replaced_and_what_is_new():
    x = source(3)
    middle = unary("exp", unary("neg", x))
    rewriter, visited = Rewriter(graph_of(x, unary("tanh", middle))), []
    for y in rewriter.values(Unary):
        visited.append(y.op.function)
        if y.op.function == "neg":
            rewriter.replace(middle, unary("sigmoid", x))
    assert visited == ["neg", "tanh"]
