"""The random operators: their distributions, and when their numbers repeat."""

import os
import pickle
from statistics import NormalDist

import numpy as np
import pytest
from builder import Net, assert_close, assert_same, kinds
from embed.programs import build
from frontend.graphs import parse
from onnx import TensorProto

import micrort
from micrort.ops.math.random import philox

COUNT = 100_000
LOOPS = """
loops (float[N] x, int64 trips) => (float[T, U, N] y) <bool yes = {1}> {
    y = Loop(trips, yes) <body = outer (int64 i, bool c) => (bool d, float[U, N] rows) {
        d = Identity(c)
        rows = Loop(trips, yes) <body = inner (int64 j, bool e) => (bool f, float[N] row) {
            f = Identity(e)
            row = RandomUniformLike <seed = 3.0> (x)
        }>
    }>
}"""
UNROLLED = """
unrolled (float[N] x) => (float[T, 5] y) <int64 trips = {4}, bool yes = {1}> {
    y = Loop(trips, yes) <body = body (int64 i, bool c) => (bool d, float[5] row) {
        d = Identity(c)
        row = RandomNormal <seed = 3.0, shape = [5]> ()
    }>
}"""
BRANCH_IN_A_SCAN = """
scanned (float[N] x) => (float[N, 5] y) {
    y = Scan(x) <num_scan_inputs = 1, body = body (float item) => (float[5] row) {
        same = Equal(item, item)
        row = If(same) <
            then_branch = first () => (float[5] a) { a = RandomUniform <seed = 3.0, shape = [5]> () },
            else_branch = second () => (float[5] b) { b = RandomNormal <seed = 3.0, shape = [5]> () }
        >
    }>
}"""
FIXED = "fixed (float[6] x) => (float[6] y) { y = RandomNormalLike(x) }"
FREE = "free (float[N] x) => (float[N] y) { y = RandomNormalLike(x) }"
FEEDS = {"x": np.ones(6, np.float32), "trips": np.array(3)}
each_model = pytest.mark.parametrize(
    "text", [FIXED, FREE, LOOPS, UNROLLED, BRANCH_IN_A_SCAN], ids=lambda text: text.split()[0]
)


def feeds_of(model):
    return {info.name: FEEDS[info.name] for info in model.inputs}


def runs_of(model, seed=None):
    if seed is not None:
        model.seed(seed)
    return np.stack([model.run(feeds_of(model))["y"] for _ in range(3)])


def all_differ(*arrays):
    numbers = np.concatenate([x.ravel() for x in arrays])
    return len(np.unique(numbers)) == len(numbers)


def largest_gap(numbers, cdf):
    """Return the statistic of Kolmogorov and Smirnov, scaled so that it is below 2 in 99.9% of samples."""
    gaps = cdf(np.sort(numbers).astype(np.float64)) - np.linspace(0, 1, len(numbers))
    return np.abs(gaps).max() * len(numbers) ** 0.5


def test_the_generator_is_philox():
    """These are the answers that its authors give."""
    assert philox(0, 0, 0) == (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)
    assert philox(*[2**64 - 1] * 3) == (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)


@pytest.mark.parametrize("dtype", [TensorProto.FLOAT, TensorProto.DOUBLE])
def test_uniform_and_normal(dtype):
    net = Net()
    uniform = net.RandomUniform(shape=[COUNT + 1], low=-2.0, high=6.0, dtype=dtype, seed=0.0)
    normal = net.RandomNormal(shape=[COUNT + 1], mean=3.0, scale=0.5, dtype=dtype, seed=0.0)
    assert "random" in kinds(net.check(uniform, normal, divided=True))
    flat, bell = net.run(uniform, normal)
    assert flat.dtype == bell.dtype == uniform.dtype
    assert largest_gap(flat, lambda x: (x + 2) / 8) < 2
    assert largest_gap(bell, np.vectorize(NormalDist(3, 0.5).cdf)) < 2
    assert abs(np.corrcoef(flat, bell)[0, 1]) < 0.02 and abs(np.corrcoef(bell[1:], bell[:-1])[0, 1]) < 0.02


@pytest.mark.parametrize("operator", ["RandomUniformLike", "RandomNormalLike"])
def test_like_takes_the_shape_and_by_default_the_type(operator):
    net = Net()
    halves, bytes_ = net.input((2, 3), np.float16), net.input((0, 4), np.uint8, declared=("N", 4))
    outputs = net.node(operator, halves), net.node(operator, bytes_, dtype=TensorProto.DOUBLE)
    assert [(y.shape, y.dtype) for y in net.run(*outputs)] == [((2, 3), np.float16), ((0, 4), np.float64)]


def test_bernoulli():
    net = Net()
    chances = net.input(np.float32([0, 0.1, 0.75, 1])[:, None].repeat(COUNT, 1))
    outputs = net.Bernoulli(chances, seed=1.0), net.Bernoulli(chances, seed=1.0, dtype=TensorProto.BOOL)
    net.check(*outputs)
    for y, dtype in zip(net.run(*outputs), (np.float32, bool)):
        assert y.dtype == dtype and not y[0].any() and y[3].all()
        np.testing.assert_allclose(y.mean(1), [0, 0.1, 0.75, 1], atol=0.005)


