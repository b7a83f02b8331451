"""The integer kernels, to the last bit, against the formula in int64."""

import numpy as np
import pytest
from builder import Net, kinds, methods
from hypothesis import given
from hypothesis import strategies as st

from .geometry import batches, channels, each, ranks, sides, windows

TYPES = st.sampled_from([np.uint8, np.int8])


def codes(net, shape, dtype, kind="any"):
    limits = np.iinfo(dtype)
    if kind == "extreme":
        return net.rng.choice([limits.min, limits.max, limits.max], shape).astype(dtype)
    middle = (limits.min + limits.max + 1) // 2
    if kind == "mostly small":  # so that one strip has quads of both sorts
        return np.clip(net.rng.normal(middle, 40, shape), limits.min, limits.max).astype(dtype)
    return net.random(shape, dtype)


def exact_sums(x, x_zero, w, w_zero, **attributes):
    """A float64 convolution holds them exactly."""
    net = Net()
    weights = w.astype(np.float64) - np.reshape(w_zero, (-1, *[1] * (w.ndim - 1)))
    net.Cast(net.Conv(net.constant(x.astype(np.float64) - x_zero), weights, **attributes), to=7)
    return net.run(backend="reference")


def requantized(sums, multipliers, zero):
    limits = np.iinfo(zero.dtype)
    return np.clip(np.rint(sums.astype(np.float32) * multipliers) + zero, limits.min, limits.max).astype(zero.dtype)


@st.composite
def convolutions(draw):
    net, rank = Net(seed=draw(st.integers(0, 99))), draw(ranks)
    sizes, window = draw(windows(rank))
    form = draw(st.sampled_from(["dense", "dense", "grouped", "depthwise", "multiplied"]))
    groups = {"dense": 1, "grouped": draw(st.integers(2, 3))}.get(form) or draw(channels)
    inputs = draw(channels) if form in ("dense", "grouped") else 1
    outputs = groups * {"depthwise": 1, "multiplied": 2}.get(form, draw(channels))
    kind, x_type, w_type = draw(st.sampled_from(["any", "extreme", "mostly small"])), draw(TYPES), draw(TYPES)
    x = codes(net, (draw(batches), groups * inputs, *sizes), x_type, kind)
    w = codes(net, (outputs, inputs, *window["kernel_shape"]), w_type, kind)
    symmetric = np.full(outputs, 128 * (w_type == np.uint8), w_type)
    w_zero = draw(st.sampled_from([symmetric, symmetric, codes(net, outputs, w_type)]))
    if draw(st.booleans()):
        source = net.Transpose(net.input(np.moveaxis(x, 1, -1).copy()), perm=[0, rank + 1, *range(1, rank + 1)])
    else:
        source = net.input(x)
    return net, source, (x, codes(net, (), x_type), w, w_zero), {**window, "group": groups}


@given(convolutions(), st.booleans())
def test_sums(case, zero_point_is_fed):
    net, source, (x, x_zero, w, w_zero), attributes = case
    y = net.ConvInteger(source, w, net.input(x_zero) if zero_point_is_fed else x_zero, w_zero, **attributes)
    plan = net.check(y, expected={y.name: exact_sums(x, x_zero, w, w_zero, **attributes).astype(np.int32)})
    assert any(method.endswith("int8") for method in methods(plan))


@given(convolutions())
def test_requantized_convolution(case):
    net, source, (x, x_zero, w, w_zero), attributes = case
    bias = net.rng.integers(-20000, 20000, len(w), np.int32)
    sums = exact_sums(x, x_zero, w, w_zero, **attributes) + bias.reshape(-1, *[1] * (x.ndim - 2))
    x_scale, w_scale = np.float32(0.013), net.rng.uniform(0.002, 0.004, len(w)).astype(np.float32)
    y_scale, y_zero = np.float32(np.abs(sums).max() * 3e-7 + 1e-5), codes(net, (), x.dtype)
    y = net.QLinearConv(source, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, bias, **attributes)
    multipliers = (x_scale * w_scale / y_scale).reshape(-1, *[1] * (x.ndim - 2))
    assert "map" not in kinds(net.check(y, expected={y.name: requantized(sums, multipliers, y_zero)}))


