"""The verifier finds each way in which a pass may break a graph, and the printer shows what a pass did."""

from dataclasses import dataclass

import numpy as np
import pytest
from builder import Net

from ir.graphs import graph_of, source
from micrort.compiler import passes
from micrort.ir.dtypes import INT32
from micrort.ir.graph import Node, Value, constant
from micrort.ir.op import Op
from micrort.ir.printer import format_graph
from micrort.ir.rewrite import RewriteError, Rewriter
from micrort.ir.verify import verify
from micrort.ops.math.elementwise import add, unary


@dataclass(frozen=True)
class Deferred(Op):
    work: object

    def infer(self, x, c):
        return x.shape


FAULTS = {
    "an input that isn't listed": (
        lambda y: y.inputs.__setitem__(0, source(3)),
        "an input that the graph doesn't list",
    ),
    "a read behind the rewriter's back": (lambda y: y.inputs.__setitem__(1, y.inputs[0]), "the rewriter counts 1"),
    "a wrong type": (lambda y: setattr(y, "dtype", INT32), r"should be float32\(3,\)"),
    "a wrong shape": (lambda y: setattr(y, "known_shape", (4,)), r"should be float32\(3,\)"),
    "inputs that don't fit": (lambda y: setattr(y.inputs[0], "known_shape", (4,)), "does not take its inputs"),
    "a constant of another shape": (lambda y: setattr(y.inputs[1], "data", np.ones(4, "f")), "is a constant, but"),
    "a closure": (lambda y: setattr(y.producer, "op", Deferred((lambda: 0,))), "not a frozen dataclass of plain data"),
}


@pytest.mark.parametrize(("damage", "words"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_found(damage, words):
    x = source(3)
    rewriter = Rewriter(graph_of(x, y := add(x, constant(np.ones(3, np.float32)))))
    verify(rewriter)
    damage(y)
    with pytest.raises(RewriteError, match=words):
        verify(rewriter)


def test_the_tests_verify_the_graph_after_each_pass(monkeypatch):
    def break_a_type(rewriter):
        rewriter.graph.nodes[0].output.dtype = INT32

    monkeypatch.setattr(passes, "RECOGNITIONS", [break_a_type])
    net = Net()
    with pytest.raises(RewriteError, match="should be float32"):
        net.load(net.Relu(net.input((3,))))


def test_a_graph_as_text():
    x = source(2, 30)
    y = add(unary("clip", x, 0.0, 6.0), constant(np.ones(30, np.float32)))
    y.name = "sum"
    assert format_graph(graph_of(x, y)).splitlines() == [
        "input %x: float32[2,30]",
        "%1: float32[2,30] = Unary{function=clip, beta=6.0}(%x)",
        "%sum: float32[2,30] = Binary{function=add}(%1, float32[30])",
        "output y0: %sum",
    ]


def test_a_name_cannot_control_the_terminal():
    x = source(1, name="\x1b[2J")
    y = Value(x.dtype, x.shape, producer=Node(Deferred(0), [x]))
    assert format_graph(graph_of(x, y)).startswith(r"input %\x1b[2J")


def test_the_graph_is_printed_after_each_pass_when_asked(monkeypatch, capsys):
    monkeypatch.setenv("MICRORT_PRINT_GRAPH", "1")
    net = Net()
    x = net.input((3,))
    net.load(x * net.Sigmoid(x))
    printed = capsys.readouterr().err
    assert "# after recognise_activations\n" in printed and "Unary{function=swish" in printed
