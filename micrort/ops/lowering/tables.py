"""The constants that belong to one plan, as opposed to the weights that all of a model's plans share."""

from __future__ import annotations

from micrort.engine import ALIGNMENT
from micrort.host.tuples import NamedTuple
from micrort.ir.dim import round_up
from micrort.ir.dtypes import FLOAT32, INT32, Array, DType
from micrort.ops.lowering.views import Buffer, View, dense_strides, row_major


class Table(NamedTuple):
    offset: int
    elements: Array  # which may be expressions
    dtype: DType


class Sampling(NamedTuple):
    """A resize along one axis, whose tables the engine fills. `engine/core/templates.pxi` defines the fields."""

    inputs: int
    outputs: int
    slope: int = 1
    offset: int = 0
    denominator: int = 1
    taps: int = 1
    excludes_outside: bool = False
    cubic_a: float = 0.0


class SampledTables(NamedTuple):
    indices: View
    weights: View | None


class Tables:
    """Those that are held come first. The samplings' follow, since their sizes vary."""

    def __init__(self) -> None:
        self.held: list[Table] = []
        self.held_bytes = 0
        self.samplings: dict[Sampling, SampledTables] = {}

    def add(self, elements: Array, dtype: DType) -> View:
        buffer = Buffer("tables", elements.size * dtype.itemsize, self.held_bytes)
        self.held.append(Table(self.held_bytes, elements, dtype))
        self.held_bytes += round_up(buffer.nbytes, ALIGNMENT)
        return View(buffer, dtype, elements.shape, dense_strides(elements.shape, row_major(elements.ndim)))

    def sample(self, sampling: Sampling) -> SampledTables:
        def table(dtype: DType) -> View:
            buffer = Buffer("tables", sampling.outputs * sampling.taps * dtype.itemsize)
            return View(buffer, dtype, (sampling.outputs, sampling.taps), (sampling.taps, 1))

        if sampling not in self.samplings:
            self.samplings[sampling] = SampledTables(table(INT32), table(FLOAT32) if sampling.taps > 1 else None)
        return self.samplings[sampling]

    def place_samplings(self) -> int:
        """Give the samplings' tables their offsets, once all others have theirs. Return the size of them all."""
        end = self.held_bytes
        for tables in self.samplings.values():
            for view in filter(None, tables):
                view.buffer.offset = end
                end += view.buffer.nbytes
        return end
