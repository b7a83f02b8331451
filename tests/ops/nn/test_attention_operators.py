"""The operators of attention and of rotary embeddings, ONNX's and ONNX Runtime's."""

from functools import partial

import numpy as np
import onnx
import pytest
from builder import Net, assert_close, run_ort

from micrort import InputError, ModelError, UnsupportedError
from ops.situations import check_refused, run_evaluator
from ops.sizes import check_sizes, free

SIZES = (2, 3, 4), (1, 1, 6), (3, 5, 0)  # of the batch, the new tokens and the past
needs_windows = pytest.mark.skipif(onnx.defs.onnx_opset_version() < 25, reason="this onnx lacks Attention's windows")


def microsoft(net, operator):
    return partial(net.node, operator, domain="com.microsoft")


def angles(net, *shape):
    turns = net.random(shape)
    return np.cos(turns), np.sin(turns)


@needs_windows
@pytest.mark.parametrize(
    ("kv_heads", "mask_type", "attributes"),
    [
        (4, None, {"is_causal": 1}),
        (2, "bool", {"is_causal": 1, "qk_matmul_output_mode": 3}),
        (1, "float32", {"softcap": 1.5, "scale": 0.7, "qk_matmul_output_mode": 2}),
        (2, None, {"left_window_size": 1, "right_window_size": 2, "qk_matmul_output_mode": 1}),
    ],
)
def test_attention_with_a_past(kv_heads, mask_type, attributes, folder):
    def build(net, batch, time, past):
        q, k, v = (free(net, (batch, time, size), "BT") for size in (4 * 6, kv_heads * 6, kv_heads * 5))
        mask = mask_type and free(net, (4, time, past + time), ".TK", mask_type)
        pasts = [free(net, (batch, kv_heads, past, size), "B.P") for size in (6, 5)]
        return net.Attention(q, k, v, mask, *pasts, q_num_heads=4, kv_num_heads=kv_heads, outputs=4, **attributes)

    check_sizes(build, *SIZES, opset=25, oracle=run_evaluator, folder=folder)


@needs_windows
def test_attention_to_a_padded_cache_with_a_short_mask(folder):
    def build(net, time, keys, lengths):
        q = free(net, (2, 4, time, 6), "B.T")
        k, v = (free(net, (2, 2, keys, 6), "B.K") for _ in "kv")
        mask = free(net, (time, max(lengths)), "TM")
        return net.Attention(q, k, v, mask, None, None, free(net, np.int64(lengths), "B"), is_causal=1)

    sizes = (3, 8, [5, 2]), (1, 4, [4, 0]), (2, 9, [1, 1])
    check_sizes(build, *sizes, opset=25, oracle=run_evaluator, folder=folder)


