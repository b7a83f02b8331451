import numpy as np
import pytest
from builder import Net, kinds
from hypothesis import given, settings
from hypothesis import strategies as st


def cast(net, x, dtype):
    return net.CastLike(x, np.zeros((), dtype))


def test_a_run_of_operators_is_one_step():
    net = Net()
    x, other = net.input((3, 50)), net.input((50,))
    scaled = x * 2 + other
    assert kinds(net.check(net.Where(net.Less(scaled, x), net.Tanh(scaled), net.Abs(x) / 3))) == ["map"]


def test_what_is_wanted_outside_is_stored():
    net = Net()
    inner = net.Tanh(net.input((3, 50)))
    assert kinds(net.check(inner, net.Abs(inner) + 1)) == ["map", "map"]


def test_a_small_operand_is_computed_before_it_is_broadcast():
    net = Net()
    plan = net.check(net.input((30, 50)) * net.Tanh(net.input((50,))))
    assert [step.shape for step in plan.steps] == [(50,), (30, 50)]


def test_more_operands_and_operators_than_one_step_holds():
    net = Net()
    y = net.input((3, 50))
    for number in range(20):
        y = net.Min(net.Tanh(y + net.input((3, 50))), 0.9 - number / 100)
    assert 1 < len(net.check(y).steps) < 20


@pytest.mark.parametrize("dtype", [np.int32, np.float16, np.bool_])
def test_a_cast_in_the_middle_still_rounds(dtype):
    net = Net()
    net.check(cast(net, cast(net, net.input((3, 50)) * 4, dtype), np.float32) * 2, tolerance=0)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_floats_between_integers_are_computed_as_floats(dtype):
    net = Net()
    a, b = (cast(net, net.input(net.rng.integers(1, 100, 50, dtype)), np.float32) for _ in range(2))
    net.check(cast(net, a / (b + b) + a / (b + b), dtype))
    net.check(cast(net, net.Sqrt(a), dtype))
    net.check(net.Less(net.Sqrt(a), net.Log(b)))


def test_numbers_between_integers_take_no_operands():
    net = Net()
    x = cast(net, net.input((50,), np.int32), np.float32)
    for number in range(5):
        x = net.Max(x, number + 0.5)
    net.check(net.Less(x, 7.5))


def test_the_two_zeros_are_different_numbers():
    net = Net()
    x = net.input(np.ones(3, np.float32))
    net.check(net.Max(x / 0.0, x / -0.0), net.Max(x / -0.0, x / 0.0))


@pytest.mark.slow
@settings(max_examples=settings.default.max_examples * 2)
@given(st.data())
def test_any_mixture_of_types(data):
    """On small multiples of a quarter, so that every rounding and comparison has one right answer."""
    net, types = Net(), [np.float32, np.float32, np.int32, np.int64, np.int8]

    def pick(choices):
        return data.draw(st.sampled_from(choices))

    tensors = [net.input(net.rng.integers(-3, 4, (2, 19)).astype(pick(types))) for _ in range(2)]
    for _ in range(data.draw(st.integers(2, 8))):
        x = pick(tensors[-2:])
        other = cast(net, pick([*tensors, net.constant(2), net.constant(-0.75)]), x.dtype)
        name = pick(["Add", "Sub", "Max", "Cast", "Less", "Where", "Abs"])
        if name == "Less":
            y = cast(net, net.Less(x, other), pick(types))
        elif name == "Where":
            y = net.Where(cast(net, pick(tensors), np.bool_), x, other)
        elif name == "Cast":
            y = cast(net, x, pick(types))
        else:
            y = net.Abs(x) if name == "Abs" else net.node(name, other, x)
        tensors.append(y)
    net.check(tensors[-1], tolerance=0, threads=(1,))
