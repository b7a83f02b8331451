"""Matrix products, which run as 1×1 convolutions whose pixels are the rows."""

from __future__ import annotations

import math

from micrort.engine import MAX_GEMV_OUTPUTS
from micrort.ir.dim import (
    Shape,
    ShapeError,
    Undecided,
    agree,
    are_numbers,
    broadcast,
    is_fixed,
    is_one,
    is_same,
)
from micrort.ir.dtypes import INT32, Array, DType, is_floating, widened
from micrort.ir.frozen import frozen
from micrort.ir.graph import ABSENT, Value
from micrort.ir.limits import count_work
from micrort.ir.op import Composite, apply
from micrort.ops.lowering.builder import Builder
from micrort.ops.lowering.convolutions import ConvOperands, emit_convolution
from micrort.ops.lowering.images import tidy
from micrort.ops.lowering.views import View
from micrort.ops.math.elementwise import mul
from micrort.ops.math.reduce import reduce_over
from micrort.ops.nn.linear import ConvOrGemm
from micrort.ops.nn.packing import Panels
from micrort.ops.nn.scanned_matmul import ScannedMatMul
from micrort.ops.tensor.reshaping import squeeze, unsqueeze

MAX_STRIDED_ROWS = 240  # beyond which the engine would pack run-time weights more than once


@frozen
class MatMul(ConvOrGemm):
    """The product of operands with at least two axes each. Weights that arrive at run time are seldom packed."""

    transposes_weights: bool = False  # which are then a matrix [N, K] that is not packed

    def infer(self, x: Value, w: Value, bias: Value, residual: Value) -> Shape:
        *batch, depth, columns = self.weight_shape(w)
        agree(x.shape[-1], depth, f"the inner sizes of {x.shape} and {self.weight_shape(w)}")
        return *broadcast(x.shape[:-2], tuple(batch)), x.shape[-2], columns

    def compute(self, x: Array, w: Array, bias: Array | None, residual: Array | None) -> Array:
        if not self.is_plain or residual is not None:
            raise Undecided
        batch = broadcast(x.shape[:-2], w.shape[:-2])
        count_work(math.prod((*batch, *x.shape[-2:], w.shape[-1])))
        return widened(x) @ widened(w) + (0 if bias is None else bias)  # type: ignore[no-any-return]

    def channels(self, w: Value) -> tuple[int, int]:
        return self.weight_shape(w)[-1], 0

    def scaled(self, w: Array, factors: Array) -> Array:
        return w * factors

    def layout_for(self, y: Value, w: Value, weight_type: DType) -> str:
        if w.data is not None or any(is_same(size, 0) for size in w.shape):
            return "panels"
        rows, columns = y.shape[-2:] if y.known_shape else (0, 0)
        is_read_often = are_numbers([rows, columns]) and rows > MAX_STRIDED_ROWS and columns > MAX_GEMV_OUTPUTS
        return "panels" if is_read_often else "strided"

    def pack(self, w: Value) -> Value:
        return w if self.layout == "strided" else apply(Panels(), w)

    def lower(self, b: Builder, y: Value, x: Value, w: Value, bias: Value, residual: Value) -> None:
        batch, last = y.shape[:-2], y.rank - 1
        weights = self._by_sample(b, w, batch)
        samples = weights.shape[0]
        source = b.dense_along(b.view(x), x.rank - 1).expand((*y.shape[:-1], x.shape[-1]))
        added = b.optional(residual, last)
        target = b.output(y)
        pixels = _rows_as_pixels([source, target, *([added] if added else [])], samples)

        def as_image(view: View) -> View:
            return tidy(b.reshaped(view, (*pixels, view.shape[-1])))

        x_image, added_image = as_image(source), added and as_image(added)
        result = target if target.reshape((*pixels, y.shape[-1])) else b.temporary(y.shape, y.dtype)
        operands = ConvOperands(as_image(result), x_image, weights, b.optional(bias, 0), added_image)
        emit_convolution(
            b, operands, None, 1, self.layout, self.epilogue, self.block, self.arithmetic, self.may_skip_zeros
        )
        b.copy(target, result)

    def _by_sample(self, b: Builder, w: Value, batch: Shape) -> View:
        """Return the weights with one axis of samples: one for all the batch, or one for each of its matrices."""
        view = b.view(w).transpose((1, 0)) if self.transposes_weights else b.view(w)
        own = view.shape[-2:] if self.layout == "strided" else view.shape[-3:]
        if not is_one(math.prod(view.shape[: -len(own)])):
            view = view.expand((*batch, *own))
        samples = math.prod(view.shape[: -len(own)])
        if self.layout == "strided":
            return b.reshaped(view, (samples, *own))
        return b.dense_along(b.reshaped(view, (samples, math.prod(own))), 1)


def _rows_as_pixels(operands: list[View], samples: int) -> Shape:
    """Choose the batch, height and width of the image whose pixels are the rows of these stacks of matrices.

    Each set of weights is a sample. With only one, all the rows make one column, if every operand's strides allow it.
    """
    *batch, rows, _ = operands[0].shape
    if not is_one(samples):
        return samples, rows, 1
    all_rows = math.prod(batch) * rows
    if all(view.reshape((all_rows, view.shape[-1])) for view in operands):
        return 1, all_rows, 1
    return 1, math.prod(batch), rows


@frozen
class AnyMatMul(Composite):
    """The product of operands of any rank and type."""

    def decompose(self, x: Value, w: Value) -> Value:
        return matmul(x, w)


@frozen
class WaitingMatMul(Composite):
    """A product that is hidden from the passes until its sizes are known."""

    def infer(self, x: Value, w: Value) -> Shape:
        return MatMul().infer(x, w, ABSENT, ABSENT)

    def decompose(self, x: Value, w: Value) -> Value:
        if not (is_fixed(x.known_shape) and is_fixed(w.known_shape)):
            raise Undecided
        return matmul(x, w)


def matmul(x: Value, w: Value) -> Value:
    """Multiply as NumPy's `matmul` does."""
    if 0 in (x.rank, w.rank):
        raise ShapeError("a scalar has no matrix product")
    if x.rank == 1:
        return squeeze(matmul(unsqueeze(x, 0), w), -2 if w.rank > 1 else -1)
    if w.rank == 1:
        return squeeze(matmul(x, unsqueeze(w, 1)), -1)
    if not is_floating(x.dtype) and x.dtype.itemsize >= INT32.itemsize:
        return apply(ScannedMatMul(), x, w)
    if not is_floating(x.dtype):
        agree(x.shape[-1], w.shape[-2], f"the inner sizes of {x.shape} and {w.shape}")
        return reduce_over("add", mul(unsqueeze(x, -1), unsqueeze(w, -3)), [-2], keep=False)
    return apply(MatMul(), x, w, ABSENT, ABSENT)