def test_a_query_that_sees_no_key_gives_zeros():
    net = Net(23)
    x = net.input((1, 1, 2, 4))
    y = net.run(net.Attention(x, x, x, net.input(np.array([[False, False], [False, True]]))))
    assert_close(y, net.feeds["x"] * np.float32([[0], [1]]))


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("width", [0, 4])
def test_rotary_embeddings(interleaved, width, folder):
    def build(net, batch, time):
        tables = angles(net, 20, (width or 8) // 2)
        flat, by_head = free(net, (batch, time, 24), "BT"), free(net, (batch, 3, time, 8), "B.T")
        positions = free(net, net.rng.integers(20, size=(batch, time)), "BT")
        options = {"interleaved": interleaved, "rotary_embedding_dim": width, "num_heads": 3}
        rotary = partial(microsoft(net, "RotaryEmbedding"), **(options if width else {"interleaved": interleaved}))
        return [
            net.RotaryEmbedding(flat, *tables, positions, **options),
            net.RotaryEmbedding(by_head, *(net.Gather(table, positions) for table in tables), **options),
            rotary(by_head, positions, *tables),
            rotary(flat, net.input(np.int64([7])), *tables),
        ]

    check_sizes(build, (2, 3), (1, 1), (3, 6), opset=23, folder=folder)


def padding_mask(net, form, batch, time, keys):
    ends = net.rng.integers(1, keys + 1, batch, np.int32)
    masks = {
        "ends": (ends, "B"),
        "bounds": (np.concatenate([ends, ends // 2]), "N"),
        "keys": (np.int32(np.arange(keys) < ends[:, None]), "BK"),
        "pairs": (np.int32(net.random((batch, time, keys)) > 0) | np.int32(np.arange(keys) == 0), "BTK"),
    }
    return form and free(net, *masks[form])


@pytest.mark.parametrize("form", [None, "ends", "bounds", "keys", "pairs"])
def test_attention_with_its_projection(form, folder):
    def build(net, batch, time, _):
        w, bias = net.weights(22, 7).T, net.weights(22)
        x, score_bias = free(net, (batch, time, 7), "BT"), free(net, (1, 2, time, time), "..TT")
        inputs = x, w, bias, padding_mask(net, form, batch, time, time), None, score_bias
        return microsoft(net, "Attention")(*inputs, num_heads=2, qkv_hidden_sizes=[8, 8, 6], mask_filter_value=-3.0)

    check_sizes(build, *SIZES, folder=folder)


@pytest.mark.parametrize("operator", ["Attention", "QAttention"])
def test_causal_attention_with_a_stacked_past(operator, folder):
    def build(net, batch, time, past):
        w, bias = net.random((8, 24), "int8") // 2, net.weights(24)
        mask, state = padding_mask(net, "keys", batch, time, past + time), free(net, (2, batch, 2, past, 4), ".B.P")
        if operator == "Attention":
            inputs = free(net, (batch, time, 8), "BT"), w / np.float32(100), bias, mask, state
        else:
            x = free(net, (batch, time, 8), "BT", "uint8")
            inputs = x, w, bias, 0.01, 0.01, mask, np.uint8(120), np.int8(3), state
        return microsoft(net, operator)(*inputs, num_heads=2, unidirectional=1, scale=0.4, outputs=2)

    check_sizes(build, *SIZES, folder=folder)


@pytest.mark.parametrize(("form", "is_causal"), [(None, 1), ("ends", 0), ("keys", 1), ("pairs", 0)])
def test_multi_head_attention(form, is_causal):
    def build(net, batch, time, past):
        bias = net.weights(24)
        q, k, v = (free(net, (batch, time, 8), "BT") for _ in "qkv")
        masks = padding_mask(net, form, batch, time, past + time), free(net, (batch, 1, time, past + time), "B.TK")
        pasts = [free(net, (batch, 2, past, 4), "B.P") for _ in "kv"]
        attend = microsoft(net, "MultiHeadAttention")
        return attend(q, k, v, bias, *masks, *pasts, num_heads=2, unidirectional=is_causal, outputs=4)

    def with_typed_scores(proto, feeds):
        proto.graph.output[3].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
        return run_ort(proto, feeds)

    check_sizes(build, *SIZES, oracle=with_typed_scores)


@pytest.mark.parametrize("has_heads", [False, True])
def test_cross_attention(has_heads, folder):
    def build(net, batch, time, keys):
        bias = net.weights(24)
        k, v = (free(net, (batch, 2, keys, 4), "B.K") if has_heads else free(net, (batch, keys, 8), "BK") for _ in "kv")
        return microsoft(net, "MultiHeadAttention")(free(net, (batch, time, 8), "BT"), k, v, bias, num_heads=2)

    check_sizes(build, *SIZES[:2], folder=folder)


def test_packed_inputs_are_as_separate_ones():
    net = Net()
    packed, attend = net.random((2, 3, 2, 3, 4)), partial(microsoft(net, "MultiHeadAttention"), num_heads=2)
    q, k, v = (net.input(packed[:, :, :, part].reshape(2, 3, 8)) for part in range(3))
    separate = attend(q, k, v)
    (expected,) = run_ort(net.proto(separate), net.feeds).values()
    for y in net.run(attend(net.input(packed)), attend(q, net.input(packed[:, :, :, 1:].copy()))):
        assert_close(y, expected)


@pytest.mark.parametrize("has_beams", [False, True])
def test_a_shared_buffer_is_as_a_past_of_its_length(has_beams):
    net = Net()
    attend = partial(microsoft(net, "MultiHeadAttention"), num_heads=2, outputs=3)
    new = [net.input((4, 1, 8)) for _ in "qkv"]
    buffers, beams = net.random((2, 4, 2, 7, 4)), net.rng.integers(2, size=(2, 2, 7), dtype=np.int32)
    buffers[:, :, :, 3:] = np.nan
    samples = (beams + np.reshape([0, 2], (2, 1, 1))).reshape(1, 4, 1, 7, 1)
    pasts = (np.take_along_axis(buffers, samples, 1) if has_beams else buffers)[:, :, :, :3].copy()
    grown = attend(*new, None, None, None, *map(net.input, pasts))
    expected, keys, _ = run_ort(net.proto(*grown), net.feeds).values()
    optional = net.input(np.int32([3])), net.input(beams) if has_beams else None
    y, present, _ = net.run(*attend(*new, None, None, None, *map(net.input, buffers), *optional))
    assert_close(y, expected)
    buffers[0, :, :, 3] = keys[:, :, 3]
    assert_close(present, buffers[0])


def decoder(net, time, past, totals, *, packed=False, extras=(), counts=None, **attributes):
    """As in exported models, the total length is that of a mask."""
    batch, tables, sinks = len(totals), angles(net, 32, 8), net.weights(4)
    sizes = [8 * 16, None, None] if packed else [4 * 16, 2 * 16, 2 * 16]
    new = [size and free(net, (batch, time, size), "BT") for size in sizes]
    pasts = [None if past is None else free(net, (batch, 2, past, 16), "B.P") for _ in "kv"]
    last = free(net, np.int32(totals) - 1, "B")
    total = net.Cast(net.Gather(net.Shape(free(net, (1, max(totals)), ".K")), 1), to=onnx.TensorProto.INT32)
    optional = [
        *(tables if attributes.get("do_rotary") else [None, None]),
        free(net, net.rng.integers(32, size=(batch, time)), "BT") if "positions" in extras else None,
        free(net, (1, 4, time, max(totals)), "..TK") if "bias" in extras else None,
        sinks if "sinks" in extras else None,
        *([None] * 4 + [free(net, np.int32(counts), "B")] if counts else []),
    ]
    attend = microsoft(net, "GroupQueryAttention")
    outputs = 4 if "qk_output" in attributes else 3
    return attend(*new, *pasts, last, total, *optional, num_heads=4, kv_num_heads=2, outputs=outputs, **attributes)


# A prompt, a token for sequences of two lengths, a further chunk, and a token in a buffer with room to spare.
STEPS = (4, 0, [4, 4]), (1, 5, [6, 3]), (3, 4, [7]), (1, 9, [4, 6])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"packed": True, "do_rotary": 1, "local_window_size": 2},
        {"do_rotary": 1, "rotary_interleaved": 1, "softcap": 2.0, "scale": 0.3, "smooth_softmax": 1},
        {"extras": ["bias", "sinks"]},
        {"causal": 0},
    ],
    ids=str,
)
def test_group_query_attention(options, folder):
    check_sizes(partial(decoder, **options), *STEPS, folder=folder)


def test_group_query_attention_with_positions():
    check_sizes(partial(decoder, do_rotary=1, extras=["positions"]), *STEPS)


def test_a_padded_prompt_without_a_past(folder):
    check_sizes(partial(decoder, do_rotary=1), (4, None, [4, 2]), (1, None, [1]), folder=folder)


def with_unused_scores_cleared(proto, feeds):
    """Older versions of ONNX Runtime never write the scores of the keys beyond a sequence's end."""
    results = run_ort(proto, feeds)
    *_, scores = results.values()
    for own, last in zip(scores, feeds[proto.graph.node[-1].input[5]]):
        own[..., last + 1 :] = 0
    return results


@pytest.mark.parametrize("stage", [1, 2])
def test_the_scores_of_group_query_attention(stage):
    check_sizes(partial(decoder, qk_output=stage, extras=["bias"]), *STEPS, oracle=with_unused_scores_cleared)


def test_padded_chunks():
    net = Net()
    outputs = decoder(net, 3, 9, [5, 6], counts=[3, 1], do_rotary=1)
    for actual, expected in zip(net.run(*outputs), run_ort(net.proto(*outputs), net.feeds).values()):
        for sample, (count, total) in enumerate([(3, 5), (1, 6)]):
            specified = np.s_[sample, :count] if actual.ndim == 3 else np.s_[sample, :, :total]
            assert_close(actual[specified], expected[specified])


@pytest.mark.parametrize(("time", "total", "resident"), [(1, 4, 4), (1, 6, 3), (2, 12, 3), (7, 7, 4), (7, 20, 5)])
def test_a_cache_that_evicts(time, total, resident):
    net = Net()
    outputs = decoder(net, time, 5, [total], sliding_window_cache=1, local_window_size=3, extras=["bias"])
    for actual, expected in zip(net.run(*outputs), run_ort(net.proto(*outputs), net.feeds).values()):
        specified = np.s_[:] if actual.ndim == 3 else np.s_[:, :, :resident]
        assert_close(actual[specified], expected[specified])


def test_the_spare_rows_of_a_cache_are_never_read():
    net = Net()
    outputs = decoder(net, 1, 9, [4, 6])
    expected = net.run(*outputs)
    for name in ("x3", "x4"):
        net.feeds[name][:, :, 5:] = np.nan
    for actual, wanted in zip(net.run(*outputs), expected):
        assert_close(actual, wanted)


@pytest.mark.parametrize("last", [-2, 6, 99])
def test_a_length_outside_the_cache_is_refused(last):
    net = Net()
    outputs = decoder(net, 1, 5, [6, 3])
    net.feeds["x5"][1] = last
    with pytest.raises(InputError, match="out of range"):
        net.run(*outputs)


def test_queries_and_keys_are_normalised_by_head():
    net = Net()
    attend = partial(microsoft(net, "GroupQueryAttention"), num_heads=2, kv_num_heads=2)
    x, scales, lengths = net.input((1, 3, 16)), [net.weights(8), net.weights(8)], [np.int32([2]), np.int32(3)]
    by_head = net.Reshape(x, [1, 3, 2, 8])
    q, k = (net.Reshape(net.SimplifiedLayerNormalization(by_head, own, epsilon=0.1), [1, 3, 16]) for own in scales)
    (expected, *_) = run_ort(net.proto(*attend(q, k, x, None, None, *lengths, outputs=3)), net.feeds).values()
    assert_close(net.run(attend(x, x, x, None, None, *lengths, *[None] * 7, *scales, qk_norm_epsilon=0.1)), expected)


def test_free_batches_that_differ_are_refused():
    net = Net(23)
    net.Attention(free(net, (2, 1, 3, 4), "A"), *[free(net, (1, 1, 3, 4), "B")] * 2)
    with pytest.raises(InputError, match="batches of the queries and of the keys differ"):
        net.run()


def flat(net):
    return [net.input((2, 3, 8))] * 3


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda net, x: net.Attention(*flat(net)), "numbers of heads"),
        (lambda net, x: net.Attention(*flat(net), q_num_heads=3, kv_num_heads=3), "does not divide into 3 heads"),
        (lambda net, x: net.Attention(x, *[net.input((2, 4, 5, 7))] * 2), "cannot share 4 heads"),
        (lambda net, x: net.Attention(x, x, x, net.input((5, 6))), "the mask has shape"),
        (lambda net, x: net.Attention(x, x, x, None, x), "both of the past keys and values"),
        (lambda net, x: net.RotaryEmbedding(x, *flat(net)[:2]), "cannot be rotated in pairs"),
        (lambda net, x: microsoft(net, "MultiHeadAttention")(*flat(net), num_heads=0), "num_heads is 0"),
        (lambda net, x: microsoft(net, "MultiHeadAttention")(*flat(net), None, [1] * 3, num_heads=2), "3 bounds"),
    ],
)
def test_refusals(build, words):
    check_refused(build, ModelError, words, opset=23)


def test_a_quantized_cache_is_refused():
    check_refused(lambda net, x: decoder(net, 1, 2, [3], k_quant_type="PER_TENSOR"), UnsupportedError, "quantized")
