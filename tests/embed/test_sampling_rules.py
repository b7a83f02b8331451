"""Fourier transforms and samplings that are wrong, in files whose checksums are right."""

import pytest

from .test_validator import opened, refused

Y, X, WINDOW = range(3)
GRID = 2
IS_SEEDED = 0
LENGTH, INVERSE = range(2)
TAPS, PADDING, ALIGN_CORNERS = range(3)


@pytest.mark.parametrize(
    ("name", "kind", "word", "value", "words"),
    [
        ("fourier", "fft", LENGTH, 21, "wrong shape"),
        ("fourier", "fft", INVERSE, 2, "option that this one lacks"),
        ("fourier", "fft", INVERSE, 1, "means nothing to this one"),
        ("random_numbers", "random", IS_SEEDED, 2, "option that this one lacks"),
        ("grid_sampling", "grid_sample", TAPS, 3, "option that this one lacks"),
        ("grid_sampling", "grid_sample", TAPS, 5, "option that this one lacks"),
        ("grid_sampling", "grid_sample", PADDING, 3, "option that this one lacks"),
        ("grid_sampling", "grid_sample", ALIGN_CORNERS, -1, "option that this one lacks"),
    ],
)
def test_options(name, kind, word, value, words):
    file = opened(name)
    file.first(kind).options[word] = value
    refused(file, words)


@pytest.mark.parametrize("length", [-(2**31), 0, 10, 22, 2**31 - 1])
def test_a_length_must_suit_the_bins(length):
    file = opened("fourier")
    step = file.first("fft")
    step.operands[WINDOW] = step.operands[-1]
    step.options[LENGTH] = length
    refused(file, "too few or too many bins")


@pytest.mark.parametrize(
    ("name", "kind", "slot", "axis", "size", "words"),
    [
        ("fourier", "fft", X, -1, 3, "neither real nor complex"),
        ("fourier", "fft", X, -1, 0, "neither real nor complex"),
        ("fourier", "fft", Y, -1, 1, "wrong number of parts"),
        ("fourier", "fft", X, 0, 1, "wrong shape"),
        ("random_numbers", "random", X, 0, 2**31 - 1, "reaches outside"),
        ("random_numbers", "random", Y, 0, 2**28, "reaches outside"),
        ("grid_sampling", "grid_sample", X, 1, 0, "is empty"),
        ("grid_sampling", "grid_sample", X, 3, 1, "wrong shape"),
        ("grid_sampling", "grid_sample", GRID, 3, 1, "wrong shape"),
        ("grid_sampling", "grid_sample", X, 1, 2**31 - 1, "too large to address"),
    ],
)
def test_shapes(name, kind, slot, axis, size, words):
    file = opened(name)
    operands = file.first(kind).operands
    operands["shape"][slot, axis % operands.rank[slot]] = size
    refused(file, words)
