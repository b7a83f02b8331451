"""Operators that mark places, or put elements in places that they work out."""

import numpy as np
import onnx
import pytest
from builder import Net

from micrort import InputError, ModelError
from ops.situations import cases, check_anywhere, check_refused, check_values, run_evaluator
from ops.sizes import check_sizes, free


@cases(
    hardmax=lambda net, x: net.Hardmax(net.Round(x), axis=1),
    crop_and_pad=lambda net, x: net.CenterCropPad(x, [8, 3], axes=[-2, 1]),
    one_hot=lambda net, x: net.OneHot(net.Floor(x * 3), 4.5, [-2.0, 3.0], axis=1),
    eye=lambda net, x: net.EyeLike(net.Flatten(x, axis=2), k=-2, dtype=onnx.TensorProto.INT32),
)
def test_anywhere(build):
    check_anywhere(build)


def test_hardmax_joined_the_later_axes_before_opset_13():
    check_anywhere(lambda net, x: net.Hardmax(x, axis=2), opset=11)


@pytest.mark.parametrize(("opset", "row"), [(9, [0, 0, 0]), (11, [0, 0, 1])])
def test_a_negative_index_counts_from_the_end_since_opset_11(opset, row):
    net = Net(opset)
    net.OneHot(net.input(np.int64([-1, 3, -4, 1])), 3, [0, 1])
    check_values(net, np.int64([row, [0, 0, 0], [0, 0, 0], [0, 1, 0]]))


def test_free_sizes(folder):
    def build(net, rows, columns):
        x = free(net, (rows, columns), "RC")
        marks = net.OneHot(net.ArgMax(x, axis=1), net.Shape(x, start=1), [0.0, 2.0])
        return [net.CenterCropPad(x, [4, 5]), net.EyeLike(x, k=1), net.Hardmax(x), marks]

    check_sizes(build, (3, 8), (7, 2), (4, 5), (1, 1), folder=folder)


@pytest.mark.parametrize("batch_axis", [0, 1])
def test_reverse_sequence(batch_axis, folder):
    def build(net, time, lengths):
        x = free(net, (time, len(lengths), 3) if batch_axis else (len(lengths), time, 3), "AB")
        return net.ReverseSequence(
            x, free(net, np.int64(lengths), "N"), batch_axis=batch_axis, time_axis=1 - batch_axis
        )

    check_sizes(build, (5, [5, 2, 0]), (1, [1]), (7, [3, 6]), folder=folder)


@pytest.mark.parametrize(("mode", "starts"), [("linear", [3, 0]), ("circular", [4, 13]), ("linear", None)])
def test_tensor_scatter(mode, starts, folder):
    def build(net, capacity, count):
        cache, update = free(net, (2, 3, capacity, 4), "B.C"), free(net, (2, 3, count, 4), "B.S")
        return net.TensorScatter(cache, update, starts and free(net, np.int64(starts), "B"), mode=mode)

    check_sizes(build, (5, 2), (9, 1), (8, 5), (4, 0), opset=24, oracle=run_evaluator, folder=folder)


@pytest.mark.parametrize("backend", ["native", "reference"])
@pytest.mark.parametrize("number", [-1, 5])
@cases(
    length=lambda net, x, numbers: net.ReverseSequence(x, numbers, batch_axis=0, time_axis=1),
    write_index=lambda net, x, numbers: net.TensorScatter(x, net.input((2, 1, 3)), numbers),
)
def test_out_of_range(build, number, backend):
    net = Net(24)
    build(net, net.input((2, 4, 3)), net.input(np.int64([1, number])))
    with pytest.raises(InputError, match="out of range"):
        net.run(backend=backend)


def test_overlap_add_of_any_number_of_frames(folder):
    def build(net, batch, frames):
        x = free(net, (batch, 16, frames), "B.F")
        image = net.Concat([1], net.Add(net.Mul(net.Shape(x, start=2), [3]), [5]), axis=0)
        return net.Col2Im(x, image, [1, 8], strides=[1, 3])

    check_sizes(build, (2, 5), (1, 1), (3, 11), folder=folder)


def test_col2im_with_every_attribute():
    net = Net()
    net.Col2Im(net.input((2, 12, 28)), [7, 8], [3, 2], strides=[2, 1], dilations=[1, 3], pads=[1, 0, 2, 2])
    net.check_with_ort()
    net.check()


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda net, x: net.OneHot(x, -1, [0, 1]), "depth is -1"),
        (lambda net, x: net.OneHot(x, 3, [0, 1, 2]), "two values"),
        (lambda net, x: net.EyeLike(x), "expected 2 dimensions"),
        (lambda net, x: net.ReverseSequence(x, [1, 1]), "numbers of lengths"),
        (lambda net, x: net.ReverseSequence(x, [1, 1], batch_axis=0), "0 and 1 in some order"),
        (lambda net, x: net.TensorScatter(x, x, axis=0), "that of the batch"),
        (lambda net, x: net.TensorScatter(x, net.input((2, 6, 6, 7))), "does not fit"),
        (lambda net, x: net.CenterCropPad(x, [3, 3]), "2 sizes for 4 axes"),
        (lambda net, x: net.Col2Im(net.input((1, 4, 5)), [3, 3], [2, 2]), "does not hold 4 blocks"),
    ],
)
def test_refusals(build, words):
    check_refused(build, ModelError, words, opset=24)
