"""Weights of 8 or 4 bits for products of floats, which stay that small. `engine/core/steps.pxi` gives the layouts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import field, replace
from typing import TypeVar

import numpy as np

from micrort.engine import PANEL
from micrort.host.staging import staged_zeros
from micrort.host.tuples import NamedTuple
from micrort.ir.dim import ceil_div, round_up
from micrort.ir.dtypes import FLOAT32, INT32, UINT8, Array
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value, constant
from micrort.ir.quantization import QuantParams
from micrort.ops.nn.conv import Conv
from micrort.ops.nn.matmul import MatMul

WORD_BITS = 32
LAYOUTS = {8: "bytes", 4: "nibbles"}
MAX_NIBBLE = 15

Product = TypeVar("Product", bound=Conv | MatMul)


@frozen
class BlockedParams(QuantParams):
    """A scale and a zero point for each `block` elements along the axis, and for each index of every other."""

    block: int = field(kw_only=True)
    scales: Array = field(kw_only=True)
    zero_points: Array = field(kw_only=True)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, BlockedParams) or (self.axis, self.block) != (other.axis, other.block):
            return False
        return np.array_equal(self.scales, other.scales) and np.array_equal(self.zero_points, other.zero_points)

    def __hash__(self) -> int:
        return hash((self.axis, self.block))

    def arrays(self, rank: int) -> tuple[Array, Array]:
        """Return the scales and the zero points, which have one element for each block."""
        return self.scales, self.zero_points

    def transposed(self, axes: Sequence[int]) -> BlockedParams:
        moved = super().transposed(axes).axis
        return replace(
            self, axis=moved, scales=self.scales.transpose(axes), zero_points=self.zero_points.transpose(axes)
        )


class NarrowWeights(NamedTuple):
    """Unsigned weights, with a row for each output channel."""

    rows: Array  # uint8 [N, bytes]; two 4-bit weights share a byte, the first in its low half
    bits: int
    depth: int
    block: int  # so much of the depth has one scale and zero point
    scales: Array  # [N, blocks], as are the zero points
    zeros: Array

    @property
    def suits_the_engine(self) -> bool:
        """Whether its blocks are whole words, its scales are finite, and float16 holds its zero points."""
        is_in_words = self.block >= self.depth or self.block % (WORD_BITS // self.bits) == 0
        with np.errstate(over="ignore"):
            has_plain_zeros = self.zeros.dtype.kind != "f" or (self.zeros.astype(np.float16) == self.zeros).all()
        return bool(is_in_words and has_plain_zeros and np.isfinite(self.scales).all() and self.rows.size)

    @property
    def parameter_words(self) -> int:
        """How many words of scales and zero points each packed panel begins with."""
        return int(self.scales.shape[1]) * PANEL * 3 // 2

    def dequantized(self) -> Array:
        """Return the float32 weights [N, depth]."""
        values = split_fields(self.rows, self.bits)[:, : self.depth].astype(FLOAT32)
        blocks = np.arange(self.depth) // self.block
        return np.asarray((values - self.zeros.astype(FLOAT32)[:, blocks]) * self.scales[:, blocks])

    def packed_for(self, op: Product, unpacked: tuple[int, ...]) -> tuple[Product, Value]:
        """Return the operator that reads these weights in place of floats of that shape, and its packed weights."""
        fields, groups = WORD_BITS // self.bits, op.groups if isinstance(op, Conv) else 1
        word_count, blocks = ceil_div(self.depth, fields), self.scales.shape[1]
        rows = self.rows[:, : 4 * word_count]
        if rows.shape[1] < 4 * word_count:
            rows = np.pad(rows, [(0, 0), (0, 4 * word_count - rows.shape[1])])
        words = _in_panels(np.ascontiguousarray(rows).view(INT32), groups)

        packed = staged_zeros((len(words), self.parameter_words + word_count * PANEL), INT32)
        parameters = packed[:, : self.parameter_words].reshape(len(words), blocks, -1)
        parameters[..., :PANEL] = _in_panels(self.scales.astype(FLOAT32), groups).view(INT32)
        parameters[..., PANEL:] = np.ascontiguousarray(_in_panels(self.zeros.astype(np.float16), groups)).view(INT32)
        packed[:, self.parameter_words :].reshape(words.shape)[...] = words
        block = round_up(min(self.block, self.depth), fields)
        op = replace(op, layout=LAYOUTS[self.bits], block=block, unpacked=unpacked)
        return op, constant(packed.reshape((1, -1) if isinstance(op, Conv) else (1, 1, -1)))


def _in_panels(rows: Array, groups: int) -> Array:
    """Return [N, columns] as [panels, columns, 16], with each group's last panel filled with zeros."""
    grouped = rows.reshape(groups, -1, rows.shape[1])
    if spare := -grouped.shape[1] % PANEL:
        grouped = np.pad(grouped, [(0, 0), (0, spare), (0, 0)])
    return grouped.reshape(-1, PANEL, rows.shape[1]).swapaxes(1, 2)


def split_fields(packed: Array, bits: int) -> Array:
    """Give each field of so many bits a byte of its own along the last axis, the lowest first."""
    fields = packed[..., None] >> np.arange(0, 8, bits, dtype=UINT8) & np.uint8((1 << bits) - 1)
    return np.reshape(fields, (*packed.shape[:-1], packed.shape[-1] * 8 // bits))


def unsigned(stored: Array, zeros: Array) -> tuple[Array, Array, int]:
    """Shift 8-bit integers and their zero points to be unsigned. Return those, and the bits that they need."""
    low, high = int(stored.min()), int(stored.max())
    bits = 4 if high - low <= MAX_NIBBLE else 8
    shift = -low if bits == 4 else -int(np.iinfo(stored.dtype).min)
    values = stored.view(UINT8) + np.uint8(shift % 256) if shift else stored.view(UINT8)
    return values, zeros.astype(np.int16) + shift, bits


def narrow_weights(stored: Array, quant: QuantParams) -> NarrowWeights | None:
    """Take 8-bit weights [outputs, inputs, *kernel], unless their scales vary within a word."""
    outputs, inputs, *kernel = stored.shape
    depth = inputs * math.prod(kernel)
    if isinstance(quant, BlockedParams):
        if quant.axis != 1 or (depth > inputs and inputs % min(quant.block, inputs)):
            return None
        block = min(quant.block, inputs)
    elif quant.axis in (None, 0):
        block = depth
    else:
        return None

    def by_tap(array: Array) -> Array:
        rows = np.moveaxis(array, 1, -1).reshape(len(array), -1)
        return np.broadcast_to(rows, (outputs, rows.shape[1]))

    scales, zeros = quant.arrays(stored.ndim)
    values, zeros, bits = unsigned(stored, zeros)
    weights = NarrowWeights(by_tap(values), 8, depth, block, by_tap(scales), by_tap(zeros))
    if bits == 4 and weights._replace(bits=4).suits_the_engine:
        pairs = weights.rows[:, 0::2].copy()
        pairs[:, : depth // 2] |= weights.rows[:, 1::2] << 4
        return weights._replace(rows=pairs, bits=4)
    return weights if weights.suits_the_engine else None
