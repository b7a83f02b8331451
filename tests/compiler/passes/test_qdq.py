"""Each form of a quantized model keeps its tensors 8-bit. Scales are powers of two, so results are exact."""

import numpy as np
import pytest
from builder import Net, assert_close, kinds, methods, run_ort

IMAGE = (2, 8, 6, 5)
ZERO = np.uint8(100)


def real(net, x=None, scale=0.125, zero=ZERO):
    return net.DequantizeLinear(x or net.input(IMAGE, zero.dtype), scale, zero)


def coded(net, y, scale=0.25, zero=ZERO):
    return net.QuantizeLinear(y, scale, zero)


def weights(net, *shape, axis=0):
    scales = (2.0 ** net.rng.integers(-10, -7, shape[axis])).astype(np.float32)
    return net.DequantizeLinear(net.random(shape, np.int8), scales, axis=axis)


def work(plan):
    return [f"{step.kind} {step.method}".strip() for step in plan.steps if step.kind != "copy"]


@pytest.mark.parametrize("zero", [ZERO, np.int8(-7)])
def test_layers_with_moves_between_them(zero):
    net = Net()
    y = net.Clip(net.Conv(real(net, zero=zero), weights(net, 16, 8, 3, 3), pads=[1] * 4), -1.0, 6.0)
    y = coded(net, net.MaxPool(y, kernel_shape=[2, 2]), zero=zero)
    y = net.Pad(real(net, net.Transpose(y, perm=[0, 1, 3, 2]), 0.25, zero), [0, 0, 1, 0, 0, 0, 0, 1])
    y = net.Gemm(net.Flatten(y), weights(net, 10, 16 * 5 * 6), transB=1)
    steps = work(net.check(coded(net, y, 2.0, zero)))
    shifts = ["lookup"] * (zero.dtype == np.int8)
    assert steps == [*shifts, "conv 3x3 int8", "pool 2x2 max", "matmul int8", *shifts]


