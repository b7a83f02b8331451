"""Where Q and DQ go, and the integer steps that micrort makes of them. The first and the last map convert."""

from unittest import mock

import numpy as np
import pytest
from builder import Net
from onnx import TensorProto, helper

import micrort
from micrort.quantizer import pipeline

from .situations import IMAGE, quantized

LAYER = "conv 1x1 int8"


def batch_norm(net, x):
    channels = x.shape[1]
    return net.BatchNormalization(x, *(net.random(channels) for _ in range(3)), net.random(channels) ** 2 + 0.5)


def test_what_scales_and_shifts_a_layer_is_folded_into_it():
    net = Net()
    y = batch_norm(net, net.conv(net.input(IMAGE), 8, 3, bias=False))
    y = net.Relu((1.5 - y * net.random((8, 1, 1))) / 3 + net.random((1, 8, 1, 1)), name="relu")
    result = quantized(net, net.conv(y, 5))
    assert set(result.operators) == {"Conv", "Relu", "QuantizeLinear", "DequantizeLinear"}
    assert result.tensors == ["x", "relu"]
    assert result.steps == ["map", "conv 3x3 int8", LAYER, "map"]


def test_a_tensor_that_is_an_output_is_not_folded_away():
    net = Net()
    y = net.conv(net.input(IMAGE), 8)
    assert "BatchNormalization" in quantized(net, y, net.conv(batch_norm(net, y), 4)).operators


def test_a_constant_that_varies_by_pixel_is_no_bias():
    net = Net()
    assert "Add" in quantized(net, net.conv(net.input(IMAGE), 8) + net.random(8)).operators


BETWEEN_LAYERS = {
    "silu": (lambda net, x: x * net.Sigmoid(x), ["lookup"]),
    "hard swish": (lambda net, x: x * net.Clip(x + 3, 0.0, 6.0) / 6, ["lookup"]),
    "prelu": (lambda net, x: net.PRelu(x, net.random((8, 1, 1))), ["map"]),
    "residual": (lambda net, x: net.Relu(net.conv(x, 8) + x), [LAYER, "map"]),
    "max pool": (lambda net, x: net.MaxPool(x, kernel_shape=[2, 2]), ["pool 2x2 max"]),
    "average pool": (lambda net, x: net.AveragePool(x, kernel_shape=[2, 2]), ["pool 2x2 mean"]),
    "nearest": (lambda net, x: net.Resize(x, None, [1.0, 1, 2, 2]), ["resize nearest"]),
    "linear": (lambda net, x: net.Resize(x, None, [1.0, 1, 2, 2], mode="linear"), ["resize weighted"]),
    "transposed": (
        lambda net, x: net.Relu(net.ConvTranspose(x, net.weights(8, 6, 4, 4), strides=[2, 2])),
        ["conv 2x2 int8"],
    ),
    "concat": (lambda net, x: net.Concat(x, net.conv(x, 8), axis=1), [LAYER]),
    "concat of unlike ranges": (lambda net, x: net.Concat(x, net.conv(x, 8) * 4, axis=1), [LAYER, "lookup"]),
    "split": (lambda net, x: net.Concat(*net.Split(x, axis=1, num_outputs=2, outputs=2)[::-1], axis=1), []),
    "gather": (lambda net, x: net.Gather(x, [0, 3, 1, 7], axis=1), ["gather"]),
    "pad": (lambda net, x: net.Pad(x, [0, 0, 1, 1, 0, 0, 1, 1]), []),
}


@pytest.mark.parametrize("free", [False, True])
@pytest.mark.parametrize("name", BETWEEN_LAYERS)
def test_integers_stay_integers(name, free):
    net, (between, steps) = Net(), BETWEEN_LAYERS[name]
    x = net.conv(net.input(IMAGE, declared=("N", 4, "H", "W") if free else IMAGE), 8)
    result = quantized(net, net.conv(between(net, x), 8), within=0.1)
    assert sorted(result.steps[1:-1]) == sorted([LAYER, *steps, LAYER])


def test_what_lies_before_the_first_layer_and_after_the_last_stays_float():
    net = Net()
    x = net.Tanh(net.Transpose(net.input((1, 8, 8, 4)), perm=[0, 3, 1, 2]), name="before")
    y = net.Concat(net.Sigmoid(net.conv(x, 2)), net.conv(x, 4) * 300 + net.random((8, 8)), axis=1)
    assert quantized(net, y).tensors == ["before"]


def test_an_operator_with_no_integer_step_gets_floats():
    net = Net()
    y = net.Softmax(net.conv(net.input(IMAGE), 8), axis=1, name="soft")
    assert quantized(net, net.conv(y, 8)).tensors == ["x", "soft"]


