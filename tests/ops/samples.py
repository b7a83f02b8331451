"""One use of each operator, with a value for every input and attribute that any of its versions has.

Values go by their names in ONNX's schemas, so what is an attribute in one opset can be an input in the next.
A tuple is the shape of a random input, and anything else a constant.
"""

import numpy as np
import onnx
from builder import Net
from onnx import numpy_helper

OLDEST, NEWEST = 7, min(29, onnx.defs.onnx_opset_version())
IMAGE = (2, 4, 6, 7)
WINDOW = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 0, 1], "dilations": [1, 2], "auto_pad": "NOTSET"}
CASTING = {"saturate": 1, "round_mode": "up"}
RECURRENT = {
    "X": (5, 2, 4),
    "hidden_size": 3,
    "direction": "bidirectional",
    "sequence_lens": [5, 3],
    "initial_h": (2, 2, 3),
    "clip": 1.5,
    "layout": 0,
    "activation_alpha": [0.25, 0.3],
    "activation_beta": [0.5, 0.4],
}
POSITIVE = np.linspace(1, 9, 24).reshape(2, 3, 4)
CHANNELS = [1.0, 0.5, 2.0, 1.5]


def each(operators, **values):
    return dict.fromkeys(operators.split(), values)


def cell(gates, activations, **more):
    weights = {"W": (2, 3 * gates, 4), "R": (2, 3 * gates, 3), "B": (2, 6 * gates)}
    return RECURRENT | weights | {"activations": activations * 2} | more