@pytest.mark.parametrize("groups", [1, 8])
@pytest.mark.parametrize(("side", "pads", "method"), [(5, 2, "3x3 int8"), (15, 7, "1x1 int8")])
def test_taps_that_add_nothing_are_dropped(groups, side, pads, method):
    """The zeros between them are a dilation. In the larger window, the outer ones then meet only padding."""
    net, w = Net(), np.full((8, 8 // groups, side, side), 3, np.int8)
    w[..., ::pads, ::pads] = net.random((8, 8 // groups, 3, 3), np.int8)
    y = net.Conv(real(net), net.DequantizeLinear(w, 2.0**-9, np.int8(3)), group=groups, pads=[pads] * 4)
    assert [step.method for step in net.check(coded(net, y)).steps if step.kind != "copy"] == [method]


def test_a_bias_added_after_a_product():
    net = Net()
    w = net.DequantizeLinear(net.random((5, 7), np.int8), 2.0**-6)
    bias = net.DequantizeLinear(net.rng.integers(-9000, 9000, 7, np.int32), 2.0**-9)
    assert work(net.check(coded(net, net.Relu(net.MatMul(real(net), w) + bias)))) == ["matmul int8"]


def test_weights_that_are_transposed_after_they_are_dequantized():
    net = Net()
    y = net.MatMul(real(net), net.Transpose(weights(net, 7, 5)))
    assert work(net.check(coded(net, y))) == ["matmul int8"]


@pytest.mark.parametrize(("scale", "later_steps"), [(2.0**26, ["map"]), (0.25, [])])
def test_a_bias_that_int32_cannot_hold(scale, later_steps):
    """Where it only saturates the result, a smaller one does the same."""
    net = Net()
    y = net.Conv(real(net), weights(net, 2, 8, 1, 1), np.array([3e9, -3e9], np.float32))
    assert work(net.check(coded(net, y, scale))) == ["conv 1x1 int8", *later_steps]


def test_a_float_result():
    net = Net()
    y = net.Conv(real(net), weights(net, 4, 8, 1, 1), net.random(4))
    assert work(net.check(y, coded(net, y)))[0] == "conv 1x1 int8"


def test_activations_become_tables():
    net = Net()
    x = real(net)
    assert work(net.check(coded(net, x * net.Sigmoid(x) + 1.03), coded(net, net.Tanh(x), 0.01))) == ["lookup"] * 2


def test_concat_rescales_only_what_it_must():
    net = Net()
    y = net.Concat(real(net, scale=0.25), real(net), net.Conv(real(net), weights(net, 4, 8, 1, 1)), axis=1)
    assert work(net.check(coded(net, y))) == ["lookup", "conv 1x1 int8"]


def test_add_is_one_step():
    net = Net()
    assert work(net.check(coded(net, net.Relu(real(net) + real(net, scale=0.5))))) == ["map"]


@pytest.mark.parametrize("form", ["scales by input channel", "transposed", "float input"])
def test_what_fits_no_integer_kernel_runs_in_float(form):
    net = Net()
    x = net.input(IMAGE) if form == "float input" else real(net)
    w = weights(net, 8, 8, 1, 1, axis=int(form == "scales by input channel"))
    plan = net.check(net.ConvTranspose(x, w) if form == "transposed" else net.Conv(x, w))
    assert {"1x1", "1x1 8-bit weights"} & set(methods(plan))


def test_dynamic_quantization():
    net = Net()
    x, scale, zero = net.DynamicQuantizeLinear(net.input(IMAGE), outputs=3)
    sums = net.ConvInteger(x, net.random((5, 8, 3, 3), np.uint8), zero, np.uint8(120), pads=[1] * 4)
    assert "3x3 int8" in methods(net.check_with_ort(net.Cast(sums, to=1) * scale))


def test_blocks():
    net = Net(opset=21)
    scales, zeros = np.abs(net.random((3, 3))) + np.float32(0.1), net.random((3, 3), np.int8) // 8
    y = net.QuantizeLinear(net.input((3, 10)) * 9, scales, zeros, axis=1, block_size=4)
    net.check_with_ort(y, net.DequantizeLinear(y, scales, zeros, axis=1, block_size=4))


IN, OUT = (0.11, ZERO), (0.07, np.uint8(90))
MICROSOFT = {
    "QLinearAdd": lambda net, x: ([x, *IN, net.input((8, 1, 1), np.uint8), 0.05, ZERO, *OUT], {}),
    "QLinearMul": lambda net, x: ([x, *IN, net.input(IMAGE, np.uint8), 0.01, ZERO, *OUT], {}),
    "QLinearConcat": lambda net, x: ([*OUT, x, *IN, x, *OUT], {"axis": 1}),
    "QLinearSigmoid": lambda net, x: ([x, *IN, 1 / 256, np.uint8(0)], {}),
    "QLinearLeakyRelu": lambda net, x: ([x, *IN, *OUT], {"alpha": 0.2}),
    "QLinearSoftmax": lambda net, x: ([x, 0.01, ZERO, 1 / 256, np.uint8(0)], {"axis": 1, "opset": 13}),
    "QLinearAveragePool": lambda net, x: ([x, *IN, *OUT], {"kernel_shape": [3, 2], "channels_last": 1}),
    "QLinearGlobalAveragePool": lambda net, x: ([x, *IN, *OUT], {"channels_last": 0}),
    "QGemm": lambda net, x: (
        [
            net.Flatten(x),
            *IN,
            net.random((7, 240), np.int8) // 2,
            0.002,
            np.int8(0),
            np.arange(7, dtype="i4") * 999,
            *OUT,
        ],
        {"transB": 1, "alpha": 0.5},
    ),
}


@pytest.mark.parametrize("operator", MICROSOFT)
def test_microsoft_operators(operator):
    """ONNX Runtime rounds in another order, which may move a code by one."""
    net = Net()
    inputs, attributes = MICROSOFT[operator](net, net.input(IMAGE, np.uint8))
    y = net.Cast(net.node(operator, *inputs, domain="com.microsoft", **attributes), to=1)
    expected = run_ort(net.proto(y), net.feeds)[y.name]
    assert expected.std() > 3
    assert_close(net.run(y), expected, 1 / 255, least_scale=255)
    assert "numpy" not in kinds(net.load(y).plan)


def test_inputs_and_outputs_tell_their_scales():
    net = Net()
    signed, twice, plain = net.input(IMAGE, np.int8), net.input(IMAGE, np.uint8), net.input(IMAGE, np.uint8)
    y = real(net, net.Transpose(signed, perm=[0, 1, 2, 3]), 0.5, np.int8(-3)) + real(net, twice) + real(net, twice, 2.0)
    model = net.load(net.Flatten(coded(net, y + net.Cast(plain, to=1), 4.0, np.int8(9))), y)
    codings = [(info.scale, info.zero_point) for info in (*model.inputs, *model.outputs)]
    assert codings == [(0.5, -3), (None, None), (None, None), (4.0, 9), (None, None)]


@pytest.mark.parametrize("zero", [ZERO, np.int8(-8)])
@pytest.mark.parametrize("channels", [1, 3, 24])
@pytest.mark.parametrize("scales", [(2, 2), (1, 4), (0.5, 1)])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_resize_takes_and_gives_bytes(mode, scales, channels, zero):
    net = Net()
    x = real(net, net.input((2, channels, 6, 5), zero.dtype), zero=zero)
    y = net.Resize(x, None, np.float32([1, 1, *scales]), mode=mode)
    steps = [step for step in work(net.check(coded(net, y, 0.125, zero))) if step != "lookup"]
    assert steps == ["resize nearest" if mode == "nearest" else "resize weighted"]


@pytest.mark.parametrize("zero", [np.uint8(2), np.uint8(3), np.int8(-3)])
@pytest.mark.parametrize("operator", ["Resize", "AveragePool"])
def test_ties_go_to_even_before_the_zero_point_is_added(operator, zero):
    net = Net()
    x = real(net, net.input((np.int8([[[[0, 1, 1, 2, -1, 0]]]]) + zero).astype(zero.dtype)), zero=zero)
    if operator == "Resize":
        y = net.Resize(x, None, np.float32([1, 1, 1, 0.5]), mode="linear")
    else:
        y = net.AveragePool(x, kernel_shape=[1, 2], strides=[1, 2])
    model = net.load(coded(net, y, 0.125, zero))
    assert (model(*net.feeds.values()) - zero).ravel().tolist() == [0, 2, 0]
    assert "map" not in work(model.plan)


def test_a_cubic_resize_of_bytes_is_clipped():
    net = Net()
    y = net.Resize(real(net), None, [1.0, 1, 1, 2], mode="cubic", coordinate_transformation_mode="asymmetric")
    assert work(net.check(coded(net, y, 0.125))) == ["resize weighted"]


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_resize_of_more_than_an_image_is_rounded_only_once(mode):
    net = Net()
    y = net.Resize(real(net), None, [1.0, 2, 1, 2], mode=mode)
    assert ("map" in work(net.check(coded(net, y, 0.125)))) == (mode == "linear")


@pytest.mark.parametrize("attributes", [{}, {"pads": [1, 0, 0, 1]}, {"pads": [1] * 4, "count_include_pad": 1}])
def test_an_average_pool_takes_and_gives_bytes(attributes):
    net = Net()
    y = net.AveragePool(real(net), kernel_shape=[2, 2], **attributes)
    assert work(net.check(coded(net, y, 0.125))) == ["pool 2x2 mean"]


@pytest.mark.parametrize("free", [False, True])
@pytest.mark.parametrize("outputs", [3, 16])
@pytest.mark.parametrize(
    ("kernel", "stride", "attributes"),
    [
        ((2, 2), 2, {}),
        ((4, 4), 2, {"pads": [1] * 4}),
        ((3, 5), 2, {"pads": [1, 3, 0, 2], "output_padding": [1, 0]}),
        ((3, 3), 2, {"auto_pad": "SAME_UPPER"}),
        ((1, 2), 3, {"output_padding": [2, 2]}),
        ((3, 2), 1, {"pads": [1, 0, 2, 0]}),
    ],
)
def test_a_transposed_convolution_is_an_integer_step(kernel, stride, attributes, outputs, free):
    net = Net()
    x = real(net, net.input(IMAGE, np.uint8, declared=("N", 8, "H", "W") if free else IMAGE))
    bias = net.DequantizeLinear(net.rng.integers(-99, 99, outputs, np.int32), 2.0**-5)
    y = net.ConvTranspose(x, weights(net, 8, outputs, *kernel, axis=1), bias, strides=[stride] * 2, **attributes)
    (step,) = work(net.check(coded(net, net.Relu(y), zero=np.uint8(0)), threads=(1,)))
    assert step.endswith("int8")


def test_a_pad_of_integers_joins_the_convolution():
    net = Net()
    padded = coded(net, net.Pad(real(net), [0, 0, 1, 2, 0, 0, 0, 1]), 0.125)
    plan = net.check(coded(net, net.Conv(real(net, padded), weights(net, 4, 8, 3, 3))))
    assert "pad" not in methods(plan)


def test_a_function_that_reads_its_input_twice_becomes_a_table():
    net = Net()
    x = real(net)
    assert work(net.check(coded(net, x * net.Clip(x + 3, 0.0, 6.0) / 6, 0.07))) == ["lookup"]


@pytest.mark.parametrize("channels", [7, 16, 40, 64, 100])
@pytest.mark.parametrize("kind", ["lookup", "map"])
def test_tables_and_sums_on_part_of_each_pixel(kind, channels):
    net = Net()
    pixels = net.input((1, 9, 7, 2 * channels + 3), np.uint8)
    x, z = (real(net, net.Slice(pixels, [start], [start + channels], [3])) for start in (0, channels))
    y = net.Abs(x) * 1.5 - 2 if kind == "lookup" else net.Relu(x + z)
    assert work(net.check(coded(net, y))) == [kind]
