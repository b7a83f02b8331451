"""Picks the runs of steps that the engine will carry through band by band.

What passes between the steps of a chain becomes a ring of a few rows, and leaves the arena. That saves sending it
out of the cache and back. It costs the rows that two threads both compute, and a call to each step for each band,
which reads its weights again. A rough model in cycles weighs these, and the best set of runs follows by dynamic
programming.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from micrort.lowering.steps import MAX_CHAIN, Step
from micrort.lowering.views import Buffer, View

RING_BYTES = 256 << 10  # what the engine aims to keep all of a chain's rings within, or ⅔ of the largest tensor
CACHED_BYTES = 32 << 10  # a smaller tensor stays in cache anyway
CYCLES_PER_BYTE_SAVED = 0.12
CYCLES_PER_CALL = 1200
CYCLES_PER_ROW = 300  # in a chain, an elementwise step can't merge its rows
CYCLES_PER_BARRIER = 5000  # that threads save by not meeting after a step
CYCLES_PER_WEIGHT_BYTE = 0.04
MACS_PER_CYCLE = 14

ROW_OPERANDS = {"conv": (0, 1, 4), "depthwise": (0, 1, 4), "pool": (0, 1), "resize": (0, 1)}  # otherwise all


@dataclass(slots=True)
class Usage:
    """How the steps touch one buffer."""

    writers: list[int] = field(default_factory=list)
    readers: list[int] = field(default_factory=list)
    shapes: set[tuple[int, int] | None] = field(default_factory=set)  # (samples, rows) as each sees it, if by rows

    @property
    def could_be_ring(self) -> bool:
        regular = len(self.shapes) == 1 and None not in self.shapes
        return regular and bool(self.writers and self.readers) and self.writers[-1] < self.readers[0]


def form_chains(steps: list[Step]) -> list[Step]:
    """The same steps, with a chain step before each run."""
    usages = _usages(steps)
    rings = {buffer: usage for buffer, usage in usages.items() if usage.could_be_ring}
    best: list[tuple[float, int]] = [(0.0, 0)]  # for the first so many steps: the gain, and where the last run starts
    for last in range(len(steps)):
        runs = ((best[first][0] + gain, first) for first, gain in _runs_ending_at(last, steps, rings))
        best.append(max([(best[last][0], last), *runs]))
    result: list[Step] = []
    stop = len(steps)
    while stop:
        first = best[stop][1]
        result += reversed(steps[first:stop])
        if stop - first > 1:
            _make_rings(steps[first:stop])
            result.append(Step("chain", [], {"chain": {"steps": stop - first}}))
        stop = first
    return result[::-1]


def _usages(steps: list[Step]) -> dict[Buffer, Usage]:
    usages: dict[Buffer, Usage] = defaultdict(Usage)
    for index, step in enumerate(steps):
        for slot, view in enumerate(step.operands):
            if view is not None and view.buffer.space == "arena":
                usage = usages[view.buffer]
                (usage.readers if slot else usage.writers).append(index)
                by_rows = step.band and slot in ROW_OPERANDS.get(step.kind, (slot,)) and _is_in_rows(view)
                usage.shapes.add((view.shape[0], view.shape[1]) if by_rows else None)
    return usages


def _is_in_rows(view: View) -> bool:
    """Whether axes 0 and 1 step through the whole buffer, and the others stay within one such step."""
    if view.rank < 3 or min(view.strides) < 0:
        return False
    (samples, rows), row = view.shape[:2], view.strides[1]
    reach = view.offset + sum((size - 1) * stride for size, stride in zip(view.shape[2:], view.strides[2:]))
    whole = samples * rows * row * view.dtype.itemsize == view.buffer.nbytes
    return whole and reach < row and (samples == 1 or view.strides[0] == rows * row)


def _runs_ending_at(last: int, steps: list[Step], rings: dict[Buffer, Usage]) -> Iterator[tuple[int, float]]:
    """Where each valid chain starts, and what it gains."""
    outline = steps[last].result.shape[:2]
    # For each buffer read so far: the rows read per row of the result, and the further rows that windows reach.
    needs: dict[Buffer, tuple[float, float]] = {}
    made: set[Buffer] = set()
    gain = per_row = fixed = weights = budget = 0.0
    starts_by = last  # the first writer of any ring so far
    for index in range(last, max(last - MAX_CHAIN, -1), -1):
        step, y = steps[index], steps[index].result
        if (
            step.band is None
            or y.rank < 3
            or y.shape[0] != outline[0]
            or any(x.buffer is y.buffer for x in step.views[1:])
        ):
            return
        if y.buffer in needs:
            usage = rings.get(y.buffer)
            if usage is None or usage.readers[-1] > last:
                return
            scale, halo = needs[y.buffer]
            halo += step.band.grain - 1
            if y.buffer not in made:
                starts_by, row_bytes = min(starts_by, usage.writers[0]), y.strides[1] * y.dtype.itemsize
                per_row, fixed = per_row + scale * row_bytes, fixed + halo * row_bytes
                budget = min(max(budget, y.buffer.nbytes / 1.5), RING_BYTES)
                if y.buffer.nbytes > CACHED_BYTES:
                    gain += (y.buffer.nbytes - CACHED_BYTES) * CYCLES_PER_BYTE_SAVED + CYCLES_PER_BARRIER
            gain -= (step.macs / MACS_PER_CYCLE + y.size / 4) * halo / y.shape[1] / 2
        elif y.shape[:2] == outline:
            scale, halo = 1.0, 0.0
        else:
            return
        made.add(y.buffer)
        if step.kind not in ROW_OPERANDS:
            gain -= y.shape[0] * y.shape[1] * CYCLES_PER_ROW
        for slot, x in enumerate(step.operands):
            if slot and x is not None:
                if x.buffer in made:
                    return
                stride, extent = (step.band.stride, step.band.extent) if slot == 1 else (1, 1)
                own, held = (scale * stride, halo * stride + max(extent - stride, 0)), needs.get(x.buffer, (0, 0))
                needs[x.buffer] = (max(own[0], held[0]), max(own[1], held[1]))
        if step.kind == "conv" and (w := step.operands[2]):
            weights += w.shape[1] * w.dtype.itemsize
        if index < last and index <= starts_by and per_row:
            bands = outline[0] * max(outline[1] / max((budget - fixed) / per_row, 1) - 1, 0)
            spills = min((per_row + fixed + weights) / RING_BYTES, 3)
            calls = (last - index + 1) * CYCLES_PER_CALL + weights * CYCLES_PER_WEIGHT_BYTE * max(spills, 1)
            yield index, gain / max(spills, 1) - bands * calls


def _make_rings(chain: list[Step]) -> None:
    read = {view.buffer for step in chain for view in step.views[1:]}
    for number, buffer in enumerate(dict.fromkeys(s.result.buffer for s in chain if s.result.buffer in read)):
        buffer.space, buffer.number = "ring", number
