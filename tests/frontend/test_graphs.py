import numpy as np
import pytest
from builder import Net, check_with_ort
from onnx import TensorProto, helper

import micrort
from frontend.graphs import BRANCHING, CALLING, parse
from micrort import InputError, ModelError, UnsupportedError

X = np.float32([-4, 3])


def run(proto, *inputs, **options):
    return np.array(micrort.load(proto, **options)(*inputs)).tolist()


def test_nodes_in_any_order():
    assert run(parse("g (float[2] x) => (float[2] y) { y = Add(a, b) b = Neg(a) a = Abs(x) }"), X) == [0, 0]


def test_an_initializer_listed_as_an_input_is_a_constant():
    model = micrort.load(parse("g (float[2] x, float[1] w) => (float[2] y) <float[1] w = {2}> { y = Mul(x, w) }"))
    assert [info.name for info in model.inputs] == ["x"] and model(X).tolist() == [-8, 6]


def test_an_initializer_written_twice():
    text = "g () => (float[1] w) <float[1] w = {2}, float[1] w = {%d}> {}"
    assert run(parse(text % 2)) == [2]
    with pytest.raises(ModelError, match='"w" has two different initializers'):
        micrort.load(parse(text % 3))


def test_each_way_to_write_a_free_dimension():
    net = Net()
    net.Relu(net.input((1, 2, 3, 4, 5), declared=("N", -1, "?", None, "N")))
    assert net.load().inputs[0].shape == ("N", None, None, None, "N")
    assert net.run().shape == (1, 2, 3, 4, 5)


def test_the_default_domain_by_its_long_name():
    proto = parse("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    proto.opset_import[0].domain = proto.graph.node[0].domain = "ai.onnx"
    assert run(proto, X) == [4, -3]


def test_each_form_of_constant():
    forms = {"value_float": 0.5, "value_floats": [0.5, 2.0], "value_int": 3, "value_ints": [3, -1]}
    net = Net()
    net.check_with_ort(*(net.Constant(**{name: value}) for name, value in forms.items()))


def test_shape_arithmetic_in_float64():
    net = Net()
    x = net.input((4, 6), declared=("H", "W"))
    halved = net.Cast(net.Shape(x), to=TensorProto.DOUBLE) * [0.5, 2]
    net.check_with_ort(net.Reshape(x, net.Cast(halved, to=TensorProto.INT64)))


@pytest.mark.parametrize("backend", ["native", "reference"])
@pytest.mark.parametrize(("dtype", "large"), [(np.float64, 2**53 - 2), (np.uint64, 2**64 - 2)])
def test_constants_of_64_bits_are_exact(dtype, large, backend):
    net = Net()
    one = net.constant(np.array([large + 1], dtype)) - [large]
    assert net.run(net.Cast(one, to=TensorProto.INT32), backend=backend).tolist() == [1]
    assert net.run(one, backend=backend).tolist() == [1]


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ("y = Add(x, a) a = Neg(y)", "is part of a cycle"),
        ("y = Add(x, y)", 'Add "y" is part of a cycle'),
        ("y = Add(x, gone)", 'tensor "gone", needed by Add "y", is not defined'),
        ("a = Neg(x)", 'tensor "y", needed by an output'),
        ("y = Neg(x) y = Abs(x)", 'Abs "y" defines tensor "y" a second time'),
        ("x = Neg(x) y = Abs(x)", 'tensor "x" a second time'),
        ("y = Add(x)", 'Add "y": it needs 2 inputs'),
        ("y = Neg(x, x)", "at most 1 input"),
        ("a, y = Neg(x)", "it has 2 outputs"),
        ("y = Elu <alpha = 1.0, alpha = 2.0> (x)", "two attributes of one name"),
        ("y = Cast(x)", 'attribute "to" is missing'),
    ],
)
def test_wrong_graphs(nodes, words):
    with pytest.raises(ModelError, match=words):
        micrort.load(parse(f"g (float[2] x) => (float[2] y) {{ {nodes} }}"))


def test_an_input_declared_twice():
    with pytest.raises(ModelError, match='input "x" is declared 2 times'):
        micrort.load(parse("g (float[2] x, float[3] x) => (float[2] y) { y = Neg(x) }"))


def test_one_error_lists_every_unsupported_node():
    text = """g (float[2, 2] x, string[1] s) => (float[2] y) {
        a = Det(x)
        b = Relu <mystery = 1> (a)
        c = own.Custom(b, s)
        d = DepthToSpace <blocksize = 1, mode = "RCD"> (c)
        y = Cast <to = 17> (d)
        unused = Einsum <equation = "ii"> (x)
    }"""
    with pytest.raises(UnsupportedError) as caught:
        micrort.load(parse(text))
    assert [line.strip() for line in str(caught.value).splitlines()[1:]] == [
        'input "s": type string',
        'Det "a": the operator is not implemented',
        'Relu "b": attribute "mystery"',
        'Custom "c": the operator is not implemented (domain own)',
        "DepthToSpace \"d\": mode='RCD'",
        'Cast "y": type float8e4m3fn',
    ]


