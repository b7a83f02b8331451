"""The general matrix product, with its transposes, factors and bias."""

from __future__ import annotations

from micrort.ir.dim import broadcast_to
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value
from micrort.ir.op import Composite
from micrort.ops.math.elementwise import add, mul
from micrort.ops.nn.matmul import matmul
from micrort.ops.tensor.views import transpose


@frozen
class Gemm(Composite):
    """alpha · x w + beta · bias, perhaps with the last two axes of `x` or `w` transposed."""

    alpha: float = 1.0
    beta: float = 1.0
    transposes_x: bool = False
    transposes_w: bool = False
    takes_any_rank: bool = False  # of `x`, which otherwise is a matrix

    def decompose(self, x: Value, w: Value, bias: Value) -> Value:
        x_rank = x.rank if self.takes_any_rank else 2
        y = matmul(_oriented(x, x_rank, self.transposes_x), _oriented(w, 2, self.transposes_w))
        y = y if self.alpha == 1 else mul(y, self.alpha)
        if not (bias and self.beta):
            return y
        if bias.known_shape is not None:
            broadcast_to(bias.shape, y.shape, "the bias")
        return add(y, bias if self.beta == 1 else mul(bias, self.beta))


def _oriented(operand: Value, rank: int, is_transposed: bool) -> Value:
    """Swap an operand's last two axes if it is transposed.

    A transpose that moves nothing still states the rank, so that the weights are packed before sizes are known.
    """
    axes = list(range(rank))
    if is_transposed:
        axes[-2:] = reversed(axes[-2:])
    return transpose(operand, axes)
