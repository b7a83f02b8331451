"""Windows and mel filter banks, which follow from a few numbers."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from micrort.errors import ModelError
from micrort.ir.dim import Shape, ShapeError, free, maximum
from micrort.ir.dtypes import FLOAT32, FLOAT64, Array, DType
from micrort.ir.frozen import frozen
from micrort.ir.graph import Value, constant
from micrort.ir.op import Op, apply
from micrort.ops.math.elementwise import add, cast, div, mul, unary
from micrort.ops.tensor.constants import count_up

MEL_CORNER_HERTZ = 700  # a mel is in proportion to log(1 + hertz / this)


@frozen
class CosineWindow(Op):
    """A sum of cosines, of which the k-th makes k turns in the window's period."""

    coefficients: tuple[float, ...]
    periodic: bool
    to: DType

    static_inputs = (0,)

    def dtype(self, *inputs: Value) -> DType:
        return self.to

    def infer(self, size: Value) -> Shape:
        if not size.is_known:
            return (free(),)
        if size.integer() < 0:
            raise ShapeError(f"a window cannot have {size.integer()} points")
        return (size.integer(),)

    def _period(self, size: int) -> int:
        return maximum(size if self.periodic else size - 1, 1)

    def simplify(self, size: Value) -> Value | None:
        """Compute a window of a free size at each run."""
        if size.symbolic is None:
            return None
        real = self.to if self.to == FLOAT64 else FLOAT32
        turns = div(cast(count_up(0, size.integer()), real), self._period(size.integer()))
        terms = [mul(unary("cos", mul(turns, k * math.tau)), factor) for k, factor in enumerate(self.coefficients)]
        return cast(reduce(add, terms), self.to)

    def compute(self, size: Array) -> Array:
        angles = np.arange(size.item()) * math.tau / self._period(size.item())
        return np.asarray(sum(factor * np.cos(k * angles) for k, factor in enumerate(self.coefficients)))


@frozen
class MelWeights(Op):
    """Triangular filters [bins, bands]. As ONNX has it, their corners are rounded down to whole bins."""

    to: DType

    static_inputs = (0, 1, 2, 3, 4)

    def dtype(self, *inputs: Value) -> DType:
        return self.to

    def infer(self, bands: Value, length: Value, rate: Value, low: Value, high: Value) -> Shape:
        if not (bands.is_known and length.is_known):
            return free(), free()
        if bands.integer() < 0 or length.integer() < 1:
            raise ShapeError(f"there are no {bands.integer()} bands of a transform of {length.integer()} points")
        return length.integer() // 2 + 1, bands.integer()

    def simplify(self, *inputs: Value) -> Value | None:
        """Fix any free size among the inputs, since only NumPy makes the filters."""
        if not all(value.is_known for value in inputs) or all(value.symbolic is None for value in inputs):
            return None
        fixed = [value if value.symbolic is None else constant(int(value.item()), value.dtype) for value in inputs]
        return apply(self, *fixed)

    def compute(self, *arrays: Array) -> Array:
        bands, length, rate, low, high = (constant(array).item() for array in arrays)
        bins = np.arange(length // 2 + 1)[:, None]
        if not (rate > 0 and 0 <= low <= high and (length + 1) * high / rate < len(bins) + 1):
            raise ModelError(f"{low:g} to {high:g} Hz is no range within a spectrum sampled at {rate} Hz")
        first, last = np.log1p(np.array([low, high]) / MEL_CORNER_HERTZ)
        hertz = MEL_CORNER_HERTZ * np.expm1(first + np.arange(bands + 2) * ((last - first) / (bands + 2)))
        hertz[0] = low  # which may lie exactly on a bin, and must not be rounded to below it
        corners = (length + 1) * hertz // rate
        left, centre, right = corners[:-2], corners[1:-1], corners[2:]
        rising, falling = (bins - left) / np.maximum(centre - left, 1), (right - bins) / np.maximum(right - centre, 1)
        return np.where(bins == centre, 1, np.maximum(np.minimum(rising, falling), 0))