SAMPLES = {
    **each("Conv", X=IMAGE, W=(6, 2, 3, 2), B=(6,), group=2, **WINDOW),
    **each(
        "ConvTranspose", X=IMAGE, W=(4, 3, 3, 2), B=(6,), group=2, output_padding=[1, 0], output_shape=[13, 8], **WINDOW
    ),
    **each("MatMul", A=(2, 1, 3, 4), B=(5, 4, 2)),
    **each("Gemm", A=(4, 3), B=(5, 4), C=(5,), alpha=2.0, beta=3.0, transA=1, transB=1),
    **each("AveragePool MaxPool LpPool", X=IMAGE, ceil_mode=1, count_include_pad=1, storage_order=1, p=3, **WINDOW),
    **each("GlobalAveragePool GlobalMaxPool GlobalLpPool", X=IMAGE, p=3),
    **each(
        "MaxUnpool",
        X=(1, 1, 2, 2),
        I=[[[[1, 3], [10, 18]]]],
        output_shape=[1, 1, 4, 5],
        kernel_shape=[2, 2],
        strides=[2, 2],
        pads=[0, 0, 0, 0],
    ),
    **each(
        "BatchNormalization",
        X=IMAGE,
        scale=(4,),
        B=(4,),
        mean=(4,),
        var=CHANNELS,
        input_mean=(4,),
        input_var=CHANNELS,
        epsilon=0.1,
        momentum=0.5,
        spatial=1,
        training_mode=0,
        outputs=1,
    ),
    **each("InstanceNormalization", input=IMAGE, scale=(4,), B=(4,), epsilon=0.1),
    **each(
        "LayerNormalization RMSNormalization",
        X=IMAGE,
        Scale=(6, 7),
        scale=(6, 7),
        B=(6, 7),
        axis=2,
        epsilon=0.1,
        stash_type=1,
    ),
    **each("GroupNormalization", X=IMAGE, scale=(4,), bias=(4,), num_groups=4, epsilon=0.1, stash_type=1),
    **each("LpNormalization Softmax LogSoftmax Flatten", input=IMAGE, axis=2, p=1),
    **each("LRN", X=IMAGE, alpha=0.5, beta=0.6, bias=2.0, size=3),
    **each(
        "Relu LeakyRelu Elu Selu Celu Sigmoid HardSigmoid HardSwish Swish Softplus Gelu Mish ThresholdedRelu",
        X=IMAGE,
        alpha=0.3,
        beta=0.4,
        gamma=1.5,
        approximate="tanh",
    ),
    **each("PRelu", X=IMAGE, slope=(4, 1, 1)),
    **each("Clip", input=IMAGE, min=0.0, max=1.0),
    **each("Tanh Softsign Erf Sign Exp Sin Cos Atan Identity", input=IMAGE),
    **each("Tan Sinh Cosh Asinh Expm1", input=IMAGE, X=IMAGE),
    **each("Asin Acos Atanh", input=POSITIVE / 5 - 1),
    **each("Acosh Log1p", input=POSITIVE, X=POSITIVE),
    **each("BitwiseAnd BitwiseOr BitwiseXor BitwiseNot", A=IMAGE, B=(4, 1, 7), X=IMAGE),
    **each("BitShift", X=IMAGE, Y=np.arange(7), direction="RIGHT"),
    **each("Abs Neg Floor Ceil Round Not IsNaN NonZero", X=IMAGE),
    **each("Sqrt Reciprocal Log", X=POSITIVE, input=POSITIVE),
    **each("IsInf", X=np.array([np.inf, -np.inf, 1]), detect_negative=0, detect_positive=1),
    **each("Add Sub Mul Equal Greater GreaterOrEqual Less LessOrEqual And Or Xor", A=IMAGE, B=(4, 1, 7)),
    **each("Div Mod", A=(3, 1), B=POSITIVE, fmod=1),
    **each("Pow", X=POSITIVE, Y=np.array([0, 1, 2, 3])),
    **each("Min Max Sum Mean", data_0=IMAGE),
    **each("Where", condition=(6, 1), X=IMAGE, Y=(7,)),
    **each("Cast CastLike", input=POSITIVE, to=onnx.TensorProto.INT32, target_type=[1], **CASTING),
    **each(
        "ReduceMean ReduceSum ReduceMax ReduceMin ReduceProd "
        "ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSum ReduceLogSumExp",
        data=POSITIVE,
        axes=[0, 2],
        keepdims=0,
        noop_with_empty_axes=1,
    ),
    **each("ArgMax ArgMin", data=IMAGE, axis=1, keepdims=0, select_last_index=1),
    **each("TopK", X=IMAGE, k=2, K=[2], axis=2, largest=0, sorted=1),
    **each("CumSum CumProd", x=IMAGE, axis=2, exclusive=1, reverse=1),
    **each("Shape Size", data=IMAGE, start=1, end=-1),
    **each("Constant", value=numpy_helper.from_array(np.float32([1, 2]))),
    **each("ConstantOfShape", input=[2, 3], value=numpy_helper.from_array(np.float32([7]))),
    **each("Range", start=9, limit=2, delta=-3, stash_type=1),
    **each("Dropout", data=IMAGE, ratio=0.3, seed=1, training_mode=False, outputs=1),
    **each("Reshape", data=IMAGE, shape=[8, -1], allowzero=1),
    **each("Squeeze Unsqueeze", data=(1, 3, 1, 1), axes=[0, 2]),
    **each("Transpose", data=IMAGE, perm=[2, 0, 3, 1]),
    **each("Concat", inputs=IMAGE, axis=2),
    **each("Split", input=IMAGE, axis=3, split=[2, 5], outputs=2),
    **each("Slice", data=IMAGE, starts=[1, -5], ends=[99, -1], axes=[3, 2], steps=[2, 3]),
    **each(
        "Pad",
        data=IMAGE,
        pads=[0, 0, 1, 2, 0, 1, 0, 3],
        mode="constant",
        value=2.0,
        constant_value=2.0,
        axes=[0, 3, 2, 1],
    ),
    **each("Expand Tile", input=(3, 1), shape=[2, 1, 4], repeats=[2, 3]),
    **each("Trilu", input=IMAGE, k=-1, upper=0),
    **each("Gather GatherElements", data=(2, 4), indices=[[3, 0, 1], [2, 2, 0]], axis=1),
    **each("GatherND", data=IMAGE, indices=[[[1, 3]], [[0, 2]]], batch_dims=1),
    **each("ScatterElements Scatter", data=(2, 4), indices=[[3, 0], [2, 1]], updates=(2, 2), axis=1, reduction="add"),
    **each("ScatterND", data=(2, 4, 3), indices=[[1, 3], [0, 2]], updates=(2, 3), reduction="mul"),
    **each("DepthToSpace SpaceToDepth", input=(2, 8, 4, 6), blocksize=2, mode="CRD"),
    **each(
        "Resize",
        X=IMAGE,
        roi=[0, 0, 0.1, 0.2, 1, 1, 0.9, 1.2],
        scales=[1, 1, 1.5, 2],
        sizes=None,
        mode="nearest",
        axes=[0, 1, 2, 3],
        antialias=0,
        coordinate_transformation_mode="align_corners",
        cubic_coeff_a=-0.5,
        exclude_outside=0,
        extrapolation_value=1.0,
        keep_aspect_ratio_policy="stretch",
        nearest_mode="ceil",
    ),
    **each("Upsample", X=IMAGE, scales=[1.0, 1.0, 1.5, 2.0], mode="nearest"),
    **each("AffineGrid", theta=(2, 2, 3), size=[2, 1, 3, 4], align_corners=1),
    **each("GridSample", X=IMAGE, grid=(2, 3, 5, 2), align_corners=1, mode="nearest", padding_mode="reflection"),
    **each(
        "DeformConv",
        X=IMAGE,
        W=(6, 2, 3, 2),
        offset=(2, 24, 3, 6),
        B=(6,),
        mask=(2, 12, 3, 6),
        group=2,
        offset_group=2,
        **WINDOW,
    ),
    **each("DFT", input=(2, 5, 6, 1), dft_length=7, axis=2, inverse=0, onesided=1),
    **each("STFT", signal=(2, 30, 1), frame_step=4, window=(10,), frame_length=10, onesided=0),
    **each("HannWindow HammingWindow BlackmanWindow", size=9, periodic=0, output_datatype=1, alpha=0.6, beta=0.4),
    **each(
        "MelWeightMatrix",
        num_mel_bins=6,
        dft_length=64,
        sample_rate=8000,
        lower_edge_hertz=20,
        upper_edge_hertz=3800,
        output_datatype=1,
    ),
    **each(
        "RoiAlign",
        X=IMAGE,
        rois=[[1, 2, 9, 8], [0, 0, 5, 11]],
        batch_indices=[1, 0],
        mode="avg",
        output_height=2,
        output_width=3,
        sampling_ratio=2,
        spatial_scale=0.5,
        coordinate_transformation_mode="half_pixel",
    ),
    **each(
        "NonMaxSuppression",
        boxes=np.linspace(1, 5, 48).reshape(2, 6, 4),
        scores=(2, 3, 6),
        max_output_boxes_per_class=[3],
        iou_threshold=[0.5],
        score_threshold=[-0.5],
        center_point_box=1,
    ),
    **each("Compress", input=IMAGE, condition=np.array([1, 0, 1]), axis=1),
    **each("Unique", X=np.array([[2, 1], [0, 1], [2, 1]]), axis=0, sorted=0),
    **each("Hardmax Shrink", input=IMAGE, axis=2, lambd=1.5, bias=1.0),
    **each("MeanVarianceNormalization", X=IMAGE, axes=[1, 3], epsilon=0.1),
    **each("SwiGLU GeGLU", A=(3, 4), B=(3, 4), alpha=0.3, approximate="tanh"),
    **each("OneHot", indices=np.array([[0, 3, 9], [2, 1, 1]]), depth=4, values=[2, 5], axis=1),
    **each("EyeLike", input=(3, 5), k=1, dtype=onnx.TensorProto.INT32),
    **each("ReverseSequence", input=(4, 4, 3), sequence_lens=[4, 1, 2, 3], batch_axis=0, time_axis=1),
    **each("TensorScatter", past_cache=(2, 5, 3), update=(2, 2, 3), write_indices=[3, 1], axis=1, mode="circular"),
    **each("CenterCropPad", input_data=IMAGE, shape=[9, 4], axes=[2, -1]),
    **each("Col2Im", input=(2, 12, 18), image_shape=[6, 7], block_shape=[3, 2], **WINDOW),
    **each("Einsum", Inputs=(3, 3), equation="ij,jk,ll->ki"),
    **each(
        "CausalConvWithState",
        input=(2, 4, 5),
        weight=(4, 1, 3),
        bias=(4,),
        past_state=(2, 4, 2),
        dilation=1,
        activation="silu",
    ),
    **each(
        "RotaryEmbedding",
        X=(2, 3, 12),
        cos_cache=(5, 2),
        sin_cache=(5, 2),
        position_ids=[[0, 1, 2], [4, 2, 3]],
        num_heads=2,
        rotary_embedding_dim=4,
        interleaved=1,
    ),
    **each(
        "Attention",
        Q=(2, 3, 16),
        K=(2, 3, 8),
        V=(2, 3, 8),
        attn_mask=(3, 5),
        past_key=(2, 2, 2, 4),
        past_value=(2, 2, 2, 4),
        nonpad_kv_seqlen=None,
        q_num_heads=4,
        kv_num_heads=2,
        is_causal=1,
        scale=0.3,
        softcap=2.0,
        softmax_precision=1,
        qk_matmul_output_mode=3,
        left_window_size=2,
        right_window_size=0,
    ),
    "RNN": cell(1, ["HardSigmoid"]),
    "GRU": cell(3, ["HardSigmoid", "Softsign"], linear_before_reset=1),
    "LSTM": cell(4, ["Sigmoid", "HardSigmoid", "Softsign"], initial_c=(2, 2, 3), P=(2, 9), input_forget=1),
}
# Each excludes another that the samples do give. The operators' own tests cover them.
ALTERNATIVES = {"num_outputs", "sparse_value"} | {
    f"value_{kind}{s}" for kind in ("float", "int", "string") for s in ("", "s")
}
TYPES = {"float": "float32", **{name: name for name in ("int64", "int32", "int8", "uint8", "bool", "float16")}}
TYPES |= {name: name for name in ("int16", "uint16", "uint32", "uint64")}  # test_float64.py has that type.


