"""Readers of MeanVarianceNormalization, and of the normalisations that ONNX Runtime's optimiser writes."""

from __future__ import annotations

from collections.abc import Sequence

from micrort.errors import ModelError
from micrort.frontend.ops.normalization import EPSILON
from micrort.frontend.ops.quantization import dequantize
from micrort.frontend.reader import MICROSOFT, Call, Result, Tensor, need_all, need_floats, need_integers, reads
from micrort.frontend.tensors import element_type
from micrort.ir.graph import ABSENT, Value
from micrort.ir.op import apply, apply_all
from micrort.ops.math.arithmetic import Variadic
from micrort.ops.math.elementwise import cast
from micrort.ops.nn.normalization import AnyLayerNorm, LayerNorm
from micrort.ops.nn.residual_norms import Embedding, InverseRms, MaskLengths, MeanVarianceNorm, SkipLayerNorm

BERT_EPSILON = 1e-12  # the default where a sum is normalised
QUANTIZED_EMBED_INPUTS = 18  # the last ten are the scales, and then the zero points, of three tables and two vectors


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
    need_floats(words)
    call.need_same_type(words, positions, segments, scale, shift)
    call.ignore("mask_index_type")  # It only says whether the second output is used.
    rows = _embeddings((words, positions, segments), (ids, position_ids, segment_ids))
    return _normalised_embeddings(call, rows, scale, shift, ids, mask)


@reads("QEmbedLayerNormalization", domain=MICROSOFT)
def read_quantized_embed_layer_norm(call: Call, ids: Value, *others: Value) -> list[Value]:
    if (count := 1 + len(others)) != QUANTIZED_EMBED_INPUTS:
        raise ModelError(f"it takes {QUANTIZED_EMBED_INPUTS} inputs, not {count}")
    segment_ids, words, positions, segments, scale, shift, mask, *parameters = others
    need_all(words, positions, scale, shift)
    stored = [*_embeddings((words, positions, segments), (ids, ABSENT, segment_ids)), scale, shift]
    scales, zeros = parameters[: len(stored)], parameters[len(stored) :]
    *rows, scale, shift = (x and dequantize(x, own, zero) for x, own, zero in zip(stored, scales, zeros))
    return _normalised_embeddings(call, rows, scale, shift, ids, mask)[:2]


def _embeddings(tables: Sequence[Value], ids: Sequence[Value]) -> list[Value]:
    """Look up the rows of the words, the positions and the segments. The last may be absent."""
    need_integers(*ids)
    if bool(tables[2]) != bool(ids[2]):
        raise ModelError("it needs both the segments and their embeddings, or neither")
    return [table and apply(Embedding(), table, ids[0], own) for table, own in zip(tables, ids)]


def _normalised_embeddings(
    call: Call, rows: Sequence[Value], scale: Value, shift: Value, ids: Value, mask: Value
) -> list[Value]:
    need_integers(mask)
    total = apply(Variadic("add"), *filter(None, rows))
    y = apply(LayerNorm(call.get("epsilon", BERT_EPSILON)), total, scale, shift)
    return [y, apply(MaskLengths(), ids, mask), total]
