"""Resize on axes where float32 and float64 positions go wrong, against arithmetic in whole numbers."""

import tracemalloc

import numpy as np
import pytest
from builder import Net, assert_close

from ops.situations import check_values

# Each gives the positions' numerators and their denominator, for outputs i of m, from n inputs.
POSITIONS = {
    "half_pixel": lambda i, n, m: ((2 * i + 1) * n - m, 2 * m),
    "half_pixel_symmetric": lambda i, n, m: ((2 * i + 1) * n - m, 2 * m),
    "pytorch_half_pixel": lambda i, n, m: ((2 * i + 1) * n - m, 2 * m),
    "tf_half_pixel_for_nn": lambda i, n, m: ((2 * i + 1) * n, 2 * m),
    "asymmetric": lambda i, n, m: (i * n, m),
    "align_corners": lambda i, n, m: (i * (n - 1), m - 1),
    "tf_crop_and_resize": lambda i, n, m: (i * (n - 1), m - 1),
}
ROUNDED = {
    "floor": lambda a, d: a // d,
    "ceil": lambda a, d: -(-a // d),
    "round_prefer_ceil": lambda a, d: (2 * a + d) // (2 * d),
    "round_prefer_floor": lambda a, d: -((d - 2 * a) // (2 * d)),
}
SIZES = [(48_000, 44_101), (96_000, 88_200), (30_000, 90_000), (66_151, 72_001)]


@pytest.mark.quick_cases(4)
@pytest.mark.parametrize("rounding", ROUNDED)
@pytest.mark.parametrize("transform", POSITIONS)
def test_nearest_by_sizes(transform, rounding):
    for n, m in SIZES:
        net = Net()
        x = net.input(np.arange(n, dtype=np.float32))
        net.Resize(x, None, None, [m], coordinate_transformation_mode=transform, nearest_mode=rounding)
        expected = np.clip(ROUNDED[rounding](*POSITIONS[transform](np.arange(m), n, m)), 0, n - 1)
        for backend in ("native", "reference"):
            np.testing.assert_array_equal(net.run(backend=backend), expected)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("transform", POSITIONS)
def test_linear_by_sizes(transform):
    for n, m in SIZES:
        net = Net()
        net.Resize(net.input((n,)), None, None, [m], mode="linear", coordinate_transformation_mode=transform)
        at = np.divide(*POSITIONS[transform](np.arange(m), n, m))
        check_values(net, np.float32(np.interp(at, np.arange(n), net.feeds["x"])))


@pytest.mark.parametrize("rounding", ROUNDED)
def test_a_scale_is_taken_as_it_is_written(rounding):
    net, scale = Net(), np.float32(0.9187654)
    net.Resize(net.input(np.arange(48_000, dtype=np.float32)), None, np.array([scale]), nearest_mode=rounding)
    m, n = scale.as_integer_ratio()
    expected = ROUNDED[rounding](*POSITIONS["half_pixel"](np.arange(44_100), n, m))
    np.testing.assert_array_equal(net.run(), expected)


def test_a_scale_that_float32_has_rounded_keeps_its_ties():
    net = Net()
    x = net.input(np.arange(3000, dtype=np.float32))
    net.Resize(x, None, [1 / 3], coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    np.testing.assert_array_equal(net.run(), np.arange(0, 3000, 3))


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("options", [{}, {"mode": "linear"}, {"mode": "cubic", "antialias": 1, "exclude_outside": 1}])
@pytest.mark.parametrize(
    ("shape", "sizes"),
    [((2, 80_000), [2, 73_500]), ((2, 40_000, 3), [2, 70_000, 3]), ((1, 1, 2, 35_000), [1, 1, 3, 70_000])],
)
def test_a_table_that_repeats_is_held_once(shape, sizes, options):
    net = Net()
    net.Resize(net.input(shape), None, None, sizes, **options)
    net.check()
    assert net.load().plan.weight_bytes < 200_000


@pytest.mark.slow
@pytest.mark.parametrize(("outputs", "most"), [(2_646_000, 1.0), (2_646_001, 4.5)])
def test_a_minute_of_audio_takes_memory_in_proportion(outputs, most):
    net = Net()
    net.Resize(net.input((1, 1, 2_880_000)), None, None, [1, 1, outputs], mode="linear")
    tensor_bytes = 4 * (2_880_000 + outputs)
    tracemalloc.start()
    try:
        plan = net.load().plan
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert max(peak, plan.weight_bytes + plan.arena_bytes) < most * tensor_bytes


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_ten_minutes_of_audio(mode):
    net = Net()
    second = net.random(48_000)
    net.Resize(net.input(np.tile(second, (1, 1, 600))), None, None, [1, 1, 26_460_000], mode=mode)
    a, d = POSITIONS["half_pixel"](np.arange(44_100), 48_000, 44_100)
    expected = second[ROUNDED["round_prefer_floor"](a, d)]
    if mode == "linear":
        expected = np.float32(np.interp(a / d, np.arange(48_000), second))
    for result in net.run().reshape(600, -1)[[0, 1, 300, 599]]:
        assert_close(result, expected)


def test_a_size_that_float32_cannot_hold():
    net = Net()
    net.Resize(net.input((2,), declared=[2**24 + 1]), None, [3.0])
    assert net.load().outputs[0].shape == (3 * (2**24 + 1),)
