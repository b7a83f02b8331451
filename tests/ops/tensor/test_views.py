import numpy as np
import pytest
from builder import Net

from micrort import MicrortError, ModelError
from ops.situations import cases, check_anywhere, check_refused, check_values


@pytest.mark.quick_cases(6)
@cases(
    reshape=lambda net, x: [net.Reshape(x, shape) for shape in ([0, -1], [0, 2, 3, 5, 7], [-1], [12, 35])],
    flatten=lambda net, x: [net.Flatten(x, axis=axis) for axis in (0, 2, -1, 4)],
    unsqueeze=lambda net, x: net.Squeeze(net.Unsqueeze(x, [-1, 2, 0]), [0, -1]),
    squeeze_all=lambda net, x: net.Squeeze(net.Slice(x, [1, 1], [2, 2], [0, 2])),
    transpose=lambda net, x: [net.Transpose(x), net.Transpose(net.Transpose(x, perm=[1, 2, 3, 0]), perm=[0, 3, 2, 1])],
    slice_backwards=lambda net, x: net.Slice(x, [-1, 99], [-99, 0], [-1, 1], [-3, -2]),
    slice_nothing=lambda net, x: net.Slice(x, [4], [2], [2]),
    split=lambda net, x: [*net.Split(x, axis=-1, num_outputs=3, outputs=3), *net.Split(x, [0, 6], axis=1, outputs=2)],
    expand=lambda net, x: net.Expand(net.Slice(x, [0], [1], [2]), [3, 1, 1, 4, 1]),
    tile=lambda net, x: [net.Tile(x, repeats) for repeats in ([1, 2, 1, 3], [1, 1, 1, 1], [2, 0, 1, 1])],
    shape=lambda net, x: [net.Shape(x, start=-3, end=99), net.Size(x), net.ConstantOfShape(net.Shape(x))],
    counted=lambda net, x: x + net.Cast(net.Range(0, net.Gather(net.Shape(x), 3), 1), to=1),
    dropout=lambda net, x: net.Dropout(x, 0.5, outputs=2),
)
def test_anywhere(build):
    check_anywhere(build)


@cases(
    slice=lambda net, x: net.Slice(x, starts=[1, -4], ends=[2**62, -1]),
    split=lambda net, x: net.Split(x, axis=1, outputs=3),
    squeeze=lambda net, x: net.Squeeze(net.Unsqueeze(x, axes=[1, 5])),
)
def test_opset_7(build):
    check_anywhere(build, opset=7)


def test_more_axes_than_the_engine_walks():
    net = Net()
    x = net.input((2, 3, 2, 2, 3, 2, 2, 2, 2))
    net.check_with_ort(net.Relu(net.Transpose(x)), net.Tile(x, [1, 2, 1, 1, 1, 1, 1, 1, 2]))


def test_a_range_of_large_integers_is_counted_exactly():
    net = Net()
    net.Range(0, 2**60 + 1, 2**59)
    check_values(net, np.int64([0, 2**59, 2**60]))


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda net, x: net.Reshape(x, [11, -1]), "cannot be reshaped"),
        (lambda net, x: net.Reshape(x, [2**62, 4, -1]), "cannot be reshaped"),
        (lambda net, x: net.Reshape(x, [-1, -1]), "not a shape"),
        (lambda net, x: net.Squeeze(x, [1]), "not all of one element"),
        (lambda net, x: net.Squeeze(x, [0], axes=[0]), "both as an attribute and as an input"),
        (lambda net, x: net.Unsqueeze(x, [1, 1]), "twice"),
        (lambda net, x: net.Transpose(x, perm=[1, 0]), "expected 2 dimensions"),
        (lambda net, x: net.Slice(x, [0], [2], [0], [0]), "no step zero"),
        (lambda net, x: net.Slice(x, [np.nan], [2.0]), "expected integers"),
        (lambda net, x: net.Split(x, [1, 2], axis=1, outputs=2), "cannot be split"),
        (lambda net, x: net.Tile(x, [1, -1, 1, 1]), "not a shape"),
        (lambda net, x: net.Range(0, 5, 0), "no range"),
        (lambda net, x: net.Constant(value_ints=["one"]), "should be integers"),
    ],
)
def test_wrong_nodes(build, words):
    check_refused(build, ModelError, words)


def test_a_range_beyond_the_signed_integers():
    net = Net()
    net.Range(*np.uint64([2**63 + 1, 2**63 + 6, 2]))
    assert net.run().tolist() == [2**63 + 1, 2**63 + 3, 2**63 + 5]


def test_a_range_takes_one_size_as_its_limit():
    net = Net()
    net.Range(0, net.Shape(net.input((2, 3), declared=("N", "M"))), 1)
    with pytest.raises(MicrortError, match="expected a single number"):
        net.run()


def test_parts_must_be_equal_before_opset_18():
    check_refused(lambda net, x: net.Split(x, axis=2, outputs=2), ModelError, "5 elements .* 2 equal parts", opset=13)


def test_sizes_that_are_not_known_yet_leave_the_others_known():
    """With an unknown rank, the products that follow could not pack their weights at load."""
    net = Net()
    x = net.input((2, 5, 3), declared=("N", "L", 3))
    row = net.Slice(net.random((1, 9, 3)), [0], net.Shape(x, start=1, end=2), [1])
    y = net.Expand(row, net.Shape(x))
    outputs = row, y, net.Gather(y, 0, axis=0)
    fixed = [[size if isinstance(size, int) else None for size in y.shape] for y in net.load(*outputs).outputs]
    assert fixed == [[1, None, 3], [None, None, 3], [None, 3]]
    net.check_with_ort(*outputs)
