"""`model.outputs` shows what the graph tells of each axis, whatever the file declares."""

import numpy as np
import pytest
from builder import Net, run_ort
from onnx import helper

import micrort

SIZES = {"N": 2, "H": 10, "W": 14}


def image(net):
    return net.input((2, 6, 10, 14), declared=("N", 6, "H", "W"))


def size(net, x, axis):
    """Take one size as a list, as PyTorch exports it."""
    return net.Unsqueeze(net.Gather(net.Shape(x), axis), [0])


def reshaped(net, x, *sizes):
    return net.Reshape(x, net.Concat(*([own] if isinstance(own, int) else own for own in sizes), axis=0))


def heads_and_back(net, x):
    n, h, w = (size(net, x, axis) for axis in (0, 2, 3))
    flat = reshaped(net, x, n * 3, -1, h * w)
    return reshaped(net, flat, size(net, flat, 0) / 3, -1, h, w)


def through_int32(net, x):
    batch = net.Slice(net.Cast(net.Shape(x), to=6), [0], [1])
    return reshaped(net, x, net.Cast(batch, to=7), -1)


def positions(net, x):
    return net.Slice(net.random((1, 512)), [0], size(net, x, 3), [1])


def causal(net, x):
    return net.Slice(net.conv(x, 4, [1, 3], pads=[0, 2, 0, 2]), [0], [-2], [3])


def doubled(net, x):
    return net.Resize(x, None, [1.0, 1.0, 1.0, 2.0])


CASES = {
    "a flattened pool": (lambda net, x: net.Reshape(net.GlobalAveragePool(x), [-1, 6]), ("N", 6)),
    "Flatten": (lambda net, x: net.Flatten(net.Transpose(x, perm=[0, 2, 3, 1]), axis=-1), (None, 6)),
    "a batch that is multiplied": (lambda net, x: net.Reshape(net.GlobalAveragePool(x), [-1, 3]), (None, 3)),
    "a size that is left over": (lambda net, x: reshaped(net, x, 0, -1, 0, size(net, x, 3)), ("N", 6, "H", "W")),
    "heads and back": (heads_and_back, ("N", 6, "H", "W")),
    "through int32": (through_int32, ("N", None)),
    "same padding": (lambda net, x: net.conv(x, 4, 3, pads=[1] * 4, strides=[2, 1]), ("N", 4, None, "W")),
    "auto_pad": (lambda net, x: net.MaxPool(x, kernel_shape=[2, 3], auto_pad="SAME_UPPER"), ("N", 6, "H", "W")),
    "too little padding": (lambda net, x: net.conv(net.Pad(x, [0, 0, 2, 1, 0, 0, 0, 0]), 4, 3), ("N", 4, "H", None)),
    "a causal convolution": (causal, ("N", 4, "H", "W")),
    "a residual": (lambda net, x: net.conv(x, 6, 3, pads=[1] * 4) + x, ("N", 6, "H", "W")),
    "a transposed term": (lambda net, x: net.ReduceSum(x, [3]) + net.ReduceSum(x, [2]), ("N", 6, "H", "W")),
    "a product": (
        lambda net, x: net.MatMul(heads_and_back(net, x), net.Transpose(x, perm=[0, 1, 3, 2])),
        ("N", 6, "H", "H"),
    ),
    "a table that may be too short": (positions, (1, None)),
    "a table that is added": (lambda net, x: x + positions(net, x), ("N", 6, "H", "W")),
    "a slice": (lambda net, x: net.Slice(x, [1, 0], [2**62, 2**62], [2, -1]), ("N", 6, None, "W")),
    "a token in front": (
        lambda net, x: net.Slice(net.Concat(net.ReduceSum(x, [3]), x, axis=3), [1], [2**62], [3]),
        ("N", 6, "H", "W"),
    ),
    "a range": (lambda net, x: net.Range(0, net.Gather(net.Shape(x), -1), 1), ("W",)),
    "a resize by scales": (doubled, ("N", 6, "H", None)),
    "a resize to sizes": (lambda net, x: net.Resize(doubled(net, x), None, None, net.Shape(x)), ("N", 6, "H", "W")),
}


@pytest.mark.parametrize(("build", "expected"), CASES.values(), ids=CASES)
def test_a_file_that_declares_nothing(build, expected):
    net = Net()
    proto = net.proto(build(net, image(net)))
    assert micrort.load(proto).outputs[0].shape == expected
    (y,) = run_ort(proto, net.feeds).values()
    assert [SIZES.get(known, known or actual) for known, actual in zip(expected, y.shape)] == list(y.shape)


def declared_as(net, y, shape):
    proto = net.proto(y)
    proto.graph.output[0].type.CopyFrom(helper.make_tensor_type_proto(1, shape))
    return proto


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        (("unk__1", "unk__2", "half", "wide"), ("N", 4, "half", "wide")),
        ((1, 5, 5, 15), ("N", 4, None, None)),
        (("W", "N", None, "W"), ("N", 4, None, None)),
        (("N",), ("N", 4, None, None)),
    ],
)
def test_a_declaration_counts_only_where_it_can_be_right(declared, expected):
    net = Net()
    y = net.conv(image(net), 4, pads=[0, 1, 0, 0], strides=[2, 1])
    assert micrort.load(declared_as(net, y, declared)).outputs[0].shape == expected


def test_a_declared_number_stands_where_the_graph_does_not_tell():
    net = Net()
    y = net.Slice(image(net), [0], [4], [3])
    assert micrort.load(declared_as(net, y, (None, None, None, 4))).outputs[0].shape == ("N", 6, "H", 4)


def test_a_name_gives_way_to_a_number_in_a_model_of_fixed_sizes():
    net = Net()
    y = net.Relu(net.input((2, 3)))
    assert micrort.load(declared_as(net, y, ("rows", "columns"))).outputs[0].shape == (2, 3)


@pytest.mark.parametrize(("names", "expected"), [("NN", "N"), ("NM", None), ((None, None), None)])
def test_inputs_share_a_dimension_by_its_name(names, expected):
    net = Net()
    net.Add(*(net.input((2, 3), declared=(name, 3)) for name in names))
    assert net.load().outputs[0].shape == (expected, 3)


def test_axes_of_one_input_differ_though_they_have_one_name():
    net = Net()
    x = net.input((2, 6), declared=("None", "None"))
    reshaped(net, x, size(net, x, 0) * size(net, x, 0), -1)
    assert net.load().outputs[0].shape == (None, None) and net.run().shape == (4, 3)


def test_with_a_dimension_fixed_and_channels_last():
    net = Net()
    heads_and_back(net, net.conv(image(net), 6, 3, pads=[1] * 4, strides=[2, 1]))
    assert net.load(shapes={"H": 10}).outputs[0].shape == ("N", 6, 5, "W")
    y = net.conv(net.input(np.ones((2, 6, 10, 14), np.float32), declared=("N", 6, "H", "W")), 4, 3, pads=[1] * 4)
    assert net.load(y, layout="nhwc", shapes={"N": 3}).outputs[0].shape == (3, "H", "W", 4)
