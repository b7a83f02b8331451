"""Models with blocks, from C. The files in flows/ are as this format was first written, and must keep running."""

import numpy as np
import pytest
from builder import assert_same
from flow_models import MODELS, each_flow
from frontend.graphs import parse

import micrort

from .programs import HERE, ROOT, build, need, output_of
from .test_free_sizes import KEPT_FLOWS, samples_of

SMALL_CONTEXT = 1 << 14


def run_in_c(library, file, feeds, like, **options):
    is_free = any(not isinstance(size, int) for info in micrort.load(file).inputs for size in info.shape)
    return library.run(file, feeds, like, largest=feeds.values() if is_free else None, **options)


@pytest.mark.slow
@each_flow
def test_c_gives_the_same_bits_however_little_memory_it_starts_with(case, tmp_path):
    micrort.load(case.proto).save(file := tmp_path / "model.mrt")
    for feeds in case.feeds:
        expected = micrort.load(file).run(feeds)
        for options in ({"threads": 3, "mode": "lent"}, {"mode": "stack", "context": SMALL_CONTEXT}):
            assert_same(run_in_c(build(), file, feeds, expected, **options), expected)


@pytest.mark.slow
@pytest.mark.parametrize("file", KEPT_FLOWS, ids=lambda file: file.stem)
def test_valgrind_finds_no_allocation_and_no_error(file):
    need("valgrind")
    feeds, _ = next(samples_of(file))
    options = {"under": ["valgrind", "--error-exitcode=9"], "context": SMALL_CONTEXT}
    done = build(openmp=False).execute(file, feeds.values(), largest=feeds.values(), **options)
    assert done.returncode == 0 and b"total heap usage: 0 allocs" in done.stderr, done.stderr.decode()


@pytest.mark.slow
def test_the_interface_is_as_the_header_says(tmp_path):
    proto = parse("""g (int64 turns) => (int64[T] numbers) <int64 zero = {0}> {
        is_endless = Less(turns, zero)
        ended = Loop("", is_endless, zero) <body = a (int64 i, bool c, int64 n) => (bool d, int64 m) {
            d = Identity(c) m = Neg(n)
        }>
        numbers = Loop(turns, "") <body = b (int64 j, bool e) => (bool f, int64 k) {
            f = Identity(e) k = Add(j, ended)
        }>
    }""")
    micrort.load(proto).save(tmp_path / "model.mrt")
    assert output_of(build().program(HERE / "flows.c"), tmp_path / "model.mrt") == "as it says\n"


@pytest.mark.slow
def test_a_size_that_the_data_cannot_have_is_bad_input(tmp_path):
    case = MODELS["shapes from inputs"]
    micrort.load(case.proto).save(tmp_path / "model.mrt")
    done = build().execute(tmp_path / "model.mrt", (case.feeds[0] | {"shape": np.array([5, 5])}).values())
    assert done.returncode == 5 and b"Reshape" in done.stderr


@pytest.mark.slow
def test_the_example_grows_its_context(tmp_path):
    proto = parse("g (float[N, M] x) => (int64[2, K] places) { ones = Exp(x) places = NonZero(ones) }")
    micrort.load(proto).save(file := tmp_path / "model.mrt")
    said = output_of(build().program(ROOT / "examples" / "c" / "any_size.c"), file, "2,2", "2,3", "900,1000", "0,4")
    assert said.split() == ["2,6", "2,900000", "2,0"]
