"""Sequences become plain values as they are read, or are refused."""

import pytest
from flow_models import check_flow, floats, ints, scalar

import micrort

from .graphs import parse

CONSTANTS = "<int64 zero = {0}, int64 one = {1}, int64 last = {-1}, int64 twelve = {12}, int64[2] sizes = {1, 3}>"
TAKEN = {
    "edits": """s = SequenceConstruct(x, x) n = Neg(x) t = SequenceInsert(s, n, one) u = SequenceErase(t, zero)
        y = ConcatFromSequence <axis = 1, new_axis = 1> (u)""",
    "even split": "s = SplitToSequence <axis = 1, keepdims = 0> (x) y = SequenceAt(s, last)",
    "listed split": """s = SplitToSequence <axis = 1> (x, sizes) t = SequenceErase(s, zero)
        y = ConcatFromSequence <axis = 0> (t)""",
    "computed position": "n = Neg(x) s = SequenceConstruct(x, n) y = SequenceAt(s, i)",
    "split of a free axis": "s = SplitToSequence(x) n = SequenceLength(s) j = Sub(n, one) y = SequenceAt(s, j)",
    "carried by a loop": """e = SequenceEmpty()
        s = Loop(twelve, , e) <body = b (int64 k, bool c, seq(float[N, 4]) t) => (bool d, seq(float[N, 4]) u) {
            d = Identity(c) f = Cast <to = 1> (k) v = Mul(x, f) u = SequenceInsert(t, v)
        }>
        y = ConcatFromSequence <axis = 0> (s)""",
    "given by branches": """flag = Greater(i, zero) n = Neg(x)
        s = If(flag) <then_branch = a () => (seq(float[N, 4]) p) { p = SequenceConstruct(x, n) },
                      else_branch = b () => (seq(float[N, 4]) q) { q = SequenceConstruct(n, n) }>
        y = ConcatFromSequence <axis = 0> (s)""",
    "mapped": """n = Neg(x) s = SequenceConstruct(x, n)
        t = SequenceMap(s, x) <body = b (float[N, 4] u, float[N, 4] v) => (float[N, 4] w) { w = Mul(u, v) }>
        y = ConcatFromSequence <axis = 0> (t)""",
}
REFUSED = {
    "length is not known": """e = SequenceEmpty()
        s = Loop(i, , e) <body = b (int64 k, bool c, seq(float[N, 4]) t) => (bool d, seq(float[N, 4]) u) {
            d = Identity(c) u = SequenceInsert(t, x)
        }>
        y = ConcatFromSequence <axis = 0> (s)""",
    "not known at load": "s = SplitToSequence(x) y = ConcatFromSequence <axis = 1> (s)",
    "an output of the model": "y = SequenceConstruct(x, x)",
    "not a constant": "s = SequenceConstruct(x, x) t = SequenceErase(s, i) y = SequenceAt(t, zero)",
    "different shapes": "s = SplitToSequence <axis = 1> (x, sizes) y = SequenceAt(s, i)",
}


def model_of(nodes):
    return parse(f"g (float[N, 4] x, int64 i) => (float[] y) {CONSTANTS} {{ {nodes} }}")


@pytest.mark.quick_cases(4)
@pytest.mark.parametrize("nodes", TAKEN.values(), ids=TAKEN)
def test_it_agrees_with_onnx_runtime(nodes, tmp_path):
    feeds = [{"x": floats(rows, 4), "i": scalar(i)} for rows, i in [(3, 1), (1, 0), (6, -1)]]
    check_flow(model_of(nodes), feeds, tmp_path)


@pytest.mark.parametrize("words", REFUSED)
def test_others_are_refused_at_load(words):
    with pytest.raises(micrort.UnsupportedError, match=words):
        micrort.load(model_of(REFUSED[words]))


def test_a_position_out_of_range_is_named():
    with pytest.raises(micrort.ModelError, match="position 12 is out of range for a sequence of 2"):
        micrort.load(model_of("s = SequenceConstruct(x, x) y = SequenceAt(s, twelve)"))
    with pytest.raises(micrort.InputError, match="SequenceAt"):
        micrort.load(model_of(TAKEN["computed position"]))(floats(2, 4), ints(2)[0])
