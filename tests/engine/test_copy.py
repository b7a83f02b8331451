"""Steps that move elements, by strides or by indices."""

import numpy as np
import pytest
from builder import Net
from hypothesis import given
from hypothesis import strategies as st

from .geometry import channels, shapes

types = st.sampled_from([np.float32, np.float32, np.uint8, np.float16, np.int64])


@given(st.data(), shapes(max_rank=8) | st.tuples(st.integers(1, 3), channels, channels), types)
def test_transpose(data, shape, dtype):
    net = Net()
    x, order = net.input(shape, dtype), data.draw(st.permutations(range(len(shape))))
    y = net.Transpose(x, perm=order)
    net.check(y, expected={y.name: net.feeds["x"].transpose(order)}, tolerance=0)


@given(st.data(), shapes(), types)
def test_slice(data, shape, dtype):
    net = Net()
    parts = [data.draw(st.slices(size).filter(lambda part, size=size: range(size)[part])) for size in shape]
    starts, stops, steps = zip(*(part.indices(size) for part, size in zip(parts, shape)))
    stops = [stop if stop >= 0 else -1000 for stop in stops]
    y = net.Slice(net.input(shape, dtype), starts, stops, range(len(shape)), steps)
    net.check(y, expected={y.name: net.feeds["x"][tuple(parts)]}, tolerance=0)


@given(st.data(), shapes(max_rank=4), types, st.sampled_from(["constant", "edge", "reflect", "wrap"]))
def test_pad(data, shape, dtype, mode):
    net = Net()
    pads = [data.draw(st.integers(0, min(size - 1, 3))) for size in shape * 2]
    y = net.Pad(net.input(shape, dtype), pads, mode=mode)
    net.check(y, expected={y.name: np.pad(net.feeds["x"], np.reshape(pads, (2, -1)).T, mode)}, tolerance=0)


@given(st.data(), shapes(max_rank=4), types)
def test_tile_and_concat(data, shape, dtype):
    net = Net()
    y = net.Tile(net.input(shape, dtype), [data.draw(st.integers(1, 3)) for _ in shape])
    net.check(net.Concat(y, net.input(y.shape, dtype), y, axis=data.draw(st.integers(-len(shape), 0))), tolerance=0)


@given(st.data(), shapes(max_rank=4), types, st.sampled_from([np.int32, np.int64]))
def test_gather_and_scatter(data, shape, dtype, index_type):
    net, axis = Net(), data.draw(st.integers(0, len(shape) - 1))
    x, size = net.input(shape, dtype), shape[axis]
    rows = net.input(net.rng.integers(-size, size, (2, 3), index_type))
    places = net.input(net.rng.random(shape).argsort(axis).astype(index_type))
    scattered = net.ScatterElements(x, places, net.input(shape, dtype), axis=axis)
    net.check(net.Gather(x, rows, axis=axis), net.GatherElements(x, places, axis=axis), scattered, tolerance=0)


@pytest.mark.slow
@pytest.mark.parametrize("order", [(0, 2, 3, 1), (0, 3, 1, 2), (2, 1, 0, 3), (3, 2, 1, 0)])
def test_threads_share_a_large_transpose(order):
    net = Net()
    net.check(net.Transpose(net.input((2, 67, 101, 93)), perm=order), tolerance=0, divided=True)


def test_threads_never_race_to_scatter_onto_one_place():
    net = Net()
    places = net.input(net.rng.integers(0, 4, (3000, 100)))
    net.check(net.ScatterElements(net.input((4, 100)), places, net.input(places.shape), reduction="add"))


@pytest.mark.parametrize("times", [2, 3, 4])
@pytest.mark.parametrize("count", [7, 16, 37])
def test_each_element_repeated(count, times):
    net = Net()
    net.check(net.Expand(net.input((count, 1)), [count, times]), tolerance=0)


@pytest.mark.parametrize(("dtype", "shape"), [(np.uint8, (8, 8)), (np.uint8, (71, 300)), (np.float32, (67, 300))])
def test_matrices_are_transposed_in_squares(dtype, shape):
    for sizes in (shape, shape[::-1]):
        net = Net()
        y = net.Transpose(net.input(sizes, dtype))
        net.check(y, expected={y.name: net.feeds["x"].T}, tolerance=0)


@pytest.mark.parametrize("columns", [2, 3, 15])
def test_a_short_row_is_repeated(columns):
    net = Net()
    y = net.Tile(net.input((5, columns)), [1, 37])
    net.check(y, expected={y.name: np.tile(net.feeds["x"], 37)}, tolerance=0)


@pytest.mark.parametrize("columns", [3, 4, 6])
def test_pairs_are_picked_from_rows(columns):
    net = Net()
    net.check(net.Slice(net.input((37, columns)), *(np.array([value]) for value in (1, 3, 1))), tolerance=0)
