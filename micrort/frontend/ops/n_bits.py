"""Readers of ONNX Runtime's operators on weights of a few bits."""

from __future__ import annotations

from micrort.errors import ModelError, UnsupportedError
from micrort.frontend.ops.quantization import dequantize, dequantized_tensor
from micrort.frontend.reader import MICROSOFT, Call, Tensor, need_floats, need_integers, reads
from micrort.ir.dim import axis_of, broadcast_to
from micrort.ir.dtypes import FLOAT32, UINT8
from micrort.ir.graph import ABSENT, Value, constant
from micrort.ir.op import apply
from micrort.ops.math.elementwise import add
from micrort.ops.quantized.n_bits import MatMulNBits
from micrort.ops.quantized.narrow import split_fields
from micrort.ops.tensor.indexing import GatherAlongAxis

MIN_BLOCK = 16


@reads("MatMulNBits", domain=MICROSOFT)
def read_matmul_n_bits(
    call: Call, x: Value, w: Value, scales: Value, zeros: Value = ABSENT, groups: Value = ABSENT, bias: Value = ABSENT
) -> Value:
    """It takes constant weights of 2, 4 or 8 bits, without `g_idx`. It sums in float32 at any `accuracy_level`."""
    need_floats(x, scales, bias)
    call.need_same_type(x, scales, bias)
    call.ignore("accuracy_level")
    call.choice("weight_prepacked", 0)
    depth, channels, block = (call.require(name, int) for name in ("K", "N", "block_size"))
    bits = call.choice("bits", 4, 2, 8)
    if min(depth, channels) < 1 or block < MIN_BLOCK or block & (block - 1):
        raise ModelError(f"K is {depth}, N is {channels} and block_size is {block}")
    if x.dtype != FLOAT32 or w.dtype != UINT8 or (zeros and zeros.dtype not in (UINT8, FLOAT32)):
        raise UnsupportedError(f"types {', '.join(str(value.dtype) for value in (x, w, scales, zeros) if value)}")
    if groups:
        raise UnsupportedError("g_idx")
    y = apply(MatMulNBits(depth, channels, bits, block), x, w, scales, zeros)
    if not bias:
        return y
    broadcast_to(bias.shape_of_rank(1), (channels,), "the bias")
    return add(y, bias)


@reads("GatherBlockQuantized", domain=MICROSOFT)
def read_gather_block_quantized(
    call: Call, table: Value, indices: Value, scales: Value, zeros: Value = ABSENT
) -> Tensor:
    """It takes a constant table."""
    need_integers(indices)
    if any(value.data is None for value in (table, scales, zeros)):
        raise UnsupportedError("a table that is not constant")
    axis, block = axis_of(call.get("quantize_axis", 1), table.rank), call.get("block_size", 128)
    bits = call.choice("bits", 4, 2, 8)
    if block < 1 or scales.rank != table.rank:
        raise ModelError(f"scales of shape {scales.shape} are not for blocks of {block} in {table.shape}")
    if table.dtype == UINT8:  # Its bytes hold several numbers along the last axis, and so do those of its zero points.
        table = constant(split_fields(table.array, bits))
        if zeros.dtype == UINT8 and zeros.rank == table.rank:
            zeros = constant(split_fields(zeros.array, bits)[..., : scales.shape[-1]])
        zeros = zeros or constant(1 << (bits - 1), UINT8)
    floats = dequantized_tensor(dequantize(table, scales, zeros, axis, block), call.declared(2))
    return floats._replace(value=apply(GatherAlongAxis(call.get("gather_axis", 0)), floats.value, indices))
