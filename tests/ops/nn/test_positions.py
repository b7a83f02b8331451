"""Where MaxPool's maxima are."""

import numpy as np
import pytest
from builder import Net

from ops.situations import check_anywhere


def first_maxima(x, kernel, strides, pads, counts):
    """Search each window's real taps. NumPy too takes a NaN to be the greatest."""
    positions, found = np.arange(x.size).reshape(x.shape), np.empty(x.shape[:2] + counts, np.int64)
    for place in np.ndindex(found.shape):
        starts = np.multiply(place[2:], strides) - pads[: len(kernel)]
        window = (*place[:2], *(slice(max(start, 0), start + size) for start, size in zip(starts, kernel)))
        found[place] = positions[window].flat[x[window].argmax()]
    return found


@pytest.mark.parametrize(
    ("kernel", "strides", "pads"),
    [([3], [2], [2, 1]), ([2, 2], [2, 2], [0] * 4), ([3, 1], [1, 2], [1, 0, 2, 0]), ([2, 3, 2], [1, 2, 2], [1] * 6)],
)
def test_the_first_maximum_wins_among_ties_nans_and_infinities(kernel, strides, pads):
    net = Net()
    numbers, shares = np.float32([-np.inf, -0.0, 0, 1, np.inf, np.nan]), [0.6, 0.1, 0.1, 0.1, 0.05, 0.05]
    x = net.rng.choice(numbers, (2, 3, 7, 6, 5)[: 2 + len(kernel)], p=shares)
    _, y = net.MaxPool(net.input(x), kernel_shape=kernel, strides=strides, pads=pads, outputs=2)
    net.check(y, expected={y.name: first_maxima(x, kernel, strides, pads, y.shape[2:])})


@pytest.mark.parametrize("options", [{}, {"ceil_mode": 1, "storage_order": 1}, {"dilations": [1, 2]}])
def test_anywhere(options):
    window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 1, 0, 0]}
    check_anywhere(lambda net, x: net.MaxPool(x, outputs=2, **window, **options))


@pytest.mark.slow
def test_positions_beyond_the_whole_numbers_of_float32():
    net = Net()
    x = np.zeros((1, 1, 2**24 + 8), np.uint8)
    x[..., 1::2] = 1
    _, y = net.MaxPool(net.input(x), kernel_shape=[2], strides=[2], outputs=2)
    np.testing.assert_array_equal(net.run(y)[0, 0], np.arange(1, x.size, 2))