@pytest.mark.slow
@given(st.data(), channels.filter(lambda count: count > 1), st.integers(1, 2), sides, sides, st.integers(-1, 1))
def test_depthwise_as_networks_use_it(data, count, stride, height, width, last_zero):
    """A zero point in the last channel alone takes its weights just beyond a byte."""
    net, kernel = Net(), each(data.draw, 2, [3, 3, 2, 4, 5, 8, 9])
    x = codes(net, (data.draw(batches), height + 1, width + 1, count), np.uint8)
    w = codes(net, (count, 1, *kernel), np.int8, data.draw(st.sampled_from(["any", "extreme"])))
    w_zero, zero = np.array([0] * (count - 1) + [last_zero], np.int8), codes(net, (), np.uint8)
    scale = np.full(count, data.draw(st.sampled_from([2.0**-8, 2.0**20])), np.float32)
    attributes = {"group": count, "strides": [stride] * 2, "pads": [size // 2 for size in kernel] * 2}
    source = net.Transpose(net.input(x), perm=[0, 3, 1, 2])
    y = net.QLinearConv(source, 1.0, zero, w, scale, w_zero, 1.0, zero, **attributes)
    sums = exact_sums(np.moveaxis(x, 3, 1), zero, w, w_zero, **attributes)
    net.check(y, expected={y.name: requantized(sums, scale[0], zero)})


@given(st.data(), st.sampled_from([32, 40, 64, 65, 96, 144]), st.integers(1, 3), st.integers(1, 2), sides, sides)
def test_depthwise_with_three_columns(data, count, rows, stride, height, width):
    net, pads = Net(), data.draw(st.lists(st.integers(0, 3), min_size=4, max_size=4))
    x = codes(net, (data.draw(batches), count, height + 4, width + 2), np.uint8)
    w = codes(net, (count, 1, rows, 3), np.int8, data.draw(st.sampled_from(["any", "extreme"])))
    zero, scale = codes(net, (), np.uint8), net.rng.uniform(0.002, 0.008, count).astype(np.float32)
    bias, dilation = net.rng.integers(-9999, 9999, count, np.int32), data.draw(st.integers(1, 2))
    attributes = {"group": count, "strides": [stride] * 2, "pads": pads, "dilations": [dilation, 1]}
    y = net.QLinearConv(net.input(x), 1.0, zero, w, scale, np.zeros(count, np.int8), 1.0, zero, bias, **attributes)
    sums = exact_sums(x, zero, w, 0, **attributes) + bias[:, None, None]
    net.check(y, expected={y.name: requantized(sums, scale[:, None, None], zero)})


@given(st.data(), channels, sides, st.booleans(), st.booleans())
def test_residual_sums(data, count, length, clips, has_gaps):
    net = Net(seed=data.draw(st.integers(0, 99)))
    a, b = codes(net, (length, count + has_gaps), np.uint8), codes(net, (length, count), np.uint8)
    scales, zeros = net.rng.uniform(0.01, 0.03, 3).astype(np.float32), codes(net, 3, np.uint8)
    y = net.DequantizeLinear(net.Slice(net.input(a), [0], [count], [1]), scales[0], zeros[0])
    y += net.DequantizeLinear(net.input(b), scales[1], zeros[1])
    y = net.QuantizeLinear(net.Clip(y, -0.5, 1.5) if clips else y, scales[2], zeros[2])
    total = (a[:, :count] - np.float32(zeros[0])) * scales[0] + (b - np.float32(zeros[1])) * scales[1]
    expected = np.rint((total.clip(-0.5, 1.5) if clips else total) / scales[2]) + zeros[2]
    net.check(y, expected={y.name: expected.clip(0, 255).astype(np.uint8)})


@pytest.mark.quick_cases(4)
@pytest.mark.parametrize("y_scale", [0.02, 1e-12, -0.02])
@pytest.mark.parametrize("bounds", [(-1e30, 1e30), (0.0, 0.51), (9.0, 20.0), (-20.0, -9.0), (1.0, -1.0)])
def test_every_pair_of_codes_in_a_clipped_sum(y_scale, bounds):
    net, scale, zero = Net(), np.float32(0.03), np.uint8(120)
    a, b = np.indices((256, 256), np.uint8)
    y = net.DequantizeLinear(net.input(a), scale, zero) + net.DequantizeLinear(net.input(b), scale / 3, zero)
    y = net.QuantizeLinear(net.Clip(y, *bounds), y_scale, zero)
    total = (a - np.float32(zero)) * scale + (b - np.float32(zero)) * (scale / 3)
    expected = np.rint(total.clip(*bounds) / np.float32(y_scale)) + zero
    net.check(y, expected={y.name: expected.clip(0, 255).astype(np.uint8)})


@pytest.mark.parametrize("width", [15, 16, 17, 47])
def test_a_picture_that_comes_channels_first(width):
    net = Net()
    x, w = codes(net, (2, 3, 5, width), np.uint8), codes(net, (8, 3, 3, 3), np.int8)
    y = net.ConvInteger(net.input(x), w, pads=[1] * 4)
    net.check(y, expected={y.name: exact_sums(x, 0, w, 0, pads=[1] * 4).astype(np.int32)})


@pytest.mark.parametrize("pair", [(64, 64), (64, 65), (-64, -64), (-64, -65), (127, 1), (127, 2), (-128, -128)])
def test_weights_at_the_edge_of_saturation(pair):
    net = Net()
    x, w = np.full((16, 64), 255, np.uint8), np.tile(np.array(pair, np.int8), (32, 32)).T
    y = net.MatMulInteger(net.input(x), w)
    net.check(y, expected={y.name: np.full((16, 32), 255 * 32 * sum(pair), np.int32)})


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("place", [(0, 0, 0), (2, 3, 10), (4, 6, 20)])
@pytest.mark.parametrize("pair", [(128, 128), (255, 1), (128, 129), (255, 255)])
def test_inputs_at_the_edge_of_saturation(pair, place, size):
    net, x = Net(), np.full((1, 5, 7, 22 if size == 3 else 24), 128, np.uint8)
    x[0][place[:2]][place[2] : place[2] + 2] = pair
    w = np.resize(np.int8([-128, 127]), 24)[:, None, None, None] * np.ones((x.shape[3], size, size), np.int8)
    y = net.ConvInteger(net.Transpose(net.input(x), perm=[0, 3, 1, 2]), w, pads=[size // 2] * 4)
    sums = exact_sums(np.moveaxis(x, 3, 1), 0, w, 0, pads=[size // 2] * 4)
    net.check(y, expected={y.name: sums.astype(np.int32)})


@given(st.sampled_from([4, 8, 64, 132]), channels, st.sampled_from([(0, 1), (0, 127, 128), (0, 129, 254, 255)]))
def test_a_dense_layer_on_one_sample(inputs, outputs, values):
    net, scale, zero = Net(), np.float32(2.0**-11), np.uint8(128)
    x, w = net.rng.choice(values, (1, inputs)).astype(np.uint8), codes(net, (inputs, outputs), np.int8, "extreme")
    y = net.QLinearMatMul(net.input(x), 1.0, np.uint8(3), w, scale, np.int8(0), 1.0, zero)
    net.check(y, expected={y.name: requantized((x.astype(np.int64) - 3) @ w, scale, zero)})


def test_sums_beyond_what_float32_holds():
    net = Net()
    x, w = codes(net, (9, 5001), np.uint8, "extreme"), codes(net, (5001, 19), np.int8, "extreme")
    y = net.MatMulInteger(net.input(x), net.input(w))
    net.check(y, expected={y.name: (x.astype(np.int64) @ w).astype(np.int32)})


@given(st.data(), TYPES, st.sampled_from(["MaxPool", "AveragePool", "GlobalAveragePool"]))
def test_pools(data, dtype, operator):
    net = Net()
    sizes, window = data.draw(windows(data.draw(ranks), pool=True))
    sizes[-1] += sizes == window["kernel_shape"]  # A maximum over everything is a reduction, in float32.
    x = net.DequantizeLinear(net.input((data.draw(batches), data.draw(channels), *sizes), dtype), 0.25, dtype(9))
    y = net.node(operator, x, **({} if operator.startswith("Global") else window))
    y = net.QuantizeLinear(y, 0.25, dtype(9)) if operator == "MaxPool" else y
    assert kinds(net.check(y)).count("map") == (operator != "MaxPool")


@pytest.mark.slow
def test_a_chain_of_integer_layers():
    net = Net()
    y = net.input((2, 8, 150, 130), np.uint8)
    for shape, groups, stride in [((48, 8, 1, 1), 1, 1), ((48, 1, 3, 3), 48, 2), ((24, 48, 3, 3), 1, 1)]:
        w = net.DequantizeLinear(net.random(shape, np.int8), 2.0**-9)
        pads = [shape[2] // 2] * 4
        y = net.Conv(net.DequantizeLinear(y, 0.5, np.uint8(99)), w, group=groups, strides=[stride] * 2, pads=pads)
        y = net.QuantizeLinear(y, 0.5, np.uint8(99))
    assert next(step for step in net.check(y, divided=True).steps if step.kind == "depthwise").chain is not None


@pytest.mark.slow
@given(st.data(), st.sampled_from([16, 20, 36, 64, 80]), channels, st.sampled_from(["any", "extreme"]), st.booleans())
def test_three_by_three_layers_that_winograd_takes(data, inputs, outputs, kind, requantizes):
    net, pads = Net(), data.draw(st.lists(st.integers(0, 3), min_size=4, max_size=4))
    x = codes(net, (data.draw(batches), inputs, *(data.draw(st.integers(6, 23)) for _ in "yx")), np.uint8, kind)
    w, zero, scale = codes(net, (outputs, inputs, 3, 3), np.int8, kind), codes(net, (), np.uint8), np.float32(2**-14)
    sums = exact_sums(x, zero, w, 0, pads=pads)
    if requantizes:
        y = net.QLinearConv(net.input(x), 1.0, zero, w, scale, np.int8(0), 1.0, zero, pads=pads)
    else:
        y = net.ConvInteger(net.input(x), w, zero, pads=pads)
    net.check(y, expected={y.name: requantized(sums, scale, zero) if requantizes else sums.astype(np.int32)})


@pytest.mark.parametrize("inputs", [1824, 1828])
def test_the_largest_sums_of_a_three_by_three_layer(inputs):
    net = Net()
    x, w = np.full((1, inputs, 18, 18), 255, np.uint8), np.full((32, inputs, 3, 3), -128, np.int8)
    y = net.ConvInteger(net.input(x), w)
    net.check(y, expected={y.name: np.full((1, 32, 16, 16), 255 * -128 * 9 * inputs, np.int32)})


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("pattern", [(1, 1, -1, -1, 1, 1), (1, -1, -1, 1, 1, -1), (-1, 1, 1, 1, -1, -1)])
def test_tiles_whose_transforms_come_nearest_to_16_bits(pattern, sign):
    net = Net()
    tile = np.where(sign * np.outer(pattern, pattern) > 0, 255, 0).astype(np.uint8)
    x, w = np.tile(tile, (1, 64, 4, 4)), codes(net, (32, 64, 3, 3), np.int8, "extreme")
    y = net.ConvInteger(net.Transpose(net.input(np.moveaxis(x, 1, 3).copy()), perm=[0, 3, 1, 2]), w, pads=[0, 0, 2, 2])
    net.check(y, expected={y.name: exact_sums(x, 0, w, 0, pads=[0, 0, 2, 2]).astype(np.int32)})


@given(st.data(), st.sampled_from([1, 2, 3, 4]), st.sampled_from([8, 16]), st.integers(1, 2), st.integers(1, 5))
def test_first_layers_with_few_channels(data, inputs, outputs, stride, size):
    net, width = Net(), data.draw(st.sampled_from([12, 16, 29, 50, 500]))
    x = codes(net, (data.draw(batches), inputs, 7, (width - 1) * stride + 1), np.uint8)
    w, zero = codes(net, (outputs, inputs, size, size), np.int8), np.uint8(data.draw(st.sampled_from([0, 0, 77])))
    scale, bias = net.rng.uniform(0.002, 0.008, outputs).astype(np.float32), net.random(outputs, np.int16).astype("i4")
    attributes = {"strides": [stride] * 2, "pads": [size // 2] * 2 + [(size - 1) // 2] * 2}
    y = net.QLinearConv(net.input(x), 1.0, zero, w, scale, np.zeros(outputs, np.int8), 1.0, zero, bias, **attributes)
    sums = exact_sums(x, zero, w, 0, **attributes) + bias[:, None, None]
    net.check(y, expected={y.name: requantized(sums, scale[:, None, None], zero)})


@pytest.mark.parametrize("scale", [2.0**-9, 0.5, 2.0**20])
@pytest.mark.parametrize(("count", "groups"), [(16, 1), (24, 1), (48, 1), (64, 1), (16, 16), (64, 64)])
def test_results_that_only_saturate(count, groups, scale):
    """With no zero point, packing does the clipping, unless a large scale takes a sum beyond int32."""
    net, zero = Net(), np.uint8(0)
    x, w = codes(net, (1, count, 3, 9), np.uint8), codes(net, (count, count // groups, 3, 3), np.int8)
    attributes = {"group": groups, "pads": [1] * 4}
    y = net.QLinearConv(net.input(x), 1.0, zero, w, scale, np.int8(0), 1.0, zero, **attributes)
    net.check(y, expected={y.name: requantized(exact_sums(x, 0, w, 0, **attributes), np.float32(scale), zero)})


def test_a_dead_channel_whose_bias_fills_its_int32():
    net, zero = Net(), np.uint8(0)
    x, w = codes(net, (1, 8, 4, 4), np.uint8), codes(net, (3, 8, 1, 1), np.int8)
    bias, scale = np.array([2**31 - 1, 500, 1 - 2**31], np.int32), np.array([2.0**-26, 2.0**-8, 2.0**-26], np.float32)
    y = net.QLinearConv(net.input(x), 1.0, zero, w, scale, np.zeros(3, np.int8), 1.0, zero, bias)
    sums = exact_sums(x, 0, w, 0) + bias[:, None, None]
    assert "map" not in kinds(net.check(y, expected={y.name: requantized(sums, scale[:, None, None], zero)}))


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("count", [7, 16, 24, 83])
def test_conversions_and_copies_of_sliced_channels(count, step):
    net, scale, zero = Net(), np.float32(0.03), np.uint8(120)
    x, q = net.random((5, 2 * count)) * 3, codes(net, (5, 2 * count), np.uint8)
    x[0, -5::2] = np.inf, -1e30, np.nan
    bounds, part = (
        ([2 * count - 1 - step * (count - 1)], [2 * count], [1], [step]),
        np.s_[:, -1 - step * (count - 1) :: step],
    )
    a = net.QuantizeLinear(net.Slice(net.input(x), *bounds), scale, zero)
    b = net.DequantizeLinear(net.Slice(net.input(q), *bounds), scale, zero)
    c = net.Slice(net.input(q), *bounds)
    rounded = np.fmin(np.fmax(np.rint(x[part] / scale) + zero, 0), 255).astype(np.uint8)
    net.check(a, b, c, expected={a.name: rounded, b.name: (q[part] - np.float32(zero)) * scale, c.name: q[part]})


@pytest.mark.parametrize("activation", ["Identity", "Relu", "Abs"])
@pytest.mark.parametrize("outputs", [8, 21, 48])
def test_a_layer_that_gives_floats(outputs, activation):
    net, scale = Net(), np.float32(2**-7)
    x, w, bias = codes(net, (70, 12), np.uint8), codes(net, (12, outputs), np.int8), net.random(outputs)
    sums = net.MatMul(net.DequantizeLinear(net.input(x), 1.0, np.uint8(0)), net.DequantizeLinear(w, scale))
    y, expected = net.node(activation, sums + bias), (x.astype(np.int64) @ w).astype(np.float32) * scale + bias
    results = {"Identity": expected, "Relu": expected.clip(0), "Abs": np.abs(expected)}
    net.check(y, expected={y.name: results[activation]})


@given(st.data(), st.sampled_from([3, 8, 22, 32, 64, 68, 130]), channels, st.integers(1, 2), st.booleans())
def test_layers_that_fill_matrix_registers(data, inputs, outputs, stride, requantizes):
    """AMX takes only deep products of many pixels. Their depth may end part way through a step."""
    net, size = Net(), data.draw(st.sampled_from([7] if inputs == 3 else [1, 3]))
    x = codes(net, (1, data.draw(st.integers(7, 12)), data.draw(st.integers(7, 40)), inputs), np.uint8)
    w, zero, scale = codes(net, (outputs, inputs, size, size), np.int8), codes(net, (), np.uint8), np.float32(2**-12)
    w_zero = np.int8(data.draw(st.sampled_from([0, 0, 3])))
    attributes = {"strides": [stride] * 2, "pads": [data.draw(st.integers(0, size // 2))] * 4}
    source = net.Transpose(net.input(x), perm=[0, 3, 1, 2])
    sums = exact_sums(np.moveaxis(x, 3, 1), zero, w, w_zero, **attributes)
    if requantizes:
        y = net.QLinearConv(source, 1.0, zero, w, scale, w_zero, 1.0, zero, **attributes)
    else:
        y = net.ConvInteger(source, w, zero, w_zero, **attributes)
    net.check(y, expected={y.name: requantized(sums, scale, zero) if requantizes else sums.astype(np.int32)})


@given(st.data(), st.sampled_from([(128, 1), (64, 3), (192, 3)]), st.sampled_from([64, 80, 136]), sides, sides)
def test_inputs_that_are_mostly_zero(data, depth, outputs, height, width):
    """As after a ReLU: whole channels are dead, and so are whole pixels."""
    net, (inputs, side) = Net(seed=data.draw(st.integers(0, 99))), depth
    x, w = codes(net, (1, height, width, inputs), np.uint8), codes(net, (outputs, inputs, side, side), np.int8)
    for shape in [(inputs,), (height, width, 1), x.shape]:
        x *= net.rng.random(shape) < data.draw(st.sampled_from([0, 0.1, 0.5, 1, 1]))
    attributes = {"pads": [side // 2] * 4, "strides": each(data.draw, 2, [1, 2])}
    bias, scale = net.rng.integers(-9999, 9999, outputs, np.int32), np.full(outputs, 2.0**-9, np.float32)
    source, zero = net.Transpose(net.input(x), perm=[0, 3, 1, 2]), data.draw(st.sampled_from(np.uint8([0, 77])))
    y = net.QLinearConv(source, 1.0, np.uint8(0), w, scale, np.zeros(outputs, np.int8), 1.0, zero, bias, **attributes)
    sums = exact_sums(np.moveaxis(x, 3, 1), 0, w, 0, **attributes) + bias[:, None, None]
    net.check(y, expected={y.name: requantized(sums, scale[0], zero)})


@given(st.data(), st.sampled_from([4, 8, 12, 16, 24, 28, 32]), st.integers(1, 2), sides, st.integers(1, 40))
def test_depthwise_with_several_pixels_in_a_vector(data, count, stride, height, width):
    net, pads = Net(), data.draw(st.lists(st.integers(0, 3), min_size=4, max_size=4))
    x = codes(net, (data.draw(batches), count, height + 2, width + 2), np.uint8)
    w, scale = codes(net, (count, 1, 3, 3), np.int8), net.rng.uniform(0.002, 0.008, count).astype(np.float32)
    x_zero, y_zero = codes(net, (), np.uint8), data.draw(st.sampled_from(np.uint8([0, 99])))
    attributes = {"group": count, "strides": [stride] * 2, "pads": pads}
    y = net.QLinearConv(net.input(x), 1.0, x_zero, w, scale, np.zeros(count, np.int8), 1.0, y_zero, **attributes)
    net.check(
        y, expected={y.name: requantized(exact_sums(x, x_zero, w, 0, **attributes), scale[:, None, None], y_zero)}
    )


@given(st.sampled_from([16, 20, 24, 64, 192]), st.sampled_from([24, 32, 40, 48, 64, 144]), st.integers(30, 300))
def test_shallow_layers_that_end_in_a_relu(inputs, outputs, pixels):
    net, zero = Net(), np.uint8(0)
    x, w = codes(net, (pixels, inputs), np.uint8), codes(net, (inputs, outputs), np.int8)
    y = net.QLinearMatMul(net.input(x), 1.0, np.uint8(7), w, 2.0**-9, np.int8(0), 1.0, zero)
    net.check(y, expected={y.name: requantized((x.astype(np.int64) - 7) @ w, np.float32(2.0**-9), zero)})


@given(st.data(), st.sampled_from([3, 12, 16, 24, 600]), sides, st.booleans(), st.booleans())
def test_formulas_between_bytes(data, count, length, has_gaps, gives_floats):
    net = Net(seed=data.draw(st.integers(0, 99)))
    a, gains = codes(net, (length, count + has_gaps), np.uint8), codes(net, count, np.uint8)
    scales, zeros, slopes = (
        net.rng.uniform(0.01, 0.03, 3).astype(np.float32),
        codes(net, 3, np.uint8),
        net.random(count),
    )
    x = net.DequantizeLinear(net.Slice(net.input(a), [0], [count], [1]), scales[0], zeros[0])
    y = net.PRelu(x * net.DequantizeLinear(net.input(gains), scales[1], zeros[1]), slopes)
    product = (a[:, :count] - np.float32(zeros[0])) * scales[0] * ((gains - np.float32(zeros[1])) * scales[1])
    expected = np.where(product < 0, product * slopes, product)
    if not gives_floats:
        y, expected = net.QuantizeLinear(y, scales[2], zeros[2]), requantized(expected / scales[2], 1, zeros[2])
    net.check(y, expected={y.name: expected})


@pytest.mark.parametrize("scale", np.float32([0.1, 1 / 3, 0.99999994, 1.9999999, 3e-15, 9e14, 1e-30, 1e30]))
def test_quantizing_beside_each_tie(scale):
    net, zero = Net(), np.uint8(128)
    ties = (np.arange(-130, 130, dtype=np.float32) + 0.5) * scale
    x = (ties.view(np.int32)[:, None] + np.arange(-4, 4, dtype=np.int32)).view(np.float32)
    x[0] = np.inf, -np.inf, 3e38, -3e38, 1e-45, -0.0, 300 * scale, -300 * scale
    y = net.QuantizeLinear(net.input(x), scale, zero)
    with np.errstate(over="ignore"):
        net.check(y, expected={y.name: requantized(x / scale, 1, zero)})


@pytest.mark.parametrize("count", [256, 1001])
def test_every_entry_of_a_table(count):
    net = Net()
    x = np.resize(net.rng.permutation(256).astype(np.uint8), count)
    y = net.QuantizeLinear(net.Abs(net.DequantizeLinear(net.input(x), 1.0, np.uint8(100)) * 1.5), 1.0, np.uint8(9))
    assert kinds(net.check(y, expected={y.name: requantized(abs(x - 100.0), 1.5, np.uint8(9))})) == ["lookup"]


@pytest.mark.parametrize("count", [3, 4, 7, 12, 58])
def test_a_shuffle_of_two_groups_of_bytes(count):
    net = Net()
    x = codes(net, (3, 5, 2, count), np.uint8)
    y = net.Transpose(net.input(x), perm=[0, 1, 3, 2])
    net.check(y, expected={y.name: x.swapaxes(2, 3)})