def versions(operator):
    """List the schemas that are in force in some opset from the oldest on, each with the first such opset."""
    schemas = {}
    for opset in range(OLDEST, NEWEST + 1):
        if onnx.defs.has(operator, opset) and not (schema := onnx.defs.get_schema(operator, opset)).deprecated:
            schemas.setdefault(schema.since_version, (opset, schema))
    return list(schemas.values())


IN_THIS_ONNX = list(filter(versions, SAMPLES))


def types_of(parameter):
    return [dtype for name, dtype in TYPES.items() if f"tensor({name})" in parameter.types]


def sample(schema, opset, dtype=None):
    """Build a net of that one node. `dtype` is for the first input, and those that share its type."""
    net, values, inputs = Net(opset), SAMPLES[schema.name], []
    for parameter in schema.inputs:
        own = dtype if dtype and parameter.type_str == schema.inputs[0].type_str else types_of(parameter)[0]
        value = values[parameter.name]
        for _ in range(3 if parameter.option.name == "Variadic" else 1):
            if isinstance(value, tuple | np.ndarray):
                inputs.append(net.input(value if isinstance(value, tuple) else value.astype(own), own))
            else:
                inputs.append(None if value is None else np.array(value, own))
    attributes = {name: values[name] for name in schema.attributes if name not in ALTERNATIVES}
    net.node(schema.name, *inputs, outputs=values.get("outputs", len(schema.outputs)), **attributes)
    return net
