"""What convolutions and matrix products share: weights to pack, a bias, and an epilogue to fuse into."""

from __future__ import annotations

from dataclasses import field
from typing import Any

from micrort.ir.dim import Shape
from micrort.ir.dtypes import Array, DType
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value
from micrort.ir.op import Op
from micrort.ops.lowering.convolutions import Epilogue


@frozen
class ConvOrGemm(Op):
    """A convolution or matrix product of x and weights, plus a bias by channel and a residual of its own shape.

    The reference knows only the plain operator. The passes add the epilogue and the residual, and pack.
    """

    epilogue: Epilogue = field(default=Epilogue(), kw_only=True)
    unpacked: Shape | None = field(default=None, kw_only=True)  # the weights' own shape, once they are packed
    layout: str = field(default="panels", kw_only=True)
    block: int = field(default=0, kw_only=True)  # of the depth, for which weights of 8 or 4 bits have one scale
    arithmetic: str = field(default="float32", kw_only=True)  # the type in which it may multiply
    may_skip_zeros: bool = field(default=False, kw_only=True)  # of x

    @property
    def is_plain(self) -> bool:
        """Whether no pass has packed its weights or given it an epilogue."""
        return self.unpacked is None and self.epilogue.is_linear

    def weight_shape(self, w: Value) -> Shape:
        return self.unpacked or w.shape

    def channels(self, w: Value) -> tuple[int, int]:
        """Return how many channels the result has, and how many of its axes follow them."""
        raise NotImplementedError

    def scaled(self, w: Array, factors: Array) -> Array:
        """Return the weights for a result multiplied by a factor for each channel."""
        raise NotImplementedError

    def layout_for(self, y: Value, w: Value, weight_type: DType) -> str:
        """Choose how to pack the weights, if they are to be held in this type."""
        return "panels"

    def pack(self, w: Value) -> Value:
        """Return the weights in this operator's layout."""
        raise NotImplementedError


class AroundConvOrGemm(Op):
    """Another arithmetic for a convolution or matrix product, whose weights it packs in a way of its own."""

    inner: ConvOrGemm

    def packed(self, *inputs: Any, **_: Any) -> Value:
        """Return the same result, from packed weights."""
        raise NotImplementedError