@pytest.mark.parametrize("declared", [(2, 5), ("N", "C"), None])
def test_multinomial(declared):
    chances = np.float32([[0, 0.5, 0, 0.5, 0], [0.1, 0.2, 0.3, 0.15, 0.25]])
    net = Net()
    with np.errstate(divide="ignore"):
        net.Multinomial(net.input(np.log(chances) + 200, declared=declared), sample_size=20_000, seed=1.0)
    picks = net.run()
    shares = np.stack([np.bincount(row, minlength=5) for row in picks]) / 20_000
    assert picks.dtype == np.int32 and not shares[chances == 0].any()
    np.testing.assert_allclose(shares, chances, atol=0.012)
    assert (picks == net.run(backend="reference")).mean() > 0.999


@pytest.mark.parametrize("shape", [(), (3,), (2, 3, 4)])
def test_multinomial_refuses_logits_of_another_rank_at_run_time(shape):
    net = Net()
    net.Multinomial(net.input(shape, declared=None))
    with pytest.raises(micrort.InputError, match="Multinomial"):
        net.run()


def test_multinomial_stays_among_its_classes_whatever_the_logits():
    net = Net()
    logits = np.float32([[np.nan, 0, 0], [-np.inf] * 3, [0, np.inf, 0]])
    net.Multinomial(net.input(logits), sample_size=9, dtype=TensorProto.INT64)
    assert set(net.run().ravel()) <= {0, 1, 2}


@each_model
def test_each_run_and_each_turn_has_fresh_numbers(text):
    model = micrort.load(parse(text))
    assert all_differ(runs_of(model, 1), runs_of(model, 2))


@each_model
def test_a_seed_gives_one_sequence_everywhere(text, tmp_path):
    model = micrort.load(parse(text))
    expected = runs_of(model, -5)
    model.trim()
    model.save(tmp_path / "model.mrt")
    for other in (model, pickle.loads(pickle.dumps(model)), micrort.load(tmp_path / "model.mrt")):
        assert_same(runs_of(other, -5), expected)
    assert_close(runs_of(micrort.load(parse(text), backend="reference"), -5), expected)


@pytest.mark.slow
@each_model
def test_c_gives_that_sequence_too(text, tmp_path, monkeypatch):
    model = micrort.load(parse(text))
    model.save(file := tmp_path / "model.mrt")
    feeds = feeds_of(model)
    options = {"largest": None if text == FIXED else feeds.values(), "context": 1 << 14 if text == LOOPS else None}
    monkeypatch.setenv("RUNS", "3")
    for seed in (0, 2**63 + 1):  # A new context has the first.
        if seed:
            monkeypatch.setenv("SEED", str(seed))
        expected = {"y": runs_of(model, seed)}
        assert_same(build().run(file, feeds, expected, **options), expected)


def test_only_a_node_with_a_seed_repeats_from_load_to_load():
    net = Net()
    outputs = [net.RandomUniform(shape=[4], dtype=TensorProto.DOUBLE, **seed) for seed in ({"seed": 0.0}, {}, {})]
    (seeded, *others), (again, *more) = net.run(*outputs), net.run(*outputs)
    assert_same(again, seeded)
    assert_same(net.run(outputs[0]), seeded)
    assert all_differ(seeded, *others, *more)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_its_own_numbers():
    model = micrort.load(parse(FIXED))
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            os.write(writing, runs_of(model).tobytes())
        finally:
            os._exit(0)
    os.close(writing)
    os.waitpid(child, 0)
    with open(reading, "rb") as pipe:
        assert (np.frombuffer(pipe.read(), np.float32) != runs_of(model).ravel()).all()


def test_a_random_number_may_decide_a_size():
    net = Net()
    net.Range(0.0, net.RandomUniform(shape=[1], low=1.0, high=50.0, seed=1.0), 1.0)
    model = net.load()
    assert len({len(model()) for _ in range(8)}) > 3


def test_set_seed_reaches_later_sessions(monkeypatch):
    monkeypatch.setattr("micrort.session.process._seed", None)
    micrort.set_seed(4)
    (y,) = micrort.InferenceSession(parse(FIXED).SerializeToString()).run(None, {"x": FEEDS["x"]})
    assert_same(y, runs_of(micrort.load(parse(FIXED)), 4)[0])


@pytest.mark.parametrize("seed", [1.5, None, True, "1"])
def test_a_seed_is_a_whole_number(seed):
    with pytest.raises(micrort.InputError, match="whole number"):
        micrort.load(parse(FIXED)).seed(seed)


@pytest.mark.parametrize(
    ("node", "words"),
    [
        ("RandomNormal()", '"shape" is missing'),
        ("RandomUniform <shape = [-2]> ()", "-2"),
        ("RandomUniformLike <dtype = 7> (x)", "floating-point"),
        ("Multinomial <sample_size = 0> (x)", "at least 1"),
        ("Multinomial <dtype = 1> (x)", "int32 or int64"),
    ],
)
def test_a_wrong_node_is_refused(node, words):
    with pytest.raises(micrort.ModelError, match=words):
        micrort.load(parse(f"wrong (float[2, 3] x) => (float[] y) {{ y = {node} }}"))
