"""What the integers of a quantized tensor stand for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from micrort.ir.dtypes import FLOAT32, INT32, Array
from micrort.ir.frozen import frozen


@frozen
class QuantParams:
    """An integer q stands for (q − zero_point) · scale.

    With an `axis`, there is a scale and a zero point for each index along it. Without one, there is one of each.
    """

    scale: tuple[float, ...]
    zero_point: tuple[int, ...]
    axis: int | None = None

    @classmethod
    def per_tensor(cls, scale: float, zero_point: int) -> QuantParams:
        return cls((scale,), (zero_point,))

    def single(self) -> tuple[float, int]:
        """Return the scale and the zero point of a tensor that has only one of each."""
        (scale,), (zero_point,) = self.scale, self.zero_point
        return scale, zero_point

    def arrays(self, rank: int) -> tuple[Array, Array]:
        """Return the scales and the zero points, shaped to broadcast over a tensor of this rank."""
        shape = [-1 if axis == self.axis else 1 for axis in range(rank)]
        return np.array(self.scale, FLOAT32).reshape(shape), np.array(self.zero_point, INT32).reshape(shape)

    def transposed(self, axes: Sequence[int]) -> QuantParams:
        return self if self.axis is None else replace(self, axis=axes.index(self.axis))

    def shifted(self, by: int) -> QuantParams:
        """Return the parameters under which q + `by` stands for what q does under these."""
        return replace(self, zero_point=tuple(zero_point + by for zero_point in self.zero_point))
