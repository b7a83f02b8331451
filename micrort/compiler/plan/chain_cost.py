"""A rough model, in cycles, of what a chain gains.

A ring saves sending a tensor out of the cache and back. It costs the rows that two threads both compute, and a call to
each step for each band, which reads its weights again.
"""

from __future__ import annotations

from typing import NamedTuple

from micrort.compiler.plan.chain_rules import Link
from micrort.engine import RING_BYTES, ring_budget
from micrort.ir.dim import typical
from micrort.ops.lowering.steps import Band, ConvStep, DepthwiseStep, PoolStep, ResizeStep, Step
from micrort.ops.lowering.views import Buffer

CACHED_BYTES = 32 << 10  # a smaller tensor stays in cache anyway
CYCLES_PER_BYTE_SAVED = 0.12
CYCLES_PER_BARRIER = 5000  # that threads save by not meeting after a step
CYCLES_PER_CALL = 1200
CYCLES_PER_ROW = 300  # in a chain, an elementwise step can't merge its rows
CYCLES_PER_WEIGHT_BYTE = 0.04
MACS_PER_CYCLE = 14
RESULTS_PER_CYCLE = 4
THREADS = 2  # that halos are priced for
MAX_SPILL = 3  # by which a chain is slowed, at most, when its rings and weights outgrow the cache


class Need(NamedTuple):
    """The rows of a buffer that a band of the chain's result takes."""

    per_row: float = 1  # of the band
    halo: float = 0  # the further rows that windows reach


class ChainCost:
    """Adds up a chain from its last step to its first."""

    def __init__(self, last: Step) -> None:
        self._last = last
        self._needs: dict[Buffer, Need] = {}
        self._rings: set[Buffer] = set()
        self._steps = 0
        self._saved_cycles = 0.0
        self._bytes_per_row = 0.0  # of all the rings, for each row of a band
        self._halo_bytes = 0.0
        self._weight_bytes = 0.0
        self._budget = 0.0  # for the rings

    def add(self, link: Link) -> None:
        step = link.step
        assert step.band is not None
        self._steps += 1
        need = self._add_ring(step, step.band) if link.fills_ring else Need()
        if not isinstance(step, ConvStep | PoolStep | ResizeStep):
            self._saved_cycles -= typical(step.y.shape[0]) * typical(step.y.shape[1]) * CYCLES_PER_ROW
        if isinstance(step, ConvStep) and not isinstance(step, DepthwiseStep):
            self._weight_bytes += typical(step.weights.shape[1]) * step.weights.dtype.itemsize
        for position, x in enumerate(step.inputs):
            stride, extent, _ = Band() if position else step.band
            per_row, halo = self._needs.get(x.buffer, (0, 0))
            own_halo = need.halo * stride + max(typical(extent) - stride, 0)
            self._needs[x.buffer] = Need(max(per_row, need.per_row * stride), max(halo, own_halo))

    def gain(self) -> float:
        samples, rows = map(typical, self._last.y.shape[:2])
        band_height = max((self._budget - self._halo_bytes) / self._bytes_per_row, 1)
        further_bands = samples * max(rows / band_height - 1, 0)
        working_bytes = self._bytes_per_row + self._halo_bytes + self._weight_bytes
        spill = min(max(working_bytes / RING_BYTES, 1), MAX_SPILL)
        cycles_per_band = self._steps * CYCLES_PER_CALL + self._weight_bytes * CYCLES_PER_WEIGHT_BYTE * spill
        return self._saved_cycles / spill - further_bands * cycles_per_band

    def _add_ring(self, step: Step, band: Band) -> Need:
        y, rows = step.y, typical(step.y.shape[1])
        need = self._needs[y.buffer]
        need = need._replace(halo=need.halo + band.grain - 1)
        if y.buffer not in self._rings:
            self._rings.add(y.buffer)
            row_bytes = max(typical(y.strides[1]), 1) * y.dtype.itemsize
            self._bytes_per_row += need.per_row * row_bytes
            self._halo_bytes += need.halo * row_bytes
            self._budget = max(self._budget, ring_budget(rows * row_bytes, y.dtype.itemsize))
            if (uncached := typical(y.buffer.nbytes) - CACHED_BYTES) > 0:
                self._saved_cycles += uncached * CYCLES_PER_BYTE_SAVED + CYCLES_PER_BARRIER
        step_cycles = typical(step.macs) / MACS_PER_CYCLE + typical(y.size) / RESULTS_PER_CYCLE
        self._saved_cycles -= step_cycles * need.halo / rows / THREADS
        return need
