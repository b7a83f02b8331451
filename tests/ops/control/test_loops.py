"""What Loop and Scan do at their edges. compiler/flow/ runs whole models."""

import numpy as np
import pytest
from flow_models import check_flow, floats, scalar
from frontend.graphs import parse

import micrort

each_backend = pytest.mark.parametrize("backend", ["native", "reference"])


def doubling(turns):
    return parse(f"""g (float[2] x) => (float[2] y, float[T, 2] all) <int64 turns = {{{turns}}}> {{
        y, all = Loop(turns, , x) <body = b (int64 i, bool c, float[2] v) => (bool d, float[2] w, float[2] each) {{
            d = Identity(c)
            w = Add(v, v)
            each = Neg(v)
        }}>
    }}""")


@pytest.mark.parametrize(("turns", "has_blocks"), [(1, False), (8, False), (9, True)])
def test_a_short_constant_loop_is_unrolled(turns, has_blocks):
    assert bool(check_flow(doubling(turns), [{"x": floats(2)}]).plan.blocks) == has_blocks


def test_no_turn_gives_what_came_in_and_an_empty_stack():
    check_flow(doubling(0), [{"x": floats(2)}])


def test_a_loop_on_constants_is_not_run_at_load():
    proto = parse("""g (bool going) => (int64 y) <int64 zero = {0}, bool yes = {1}> {
        y = If(going) <else_branch = e () => (int64 p) { p = Identity(zero) }, then_branch = t () => (int64 q) {
            q = Loop("", yes, zero) <body = b (int64 i, bool c, int64 n) => (bool d, int64 m) {
                d = Identity(c) m = Add(n, i)
            }>
        }>
    }""")
    assert micrort.load(proto)(False) == 0


def test_the_scan_of_opset_8_has_a_batch():
    text = """g (float[B, 2] state, float[B, T, 2] x) => (float[B, 2] last, float[B, T, 2] all) {
        last, all = Scan("", state, x) <num_scan_inputs = 1, directions = [1],
            body = b (float[2] h, float[2] item) => (float[2] next, float[2] out) {
                next = Add(h, item)
                out = Neg(next)
            }>
    }"""
    check_flow(parse(text, 8), [{"state": floats(b, 2), "x": floats(b, t, 2)} for b, t in [(3, 4), (1, 1)]])


@each_backend
def test_a_scan_output_may_not_change_its_shape(backend):
    proto = parse("""g (int64 turns, float[1] x) => (float[N] y, float[T, M] all) {
        [grow] y, all = Loop(turns, , x) <body = b (int64 i, bool c, float[A] v) => (bool d, float[B] w, float[A] u) {
            d = Identity(c) w = Concat <axis = 0> (v, v) u = Identity(v)
        }>
    }""")
    model = micrort.load(proto, backend=backend)
    with pytest.raises(micrort.InputError, match=r'Loop "grow".*changes its shape'):
        model(scalar(2), floats(1))
    assert model(scalar(1), floats(1))[1].shape == (1, 1)


@each_backend
def test_scan_inputs_must_be_equally_long(backend):
    proto = parse("""g (float[A] x, float[B] z) => (float[C] y) {
        [pairs] y = Scan(x, z) <num_scan_inputs = 2, body = b (float u, float v) => (float w) { w = Add(u, v) }>
    }""")
    with pytest.raises(micrort.InputError, match=r'Scan "pairs".*lengths of its scan inputs'):
        micrort.load(proto, backend=backend)(floats(3), floats(4))


@each_backend
def test_an_error_in_a_late_turn_names_the_node_of_the_body(backend):
    proto = parse("""g (int64 turns, float[5] x) => (float[T] y) {
        y = Loop(turns, "") <body = b (int64 i, bool c) => (bool d, float each) {
            d = Identity(c)
            [pick] each = Gather(x, i)
        }>
    }""")
    model = micrort.load(proto, backend=backend)
    with pytest.raises(micrort.InputError, match='Gather "pick"'):
        model(scalar(6), floats(5))
    np.testing.assert_array_equal(model(scalar(5), floats(5)), floats(5))


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("b (int64 i, bool c, float[2] v) => (bool d, int64[2] w) { d = Not(c) w = Cast <to = 7> (v) }", "to int64"),
        ("b (int64 i, bool c, float[2] v) => (int64 d, float[2] w) { d = Neg(i) w = Neg(v) }", "must be bool"),
        ("b (int64 i, bool c) => (bool d, float[2] w) { d = Not(c) w = Neg(x) }", "inputs"),
        ("b (int64 i, bool c, float[2] v) => (bool d) { d = Not(c) }", "outputs"),
    ],
)
def test_a_wrong_body_is_named(body, words):
    proto = parse(f"g (int64 turns, float[2] x) => (float[2] y) {{ [odd] y = Loop(turns, , x) <body = {body}> }}")
    with pytest.raises(micrort.ModelError, match=f'Loop "odd".*{words}'):
        micrort.load(proto)(scalar(2), floats(2))


def test_a_refusal_lists_what_is_inside_and_outside_at_once():
    proto = parse("""g (int64 turns, float[2, 2] x) => (float[2, 2] y, float z) {
        z = own.Outer(x)
        y = Loop(turns, , x) <body = b (int64 i, bool c, float[2, 2] v) => (bool d, float[2, 2] w) {
            d = Identity(c) u = own.Inner(v) w = own.Inner(u)
        }>
    }""")
    with pytest.raises(micrort.UnsupportedError, match="Inner, 2 nodes") as caught:
        micrort.load(proto)
    assert sorted(problem.node.operator.split(".")[-1] for problem in caught.value.problems) == ["Inner"] * 2 + [
        "Outer"
    ]
