"""Small models of the kinds that runtimes get wrong. Each function builds on a Net, and returns the outputs."""

import numpy as np
from builder import Net

PITFALLS = {}
IMAGE = (2, 6, 7, 8)


def pitfall(function=None, *, opset=13):
    def register(function):
        def make():
            net = Net(opset)
            outputs = function(net)
            return net.proto(*(outputs if isinstance(outputs, list) else [outputs])), net.feeds

        PITFALLS[function.__name__] = make

    return register(function) if function else register


def features(net, shape=IMAGE):
    """Return a tensor that the plan holds channels-last."""
    return net.conv(net.input(shape), shape[1])


def normalized(net, x, channels):
    return net.BatchNormalization(x, *net.random((3, channels)), np.abs(net.random(channels)) + 0.5)


def deconv(net, x, size, group=1, **options):
    return net.ConvTranspose(x, net.weights(6, 12 // group, size, size), net.weights(12), group=group, **options)


def negative(net):
    return net.input(-1 - np.abs(net.random(IMAGE)))


# Padding and windows


@pitfall
def four_different_pads(net):
    return net.conv(net.input(IMAGE), 5, 3, pads=[0, 1, 2, 3], strides=[2, 1])


@pitfall
def same_with_an_even_kernel(net):
    x = net.input(IMAGE)
    return [net.conv(x, 6, 4, auto_pad=rule, group=group) for rule in ("SAME_UPPER", "SAME_LOWER") for group in (1, 6)]


@pitfall
def same_with_dilation_and_stride(net):
    return net.conv(net.input(IMAGE), 5, 3, auto_pad="SAME_UPPER", dilations=[2, 3], strides=[2, 3])


@pitfall
def kernel_larger_than_the_image(net):
    x = net.input((1, 4, 2, 3))
    return [net.conv(x, 4, 7, pads=[3] * 4, group=group) for group in (1, 4)]


@pitfall
def pads_larger_than_the_kernel(net):
    x = net.input(IMAGE)
    return [net.conv(x, 6, 2, pads=[3, 4, 5, 3], group=group) for group in (1, 6)]


@pitfall
def pointwise_with_stride_or_pads(net):
    x = net.input(IMAGE)
    return [net.conv(x, 5, strides=[2, 3]), net.conv(x, 5, pads=[1, 0, 0, 2])]


@pitfall
def other_paddings_before_a_convolution(net):
    x, pads = features(net), [0, 0, 1, 2, 0, 0, 2, 1]
    padded = [net.Pad(x, pads, mode="reflect"), net.Pad(x, pads, mode="edge"), net.Pad(x, pads, 1.5)]
    return [net.conv(y, 4, 3) for y in padded]


@pitfall
def negative_pads_before_a_convolution(net):
    return net.conv(net.Pad(features(net), [0, 0, -1, 2, 0, 0, 1, -2]), 4, 3)


@pitfall
def zero_pads_before_a_maximum(net):
    return net.MaxPool(net.Pad(negative(net), [0, 0, 1, 1] * 2), kernel_shape=[3, 3])


@pitfall
def maxima_of_negatives(net):
    x = negative(net)
    return [net.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4), net.GlobalMaxPool(x)]


@pitfall
def dilated_maximum_with_pads(net):
    return net.MaxPool(net.input(IMAGE), kernel_shape=[3, 3], dilations=[2, 3], pads=[1, 2, 2, 1])


@pitfall(opset=22)
def averages_that_overhang(net):
    x, window = net.input(IMAGE), {"kernel_shape": [3, 3], "strides": [3, 2], "ceil_mode": 1}
    return [net.AveragePool(x, pads=[p] * 4, count_include_pad=c, **window) for p in (0, 1) for c in (0, 1)]


@pitfall(opset=22)
def a_last_window_that_starts_outside(net):
    x, window = net.input((1, 3, 5, 5)), {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [1] * 4, "ceil_mode": 1}
    return [net.MaxPool(x, **window), net.AveragePool(x, **window)]


# Convolutions


@pitfall
def depth_multiplier(net):
    return net.conv(net.input(IMAGE), 18, 3, group=6)


@pitfall
def channels_just_off_a_vector(net):
    x = net.input((1, 3, 7, 9))
    for channels in (7, 9, 15, 17, 33):
        x = net.conv(net.conv(x, channels), channels, 3, group=channels, pads=[1] * 4)
    return x


@pitfall
def causal_convolutions_in_one_dimension(net):
    x = net.conv(net.input((2, 5, 30)), 8, 3, dilations=[4], pads=[8, 0])
    return net.conv(x, 8, 5, group=8, strides=[2], pads=[4, 0])


@pitfall
def weights_at_run_time(net):
    x = net.input(IMAGE)
    return [net.Conv(x, net.input((4, 6, 3, 3))), net.Conv(x, features(net, (3, 6, 2, 2)))]


@pitfall
def transposed_in_groups(net):
    x = net.input(IMAGE)
    return [deconv(net, x, 3, group, strides=[2, 2]) for group in (2, 6)]


@pitfall
def transposed_with_output_padding(net):
    x = net.input(IMAGE)
    return [deconv(net, x, 3, strides=[2, 3], pads=[1] * 4, output_padding=extra) for extra in ([1, 0], [1, 2])]


@pitfall
def transposed_same(net):
    x = net.input(IMAGE)
    return [deconv(net, x, 3, strides=[2, 2], auto_pad=rule) for rule in ("SAME_UPPER", "SAME_LOWER")]


@pitfall
def transposed_with_a_stride_beyond_the_kernel(net):
    return deconv(net, net.input(IMAGE), 2, strides=[3, 4])


# Fusion


@pitfall
def batch_norm_after_a_transposed_convolution(net):
    x = net.input(IMAGE)
    return [normalized(net, deconv(net, x, 2, group, strides=[2, 2]), 12) for group in (1, 3)]


@pitfall
def relu_before_batch_norm(net):
    return net.conv(normalized(net, net.Relu(features(net)), 6), 4, 3, pads=[1] * 4)


@pitfall
def shared_weights_under_two_batch_norms(net):
    x, w = net.input(IMAGE), net.constant(net.weights(4, 6, 3, 3))
    return [normalized(net, net.Conv(x, w), 4), normalized(net, net.Conv(x, w), 4), net.Conv(x, w)]


@pitfall
def fusable_tensors_that_are_outputs(net):
    x = features(net)
    y = normalized(net, x, 6)
    return [x, y, net.Relu(y)]


@pitfall
def clips_with_one_bound(net):
    return [
        net.Clip(features(net), -0.3),
        net.Clip(features(net), None, 0.3),
        net.Clip(net.Relu(features(net)), None, 0.3),
    ]


@pitfall
def constants_of_low_rank(net):
    return [features(net, (1, 5, 5, 5)) * net.random(shape) + net.random(shape) for shape in (5, (5, 1), (5, 1, 1))]


@pitfall
def slopes_of_each_shape(net):
    return [net.PRelu(features(net, (1, 5, 5, 5)), 2 * net.random(s)) for s in (1, 5, (5, 1, 1), (1, 5, 5, 5))]


@pitfall
def residual_before_and_after_the_activation(net):
    x = features(net)
    return [net.Relu(net.conv(x, 6) + x), net.Relu(net.conv(x, 6)) + x, x]


@pitfall
def residual_between_a_split_and_a_concat(net):
    a, b = net.Split(features(net), axis=1, outputs=2)
    y = net.conv(b, 3, 3, pads=[1] * 4)
    return net.conv(net.Concat(a, b, y * net.Sigmoid(y) + b, axis=1), 4)


@pitfall
def one_tensor_twice(net):
    a, b, c = (features(net) for _ in range(3))
    return [net.Relu(a + a), b * b, net.Concat(c, c, axis=1)]


@pitfall
def outputs_that_nothing_computes(net):
    x, c = net.input(IMAGE), net.constant(net.random(3))
    y = net.conv(x, 4)
    return [x, c, c * c, y, net.Identity(y)]


# Layout


@pitfall
def concat_of_odd_widths(net):
    x = net.input((1, 3, 5, 6))
    return net.conv(net.Concat(net.conv(x, 5), x, net.conv(x, 7), axis=1), 4, 3)


@pitfall(opset=18)
def unequal_splits(net):
    x = features(net, (1, 7, 4, 5))
    return [*net.Split(x, [1, 4, 2], axis=1, outputs=3), *net.Split(x, axis=1, num_outputs=3, outputs=3)]


@pitfall
def flatten_into_gemm(net):
    return net.Gemm(net.Flatten(net.Relu(features(net))), net.weights(5, 336), net.weights(5), transB=1)


@pitfall
def reshapes_of_a_feature_map(net):
    x = features(net)
    return [net.Reshape(x, [2, 6, 56]), net.conv(net.Reshape(x, [2, 12, 7, 4]), 3)]


@pitfall
def views_of_rank_five_and_three(net):
    x = features(net)
    shuffled = net.Reshape(net.Sigmoid(net.Transpose(net.Reshape(x, [2, 2, 3, 7, 8]), perm=[0, 2, 1, 3, 4])), IMAGE)
    return [net.conv(shuffled, 4), net.Softmax(net.Reshape(x, [2, 6, 56]) + net.random((6, 1)), axis=1)]


@pitfall
def reductions_that_drop_axes(net):
    x = features(net, (5, 5, 5, 5))
    return [net.ReduceMean(x, axes=axes, keepdims=0) for axes in ([0], [1], [2], [3], [1, 3], [2, 3])]


@pitfall
def slices_backward_and_strided(net):
    return net.Slice(features(net), [-1, 1, 5], [-(2**63), 2**63 - 1, 0], [3, 1, 2], [-2, 2, -1])


@pitfall
def blocks_in_each_order(net):
    x = features(net, (1, 12, 4, 6))
    return [*(net.DepthToSpace(x, blocksize=2, mode=mode) for mode in ("DCR", "CRD")), net.SpaceToDepth(x, blocksize=2)]


@pitfall
def softmax_on_each_axis(net):
    x = features(net, (5, 5, 5, 5))
    return [net.Softmax(x, axis=axis) for axis in range(4)]


@pitfall(opset=11)
def softmax_before_opset_13(net):
    x = features(net)
    return [net.Softmax(x), net.Softmax(x, axis=2), net.Softmax(net.GlobalAveragePool(x))]


# Sizes that arrive at run time


@pitfall
def reshape_by_the_batch(net):
    x = net.conv(net.input(IMAGE, declared=("N", *IMAGE[1:])), 2)
    target = net.Concat(net.Unsqueeze(net.Gather(net.Shape(x), 0), [0]), [-1], axis=0)
    return net.Gemm(net.Reshape(x, target), net.weights(3, 112), transB=1)


@pitfall
def resize_by_the_image(net):
    x = net.input(IMAGE, declared=(2, 6, "H", "W"))
    return x + net.Resize(net.conv(x, 6, 3, strides=[2, 2], auto_pad="SAME_UPPER"), None, None, net.Shape(x))


# Resizing


@pitfall
def fractional_scales(net):
    x = features(net)
    return [net.Resize(x, None, [1, 1, 1.7, 0.7], mode=mode) for mode in ("nearest", "linear")]


@pitfall(opset=10)
def resize_in_opset_10(net):
    return net.Resize(features(net), [1.0, 1, 2, 3])


@pitfall
def nearest_under_each_rounding(net):
    x, roundings = features(net), ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
    rules = [(transform, rounding) for transform in ("half_pixel", "asymmetric") for rounding in roundings]
    return [net.Resize(x, None, [1.0, 1, 2, 4], coordinate_transformation_mode=t, nearest_mode=r) for t, r in rules]


@pitfall(opset=19)
def symmetric_and_cropped(net):
    x, crop = features(net), {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    return [
        net.Resize(x, None, [1, 1, 1.3, 0.7], mode="linear", coordinate_transformation_mode="half_pixel_symmetric"),
        net.Resize(x, [0, 0, 0.2, -0.1, 1, 1, 1.3, 0.8], None, [2, 6, 5, 9], mode="linear", **crop),
    ]


@pitfall
def resize_to_one_row(net):
    x, transforms = features(net), ("half_pixel", "pytorch_half_pixel")
    return [
        net.Resize(x, None, None, [2, 6, 1, 4], mode="linear", coordinate_transformation_mode=t) for t in transforms
    ]


# Extreme values


@pitfall
def activations_of_large_inputs(net):
    x = net.input(np.float32([-1e4, -200, -89, -20, 0, 20, 89, 200, 1e4]))
    return [net.Sigmoid(x), net.Tanh(x), net.Elu(x), x * net.Sigmoid(x), x * net.Tanh(net.Softplus(x))]


@pitfall
def softmax_of_large_logits(net):
    x = net.input(net.random((3, 20)) + np.float32([[-3000], [0], [3000]]))
    return [net.Softmax(x), net.LogSoftmax(x)]


@pitfall
def float16_mean_of_many(net):
    x = net.input(np.full((1, 2, 64, 64), 100, np.float16))
    return [net.GlobalAveragePool(x), net.ReduceMean(x, axes=[2, 3])]


# Quantization. Scales are powers of two, so that there is one right answer to the last bit.


def dequantized(net, shape=IMAGE, scale=2.0**-5, zero=117):
    return net.DequantizeLinear(net.input(shape, np.uint8), scale, np.uint8(zero))


def quantized(net, x, scale=2.0**-2, zero=101):
    return net.QuantizeLinear(x, scale, np.uint8(zero))


def quantized_conv(net, x, **options):
    return net.Conv(x, net.DequantizeLinear(net.random((4, 6, 3, 3), np.int8), 2.0**-7, np.int8(0)), **options)


@pitfall
def ties_round_to_even_before_the_zero_point(net):
    x = net.input(np.arange(-8, 8, dtype=np.float32) + 0.5)
    return [quantized(net, x, 1.0, 101), quantized(net, x, 1.0, 100), net.QuantizeLinear(x, 1.0, np.int8(-3))]


@pitfall
def padding_is_the_zero_point(net):
    return quantized(net, quantized_conv(net, dequantized(net), pads=[1, 2, 2, 1]))


@pitfall
def clamps_above_the_lowest_quantized_value(net):
    x = dequantized(net)
    return [
        quantized(net, net.Relu(quantized_conv(net, x))),
        quantized(net, net.Clip(quantized_conv(net, x), 0.0, 6.0)),
    ]


@pitfall
def a_zero_point_for_each_channel(net):
    w = net.DequantizeLinear(
        net.random((4, 6, 3, 3), np.uint8), [2.0**-8, 2.0**-7] * 2, np.uint8([0, 99, 128, 255]), axis=0
    )
    return quantized(net, net.Conv(dequantized(net), w))


@pitfall
def concat_of_different_scales(net):
    parts = [dequantized(net, scale=2.0**-bits, zero=zero) for bits, zero in ((2, 101), (3, 0), (1, 200))]
    return quantized(net, net.Concat(*parts, axis=1))


@pitfall
def pools_that_rescale(net):
    x, window = dequantized(net), {"kernel_shape": [2, 2], "pads": [1] * 4}
    return [quantized(net, net.node(operator, x, **window), 2.0**-4) for operator in ("MaxPool", "AveragePool")]


@pitfall
def a_scale_for_each_channel_with_bias(net):
    x, scales = net.input(IMAGE, np.uint8), [2.0**-7, 2.0**-8, 2.0**-9] * 2
    source, result = (x, 2.0**-5, np.uint8(117)), (2.0**-2, np.uint8(101))
    return [
        net.QLinearConv(
            *source,
            net.random((6, 6 // group, 3, 3), np.int8),
            scales,
            np.zeros(6, np.int8),
            *result,
            99 * net.random(6, np.int32),
            group=group,
        )
        for group in (1, 6)
    ]


@pitfall
def extreme_inputs_times_extreme_weights(net):
    x, w = net.input(np.full((1, 32, 3, 3), 255, np.uint8)), np.int8([127, -128]).repeat(32).reshape(2, 32, 1, 1)
    return net.QLinearConv(x, 1.0, np.uint8(0), w, 1.0, np.int8(0), 2.0**14, np.uint8(128))
