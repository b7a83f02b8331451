"""Models with free sizes, from C. The files in free/ are as this format was first written, and must keep running."""

import subprocess

import numpy as np
import pytest
from builder import assert_close, assert_same
from compiler.test_templates import each_model
from free_models import MODELS

import micrort

from .programs import HERE, ROOT, build, need, output_of

KEPT, KEPT_FLOWS = (sorted((HERE / name).glob("*.mrt")) for name in ("free", "flows"))
BAD_ARGUMENT, BAD_INPUT = 1, 5


def samples_of(file):
    """Yields the feeds and the expected outputs that lie beside a file."""
    with np.load(file.with_suffix(".npz")) as arrays:
        for number in sorted({key[0] for key in arrays}):
            yield [{key[3:]: arrays[key] for key in arrays if key[:2] == number + side} for side in "xy"]


@pytest.mark.parametrize("file", KEPT + KEPT_FLOWS, ids=lambda file: file.stem)
def test_a_kept_file_runs(file):
    model, samples = micrort.load(file), list(samples_of(file))
    assert len(samples) > 1
    for feeds, expected in samples:
        assert_close(model.run(feeds), expected, least_scale=1)


@pytest.mark.slow
@each_model
def test_c_gives_the_same_bits_in_memory_for_the_largest(case, tmp_path):
    micrort.load(case.proto).save(file := tmp_path / "model.mrt")
    model = micrort.load(file)
    largest = case.feeds({name: max(sizes[name] for sizes in case.taken + case.rare) for name in case.taken[0]})
    for number, feeds in enumerate(map(case.feeds, case.taken + case.rare)):
        options = {"threads": 3} if number % 2 else {"mode": "stack"}
        expected = model.run(feeds)
        assert_same(build().run(file, feeds, expected, largest=largest.values(), **options), expected)
    for feeds in map(case.feeds, case.refused):
        done = build().execute(file, feeds.values(), largest=feeds.values())
        assert done.returncode == BAD_INPUT and b"cannot run on inputs of these sizes" in done.stderr


@pytest.mark.slow
def test_valgrind_finds_no_allocation_and_no_error():
    need("valgrind")
    feeds, _ = next(samples_of(KEPT[0]))
    under = ["valgrind", "--error-exitcode=9"]
    done = build(openmp=False).execute(KEPT[0], feeds.values(), largest=feeds.values(), under=under)
    assert done.returncode == 0 and b"total heap usage: 0 allocs" in done.stderr, done.stderr.decode()


@pytest.mark.slow
def test_a_context_needs_the_sizes_first():
    done = build().execute(KEPT[0])
    assert done.returncode == BAD_ARGUMENT and b"micrort_specialise" in done.stderr


@pytest.mark.slow
def test_the_example(tmp_path):
    program, file = build().program(ROOT / "examples" / "c" / "any_size.c"), tmp_path / "unet.mrt"
    micrort.load(MODELS["unet"].proto).save(file)
    said = output_of(program, file, "2,3,64,64", "1,3,8,12", "2,3,64,60")
    assert said.split() == ["1,2,8,12", "2,2,64,60"]
    for shape, words in [("1,3,9,8", "Concat"), ("1,3,8", "must have 4 sizes"), ("9,3,640,640", "are needed")]:
        done = subprocess.run([program, file, "2,3,64,64", shape], capture_output=True, text=True)
        assert done.returncode == 1 and words in done.stderr
