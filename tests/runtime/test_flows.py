"""Running a model with blocks: stopping it, its memory, its callers, and what it says of itself."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from builder import assert_same
from flow_models import MODELS, boxes, floats, scalar
from frontend.graphs import parse

import micrort

from .test_stopping import WatchedOptions, signalled


def repeating(call, scanned=""):
    """Make a loop that goes on for ever if it starts."""
    return parse(f"""g (bool starts, float[N] x) => (float[M] y {scanned and ", float[T, N] all"}) {{
        y {scanned and ", all"} = Loop("", starts, x) <
            body = b (int64 i, bool c, float[A] v) => (bool d, float[B] w {scanned and ", float[A] u"}) {{
                d = Identity(c) w = {call} {scanned and f"u = {scanned}"}
            }}>
    }}""")


@pytest.mark.parametrize("call", ["Neg(v)", "Identity(v)"])
def test_an_interrupt_stops_an_endless_loop(call):
    model, calls = micrort.load(repeating(call)), []

    def interrupt():
        calls.append(None)
        if len(calls) == 20:
            raise KeyboardInterrupt

    with signalled(interrupt), pytest.raises(KeyboardInterrupt):
        model(True, floats(3))
    assert_same(model(False, floats(3)), floats(3))


def test_terminate_stops_an_endless_loop():
    session, options = micrort.InferenceSession(repeating("Neg(v)")), WatchedOptions()
    with ThreadPoolExecutor(1) as pool:
        stopped = pool.submit(session.run, None, {"starts": scalar(True), "x": floats(3)}, options)
        for _ in range(3):
            assert options.looks.acquire(timeout=120)
        options.terminate = True
        with pytest.raises(micrort.MicrortError, match="terminate"):
            stopped.result()


@pytest.mark.parametrize("loop", [repeating("Concat <axis = 0> (v, v)"), repeating("Neg(v)", "Abs(v)")])
def test_a_loop_that_grows_for_ever_meets_max_memory(loop):
    model = micrort.load(loop, max_memory=4_000_000)
    with pytest.raises(micrort.LimitError, match="max_memory"):
        model(True, floats(1000))
    assert_same(model.run({"starts": False, "x": floats(3)})["y"], floats(3))


@pytest.mark.slow
def test_memory_stays_flat_over_many_counts():
    model, rng = micrort.load(MODELS["detector"].proto), np.random.default_rng(0)

    def run(count):
        for _ in range(count):
            length = rng.integers(1, 300)
            model(boxes(length), floats(1, 2, length) + rng.uniform(-3, 1))

    run(300)
    tracemalloc.start()
    try:
        run(3000)
        assert tracemalloc.get_traced_memory()[0] < 100_000
    finally:
        tracemalloc.stop()


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("name", ["detector", "nested", "a cache that grows"])
def test_many_callers_each_get_what_they_would_alone(name):
    case = MODELS[name]
    alone, shared = micrort.load(case.proto), micrort.load(case.proto, threads=2)
    expected = [alone.run(feeds) for feeds in case.feeds]
    with ThreadPoolExecutor(6) as pool:
        for results, wanted in zip(pool.map(shared.run, case.feeds * 6), expected * 6):
            assert_same(results, wanted)


def test_results_outlive_later_runs_and_a_trim():
    case = MODELS["detector"]
    model = micrort.load(case.proto)
    first = model.run(case.feeds[0])
    kept = {name: y.copy() for name, y in first.items()}
    model.run(case.feeds[-1])
    model.trim()
    assert_same(model.run(case.feeds[0]), kept)
    assert_same(first, kept)


def test_out_is_filled_if_it_has_the_shape_that_the_data_gave():
    case = MODELS["a range from inputs"]
    model, out = micrort.load(case.proto), {"y": np.zeros(5, np.int64)}
    assert model.run(case.feeds[0], out)["y"] is out["y"] and out["y"].tolist() == [0, 2, 4, 6, 8]
    with pytest.raises(micrort.InputError, match=r"has shape \(5,\), but that output is \(4,\)"):
        model.run(case.feeds[1], out)


@pytest.mark.parametrize(
    ("x", "words"),
    [(floats(3, 3), "has shape"), (floats(6), "has shape"), (np.zeros((2, 3)), "is float64"), (None, "is NoneType")],
)
def test_wrong_inputs_are_named_after_a_good_run(x, words):
    model = micrort.load(MODELS["branch on a score"].proto)
    expected = model(floats(2, 3))
    with pytest.raises(micrort.InputError, match=words):
        model(x)
    assert_same(model(np.asfortranarray(floats(2, 3))), expected)


def test_a_size_that_the_data_cannot_have_names_its_node(tmp_path):
    case = MODELS["shapes from inputs"]
    micrort.load(case.proto).save(tmp_path / "model.mrt")
    for model in micrort.load(case.proto), micrort.load(tmp_path / "model.mrt"):
        with pytest.raises(micrort.InputError, match="Reshape"):
            model.run(case.feeds[0] | {"shape": np.array([5, 5])})


def test_a_profile_counts_the_turns_and_a_plan_places_the_blocks():
    model = micrort.load(MODELS["until it is small"].proto)
    steps = model.profile({"x": np.float32([16, 1])})
    runs = {model.plan.blocks[step.block].within: step.runs for step in steps}
    assert runs == {(): 1, ("loop",): 5} and all(step.seconds >= 0 for step in steps)


def test_only_the_branch_that_is_taken_runs():
    case = MODELS["branches of two ranks"]
    model = micrort.load(case.proto)
    for feeds, taken in zip(case.feeds, ("then", "else")):
        assert {model.plan.blocks[step.block].within for step in model.profile(feeds)} == {(), (taken,)}
