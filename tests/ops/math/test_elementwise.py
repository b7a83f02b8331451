import numpy as np
import pytest
from builder import Net
from onnx import TensorProto

from micrort import ModelError
from ops.situations import cases, check_anywhere, check_refused, check_values


@pytest.mark.quick_cases(5)
@cases(
    by_channel=lambda net, x: net.Sub(net.random((6, 1, 1)), x),
    outer=lambda net, x: net.Mul(x, net.random((3, 1, 1, 1, 1))),
    variadic=lambda net, x: [net.node(op, x, net.random(7), 0.25) for op in ("Min", "Max", "Sum", "Mean")],
    one_operand=lambda net, x: net.Mean(x),
    powers=lambda net, x: [net.Pow(net.Abs(x) + 0.1, p) for p in (0.0, 0.5, 1.0, 2.0, 3.0, -1.5, 2)],
    mask=lambda net, x: net.Where(net.Xor(net.Greater(x, 0.5), net.Less(x, net.random(7))), x, -1.0),
    through_integers=lambda net, x: net.Cast(net.Cast(x * 3, to=TensorProto.INT32), to=TensorProto.FLOAT),
    bounds_at_run_time=lambda net, x: net.Clip(x, net.input(np.array(-0.5, np.float32)), 0.75),
    crossed_bounds=lambda net, x: net.Clip(x, 1.0, -1.0),
    activations=lambda net, x: [net.node(op, x) for op in ("Celu", "Selu", "Mish", "Gelu", "ThresholdedRelu")],
    slope=lambda net, x: net.PRelu(x, net.random((5, 1))),
)
def test_anywhere(build):
    check_anywhere(build)


@pytest.mark.parametrize("bounds", [{"min": -0.5}, {"max": 0.5}, {}])
def test_clip_by_attributes(bounds):
    check_anywhere(lambda net, x: net.Clip(x, **bounds), opset=7)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_integer_quotients_and_remainders_of_either_sign(dtype):
    net = Net()
    x, y = net.input(np.array([[-7], [7], [0], [-127]], dtype)), net.input(np.array([-3, -1, 2, 7], dtype))
    net.check_with_ort(x / y, net.Mod(x, y), net.Mod(x, y, fmod=1))


@pytest.mark.filterwarnings("error")
def test_an_attribute_beyond_the_tensors_type_is_infinite():
    net = Net()
    net.ThresholdedRelu(net.input(np.float16([1, 60000])), alpha=1e6)
    check_values(net, np.float16([0, 0]))


@pytest.mark.filterwarnings("error")
def test_constants_overflow_without_a_warning():
    net = Net()
    net.Sub(net.DequantizeLinear(np.int8([100, -100]), 3e38, np.int8(0)), net.input(np.float32([0, 0])))
    check_values(net, np.float32([np.inf, -np.inf]))


def test_large_integers_stay_exact():
    net = Net()
    x = net.input(np.int64([2**53 + 1, -(2**60) + 3]))
    net.check_with_ort(x + 1, net.Abs(x), net.Max(x, 2**53), net.Equal(x, 2**53), net.Clip(x, -5, 2**53 + 2))


def test_small_integers_to_a_float_power():
    net = Net()
    x = net.input(np.int32([4097, 9, 0]))
    net.check_with_ort(net.Pow(x, 2.0), net.Pow(x, 0.5))


def test_integers_to_the_most_negative_and_the_largest_power():
    net = Net()
    x = net.input(np.int64([[-1], [1], [2], [3]]))
    net.check(y := net.Pow(x, net.input(np.int64([-(2**63), -3, 2**63 - 1]))))
    assert net.run(y)[:3].tolist() == [[1, -1, -1], [1, 1, 1], [0, 0, 0]]


def test_an_integer_to_a_whole_float_power_is_exact():
    net = Net()
    net.Pow(net.input(np.int64([[4097], [-1], [10**6 + 1]])), [2.0, 3.0, -1.0])
    check_values(net, np.int64([[4097**2, 4097**3, 0], [1, -1, -1], [(10**6 + 1) ** 2, (10**6 + 1) ** 3, 0]]))


@pytest.mark.parametrize("fmod", [0, 1])
def test_remainders_of_zeros_and_infinities(fmod):
    net = Net(28)
    x, y = np.float32([[0], [np.inf], [3], [-3], [1e30]]), np.float32([-2, 7, 0, np.inf, -np.inf])
    net.Mod(net.input(x), net.input(y), fmod=fmod)
    with np.errstate(invalid="ignore"):
        expected = np.fmod(x, y) if fmod else np.mod(x, y)
    for backend in ("native", "reference"):
        np.testing.assert_array_equal(net.run(backend=backend), expected)


def test_floats_between_integer_inputs_and_an_integer_output():
    net = Net()
    net.Cast(net.Sqrt(net.Cast(net.input(np.int32([0, 10, 99])), to=TensorProto.FLOAT)), to=TensorProto.INT32)
    check_values(net, np.int32([0, 3, 9]))


@pytest.mark.parametrize("count", range(1, 7))
def test_many_masks_and_numbers_in_one_fused_step(count):
    net = Net()
    y = net.Where(net.input((40,), bool), 0.25, 0.0)
    for number in range(1, count):
        y = net.Where(net.input((40,), bool), y, 0.5 * (number % 2))
    net.check_with_ort(net.Cast(y, to=TensorProto.BOOL))


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda net, x: net.Add(x, net.random(3)), "don't broadcast"),
        (lambda net, x: net.Add(x, 1), "differ in type"),
        (lambda net, x: net.And(x, x), "expected bool"),
        (lambda net, x: net.Neg(net.Less(x, x)), "not bool"),
        (lambda net, x: net.Sum(x, None, x), "left out"),
        (lambda net, x: net.PRelu(x, net.random((3, 1, 1, 1, 1))), "the slope"),
        (lambda net, x: net.Celu(x, alpha=0.0), "alpha is zero"),
        (lambda net, x: net.LeakyRelu(x, alpha="small"), "should be float"),
    ],
)
def test_wrong_nodes(build, words):
    check_refused(build, ModelError, words)


def test_inputs_of_a_later_opset_are_not_ignored():
    check_refused(lambda net, x: net.Clip(x, 0.0, 1.0), ModelError, "opset 10", opset=10)
