"""Keeps constants of 8 or 4 bits that small, where a product or a Gather reads the floats that they stand for."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from micrort.compiler.passes.tied_weights import is_table_lookup, read_from_panels
from micrort.host.staging import staging
from micrort.host.tuples import NamedTuple
from micrort.ir.dtypes import FLOAT32, Array, is_8_bit
from micrort.ir.graph import Value, constant, integers
from micrort.ir.op import apply, apply_like
from micrort.ir.quantization import QuantParams
from micrort.ir.rewrite import Rewriter
from micrort.ops.math.elementwise import cast, mul, sub, unary
from micrort.ops.nn.conv import Conv
from micrort.ops.nn.matmul import MatMul
from micrort.ops.quantized.narrow import BlockedParams, narrow_weights, unsigned
from micrort.ops.tensor.indexing import Gather, gather
from micrort.ops.tensor.reshaping import Reshape, squeeze
from micrort.ops.tensor.views import slice_axis

NIBBLE_VALUES = 16

Packing = tuple[Conv | MatMul, Value]  # an operator that reads packed weights, and those


class IntegerTable(NamedTuple):
    """A table as it is held. One in blocks or in pairs of 4 bits has the axes [rows, blocks, 1, bytes]."""

    values: Value
    scales: Value
    zeros: Value
    are_pairs: bool


@staging()
def keep_weights_narrow(rewriter: Rewriter) -> None:
    tables: dict[Value, IntegerTable] = {}
    for y in rewriter.values(Gather):
        if is_table_lookup(y) and (stored := _stored(y.inputs[0])):
            _look_up_integers(rewriter, y, *stored, tables)
    packings: dict[Hashable, tuple[Array, Packing]] = {}  # Holding the integers keeps their address their own.
    for y in rewriter.values(Conv, MatMul):
        op, (x, w, *others) = y.op, y.inputs
        assert isinstance(op, Conv | MatMul)
        if not op.is_plain or not (stored := _stored(w)):
            continue
        values, quant = stored
        groups = op.groups if isinstance(op, Conv) else None
        way = groups, values.ctypes.data, values.dtype, values.shape, values.strides, quant
        if not (packing := packings[way][1] if way in packings else _packed(rewriter, op, values, quant)):
            continue
        packings[way] = values, packing
        like, packed = packing
        op = replace(op, layout=like.layout, block=like.block, unpacked=like.unpacked)
        rewriter.replace(y, apply_like(y, op, x, packed, *others))


def _stored(w: Value) -> tuple[Array, QuantParams] | None:
    """Return the 8-bit integers behind a constant and what they stand for, if it has such."""
    stored = w.dequantized_from
    return (stored.array, stored.quant) if stored and stored.quant and is_8_bit(stored.dtype) and w.size else None


def _packed(rewriter: Rewriter, op: Conv | MatMul, values: Array, quant: QuantParams) -> Packing | None:
    """Pack a product's weights. A depthwise convolution has too few to matter, and a kernel of its own."""
    shape = values.shape
    if isinstance(op, Conv) and op.groups > 1 and shape[1] == 1:
        return None
    if isinstance(op, MatMul):
        if len(shape) != 2:
            return None
        values, quant = values.T, quant.transposed((1, 0))
    if not (weights := narrow_weights(values, quant)):
        return None
    op, packed = weights.packed_for(op, shape)
    if isinstance(op, MatMul):
        read_from_panels(rewriter, weights, packed)
    return op, packed


def _look_up_integers(
    rewriter: Rewriter, y: Value, stored: Array, quant: QuantParams, tables: dict[Value, IntegerTable]
) -> None:
    """Gather a table's integers, and dequantize only those."""
    table, indices = y.inputs[0], squeeze(y.inputs[1], -1)
    if isinstance(quant, BlockedParams) and quant.axis != 1:
        return
    values, scales, zeros, are_pairs = tables[table] = tables.get(table) or _integer_table(stored, quant)

    def rows_of(numbers: Value) -> Value:
        return constant(numbers.array[0]) if len(numbers.array) == 1 else gather(numbers, indices, 0)

    rows = cast(gather(values, indices, 0), FLOAT32)
    if are_pairs:  # Each byte gives two elements, half a block apart.
        shifted = unary("floor", mul(rows, constant([[1], [1 / NIBBLE_VALUES]], FLOAT32)))
        rows = sub(shifted, mul(unary("floor", mul(shifted, 1 / NIBBLE_VALUES)), NIBBLE_VALUES))
    floats = mul(sub(rows, cast(rows_of(zeros), FLOAT32)), rows_of(scales))
    if values.rank > table.rank:
        padded = math.prod(values.shape[1:]) * (2 if are_pairs else 1)
        floats = apply(Reshape(allow_zero=False), floats, integers([0] * indices.rank + [padded]))
        floats = slice_axis(floats, indices.rank, 0, table.shape[1])
    rewriter.replace(y, floats)


def _integer_table(stored: Array, quant: QuantParams) -> IntegerTable:
    scales, zeros = quant.arrays(2)
    values, zeros, bits = unsigned(stored, zeros)
    columns = stored.shape[1]
    block = min(quant.block, columns) if isinstance(quant, BlockedParams) else columns
    if spare := -columns % block:
        values = np.pad(values, [(0, 0), (0, spare)])
    halves = 2 if bits == 4 and block % 2 == 0 else 1
    if isinstance(quant, BlockedParams) or halves == 2:
        by_block = (-1, 1, 1) if isinstance(quant, BlockedParams) or scales.shape[1] == 1 else (1, halves, -1)
        scales, zeros = (numbers.reshape(len(numbers), *by_block) for numbers in (scales, zeros))
        values = values.reshape(len(values), -1, halves, block // halves)
        values = values[:, :, :1] | values[:, :, 1:] << 4 if halves == 2 else values
    if zeros.min() == zeros.max():
        zeros = zeros.reshape(-1)[:1]
    return IntegerTable(constant(values), constant(scales), constant(zeros.astype(np.float16)), halves == 2)
