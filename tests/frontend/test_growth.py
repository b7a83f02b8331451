"""Reading a graph takes work in proportion to its nodes, and no recursion. Work is counted in calls, not timed."""

import sys

import numpy as np
import pytest
from builder import Net

import micrort
from frontend.graphs import parse
from micrort.ir.graph import MAX_ORIGINS


def graph(lines):
    return parse("g (float[N] x) => (float[N] y) <bool yes = {1}> {" + "\n".join(lines) + "}")


def chain(count):
    return graph(["t0 = Neg(x)", *(f"t{n + 1} = Neg(t{n})" for n in reversed(range(count))), f"y = Neg(t{count})"])


def wide(count):
    parts, results = (", ".join(f"{letter}{n}" for n in range(count)) for letter in "pt")
    negations = (f"t{n} = Neg(p{n})" for n in range(count))
    return graph([f"{parts} = Split <num_outputs = {count}> (x)", *negations, f"y = Concat <axis = 0> ({results})"])


def branches(count):
    """Build a chain of Ifs, each of which takes the result of the one before from the graph around it."""
    line = """t{1} = If(yes) <
        then_branch = a () => (float[N] r) {{ r = Neg(t{0}) }},
        else_branch = b () => (float[N] x) {{}}
    >"""
    return graph(["t0 = Neg(x)", *(line.format(n, n + 1) for n in range(count)), f"y = Neg(t{count})"])


def calls_to_load(proto, size):
    calls = 0

    def count(frame, event, argument):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        micrort.load(proto, backend="reference", shapes={"x": (size,)})
    finally:
        sys.setprofile(None)
    return calls


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("make", [chain, wide, branches])
def test_ten_times_the_nodes_take_ten_times_the_work(make):
    calls_to_load(make(2), 2)
    assert calls_to_load(make(1000), 1000) < 11 * calls_to_load(make(100), 100)


@pytest.mark.slow
@pytest.mark.parametrize(("make", "sign"), [(chain, 1), (wide, -1), (branches, 1)])
def test_ten_thousand_nodes(make, sign):
    x = np.arange(10_000, dtype=np.float32)
    np.testing.assert_array_equal(micrort.load(make(10_000))(x), sign * x)


def test_a_node_remembers_only_so_much_of_a_chain_fused_into_it():
    net = Net()
    y = net.conv(net.input((1, 2, 2, 2)), 2)
    for _ in range(200):
        y = y * -1
    (step,) = [step for step in net.check(y, threads=(1,)).steps if step.operators[0] == "Conv" and step.macs]
    assert len(step.operators) == MAX_ORIGINS
