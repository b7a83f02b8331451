"""How the engine divides jobs among threads, as the tool counts it."""

import pytest
import scaling
from builder import Net, eager_chains
from engine.test_chain import LAYERS, depthwise, same


def channels_last(net, x):
    return net.Transpose(x, perm=[0, 2, 3, 1])


def separable_layers(shape, count):
    net, channels = Net(), shape[-1]
    y = net.Transpose(net.input(shape), perm=[0, 3, 1, 2])
    for _ in range(count):
        y = net.conv(net.Relu(net.conv(y, channels)), channels, 5, pads=[2] * 4, group=channels)
    return net, channels_last(net, y)


def counted(net, threads):
    with eager_chains():
        return scaling.count(net.proto(), threads)


def test_a_chain_has_several_tasks_for_each_thread_and_one_halo():
    net, _ = separable_layers((1, 200, 64, 32), 1)
    alone, shared = counted(net, 1), counted(net, 2)
    assert len(shared.tasks) == 1
    assert shared.tasks[0] >= 16
    assert 1 < shared.work / alone.work < 1.02


@pytest.mark.parametrize("samples", [1, 2])
def test_a_low_chain_is_unchained_for_many_threads(samples):
    net, y = separable_layers((samples, 48, 64, 128), 2)
    alone, few, many = (counted(net, threads) for threads in (1, 2, 16))
    assert len(alone.tasks) == len(few.tasks) < len(many.tasks) == 4
    assert many.work == pytest.approx(alone.work)
    assert alone.work / many.longest_path > 15
    with eager_chains():
        net.check(y, threads=(1, 16), divided=True)
        assert all(step.seconds > 0 for step in net.load(threads=16).profile(net.feeds))


NEVER_CHAINED = {"transposed", "flip"}
STAY_CHAINED = {"skipping rows", "padded beyond the window", "few outputs", "strided depthwise"}  # at these sizes


@pytest.mark.quick_cases(4)
@pytest.mark.parametrize("name", sorted(LAYERS.keys() - NEVER_CHAINED - STAY_CHAINED))
def test_each_layer_gives_the_same_bits_unchained(name):
    net = Net()
    y = LAYERS[name](net, net.Relu(same(net, net.input((1, 3, 9, 300)), 24, 3)))
    y = channels_last(net, depthwise(net, depthwise(net, net.conv(y, 20), 7), 7))
    assert len(counted(net, 1).tasks) < len(counted(net, 16).tasks)
    with eager_chains():
        net.check(y, threads=(1, 16))


@pytest.mark.parametrize("threads", [2, 4, 8, 16])
@pytest.mark.parametrize(("samples", "side"), [(1, 3), (1, 9), (1, 56), (3, 14), (5, 14)])
def test_shares_are_even_whatever_the_shape(samples, side, threads):
    net = Net()
    channels_last(net, net.conv(net.Transpose(net.input((samples, side, side, 2048)), perm=[0, 3, 1, 2]), 1024))
    count = counted(net, threads)
    assert count.shares.shape == (1, threads)
    assert count.idle_at_barriers.sum() <= 1 / 4 + 1e-9


def test_a_cheap_step_is_divided_too_if_it_moves_many_bytes():
    net = Net()
    heavy = net.conv(net.input((1, 32, 16, 16)), 32, 5, pads=[2] * 4)
    large = net.Slice(net.input((40, 80), name="large"), [1], [-1], [1])
    small = net.Neg(net.input((9,), name="small"))
    assert 1 not in scaling.count(net.proto(heavy, large), 2).tasks
    assert 1 in scaling.count(net.proto(heavy, small), 2).tasks