@pytest.mark.parametrize("has_residual", [False, True])
@pytest.mark.parametrize(
    "activation",
    [
        {"activation": "Relu"},
        {"activation": "Clip", "activation_params": [-0.5, 1.0]},
        {"activation": "HardSigmoid", "activation_params": [0.3, 0.4]},
    ],
)
def test_a_fused_convolution_is_a_layer(activation, has_residual):
    net = Net()
    x = net.input(IMAGE)
    y = net.FusedConv(
        x, net.weights(4, 4, 1, 1), net.weights(4), *[x] * has_residual, domain="com.microsoft", **activation
    )
    result = quantized(net, net.Conv(y, net.weights(8, 4, 1, 1)))
    assert "FusedConv" not in result.operators and result.steps.count(LAYER) == 2


def test_a_lone_small_layer_stays_float():
    net = Net()
    y = net.Softmax(net.conv(net.input(IMAGE), 8), axis=1)
    result = quantized(net, net.conv(y, 1, name="expectation"))
    assert result.tensors == ["x"]
    assert [(layer.name, layer.stays_float) for layer in result.report.layers][-1] == ("expectation", "small")


def test_a_lone_layer_of_few_channels_stays_float():
    net = Net()
    result = quantized(net, net.conv(net.Softmax(net.conv(net.input(IMAGE), 2), axis=1), 2, 3, name="thin"))
    assert [(layer.name, layer.stays_float) for layer in result.report.layers][-1] == ("thin", "small")


@pytest.mark.parametrize(("is_last", "step"), [(True, "depthwise 3x3"), (False, "depthwise 3x3 int8")])
def test_a_depthwise_layer_that_would_give_floats_stays_float(is_last, step):
    net = Net()
    y = net.Conv(net.conv(net.input(IMAGE), 8), net.weights(8, 1, 3, 3), group=8)
    assert step in quantized(net, y if is_last else net.conv(y, 8)).steps


@pytest.mark.parametrize(("channels", "stride", "reason"), [(24, 2, "small"), (24, 1, None), (64, 2, None)])
def test_a_layer_that_is_left_alone_by_a_spared_one(channels, stride, reason):
    net = Net()
    y = net.conv(net.input((1, 3, 12, 12)), channels, 3, strides=[stride] * 2, name="first")
    y = net.conv(net.conv(net.conv(y, 8, name="spared"), 8), 8)

    def spare(costs, products):
        return {unit: "sensitive" for unit in costs if unit.name == "spared"}

    with mock.patch.object(pipeline, "layers_to_spare", spare):
        reasons = {layer.name: layer.stays_float for layer in quantized(net, y).report.layers}
    assert (reasons.pop("first"), reasons.pop("spared"), *reasons.values()) == (reason, "sensitive", None, None)


@pytest.mark.parametrize("transposed", [0, 1])
def test_matrix_products(transposed):
    net = Net()
    w = net.weights(7, 12) if transposed else net.weights(12, 7)
    y = net.Relu(net.Gemm(net.input((3, 12)), w, net.random((1, 7)), alpha=0.5, beta=2.0, transB=transposed))
    y = net.Relu(net.MatMul(net.Unsqueeze(y, [0]), net.weights(7, 9)) + net.random(9))
    assert quantized(net, net.MatMul(y, net.weights(9, 5))).steps == ["map", *["matmul int8"] * 3, "map"]


def test_a_branch_reads_the_tensors_that_it_did():
    def branch(operator):
        result = helper.make_tensor_value_info(operator, TensorProto.FLOAT, [None] * 4)
        return helper.make_graph([helper.make_node(operator, ["inner"], [operator])], operator, [], [result])

    net = Net()
    y = net.conv(net.Relu(net.conv(net.input(IMAGE), 8, name="inner")), 8)
    chosen = net.If(net.input((), bool), then_branch=branch("Neg"), else_branch=branch("Abs"))
    assert quantized(net, y, chosen).steps.count(LAYER) == 2


def three_layers(net):
    y = net.Relu(batch_norm(net, net.conv(net.input(IMAGE), 8, name="first")), name="a")
    y = net.Relu(net.conv(y, 8, name="second"), name="b")
    return net.MatMul(y, net.weights(8, 8), name="third")


@pytest.mark.parametrize(
    ("names", "tensors"),
    [(["second"], ["x", "b"]), (["a"], ["a", "b"]), (["Conv"], ["b"]), (["Conv", "third"], [])],
)
def test_keep_float(names, tensors):
    net = Net()
    result = quantized(net, three_layers(net), keep_float=names, within=0.05 if tensors else 1e-5)
    assert result.tensors == tensors
    assert [layer.stays_float for layer in result.report.layers].count("asked") == 3 - len(tensors)


@pytest.mark.parametrize(
    ("names", "message"), [(["secnod"], 'no node or operator "secnod"'), ("second", "a list"), ([1], "a list")]
)
def test_keep_float_of_nothing(names, message):
    net = Net()
    with pytest.raises(micrort.InputError, match=message):
        micrort.quantize(net.proto(three_layers(net)), [{"x": np.zeros(IMAGE, np.float32)}], keep_float=names)
