import pytest
from arena_check import assert_arena_is_sound
from builder import Net, recorded_plans
from hypothesis import given
from hypothesis import strategies as st

UNIT = 64 * 100 * 4


def sound_plan(net):
    with recorded_plans() as plans:
        net.load()
    assert_arena_is_sound(plans[0].schedule)
    return plans[0].schedule


def arena_in_units(net):
    net.check()
    return sound_plan(net).arena_bytes / UNIT


def dense(net, x, width=1):
    return net.MatMul(x, net.weights(100 * width, x.shape[1]).T)


def test_a_line_of_layers_needs_room_for_its_largest_pair(monkeypatch):
    monkeypatch.setattr("micrort.compiler.plan.plan.form_chains", list)
    net = Net()
    y = net.input((64, 100))
    for width in [1, 3, 1, 2, 2, 1, 3, 1, 1]:
        y = net.Softmax(dense(net, y, width), axis=0) if width == 1 else dense(net, y, width)
    assert arena_in_units(net) == 4


def test_a_map_writes_over_an_input_that_dies_with_it():
    net = Net()
    y = net.Softmax(net.input((64, 100)))
    net.Softmax(net.Tanh(y) * y)
    assert arena_in_units(net) == 1


@pytest.mark.parametrize("reading", ["later", "transposed", "broadcast"])
def test_a_map_spares_an_input_that_is_read_elsewhere(reading):
    net = Net()
    y = net.Softmax(net.input((80, 80)))
    other = {"later": y, "transposed": net.Transpose(y), "broadcast": net.Slice(y, [0], [1])}[reading]
    z = net.Softmax(y + other)
    if reading == "later":
        net.MatMul(z, y)
    assert arena_in_units(net) >= 2


@given(st.lists(st.tuples(st.integers(1, 40), st.lists(st.integers(0, 99), min_size=1, max_size=3)), min_size=2))
def test_no_two_live_tensors_overlap(layers):
    net = Net()
    tensors = [net.input((16, 5))]
    for width, sources in layers:
        x = net.Concat(*(tensors[-1 - source % len(tensors)] for source in sources), axis=1)
        tensors.append(net.Tanh(net.Abs(net.MatMul(x, net.weights(width, x.shape[1]).T))))
    net.Concat(*(net.Softmax(y) for y in tensors[::-3]), axis=1)
    arena_in_units(net)


def test_the_check_notices_an_overlap():
    net = Net()
    net.Softmax(dense(net, net.Softmax(net.input((64, 100)))))
    schedule = sound_plan(net)
    for step in schedule.steps:
        step.y.buffer.offset = 0
    with pytest.raises(AssertionError, match="overlap"):
        assert_arena_is_sound(schedule)


def test_the_bound_is_reached_where_the_largest_first_would_miss_it():
    net = Net()
    y = net.input((64, 100))
    for width in [3, 2, 2, 3, 1]:
        y = dense(net, y, width)
    assert arena_in_units(net) == 5


@pytest.mark.slow
def test_a_thousand_tensors_alive_at_once():
    net = Net()
    x = net.input((4, 16))
    branches = [net.Softmax(x * number) for number in range(1000)]
    net.Max(*branches) - net.Min(*branches)
    assert sound_plan(net).arena_bytes < 1010 * 256
