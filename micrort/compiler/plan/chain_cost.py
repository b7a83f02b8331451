"""A rough model, in cycles, of what a chain gains.

A ring saves sending a tensor out of the cache and back. It costs the rows that two threads both compute, and a call to
each step for each band, which reads its weights again.
"""

from __future__ import annotations

from micrort.compiler.plan.chain_rules import Link
from micrort.engine import RING_BYTES, ring_budget
from micrort.host.tuples import NamedTuple
from micrort.ir.dim import typical
from micrort.ops.lowering.steps import Band, ConvStep, DepthwiseStep, FrameStep, PoolStep, ResizeStep, Step
from micrort.ops.lowering.views import Buffer

CACHED_BYTES = 32 << 10  # a smaller tensor stays in cache anyway
CYCLES_PER_BYTE_SAVED = 0.12
CYCLES_PER_BARRIER = 5000  # that threads save by not meeting after a step
CYCLES_PER_CALL = 1200
CYCLES_PER_ROW = 300  # in a chain, an elementwise step can't merge the rows of an image
LONG_SIGNAL_BYTES = 4 << 20  # a shorter signal gains less from a ring than its convolutions lose by bands
CYCLES_PER_WEIGHT_BYTE = 0.04
LAYER_MACS_PER_CYCLE = 14  # of a whole layer, which is a little under its tile's rate
RESULTS_PER_CYCLE = 4
THREADS = 2  # that halos are priced for. For more, the engine unchains what no longer pays.
MAX_SPILL = 3  # by which a chain is slowed, at most, when its rings and weights outgrow the cache

# The rows of a buffer that a band of the chain's result takes: so many for each of its own, and a halo.
Need = tuple[float, float]
WHOLE_ROWS = 1.0, 0.0


class StepCost(NamedTuple):
    """What the model needs of one step, at typical sizes."""

    samples: int
    rows: int
    row_bytes: int
    band: Band
    cycles: float
    cycles_lost: float  # by being in any chain
    cycles_saved: float  # if its result is a ring
    weight_bytes: int
    ring_budget: float

    @classmethod
    def of(cls, step: Step) -> StepCost:
        assert step.band is not None
        y, itemsize = step.y, step.y.dtype.itemsize
        samples, rows = map(typical, y.shape[:2])
        row_bytes = max(typical(y.strides[1]), 1) * itemsize
        uncached_bytes = typical(y.buffer.nbytes) - CACHED_BYTES
        rereads_weights = isinstance(step, ConvStep) and not isinstance(step, DepthwiseStep)
        weights = step.operands["weights"] if rereads_weights else None
        is_long_signal = y.rank == 3 and uncached_bytes > LONG_SIGNAL_BYTES
        works_by_rows = is_long_signal or isinstance(step, ConvStep | FrameStep | PoolStep | ResizeStep)
        return cls(
            samples,
            rows,
            row_bytes,
            step.band._replace(extent=typical(step.band.extent)),
            cycles=typical(step.macs) / LAYER_MACS_PER_CYCLE + typical(y.size) / RESULTS_PER_CYCLE,
            cycles_lost=0 if works_by_rows else samples * rows * CYCLES_PER_ROW,
            cycles_saved=uncached_bytes * CYCLES_PER_BYTE_SAVED + CYCLES_PER_BARRIER if uncached_bytes > 0 else 0,
            weight_bytes=typical(weights.shape[1]) * weights.dtype.itemsize if weights else 0,
            ring_budget=ring_budget(rows * row_bytes, itemsize),
        )


class ChainCost:
    """Adds up a chain from its last step to its first."""

    def __init__(self) -> None:
        self._costs: list[StepCost] = []
        self._needs: dict[Buffer, Need] = {}
        self._rings: set[Buffer] = set()
        self._saved_cycles = 0.0
        self._bytes_per_row = 0.0  # of all the rings, for each row of a band
        self._halo_bytes = 0.0
        self._weight_bytes = 0.0
        self._budget = 0.0  # for the rings

    def add(self, link: Link, cost: StepCost) -> None:
        self._costs.append(cost)
        per_row, halo = self._add_ring(link.step.y.buffer, cost) if link.fills_ring else WHOLE_ROWS
        self._saved_cycles -= cost.cycles_lost
        self._weight_bytes += cost.weight_bytes
        stride, extent, _ = cost.band
        for x in link.step.inputs:
            need = per_row * stride, halo * stride + max(extent - stride, 0)
            known = self._needs.get(x.buffer)
            self._needs[x.buffer] = (max(known[0], need[0]), max(known[1], need[1])) if known else need
            stride = extent = 1  # Only the first input is read through a window.

    @property
    def least_ring_bytes(self) -> float:
        """The bytes of the rings for a band of one row."""
        return self._bytes_per_row + self._halo_bytes

    def gain(self) -> float:
        last = self._costs[0]
        band_height = max((self._budget - self._halo_bytes) / self._bytes_per_row, 1)
        further_bands = last.samples * max(last.rows / band_height - 1, 0)
        working_bytes = self.least_ring_bytes + self._weight_bytes
        spill = min(max(working_bytes / RING_BYTES, 1), MAX_SPILL)
        cycles_per_band = len(self._costs) * CYCLES_PER_CALL + self._weight_bytes * CYCLES_PER_WEIGHT_BYTE * spill
        return self._saved_cycles / spill - further_bands * cycles_per_band

    def _add_ring(self, ring: Buffer, cost: StepCost) -> Need:
        per_row, halo = self._needs[ring]
        halo += cost.band.grain - 1
        if ring not in self._rings:
            self._rings.add(ring)
            self._bytes_per_row += per_row * cost.row_bytes
            self._halo_bytes += halo * cost.row_bytes
            self._budget = max(self._budget, cost.ring_budget)
            self._saved_cycles += cost.cycles_saved
        self._saved_cycles -= cost.cycles * halo / cost.rows / THREADS
        return per_row, halo
