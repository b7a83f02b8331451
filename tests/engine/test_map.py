import numpy as np
import pytest
from builder import KERNEL_SETS, Net, kernel_set, kinds
from hypothesis import given
from hypothesis import strategies as st

from .geometry import shapes

LARGEST = float(np.finfo(np.float32).max)
MAGNITUDES = [*np.linspace(0, 12, 1201), *np.geomspace(1e-30, 1e38, 400), *np.linspace(80, 110, 121), 2**23 + 1]
VALUES = np.array([*MAGNITUDES, LARGEST, np.inf, np.nan], np.float32)
VALUES = np.concatenate([VALUES, -VALUES])

EXACT = ["Relu", "Abs", "Neg", "Sign", "Floor", "Ceil", "Round", "Sqrt", "Reciprocal", "ThresholdedRelu"]
# These stay accurate relative to their result however small it is. The others cancel, or end in a tail.
RELATIVE = [
    "LeakyRelu",
    "Exp",
    "Log",
    "Tanh",
    "Erf",
    "Softsign",
    "Softplus",
    "Elu",
    "Selu",
    "Celu",
    "Sin",
    "Cos",
    "Atan",
    *("Tan", "Asin", "Acos", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh", "Expm1", "Log1p"),
]
ABSOLUTE = ["Sigmoid", "HardSigmoid", "HardSwish", "Swish", "Gelu", "Gelu tanh", "Mish"]


def activate(net, name, x):
    return net.Gelu(x, approximate="tanh") if name == "Gelu tanh" else net.node(name, x)


def assert_each_close(net, kernels, rtol, atol=0.0):
    """Element by element. The kernels flush denormals to zero."""
    expected = net.run(backend="reference")
    with kernel_set(kernels):
        np.testing.assert_allclose(net.run(), expected, rtol, max(atol, 1.2e-38))


@pytest.mark.quick_cases(30)
@pytest.mark.parametrize("kernels", KERNEL_SETS)
@pytest.mark.parametrize("fused", [False, True], ids=["alone", "after conv"])
@pytest.mark.parametrize("name", EXACT + RELATIVE + ABSOLUTE)
def test_functions_over_the_whole_range(name, fused, kernels):
    net = Net(opset=29)
    x = net.input(VALUES.reshape(1, 1, 2, -1))
    activate(net, name, net.Conv(x, np.ones((19, 1, 1, 1), np.float32)) + 0.0 if fused else x)
    assert_each_close(net, kernels, 0 if name in EXACT else 2e-6, 5e-7 if name in ABSOLUTE else 0)


@pytest.mark.parametrize("kernels", KERNEL_SETS)
@pytest.mark.parametrize(
    "name", ["Add", "Sub", "Mul", "Div", "Pow", "Mod", "Min", "Max", "PRelu", "Equal", "Less", "GreaterOrEqual"]
)
def test_functions_of_two_over_special_values(name, kernels):
    values = np.array([0, 1e-20, 0.5, 1, 2, 3, 7.25, 1e20, LARGEST, np.inf, np.nan], np.float32)
    net, values = Net(), np.concatenate([values, -values])
    net.node(name, *map(net.input, np.meshgrid(values, values)), **({"fmod": 1} if name == "Mod" else {}))
    assert_each_close(net, kernels, 2e-7 if name == "Pow" else 0)


@given(st.data(), shapes(max_rank=7), st.lists(st.sampled_from(["Add", "Sub", "Mul", "Max", "Where"]), min_size=1))
def test_formulas_over_broadcast_and_turned_operands(data, shape, operators):
    net, draw = Net(), data.draw

    def operand():
        own = [size if draw(st.integers(0, 2)) else 1 for size in shape][draw(st.integers(0, len(shape))) // 2 :]
        if draw(st.booleans()):
            return net.constant(net.random(own))
        order = draw(st.permutations(range(len(own))))
        return net.Transpose(net.input([own[order.index(axis)] for axis in range(len(own))]), perm=order)

    y = net.input(shape)
    for name in operators:
        y = net.Where(net.Less(operand(), operand()), y, operand()) if name == "Where" else net.node(name, operand(), y)
    net.check(y)


@pytest.mark.parametrize("count", [8, 24, 45])
@pytest.mark.parametrize("is_first", [True, False])
def test_formulas_with_a_term_for_each_channel(count, is_first):
    net = Net()
    x, other, term = net.input((19, count)), net.input((19, count)), net.input((count,))
    scaled = net.Relu((x - term if is_first else term - x) * net.input((count,)))
    y = other + scaled if is_first else other - scaled
    assert kinds(net.check(net.PRelu(y, net.random(count)))) == ["map"]


INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
TYPES = [np.float32, np.float64, np.float16, np.bool_, *INTEGERS]


@pytest.mark.quick_cases(12)
@pytest.mark.parametrize("source", TYPES)
def test_casts(source):
    net = Net()
    x = net.input((np.arange(301) % 200 * 0.63).astype(source))
    net.check(*(net.CastLike(x, np.zeros((), target)) for target in TYPES), tolerance=0)


@pytest.mark.parametrize("source", INTEGERS)
def test_casts_of_integers_over_their_whole_range(source):
    net, limits = Net(), np.iinfo(source)
    x = np.append(net.rng.integers(limits.min, limits.max, 99, source), np.array([limits.min, limits.max, 0], source))
    targets = [target for target in TYPES if target != np.float16]
    outputs = [net.CastLike(net.input(x), np.zeros((), target)) for target in targets]
    net.check(*outputs, expected={y.name: x.astype(target) for y, target in zip(outputs, targets)}, tolerance=0)


@pytest.mark.parametrize("source", [np.float32, np.float64])
@pytest.mark.parametrize("target", [np.uint32, np.int64, np.uint64])
def test_casts_of_floats_to_the_ends_of_an_integer_type(source, target):
    net, limits = Net(), np.iinfo(target)
    x = np.array([limits.min, np.nextafter(source(limits.max + 1), source(0))], source)
    assert net.run(net.CastLike(net.input(x), np.zeros((), target))).tolist() == list(map(int, x))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_arithmetic_is_exact_and_wraps(dtype):
    net, limits = Net(), np.iinfo(dtype)
    a, b = (net.input(net.rng.integers(limits.min, limits.max, shape, dtype) | 1) for shape in [(5, 37), (37,)])
    net.check(*(net.node(name, a, b) for name in ["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Less", "Equal"]))


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(400_003,), (3, 133_337), (133_337, 3), (2, 50, 61, 67)])
def test_threads_share_a_large_one(shape):
    net = Net()
    x = net.input(shape)
    assert kinds(net.check(net.Tanh(x * net.input(shape[-1:]) + 1) - x, divided=True)) == ["map"]


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("shapes", [[(2, 2100), (2, 1)], [(3, 2100), (2100,)], [(90, 3), (90, 3)], [(3,), ()]])
def test_integer_functions_in_any_layout(dtype, shapes):
    net, limits = Net(), np.iinfo(dtype)
    ends = np.array([limits.min, limits.max, 0, 1, limits.max // 2, limits.max // 2 + 1], dtype)
    a, b = (net.input(np.asarray(net.rng.choice(ends, shape))) for shape in shapes)
    results = [net.node(name, a, b) for name in ["Sub", "Mul", "Min", "Max", "Equal", "LessOrEqual", "BitwiseXor"]]
    in_range = net.And(net.Less(b, a), net.Not(net.Equal(a, ends[1])))
    net.check(*results, net.Where(in_range, a, b), net.Less(a * a + b, b), net.Transpose(a + b), threads=(1, 2))


def test_integer_and_boolean_formulas_are_one_step():
    net = Net()
    x, mask = net.input((5, 40), np.int64), net.input((5, 40), np.bool_)
    y = net.Where(net.Or(net.Not(mask), net.Less(x * x + x, 9)), x, x + x)
    assert kinds(net.check(y)) == ["integer_map"]


@pytest.mark.parametrize("size", [4, 100])
def test_any_byte_but_zero_is_true(size):
    net, stored = Net(), np.resize(np.uint8([0, 1, 2, 255]), size)
    x, truth = net.input(stored.view(np.bool_)), stored != 0
    results = {net.Not(x): ~truth, net.Xor(x, True): ~truth}
    results |= {net.CastLike(x, dtype(0)): truth.astype(dtype) for dtype in (np.float32, np.uint8, np.int64)}
    net.check(*results, expected={y.name: array for y, array in results.items()})


@pytest.mark.parametrize("target", [np.int32, np.int8, np.uint8, np.bool_])
def test_casts_of_floats_round_towards_zero(target):
    net = Net()
    x = np.float32([0.5, 0.99, 1.5, 2.5, 254.99, 255, 256, 300.7, 2**23 - 0.5, 2**31 - 128, -0.0, 1e-30] * 3)
    x = np.concatenate([x, -x])
    y = net.CastLike(net.input(x), target(0))
    net.check(y, expected={y.name: x != 0 if target == np.bool_ else x.astype(np.int64).astype(target)})


@pytest.mark.parametrize("target", [np.int32, np.int8, np.uint8])
def test_casts_out_of_range_are_the_same_on_every_cpu(target):
    net = Net()
    finite = np.float32([127.5, 128, 384, 2**31, 2**31 + 256, 3 * 2**31, 2**32 + 512, 2**62])
    x = np.concatenate([finite, -finite, np.float32([np.nan, np.inf, -np.inf, 1e30])])
    y = net.CastLike(net.input(x), target(0))
    net.check(y, expected={y.name: np.where(abs(x) < 2**63, x, 0).astype(np.int64).astype(target)})


def test_a_cast_to_float16_rounds_to_the_nearest_even():
    net = Net()
    halves = np.arange(0x7C01, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = np.append((halves[:-2] + halves[1:-1]) / 2, np.float32(65520))
    x = np.concatenate([halves, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), np.float32([1e30, np.nan])])
    y = net.CastLike(net.input(np.concatenate([x, -x])), np.float16(0))
    with np.errstate(over="ignore"):
        expected = net.feeds["x"].astype(np.float16)
    net.check(y, expected={y.name: expected}, tolerance=0)
    assert net.run(y).tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", INTEGERS)
def test_magnitudes_and_quotients_of_integers(dtype):
    net, limits = Net(), np.iinfo(dtype)
    numbers = np.array([limits.min, limits.max, limits.max // 2 + 1, limits.min // 3, 0, 1, 7, 100], dtype)
    a, b = net.input(np.repeat(numbers, 7)), net.input(net.rng.choice(numbers[numbers != 0], 56))
    net.check(net.Abs(a), a / b, net.Mod(a, b), net.Mod(a, b, fmod=1), net.CastLike(a, 0.0), threads=(1,))


@pytest.mark.parametrize("kernels", KERNEL_SETS)
@pytest.mark.parametrize("name", ["Log", "Log1p", "Sin", "Cos", "Tan", "Asin", "Acos", "Acosh", "Atanh"])
def test_functions_beside_their_zeros_and_poles(name, kernels):
    net = Net(opset=29)
    centers = np.float32([1, 2**-126, *(np.arange(1, 5000) * np.pi / 2)])
    x = (centers.view(np.int32)[:, None] + np.int32([-300, -2, -1, 0, 1, 2, 300])).view(np.float32)
    net.node(name, net.input(np.concatenate([x, -x])))
    assert_each_close(net, kernels, 1e-6)


@pytest.mark.parametrize("name", ["Sin", "Tan", "Asin", "Atan", "Sinh", "Asinh", "Atanh", "Expm1", "Log1p"])
def test_functions_keep_the_sign_of_a_zero(name):
    net, zeros = Net(opset=29), np.float32([0.0, -0.0])
    assert net.run(net.node(name, net.input(zeros))).tobytes() == zeros.tobytes()


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("channels", [3, 4])
@pytest.mark.parametrize("width", [5, 16, 701])
def test_a_picture_becomes_channels_first(dtype, channels, width):
    net = Net()
    planes = net.Transpose(net.input((1, 3, width, channels), dtype), perm=[0, 3, 1, 2])
    net.check(net.CastLike(planes, 0.0), net.CastLike(net.Slice(planes, [1], [2], [1]), 0.0), tolerance=0)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_comparisons_of_integers_give_bytes_of_0_and_1(dtype):
    net = Net()
    a, b = (net.input(net.rng.integers(0, 3, 531).astype(dtype)) for _ in range(2))
    first, second = net.feeds.values()
    assert net.run(net.Less(a, b)).tobytes() == (first < second).tobytes()
