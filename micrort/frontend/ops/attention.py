"""Readers of attention and of rotary embeddings, as ONNX and ONNX Runtime define them."""

from __future__ import annotations

from collections.abc import Sequence

from micrort.errors import ModelError, UnsupportedError
from micrort.frontend.ops.dynamic_quantization import read_matmul_integer_to_float
from micrort.frontend.reader import MICROSOFT, Call, Result, Tensor, need_all, need_floats, need_integers, reads
from micrort.ir.graph import ABSENT, Value
from micrort.ir.op import apply, apply_all
from micrort.ops.nn.gemm import Gemm
from micrort.ops.nn.grouped_query import Extras, GroupQueryAttention
from micrort.ops.nn.heads import Scoring
from micrort.ops.nn.multi_head import AnyAttention, MultiHeadAttention, PackedAttention
from micrort.ops.nn.normalization import LayerNorm
from micrort.ops.nn.rotary import RotaryEmbedding
from micrort.ops.tensor.views import transpose


@reads("Attention")
def read_attention(
    call: Call,
    q: Value,
    k: Value,
    v: Value,
    mask: Value = ABSENT,
    past_k: Value = ABSENT,
    past_v: Value = ABSENT,
    lengths: Value = ABSENT,
) -> Sequence[Result]:
    """The Softmax has the precision of the queries, and at least float32, whatever `softmax_precision` says."""
    need_floats(q, v)
    need_integers(lengths)
    call.need_same_type(q, k, past_k)
    call.need_same_type(v, past_v)
    _need_both_or_neither(past_k, past_v, "the past keys and values")
    if past_k and lengths:
        raise ModelError("it has both a past and nonpad_kv_seqlen")
    call.ignore("softmax_precision")
    before, after = (_at_least(call, f"{side}_window_size", -1) for side in ("left", "right"))
    op = AnyAttention(
        Scoring(call.optional("scale", float), call.get("softcap", 0.0)),
        heads=(call.get("q_num_heads", 0), call.get("kv_num_heads", 0)),
        reach=(before, 0 if call.get("is_causal", False) else after),
        stage=call.choice("qk_matmul_output_mode", 0, 1, 2, 3),
    )
    y, k, v, scores = apply_all(op, q, k, v, mask, past_k, past_v, lengths)
    return y, k, Tensor(v, call.declared(2)), scores


@reads("RotaryEmbedding")
def read_rotary(call: Call, x: Value, cos: Value, sin: Value, positions: Value = ABSENT) -> Value:
    """A position out of range is an error."""
    need_floats(x)
    need_integers(positions)
    call.need_same_type(x, cos, sin)
    heads, width = _at_least(call, "num_heads", 0), _at_least(call, "rotary_embedding_dim", 0)
    op = RotaryEmbedding(heads, width, call.get("interleaved", False), counts_on=call.opset == 1)
    return apply(op, x, cos, sin, positions)


@reads("RotaryEmbedding", domain=MICROSOFT)
def read_microsoft_rotary(call: Call, x: Value, positions: Value, cos: Value, sin: Value) -> Value:
    """A position out of range is an error."""
    call.ignore("scale", "is_packed_batching")  # Neither changes what ONNX Runtime computes.
    return read_rotary(call, x, cos, sin, positions)


@reads("Attention", domain=MICROSOFT)
def read_projected_attention(
    call: Call,
    x: Value,
    w: Value,
    bias: Value = ABSENT,
    mask: Value = ABSENT,
    past: Value = ABSENT,
    score_bias: Value = ABSENT,
    past_length: Value = ABSENT,
) -> Sequence[Value]:
    """`do_rotary` is not supported, as in ONNX Runtime on a CPU."""
    need_floats(x)
    call.need_same_type(x, w, bias, past, score_bias)
    call.ignore("rotary_embedding_dim")
    # A transpose that moves nothing still states the rank, so that the weights are packed before sizes are known.
    projected = apply(Gemm(takes_any_rank=True), transpose(x, (0, 1, 2)), w, bias)
    return _packed_attention(call, projected, mask, past, score_bias, past_length)


@reads("QAttention", domain=MICROSOFT)
def read_quantized_attention(
    call: Call,
    x: Value,
    w: Value,
    bias: Value,
    x_scale: Value,
    w_scale: Value,
    mask: Value = ABSENT,
    x_zero: Value = ABSENT,
    w_zero: Value = ABSENT,
    past: Value = ABSENT,
) -> Sequence[Value]:
    """`do_rotary` is not supported, as in ONNX Runtime on a CPU."""
    call.need_same_type(bias, past)
    x, w = transpose(x, (0, 1, 2)), transpose(w, (0, 1))
    projected = read_matmul_integer_to_float(call, x, w, x_scale, w_scale, x_zero, w_zero, bias)
    return _packed_attention(call, projected, mask, past, ABSENT, ABSENT)


