"""Errors carry their node and their problems as fields."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from builder import Net, machine_memory

import micrort
from micrort.errors import Origin, Problem, refusal


def error_of(kind, call, *arguments, **options):
    with pytest.raises(kind) as caught:
        call(*arguments, **options)
    return caught.value


def test_a_refusal_lists_each_problem_with_its_node():
    net = Net()
    x = net.input((2, 2))
    net.Add(net.Det(x, name="first: odd\n  name"), net.Relu(x, name="second", surprise=1))
    error = error_of(micrort.UnsupportedError, net.load)
    for copy in (error, pickle.loads(pickle.dumps(error))):
        reasons = {problem.node: problem.reason for problem in copy.problems}
        assert reasons.keys() == {("Det", "first: odd\n  name"), ("Relu", "second")}
        assert reasons["Relu", "second"] == 'attribute "surprise"'
        assert copy.node == copy.problems[0].node


@pytest.mark.parametrize("backend", ["native", "reference"])
def test_a_wrong_node_is_named_at_load_and_for_a_new_shape(backend):
    net = Net()
    net.MatMul(net.input((2, 3), declared=(2, "n")), net.weights(4, 5), name="product")
    at_run = error_of(micrort.InputError, net.load(backend=backend).run, net.feeds)
    at_load = error_of(micrort.InputError, net.load, backend=backend, shapes={"x": (2, 3)})
    assert (at_run.node.operator, at_run.node.name) == at_load.node == ("MatMul", "product")


@pytest.mark.parametrize("backend", ["native", "reference"])
def test_a_node_that_meets_bad_input_is_named(backend):
    net = Net()
    net.Gather(net.input((4, 3)), net.input(np.array([9])), name="lookup")
    assert error_of(micrort.InputError, net.run, backend=backend).node == ("Gather", "lookup")


def test_a_step_that_needs_too_much_scratch_is_named():
    net = Net()
    net.TopK(net.Neg(net.input((1,), declared=(2**28,))), [2**28], outputs=2, name="sort")
    with machine_memory(2**40):
        error = error_of(micrort.LimitError, net.load)
    assert error.node == ("TopK", "sort") and "scratch" in str(error)


def test_an_error_that_no_node_is_to_blame_for():
    error = error_of(micrort.ModelError, micrort.load, b"<html>")
    assert (error.node, error.problems) == (None, ())


def test_a_refusal_has_a_line_for_each_operator_and_reason():
    net = Net()
    x = net.input((2, 2))
    for number in range(5):
        x = net.Relu(net.Teleport(x, domain="com.example", name=f"t{number}"), name=f"r{number}", surprise=1)
    x = net.Relu(net.Relu(x, name="odd", other=1), name="odder", other=1)
    net.Sigmoid(x, name="alone", surprise=1)
    error = error_of(micrort.UnsupportedError, net.load)
    assert str(error).split("\n  ") == [
        "micrort cannot run this model:",
        'Teleport, 5 nodes ("t0", "t1", "t2", …): the operator is not implemented (domain com.example)',
        'Relu, 5 nodes ("r0", "r1", "r2", …): attribute "surprise"',
        'Relu, 2 nodes ("odd", "odder"): attribute "other"',
        'Sigmoid "alone": attribute "surprise"',
    ]
    assert sorted(problem.node.name for problem in error.problems) == sorted(node.name for node in net.nodes)


def test_a_refusal_keeps_the_problems_that_have_no_node():
    problems = [Problem('input "a": a map'), Problem("odd", Origin("Det", "d")), Problem('input "b": a map')]
    error = refusal(problems)
    assert str(error).split("\n  ")[1:] == ['input "a": a map', 'input "b": a map', 'Det "d": odd']
    assert (error.problems, error.node) == (tuple(problems), ("Det", "d"))


def test_a_clone_that_was_not_built_says_so(tmp_path):
    package = Path(micrort.__file__).parent
    for name in ("errors.py", "engine/__init__.py"):
        (copy := tmp_path / "micrort" / name).parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes((package / name).read_bytes())
    command = [sys.executable, "-E", "-S", "-c", "import micrort.engine"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "has not been compiled" in done.stderr and "pip install -e ." in done.stderr
