"""ONNX's own node tests, through micrort.backend. Each must pass, or be refused as unsupported if it may be."""

import re
import warnings

import numpy as np
import onnx
import pytest
from builder import OPERATORS, RUNNABLE_TYPES, Net
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases

from micrort import InputError, UnsupportedError, backend

OURS = {name for _, name in OPERATORS} | {"If"}
ONNX_NAMES = {"float32": "FLOAT", "float64": "DOUBLE"}
TYPES = {getattr(TensorProto, ONNX_NAMES.get(name, name.upper())) for name in RUNNABLE_TYPES}
# An "expanded" test spells an operator out in primitives and types of its own.
MAY_BE_REFUSED = re.compile("training|expanded")
# Spelled out in 16 bits, the first kind misses its expected values even in ONNX's own evaluator. The second counts
# what ceil_mode overhangs in an average's divisor, which PyTorch and ONNX Runtime don't. Bernoulli's
# tests expect NumPy's own random numbers, and say themselves that no runtime need give those.
DISPUTED = re.compile("(float|fp|bf)16.*expanded|3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True|bernoulli")
# Making the tests takes seconds, too long for every collection. So they go by shares, which xdist can divide.
SHARES = 16


@pytest.fixture(scope="module")
def node_tests():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tests = collect_testcases(None)
    undisputed = [test for test in tests if not DISPUTED.search(test.name)]
    return sorted(undisputed, key=lambda test: test.name)  # so that every process cuts the same shares


@pytest.fixture(scope="module")
def required(node_tests):
    return [test for test in node_tests if is_required(test)]


def operators_in(graph):
    inner = [operators_in(a.g) for node in graph.node for a in node.attribute if a.HasField("g")]
    return {node.op_type for node in graph.node}.union(*inner)


def is_required(test):
    graph = test.model.graph
    types = {value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}
    return operators_in(graph) <= OURS and types <= TYPES and not MAY_BE_REFUSED.search(test.name)


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def run(test, **options):
    prepared = backend.prepare(test.model, **options)
    for inputs, outputs in test.data_sets:
        for actual, expected in zip(prepared.run(list(map(as_array, inputs))), map(as_array, outputs), strict=True):
            assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
            if expected.dtype.kind in "biu":
                np.testing.assert_array_equal(actual, expected)
            else:  # The expected values of a 16-bit test were themselves rounded at every step.
                rtol = max(test.rtol, {"float16": 2**-8, "bfloat16": 2**-6}.get(expected.dtype.name, 0))
                np.testing.assert_allclose(actual.astype("f8"), expected.astype("f8"), rtol, max(test.atol, 1e-6))


def failures(tests, allowed=(), **options):
    found = []
    for test in tests:
        try:
            run(test, **options)
        except allowed:
            pass
        except Exception as error:
            found.append(f"{test.name}: {type(error).__name__}: {' '.join(str(error).split())[:200]}")
    return found


@pytest.mark.slow
@pytest.mark.parametrize("share", range(SHARES))
@pytest.mark.parametrize("name", ["native", "reference"])
def test_node_tests_of_our_operators_pass(required, name, share):
    assert len(required) > 700
    assert failures(required[share::SHARES], backend=name) == []


@pytest.mark.slow
@pytest.mark.parametrize("share", range(SHARES))
def test_other_node_tests_pass_or_are_refused(node_tests, share):
    others = [test for test in node_tests[share::SHARES] if not is_required(test)]
    assert others
    assert failures(others, UnsupportedError) == []


def test_inputs_by_position_by_name_or_alone():
    net = Net()
    net.Neg(net.input((3,)), name="y")
    prepared, x = backend.prepare(net.proto()), net.feeds["x"]
    for inputs in (x, [x], {"x": x}):
        assert prepared.run(inputs)["y"].tolist() == (-x).tolist()
    assert backend.run_model(net.proto(), [x])[0].tolist() == (-x).tolist()
    with pytest.raises(InputError, match="2 inputs were given"):
        prepared.run([x, x])


def test_run_node():
    node = helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert backend.run_node(node, [np.float32([1, 5]), np.float32(2)])[0].tolist() == [1, 2]
    node = helper.make_node("Clip", ["x"], ["y"], max=3.0)
    assert backend.run_node(node, [np.float32([1, 5])], opset_version=7)[0].tolist() == [1, 3]


def test_compatibility():
    net = Net()
    x = net.input((2, 2))
    good, bad = net.proto(net.Relu(x)), net.proto(net.Det(x))
    assert backend.is_compatible(good) and not backend.is_compatible(bad) and not backend.is_compatible(good, "CUDA")
    assert issubclass(backend.Backend, onnx.backend.base.Backend)