def _packed_attention(
    call: Call, x: Value, mask: Value, past: Value, score_bias: Value, past_length: Value
) -> Sequence[Value]:
    need_integers(mask, past_length)
    call.choice("do_rotary", 0)
    if not call.get("past_present_share_buffer", False) or not past:
        past_length = ABSENT
    elif not past_length:
        raise ModelError("a shared buffer needs the length of the past")
    if len(sizes := call.ints("qkv_hidden_sizes")) not in (0, 3):
        raise ModelError(f"qkv_hidden_sizes is {list(sizes)!s:.40}")
    return apply_all(PackedAttention(_read_multi_head(call), sizes), x, mask, past, score_bias, past_length)


@reads("MultiHeadAttention", domain=MICROSOFT)
def read_multi_head_attention(
    call: Call,
    q: Value,
    k: Value = ABSENT,
    v: Value = ABSENT,
    bias: Value = ABSENT,
    mask: Value = ABSENT,
    score_bias: Value = ABSENT,
    past_k: Value = ABSENT,
    past_v: Value = ABSENT,
    past_length: Value = ABSENT,
    beams: Value = ABSENT,
) -> Sequence[Value]:
    need_floats(q)
    need_integers(mask, past_length, beams)
    call.need_same_type(q, k, v, bias, score_bias, past_k, past_v)
    _need_both_or_neither(past_k, past_v, "the past keys and values")
    if v:
        need_all(k)
    if not past_k:  # Nothing has been cached yet.
        past_length = beams = ABSENT
    return apply_all(_read_multi_head(call), q, k, v, bias, mask, score_bias, past_k, past_v, past_length, beams)


def _read_multi_head(call: Call) -> MultiHeadAttention:
    return MultiHeadAttention(
        Scoring(call.get("scale", 0.0) or None),
        _read_count(call, "num_heads"),
        call.get("unidirectional", False),
        call.get("mask_filter_value", -10000.0),
    )


@reads("GroupQueryAttention", domain=MICROSOFT)
def read_group_query_attention(
    call: Call,
    q: Value,
    k: Value = ABSENT,
    v: Value = ABSENT,
    past_k: Value = ABSENT,
    past_v: Value = ABSENT,
    last: Value = ABSENT,
    total: Value = ABSENT,
    cos: Value = ABSENT,
    sin: Value = ABSENT,
    positions: Value = ABSENT,
    bias: Value = ABSENT,
    sinks: Value = ABSENT,
    k_scale: Value = ABSENT,
    v_scale: Value = ABSENT,
    q_norm: Value = ABSENT,
    k_norm: Value = ABSENT,
    counts: Value = ABSENT,
) -> Sequence[Value]:
    """A quantized cache is not supported. `total_sequence_length` decides a shape if there is a past that may grow."""
    need_all(last, total)
    need_floats(q)
    need_integers(last, total, positions, counts)
    if {call.get(f"{name}_quant_type", "NONE") for name in "kv"} != {"NONE"}:
        raise UnsupportedError("a quantized cache")
    call.ignore("kv_cache_bit_width")
    call.need_same_type(q, k, v, past_k, past_v, cos, sin, bias, sinks, q_norm, k_norm)
    _need_both_or_neither(k, v, "the keys and values")
    _need_both_or_neither(past_k, past_v, "the past keys and values")
    _need_both_or_neither(q_norm, k_norm, "the scales that normalise queries and keys")
    if call.get("do_rotary", False):
        need_all(cos, sin)
    else:
        cos = sin = ABSENT
    op = _read_group_query(call)
    if op.evicts and not (past_k and op.window > 0):
        raise ModelError("sliding_window_cache needs a past and a local_window_size")
    extras = Extras(cos, sin, positions, bias, sinks, q_norm, k_norm, counts)
    return apply_all(op, q, k, v, past_k, past_v, last, total if past_k and not op.evicts else ABSENT, *extras)


def _read_group_query(call: Call) -> GroupQueryAttention:
    epsilon = call.get("qk_norm_epsilon", 1e-6)
    q_norm, k_norm = (LayerNorm(call.get(f"{name}_norm_epsilon", epsilon), centered=False) for name in "qk")
    return GroupQueryAttention(
        Scoring(call.get("scale", 0.0) or None, call.get("softcap", 0.0)),
        _read_count(call, "num_heads"),
        _read_count(call, "kv_num_heads"),
        is_causal=call.get("causal", True),
        window=_at_least(call, "local_window_size", -1),
        evicts=call.get("sliding_window_cache", False),
        interleaved=call.get("rotary_interleaved", False),
        is_smooth=call.get("smooth_softmax", 0) == 1,
        norms=(q_norm, k_norm),
        gives_weights=call.choice("qk_output", 0, 1, 2) == 2,
    )


def _read_count(call: Call, name: str) -> int:
    if (count := call.require(name, int)) < 1:
        raise ModelError(f"{name} is {count}")
    return count


def _at_least(call: Call, name: str, default: int) -> int:
    """Read an attribute whose default is also the least that it may be."""
    if (number := call.get(name, default)) < default:
        raise ModelError(f"{name} is {number}")
    return number


def _need_both_or_neither(first: Value, second: Value, what: str) -> None:
    if bool(first) != bool(second):
        raise ModelError(f"it needs both of {what}, or neither")
