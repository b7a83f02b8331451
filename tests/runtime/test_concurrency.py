"""One model, many threads and processes."""

import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from builder import Net, assert_same

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")

PATIENCE = 120  # seconds, only so that a hang fails


def network(declared=...):
    net = Net()
    x = net.Relu(net.conv(net.input((1, 3, 64, 64), declared=declared), 32, 3, pads=[1] * 4))
    net.Softmax(net.conv(x + net.conv(x, 32, 3, pads=[1] * 4), 5), axis=1)
    return net


@pytest.fixture
def restless_interpreter():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.slow
@pytest.mark.usefixtures("restless_interpreter")
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("free", [False, True])
def test_many_callers_get_the_same_bits_as_one(free, threads):
    net = network((1, 3, "H", 64) if free else ...)
    inputs = [net.random((1, 3, 30 + number if free else 64, 64)) for number in range(24)]
    expected = list(map(net.load(threads=1), inputs))
    model = net.load(threads=threads)

    def call(number):
        if number % 17 == 0:
            model.trim()
        assert_same(model(inputs[number // 3 % 24]), expected[number // 3 % 24])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(call, range(200)))


@pytest.mark.usefixtures("restless_interpreter")
def test_models_load_side_by_side():
    net = network()
    expected = net.run()
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda _: net.run(), range(12)):
            assert_same(result, expected)


def in_child(function):
    """Whether it returns without raising, in a forked process."""
    if (child := os.fork()) == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(PATIENCE)
            function()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


@contextmanager
def running(model, feeds):
    """Another thread runs the model over and over."""
    started, stop = threading.Event(), threading.Event()

    def work():
        while not stop.is_set():
            started.set()
            model.run(feeds)

    with ThreadPoolExecutor(1) as pool:
        worker = pool.submit(work)
        started.wait()
        try:
            yield
        finally:
            stop.set()
        worker.result()


def test_children_and_grandchildren_work_after_the_parent_has_run():
    net = network()
    model = net.load(threads=3)
    expected = model.run(net.feeds)

    def check():
        assert_same(model.run(net.feeds), expected)

    def check_and_fork():
        check()
        assert in_child(check)

    assert in_child(check_and_fork)
    check()


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("declared", [..., (1, 3, "H", "W")], ids=["fixed", "free"])
def test_a_child_forked_during_a_run_works(declared):
    net = network(declared)
    model = net.load(threads=2)
    expected = model.run(net.feeds)
    with running(model, net.feeds):
        for _ in range(5):
            assert in_child(lambda: assert_same(model.run(net.feeds), expected))


def test_a_child_and_its_parent_have_arenas_of_their_own():
    net = network()
    model, other = net.load(threads=1), {"x": -net.feeds["x"]}
    expected = model.run(other)
    with running(model, net.feeds):
        assert in_child(lambda: [assert_same(model.run(other), expected) for _ in range(30)])


@pytest.mark.slow
def test_an_interrupt_leaves_the_model_usable():
    net = network((1, 3, "H", 64))
    model, inputs = net.load(threads=2), [net.random((1, 3, height, 64)) for height in range(30, 50)]
    expected = list(map(model, inputs))

    def interrupt_and_check():
        signal.signal(signal.SIGVTALRM, signal.default_int_handler)
        for number in range(20):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_VIRTUAL, 0.001 * (number + 1))
                while True:
                    list(map(model, inputs))
            assert_same(model(inputs[number]), expected[number])

    assert in_child(interrupt_and_check)