def test_outputs_can_cut_off_what_is_unsupported():
    proto = parse("g (float[2] x) => (float y) { a = Neg(x) y = Det(a) }")
    assert run(proto, X, outputs=["a"]) == [4, -3]
    with pytest.raises(InputError, match='no tensor "b"'):
        micrort.load(proto, outputs=["b"])


def test_an_old_opset_is_read_only_where_the_operator_is_unchanged():
    text = "g (float[2] x) => (float[2] y) { y = %s }"
    assert run(parse(text % "Relu(x)", 1), X) == [0, 3]
    with pytest.raises(UnsupportedError, match='attribute "broadcast"'):
        micrort.load(parse(text % "Add <broadcast = 1> (x, x)", 6))
    with pytest.raises(UnsupportedError, match="opset 6"):
        micrort.load(parse(text % "PRelu(x, x)", 6))


def test_functions_with_defaults_references_and_omitted_inputs():
    assert run(parse(CALLING), X) == [[-2, 3], [-1, 3], [-1, 3]]


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [("own.f <a = 1> (x)", UnsupportedError, 'attribute "a"'), ("own.f(x, x)", ModelError, "the function takes 1")],
)
def test_wrong_calls(call, kind, words):
    with pytest.raises(kind, match=words):
        micrort.load(parse(f"g (float[2] x) => (float[2] y) {{ y = {call} }} def f (x) => (y) {{ y = Neg(x) }}"))


def test_an_operator_that_onnx_defines_by_a_function():
    net = Net()
    x = net.input((2, 3, 4, 5))
    net.check_with_ort(net.NegativeLogLikelihoodLoss(x, net.rng.integers(3, size=(2, 4, 5)), reduction="sum"))


@pytest.mark.parametrize("flag", [False, True])
def test_nested_branches_decided_by_an_input(flag):
    check_with_ort(parse(BRANCHING), {"flag": np.array(flag), "x": X})


def test_one_model_takes_each_branch_in_turn():
    model = micrort.load(parse(BRANCHING))
    assert [model(flag, X)[0].tolist() for flag in (True, False, True)] == [[8, -6], [-40, 30], [8, -6]]


def branching(condition, then, otherwise, before=""):
    constants = "int64[1] two = {2}, bool yes = {1}, int64[2] square = {2, 2}"
    return parse(f"""g (float[N] x) => (float[M] y) <{constants}> {{
        size = Shape(x)
        small = LessOrEqual(size, two)
        {before}
        y = If({condition}) <
            then_branch = a () => (float[M] t) {{ t = {then} }},
            else_branch = b () => (float[M] e) {{ e = {otherwise} }}
        >
    }}""")


def test_a_branch_need_fit_only_the_shapes_that_take_it():
    model = micrort.load(branching("small", "Neg(x)", "Reshape(x, square)"))
    assert model(X).tolist() == [4, -3]
    assert model(np.ones(4, np.float32)).shape == (2, 2)
    with pytest.raises(InputError, match="cannot be reshaped"):
        model(np.ones(3, np.float32))


def test_a_branch_never_taken_may_be_unsupported():
    assert run(branching("yes", "Neg(x)", "Det(odd)", "odd = Det(x)"), X) == [4, -3]


def test_a_branch_on_bulk_data():
    proto = branching("any", "Neg(x)", "Abs(x)", "most = ReduceMax(x) any = Cast <to = 9> (most)")
    model, x = micrort.load(proto, shapes={"x": (1000,)}), np.arange(1000, dtype=np.float32)
    assert np.array_equal(model(x), -x)
    assert np.array_equal(model(-x), x)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("small", "Neg(later)", "Neg(x)", "later = Neg(y)"), "cycle"),
        (("two", "Neg(x)", "Neg(x)"), "expected bool"),
        (("small", "Neg(x)", "Identity(size)"), "float32 and int64"),
    ],
)
def test_wrong_branches(arguments, words):
    with pytest.raises(ModelError, match=words):
        micrort.load(branching(*arguments))


def test_a_sequence_input_is_unsupported():
    proto = parse("g (float[2] x) => (float[2] y) { y = Identity(x) }")
    proto.graph.input[0].CopyFrom(helper.make_tensor_sequence_value_info("x", TensorProto.FLOAT, None))
    with pytest.raises(UnsupportedError, match='input "x": a sequence'):
        micrort.load(proto)
