import pytest

from ir.graphs import graph_of, source
from micrort.compiler.passes.arithmetic import Number, function, variable
from micrort.ir.pattern import Any, Apply, Constant, Unshared, match
from micrort.ir.rewrite import Rewriter
from micrort.ops.math.elementwise import Binary, Unary, add, div, mul, sub, unary

X = source(3)


def find(pattern, y, *other_outputs):
    return match(pattern, y, Rewriter(graph_of(X, y, *other_outputs)))


def test_a_match_binds_names_and_lists_its_parts():
    y = unary("exp", inner := unary("neg", X))
    found = find(Apply(Unary, Apply(Unary, Any("x"), name="inner"), function="exp"), y)
    assert (found["x"], found["inner"], found.parts) == (X, inner, (inner, y))


def test_the_type_and_the_fields_must_fit():
    y = unary("exp", X)
    assert not find(Apply(Binary), y) and not find(Apply(Unary, function="neg"), y)


def test_a_name_that_stands_twice_is_one_value():
    square = Apply(Binary, Any("x"), Any("x"))
    assert find(square, sub(X, X)) and not find(square, sub(X, unary("exp", X)))


def test_only_a_commuting_pattern_takes_its_inputs_either_way_round():
    y = sub(X, 2.0)
    assert not find(Apply(Binary, Constant(), Any()), y)
    assert find(Apply(Binary, Constant("c"), Any(), commutes=True), y)["c"].item() == 2


def test_matching_goes_back_on_a_choice_that_fails_later():
    y = sub(unary("exp", X), X)
    assert find(Apply(Binary, Any("x") | Apply(Unary, Any("x")), Any("x")), y)["x"] is X


def test_unshared_refuses_a_value_that_is_read_elsewhere():
    y, pattern = unary("exp", inner := unary("neg", X)), Apply(Unary, Unshared(Any()))
    assert find(pattern, y) and not find(pattern, y, inner)


@pytest.mark.parametrize(
    "build",
    [
        lambda gate: mul(mul(X, 0.5), gate),
        lambda gate: mul(mul(gate, X), 0.5),
        lambda gate: mul(div(gate, 2.0), X),
        lambda gate: mul(mul(gate, 2.0), mul(X, 0.25)),
    ],
)
def test_a_product_matches_however_it_is_grouped(build):
    x, y = variable("x"), build(add(unary("tanh", X), 1.0))
    assert find(Number("gain") * x * (1 + function("tanh", x)), y).numbers == {"gain": 0.5}
    assert not find(0.25 * x * (1 + function("tanh", x)), y)
    assert not find(0.5 * x * (2 + function("tanh", x)), y)
