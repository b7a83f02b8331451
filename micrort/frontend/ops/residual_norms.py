"""Readers of MeanVarianceNormalization, and of the normalisations that ONNX Runtime's optimiser writes."""

from __future__ import annotations

from collections.abc import Sequence

from micrort.errors import ModelError
from micrort.frontend.ops.normalization import EPSILON
from micrort.frontend.reader import MICROSOFT, Call, Result, Tensor, need_all, need_floats, need_integers, reads
from micrort.frontend.tensors import element_type
from micrort.ir.graph import ABSENT, Value
from micrort.ir.op import apply, apply_all
from micrort.ops.math.elementwise import cast
from micrort.ops.nn.normalization import AnyLayerNorm, LayerNorm
from micrort.ops.nn.residual_norms import InverseRms, MaskLengths, MeanVarianceNorm, SkipLayerNorm, SumOfEmbeddings

BERT_EPSILON = 1e-12  # the default where a sum is normalised


@reads("MeanVarianceNormalization", since=9)
def read_mean_variance_norm(call: Call, x: Value) -> Value:
    need_floats(x)
    return apply(MeanVarianceNorm(call.ints("axes", (0, 2, 3)), call.get("epsilon", 1e-9)), x)


@reads("SimplifiedLayerNormalization")
@reads("SimplifiedLayerNormalization", domain=MICROSOFT)
def read_simplified_layer_norm(call: Call, x: Value, scale: Value) -> list[Result]:
    need_floats(x, scale)
    axis, epsilon = call.get("axis", -1), call.get("epsilon", EPSILON)
    stash = element_type(call.get("stash_type", 1))  # the type of the statistic, by default float32
    y = apply(AnyLayerNorm(axis, LayerNorm(epsilon, centered=False)), x, cast(scale, x.dtype), ABSENT)
    inverse = apply(InverseRms(axis, epsilon), x)
    return [Tensor(cast(y, scale.dtype), call.declared(1)), Tensor.of(cast(inverse, stash))]


@reads("SkipLayerNormalization", domain=MICROSOFT)
def read_skip_layer_norm(
    call: Call, x: Value, skip: Value, scale: Value, shift: Value = ABSENT, bias: Value = ABSENT
) -> Sequence[Result]:
    need_floats(x)
    call.need_same_type(x, skip, scale, shift, bias)
    norm = LayerNorm(call.get("epsilon", BERT_EPSILON), centered=call.operator == "SkipLayerNormalization")
    y, mean, inverse_deviation, total = apply_all(SkipLayerNorm(norm), x, skip, scale, shift, bias)
    return y, Tensor.of(mean), Tensor.of(inverse_deviation), total


@reads("SkipSimplifiedLayerNormalization", domain=MICROSOFT)
def read_skip_rms_norm(call: Call, x: Value, skip: Value, scale: Value, bias: Value = ABSENT) -> Sequence[Result]:
    return read_skip_layer_norm(call, x, skip, scale, ABSENT, bias)


@reads("EmbedLayerNormalization", domain=MICROSOFT)
def read_embed_layer_norm(
    call: Call,
    ids: Value,
    segment_ids: Value = ABSENT,
    words: Value = ABSENT,
    positions: Value = ABSENT,
    segments: Value = ABSENT,
    scale: Value = ABSENT,
    shift: Value = ABSENT,
    mask: Value = ABSENT,
    position_ids: Value = ABSENT,
) -> list[Value]:
    need_all(words, positions, scale, shift)
    if bool(segment_ids) != bool(segments):
        raise ModelError("it needs both the segments and their embeddings, or neither")
    need_integers(ids, segment_ids, mask, position_ids)
    need_floats(words)
    call.need_same_type(words, positions, segments, scale, shift)
    call.ignore("mask_index_type")  # It only says whether the second output is used.
    total = apply(SumOfEmbeddings(), ids, words, position_ids, positions, segment_ids, segments)
    y = apply(LayerNorm(call.get("epsilon", BERT_EPSILON)), total, scale, shift)
    return [y, apply(MaskLengths(), ids, mask), total]
