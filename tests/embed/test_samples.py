"""Files of format version 1 keep running."""

import pytest
from builder import KERNEL_SETS, assert_close, assert_same, kernel_set

import micrort
from micrort.engine import CELLS, FUNCTION_NUMBERS, KINDS, TYPE_NUMBERS, WEIGHT_LAYOUTS

from . import samples
from .programs import build, need
from .surgery import File
from .test_free_sizes import KEPT_FLOWS, samples_of


@pytest.mark.parametrize("isa", KERNEL_SETS)
@pytest.mark.parametrize("name", samples.NAMES)
def test_in_python(name, isa):
    file, feeds, expected = samples.read(name)
    with kernel_set(isa):
        assert_close(micrort.load(file).run(feeds), expected)


@pytest.mark.slow
@pytest.mark.parametrize("name", samples.NAMES)
def test_c_gives_the_same_bits(name):
    file, feeds, expected = samples.read(name)
    for isa in set(KERNEL_SETS) & {"avx2", "neon", "generic"}:
        with kernel_set(isa):
            assert_same(build().run(file, feeds, expected, isa=isa, threads=2), micrort.load(file).run(feeds), isa)


@pytest.mark.slow
@pytest.mark.parametrize("name", samples.NAMES)
def test_valgrind_finds_no_allocation_and_no_error(name):
    need("valgrind")
    file, feeds, _ = samples.read(name)
    done = build(openmp=False).execute(file, feeds.values(), under=["valgrind", "--error-exitcode=9"])
    assert done.returncode == 0, done.stderr.decode()
    assert b"total heap usage: 0 allocs" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("name", samples.NAMES)
def test_the_stack_stays_within_its_bound(name):
    file, feeds, expected = samples.read(name)
    assert_close(build().run(file, feeds, expected, mode="stack"), expected)


def kinds_in_flows():
    steps = [step for file in KEPT_FLOWS for feeds, _ in samples_of(file) for step in micrort.load(file).profile(feeds)]
    return {KINDS[step.kind] for step in steps if step.kind in KINDS}


def test_they_cover_all_that_a_step_can_be():
    steps = [step for name in samples.NAMES for step in File(samples.read(name)[0].read_bytes()).steps]

    def options(kinds, words):
        return {int(word) for step in steps if step.kind in kinds for word in step.options[words].ravel()}

    types = {int(type) for step in steps for type in step.operands.type}
    assert {step.kind for step in steps} | kinds_in_flows() == set(KINDS.values())
    assert types - {0} == set(TYPE_NUMBERS.values())
    assert options([KINDS["conv"], KINDS["matmul"]], 11) == set(WEIGHT_LAYOUTS.values())
    assert options([KINDS["recurrent"]], 0) == set(CELLS.values())
    assert options([KINDS["map"], KINDS["integer_map"]], slice(1, None, 6)) == set(FUNCTION_NUMBERS.values())
