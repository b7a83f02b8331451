"""Matrix products, which run as 1×1 convolutions whose pixels are the rows."""

from __future__ import annotations

import math
from dataclasses import dataclass

from micrort.dtypes import Array, is_floating, widened
from micrort.errors import UnsupportedError
from micrort.graph import ABSENT, Node
from micrort.limits import count_work
from micrort.lowering.builder import Builder
from micrort.lowering.filters import Slide, emit_filter, tidy
from micrort.lowering.views import View
from micrort.ops.activations import fused_activation
from micrort.ops.base import apply, compose
from micrort.ops.elementwise import add, mul
from micrort.ops.filter import Filter
from micrort.ops.packing import Panels
from micrort.ops.reading import Call, need_numbers, need_same_type, reads
from micrort.ops.reduce import reduce_over
from micrort.ops.reshaping import squeeze, unsqueeze
from micrort.ops.views import transpose
from micrort.shapes import Shape, ShapeError, Undecided, agree, broadcast, broadcast_to


@dataclass(frozen=True)
class MatMul(Filter):
    """Of operands with at least two axes each."""

    def shape(self, x: Node, w: Node, bias: Node, residual: Node) -> Shape:
        *batch, depth, columns = self.weight_shape(w)
        agree(x.shape[-1], depth, f"the inner sizes of {x.shape} and {self.weight_shape(w)}")
        return *broadcast(x.shape[:-2], tuple(batch)), x.shape[-2], columns

    def compute(self, x: Array, w: Array, bias: Array | None, residual: Array | None) -> Array:
        if not self.is_plain or residual is not None:
            raise Undecided
        count_work(math.prod(broadcast(x.shape[:-2], w.shape[:-2])) * math.prod(x.shape[-2:]) * w.shape[-1])
        return widened(x) @ widened(w) + (0 if bias is None else bias)  # type: ignore[no-any-return]

    def channels(self, w: Node) -> tuple[int, int]:
        return self.weight_shape(w)[-1], 0

    def scaled(self, w: Array, factors: Array) -> Array:
        return w * factors

    def pack(self, w: Node) -> Node:
        return apply(Panels(), w)

    def lower(self, b: Builder, y: Node, x: Node, w: Node, bias: Node, residual: Node) -> None:
        batch, last = y.shape[:-2], y.rank - 1
        panels = b.view(w).expand((*batch, *w.shape[-3:])) if math.prod(w.shape[:-3]) > 1 else b.view(w)
        samples = math.prod(panels.shape[:-3])

        def image(view: View, columns: int) -> View | None:
            """With one set of weights for all, any two runs of the leading axes can be the height and the width."""
            if samples > 1:
                return view.reshape((samples, y.shape[-2], 1, columns))
            splits = [(math.prod(y.shape[:-1]), 1), (math.prod(batch), y.shape[-2])]
            return view.reshape((1, *splits[split], columns))

        views = [b.dense_along(b.view(x), x.rank - 1).expand((*y.shape[:-1], x.shape[-1]))]
        views += [b.dense_along(b.view(residual), last)] if residual else []
        target = b.output(y)
        split = 0 if all(view.reshape((math.prod(y.shape[:-1]), view.shape[-1])) for view in (*views, target)) else 1
        images = [image(view, view.shape[-1]) or image(b.rearranged(view), view.shape[-1]) for view in views]
        result = target if image(target, y.shape[-1]) else b.temporary(y.shape, y.dtype)
        y_image, x_image, *added = [tidy(view) for view in (image(result, y.shape[-1]), *images) if view]
        weights = b.dense_along(b.reshaped(panels, (samples, math.prod(w.shape[-3:]))), 1)
        bias_view = b.dense_along(b.view(bias), 0) if bias else None
        operands = (y_image, x_image, weights, bias_view, added[0] if added else None)
        emit_filter(b, self.layout, operands, Slide(), 1, self.epilogue)
        b.copy(target, result)


def matmul(x: Node, w: Node) -> Node:
    """As NumPy's."""
    if 0 in (x.rank, w.rank):
        raise ShapeError("a scalar has no matrix product")
    if x.rank == 1:
        return squeeze(matmul(unsqueeze(x, 0), w), -2 if w.rank > 1 else -1)
    if w.rank == 1:
        return squeeze(matmul(x, unsqueeze(w, 1)), -1)
    if not is_floating(x.dtype):
        agree(x.shape[-1], w.shape[-2], f"the inner sizes of {x.shape} and {w.shape}")
        return reduce_over("add", mul(unsqueeze(x, -1), unsqueeze(w, -3)), [-2], keep=False)
    return apply(MatMul(), x, w, ABSENT, ABSENT)


@reads("MatMul")
def read_matmul(call: Call, x: Node, w: Node) -> Node:
    """Integers are multiplied elementwise and summed, which suits only small matrices."""
    need_numbers(x)
    need_same_type(x, w)
    return compose(matmul, x, w)


@reads("Gemm", since=7)
def read_gemm(call: Call, x: Node, w: Node, bias: Node = ABSENT) -> Node:
    """On integers, `alpha` and `beta` must be whole numbers."""
    need_numbers(x)
    need_same_type(x, w, bias)
    alpha, beta, turn_x = call.get("alpha", 1.0), call.get("beta", 1.0), call.get("transA", False)
    if not (is_floating(x.dtype) or (alpha.is_integer() and beta.is_integer())):
        raise UnsupportedError(f"a fractional alpha or beta on {x.dtype}")

    def gemm(x: Node, w: Node, bias: Node) -> Node:
        if turn_x and x.rank > 1:
            x = transpose(x, (*range(x.rank - 2), x.rank - 1, x.rank - 2))
        y = matmul(x, w)
        y = y if alpha == 1 else mul(y, alpha)
        if not bias:
            return y
        if bias.known_shape is not None:
            broadcast_to(bias.shape, y.shape, "the bias")
        return add(y, bias if beta == 1 else mul(bias, beta))

    # A transpose that moves nothing still states the rank, so that the weights are packed before sizes are known.
    x = transpose(x, (0, 1)) if call.opset < 29 else x
    w = transpose(w, (1, 0) if call.get("transB", False) else (0, 1))
    return compose(gemm, x, w, bias if beta else ABSENT)


@reads("FusedGemm", domain="com.microsoft")
def read_fused_gemm(call: Call, x: Node, w: Node, bias: Node = ABSENT) -> Node:
    given = [call.optional(f"activation_{name}", float) for name in ("alpha", "beta")]
    return fused_activation(call, read_gemm(call, x, w, bias), tuple(value for value in given if value is not None))
