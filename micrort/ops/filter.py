"""What convolutions and matrix products share: weights to pack, a bias, and an epilogue to fuse into."""

from __future__ import annotations

from dataclasses import dataclass, field

from micrort.dtypes import FLOAT32, Array, DType
from micrort.graph import Node
from micrort.lowering.filters import Epilogue
from micrort.ops.base import Op
from micrort.shapes import Shape


@dataclass(frozen=True)
class Filter(Op):
    """Its inputs are x, the weights, a bias by channel and a residual of the result's shape.

    The reference knows only the plain operator. The passes add the epilogue and the residual, and pack.
    """

    epilogue: Epilogue = field(default=Epilogue(), kw_only=True)
    unpacked: Shape | None = field(default=None, kw_only=True)  # the weights' own shape, once they are packed
    layout: str = field(default="panels", kw_only=True)
    weight_type: DType = field(default=FLOAT32, kw_only=True)  # in which to hold constant panels

    def weight_shape(self, w: Node) -> Shape:
        return self.unpacked or w.shape

    def channels(self, w: Node) -> tuple[int, int]:
        """How many the result has, and how many of its axes follow them."""
        raise NotImplementedError

    def scaled(self, w: Array, factors: Array) -> Array:
        """The weights for a result multiplied by a factor for each channel."""
        raise NotImplementedError

    def layout_for(self, node: Node) -> str:
        return "panels"

    def pack(self, w: Node) -> Node:
        """The weights in this operator's layout."""
        raise NotImplementedError

    @property
    def is_plain(self) -> bool:
        return self.unpacked is None and self.epilogue.is_linear
