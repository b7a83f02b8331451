"""Gives each intermediate tensor its offset in the arena.

A buffer lives from the first step that touches it to the last; a chain counts as one step. Buffers are placed
one at a time, each at the lowest offset that is clear of those already placed that it lives beside. Taking the
largest first nearly always reaches the bound, which is the most bytes alive at once. Where it doesn't, those
that stick out go to the front for another try. A map step writes over an input that dies with it,
and a Winograd convolution over such a residual.

Where sizes are free, that is done for typical ones, and settles only which buffer lies above which.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

import numpy as np

from micrort.engine import ALIGNMENT
from micrort.ir.dim import is_same, is_symbolic, maximum, round_up, surely_same, typical
from micrort.ir.frozen import mutable
from micrort.ops.lowering.convolutions import WINOGRAD_SIDES
from micrort.ops.lowering.steps import Chain, ConvStep, MapStep, Step, steps_in
from micrort.ops.lowering.views import Buffer

SLACK = 1.02  # this near to the bound is good enough
MAX_TRIES = 12  # from each starting order
MAX_PLACEMENTS = 5000  # over those tries, so that a huge graph gets fewer


@mutable
class Slot:
    """The room for a buffer, and for those that take over from it in place."""

    buffers: list[Buffer]
    size: int  # for typical inputs
    first: int
    last: int

    @property
    def nbytes(self) -> int:
        return round_up(self.buffers[0].nbytes, ALIGNMENT)


def place_buffers(items: Sequence[Step | Chain]) -> int:
    """Set the offsets and each step's share, and return the arena's size."""
    slots = lifetimes(items)
    alive = bytes_alive(slots)
    bound = SLACK * max(alive, default=0)
    _, offsets = min(_attempts(slots, alive, bound), key=lambda attempt: attempt[0])
    is_free = any(is_symbolic(slot.buffers[0].nbytes) for slot in slots)
    tops = _stack(offsets, len(items)) if is_free else _tops(offsets, len(items))
    for slot, offset in offsets.items():
        for buffer in slot.buffers:
            buffer.offset = offset
    for item, top in zip(items, tops):
        item.arena_bytes = top
        for step in steps_in(item):
            step.arena_bytes = top
    return maximum(0, *dict.fromkeys(tops))


def _tops(offsets: dict[Slot, int], steps: int) -> list[int]:
    """Return, for each step, the end of the highest slot that is alive."""
    tops = np.zeros(steps, np.int64)
    for slot, offset in offsets.items():
        during = tops[slot.first : slot.last + 1]
        np.maximum(during, offset + slot.size, out=during)
    return tops.tolist()


def _stack(offsets: dict[Slot, int], steps: int) -> list[int]:
    """Change the offsets to expressions: lowest first, each slot rests on those beneath it. Return the tops."""
    tops = [0] * steps
    for slot in sorted(offsets, key=offsets.__getitem__):
        lifetime = slice(slot.first, slot.last + 1)
        offsets[slot] = maximum(*dict.fromkeys(tops[lifetime]))
        tops[lifetime] = [offsets[slot] + slot.nbytes] * len(tops[lifetime])
    return tops


def _attempts(slots: list[Slot], alive: list[int], bound: float) -> Iterator[tuple[int, dict[Slot, int]]]:
    """Yield sizes and offsets, until one is within the bound."""
    starts: list[Callable[[Slot], tuple[int, int]]] = [
        lambda slot: (-slot.size, slot.first),
        lambda slot: (-max(alive[slot.first : slot.last + 1]), -slot.size),
    ]
    tries = min(MAX_TRIES, MAX_PLACEMENTS // (len(slots) + 1))
    for start in starts:
        order = sorted(slots, key=start)
        for _ in range(tries or 1):
            offsets = _first_fit(order)
            ends = {slot: offset + slot.size for slot, offset in offsets.items()}
            yield (size := max(ends.values(), default=0)), offsets
            if size <= bound or not tries:
                return
            order.sort(key=lambda slot: ends[slot] <= bound)


def lifetimes(items: Sequence[Step | Chain]) -> list[Slot]:
    slots: dict[Buffer, Slot] = {}
    for time, item in enumerate(items):
        for buffer in (view.buffer for step in steps_in(item) for view in step.operands.values()):
            if buffer.space == "arena":
                slots.setdefault(buffer, Slot([buffer], _typical_size(buffer), time, time)).last = time
    for time, item in enumerate(items):
        if isinstance(item, Step) and (heir := slots.get(item.y.buffer)) and heir.first == time:
            dying = (slots[buffer] for buffer in _overwritable(item) if slots[buffer].last == time)
            if slot := next(dying, None):
                slot.buffers.append(item.y.buffer)
                slot.last, slots[item.y.buffer] = heir.last, slot
    return list(dict.fromkeys(slots.values()))


def _typical_size(buffer: Buffer) -> int:
    return round_up(max(typical(buffer.nbytes), 0), ALIGNMENT)


def _overwritable(step: Step) -> Iterator[Buffer]:
    """Yield the inputs of which each element is read only where the result's is written."""
    y, candidates = step.y, []
    if step.kind == MapStep.kind:
        candidates = step.inputs
    elif isinstance(step, ConvStep) and step.layout in WINOGRAD_SIDES and step.residual and not step.residual_last:
        is_read_twice = sum(view.buffer is step.residual.buffer for view in step.inputs) > 1
        candidates = [] if is_read_twice else [step.residual]
    for x in candidates:
        is_as_large = all(is_same(view.buffer.nbytes, y.size * y.dtype.itemsize) for view in (x, y))
        if x.buffer.space == "arena" and x.buffer is not y.buffer and is_as_large:
            readings = [view for view in step.inputs if view.buffer is x.buffer]
            if all(
                view.dtype == y.dtype and view.lies_on(y) and surely_same(view.strides, y.strides) for view in readings
            ):
                yield x.buffer


def bytes_alive(slots: list[Slot]) -> list[int]:
    changes = [0] * (max((slot.last for slot in slots), default=0) + 2)
    for slot in slots:
        changes[slot.first] += slot.size
        changes[slot.last + 1] -= slot.size
    return list(accumulate(changes))


def _first_fit(slots: list[Slot]) -> dict[Slot, int]:
    """Place the slots in this order. It is done in NumPy, because thousands of slots may be alive at once."""
    firsts, lasts, starts, stops = np.zeros((4, len(slots) + 1), np.int64)
    lasts[0] = starts[0] = np.iinfo(np.int64).max  # Entry 0 is beside every slot: it is the floor and the ceiling.
    for n, slot in enumerate(slots, 1):
        beside = ((firsts[:n] <= slot.last) & (lasts[:n] >= slot.first)).nonzero()
        # With starts and stops sorted apart, there is a gap wherever one stop comes before the next start.
        floors, ceilings = np.sort(stops[beside]), np.sort(starts[beside])
        offset = floors[(ceilings - floors >= slot.size).argmax()]
        firsts[n], lasts[n], starts[n], stops[n] = slot.first, slot.last, offset, offset + slot.size
    return dict(zip(slots, starts[1:].tolist()))
