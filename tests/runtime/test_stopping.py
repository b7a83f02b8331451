"""Signals and `RunOptions.terminate`, in the middle of a run."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
from builder import Net, assert_same

import micrort
from micrort.runtime.contexts import Contexts

UNWRITTEN = np.float32(-12345)


def channels_last(net, x):
    return net.Transpose(x, perm=[0, 2, 3, 1])


def convolution(net, length):
    x = net.input((1, 4, length, 160), declared=(1, 4, "L", 160))
    return channels_last(net, net.conv(x, 32, 41, pads=[20] * 4))


def wide_row(net, length):
    return net.input((1, 32, 1, 30 * length + 4000), declared=(1, 32, 1, "L"))


def wide_convolution(net, length):
    return channels_last(net, net.conv(wide_row(net, length), 16, [1, 1001]))


def wide_depthwise(net, length):
    return channels_last(net, net.conv(wide_row(net, 4 * length), 32, [1, 4001], group=32))


def chain(net, length):
    x = net.input((1, 32, length, 128), declared=(1, 32, "L", 128))
    return channels_last(net, net.conv(net.Relu(net.conv(x, 32, [3, 255], pads=[1, 127] * 2, group=32)), 32))


def product(net, length):
    return net.MatMul(net.input((4 * length, 2048), declared=("L", 2048)), net.weights(2048, 2048))


def lstm(net, length):
    x = net.input((10 * length, 1, 4), declared=("L", 1, 4))
    return net.LSTM(x, net.weights(1, 2048, 4), net.weights(1, 2048, 512), hidden_size=512)


def huge_boxes(net, length):
    boxes = net.input(np.float32([[0, 0, length, length]]), name="boxes")
    x = net.input((1, 1, 4 * length, 4 * length), declared=(1, 1, "L", "L"))
    return net.RoiAlign(x, boxes, np.int64([0]), output_height=1, output_width=64, spatial_scale=4.0)


def spectrogram(net, length):
    return net.STFT(net.input((1, 2 * length + 2017, 1), declared=(1, "L", 1)), 1, None, 2017)


def warp(net, length):
    grid = net.input((1, length, 8000, 2), declared=(1, "L", 8000, 2))
    return net.GridSample(net.input((1, 1, 64, 64)), grid, mode="cubic", padding_mode="reflection")


def long_model(build, length=1000):
    """A net whose run is nearly all one step or chain, and an array for that to fill."""
    net = Net()
    y = build(net, length)
    return net, {y.name: np.full(y.shape, UNWRITTEN)}


def is_partly_written(out):
    (y,) = out.values()
    return y.flat[0] != UNWRITTEN and (y.flat[:: y.size // 64 + 1] == UNWRITTEN).any()


@contextmanager
def signalled(handler):
    """Call the handler by a signal, as often as the system's clock allows."""
    previous = signal.signal(signal.SIGVTALRM, lambda *_: handler())
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.001, 0.001)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "build", [convolution, chain, product, huge_boxes, wide_convolution, wide_depthwise, spectrogram, warp]
)
def test_an_interrupt_stops_a_step_part_way_and_leaves_the_model_usable(build, threads):
    net, out = long_model(build)
    model, small = net.load(threads=threads), long_model(build, 8)[0].feeds
    expected, interrupts = model.run(small), [KeyboardInterrupt]

    def interrupt():
        if interrupts and is_partly_written(out):
            raise interrupts.pop()

    with signalled(interrupt), pytest.raises(KeyboardInterrupt):
        model.run(net.feeds, out)
    assert (next(iter(out.values())) == UNWRITTEN).any()
    assert build is not chain or model.plan.steps[-1].chain is not None
    assert_same(model.run(small), expected)


@pytest.mark.slow
@pytest.mark.parametrize("build", [convolution, chain, product])
def test_a_handler_that_returns_lets_the_run_finish_with_the_same_bits(build):
    """Sixteen threads divide the work in another way than one does, which cuts it into pieces."""
    net, out = long_model(build, 400)
    model, seen = net.load(threads=1), []
    with signalled(lambda: seen.append(is_partly_written(out))):
        model.run(net.feeds, out)
    assert any(seen)
    assert_same(out, net.load(threads=16).run(net.feeds))


@pytest.mark.slow
@pytest.mark.parametrize("threads", [1, 3])
def test_handlers_run_within_a_long_recurrence_and_can_stop_it(threads):
    """Its result is copied out at the end, so the proof is that handlers run more often than steps begin."""
    net, out = long_model(lstm)
    contexts, calls = Contexts(), []
    with mock.patch("micrort.model.Contexts", return_value=contexts):
        model = net.load(threads=threads)
    expected, step_count = model.run(net.feeds), len(model.plan.steps)

    def handler():
        if not contexts.idle:  # so the run has begun
            calls.append(None)
            if len(calls) == step_count + 2:
                raise KeyboardInterrupt

    with signalled(handler):
        with pytest.raises(KeyboardInterrupt):
            model.run(net.feeds, out)
        assert (next(iter(out.values())) == UNWRITTEN).all()
        assert_same(model.run(net.feeds), expected)


@pytest.mark.slow
def test_a_handler_has_the_callers_arithmetic_and_may_run_the_model():
    net, out = long_model(convolution, 400)
    model, small = net.load(threads=2), long_model(convolution, 8)[0].feeds
    expected, seen, least = model.run(small), [], 5e-324

    def handler():
        if not seen and is_partly_written(out):
            seen.append((least * 2).hex())
            seen.append(model.run(small))

    with signalled(handler):
        model.run(net.feeds, out)
    assert seen[0] == (1e-323).hex()
    assert_same(seen[1], expected)
    assert_same(out, model.run(net.feeds))


class WatchedOptions(micrort.RunOptions):
    """They tell when a run that has begun looks at them."""

    def __init__(self):
        self.looks = threading.Semaphore(0)
        super().__init__()

    def __getattribute__(self, name):
        value = super().__getattribute__(name)
        if name == "terminate":
            self.looks.release()
        return value


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("build", [convolution, lstm])
def test_terminate_stops_only_the_runs_that_were_given_it(build, threads):
    net, small = long_model(build, 2000)[0], long_model(build, 40)[0].feeds
    settings, options = micrort.SessionOptions(intra_op_num_threads=threads), WatchedOptions()
    session = micrort.InferenceSession(net.proto(), settings)
    (expected,) = session.run(None, small)
    with ThreadPoolExecutor(1) as pool:
        stopped = pool.submit(session.run, None, net.feeds, options)
        for _ in range(2):  # The first look is before the run.
            assert options.looks.acquire(timeout=120)
        options.terminate = True
        assert_same(session.run(None, small)[0], expected)
        with pytest.raises(micrort.MicrortError, match="terminate"):
            stopped.result()
        assert_same(pool.submit(session.run, None, small).result()[0], expected)
    options.terminate = False
    assert_same(session.run(None, small, options)[0], expected)
