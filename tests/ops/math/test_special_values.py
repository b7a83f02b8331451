"""Zeros of either sign, infinities, large exponents and zero divisors."""

import math

import numpy as np
import pytest
from builder import KERNEL_SETS, Net, kernel_set
from onnx import TensorProto, helper

import micrort
from micrort import InputError, ModelError
from ops.situations import check_values

INF = math.inf
DIVISIONS = [("Div", {}), ("Mod", {}), ("Mod", {"fmod": 1})]


def check_with_signs(net, expected):
    expected, results = np.float32(expected), [net.run(backend="reference")]
    for name in KERNEL_SETS:
        with kernel_set(name):
            results.append(net.run())
    for result in results:
        np.testing.assert_allclose(result, expected, rtol=1e-6)
        numbers = ~np.isnan(expected)
        np.testing.assert_array_equal(np.signbit(result[numbers]), np.signbit(expected[numbers]))


@pytest.mark.parametrize(
    ("operator", "expected"),
    [
        ("Ceil", [-0.0, -0.0, -0.0, -0.0, 0, 1, 1, 1, -1]),
        ("Floor", [-1, -1, -1, -0.0, 0, 0, 0, 0, -2]),
        ("Round", [-1, -0.0, -0.0, -0.0, 0, 0, 0, 1, -2]),
        ("Sign", [-1, -1, -1, 0, 0, 1, 1, 1, -1]),
    ],
)
def test_rounding_to_zero(operator, expected):
    net = Net()
    net.node(operator, net.input(np.float32([-0.7, -0.5, -0.4, -0.0, 0, 0.4, 0.5, 0.7, -1.5])))
    check_with_signs(net, expected)


KEEP_THE_SIGN = [
    "Sqrt",
    "Erf",
    "Tanh",
    "Sin",
    "Atan",
    "Softsign",
    "Elu",
    "Selu",
    "Celu",
    "LeakyRelu",
    "Gelu",
    "Mish",
    "HardSwish",
]


@pytest.mark.parametrize("operator", [*KEEP_THE_SIGN, "Neg", "Abs"])
def test_a_function_of_zero(operator):
    net = Net()
    net.node(operator, net.input(np.float32([-0.0, 0])))
    check_with_signs(net, {"Neg": [0, -0.0], "Abs": [0, 0]}.get(operator, [-0.0, 0]))


@pytest.mark.parametrize(
    ("fmod", "expected"), [(0, [0, -0.0, 0, -0.0, -0.0, INF, 1]), (1, [-0.0, 0, -0.0, 0, 0, -1, 1])]
)
def test_a_remainder_of_zero(fmod, expected):
    net = Net(28)
    x, y = np.float32([[-4, 4, -0.0, 0, 0, -1, 1], [2, -2, 3, -3, -INF, INF, INF]])
    net.Mod(net.input(x), net.input(y), fmod=fmod)
    check_with_signs(net, expected)


@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize("exponent", [0.5, -0.5, 1.5, 0.0, 1.0, 2.0, 3.0, -1.0, -2.0, INF])
def test_powers_are_those_of_c(exponent, is_constant):
    def power(base):
        try:
            return math.pow(base, exponent)
        except ValueError:  # Python raises where C gives NaN or an infinity.
            return math.nan if base else math.copysign(INF, base if exponent == -1 else 1)

    net, bases = Net(), [-INF, -4, -0.0, 0, 4, INF, math.nan]
    net.Pow(net.input(np.float32(bases)), exponent if is_constant else net.input(np.array(exponent, np.float32)))
    check_with_signs(net, list(map(power, bases)))


@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize(("dtype", "large"), [(np.int32, 2**24), (np.int64, 2**62)])
def test_a_large_odd_exponent_stays_odd(dtype, large, is_constant):
    net, exponents = Net(), np.array([[large + 1], [large], [-large - 1], [3]], dtype)
    net.Pow(net.input(np.float32([-1, -2, -0.5, -0.0, 1])), exponents if is_constant else net.input(exponents))
    rows = [-1, -INF, -0.0, -0.0, 1], [1, INF, 0, 0, 1], [-1, -0.0, -INF, -INF, 1], [-1, -8, -0.125, -0.0, 1]
    check_with_signs(net, rows)


@pytest.mark.parametrize(("operator", "attributes"), DIVISIONS)
def test_the_reference_refuses_to_divide_an_integer_by_zero(operator, attributes):
    net = Net()
    net.node(operator, net.input(np.int32([5, -5])), net.input(np.int32([1, 0])), name="q", **attributes)
    with pytest.raises(InputError, match=f'{operator} "q": an integer is divided by zero'):
        net.run(backend="reference")


@pytest.mark.parametrize(("operator", "attributes"), DIVISIONS)
def test_constants_that_divide_by_zero_are_the_models_fault(operator, attributes):
    net = Net()
    net.Add(net.input(np.int64([1])), net.node(operator, [5], [0], name="q", **attributes))
    with pytest.raises(ModelError, match=f'{operator} "q": an integer is divided by zero'):
        net.load()


def test_dividing_by_an_empty_dimension_is_the_inputs_fault():
    net = Net()
    net.Div([6], net.Shape(net.input((0,), declared=["n"])))
    with pytest.raises(InputError, match="divided by zero"):
        net.run()


@pytest.mark.parametrize("backend", ["native", "reference"])
def test_a_branch_that_is_not_taken_may_divide_by_zero(backend):
    def branch(operator):
        output = helper.make_tensor_value_info(operator, TensorProto.INT64, None)
        return helper.make_graph([helper.make_node(operator, ["c0", "c1"], [operator])], operator, [], [output])

    net = Net()
    net.constant([6]), net.constant([0])
    net.If(net.input(np.array(True)), then_branch=branch("Add"), else_branch=branch("Div"))
    model = micrort.load(net.proto(), backend=backend)
    assert model(np.array(True)) == 6
    with pytest.raises(InputError, match="divided by zero"):
        model(np.array(False))


def test_the_mean_of_no_integers_is_no_error():
    net = Net()
    net.ReduceMean(net.input((2, 0), np.int32), [1])
    check_values(net, np.int32([[0], [0]]))
