"""Gives each intermediate tensor its offset in the arena.

A buffer lives from the first step that touches it to the last; a chain counts as one step. Buffers are placed
one at a time, each at the lowest offset that is clear of those already placed that it lives beside. Taking the
largest first nearly always reaches the bound, which is the most bytes alive at once. Where it doesn't, those
that stick out go to the front for another try. A map step writes over an input that dies with it,
and a Winograd convolution over such a residual.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from micrort.lowering.filters import WINOGRAD_SIDES
from micrort.lowering.steps import ALIGNMENT, Step
from micrort.lowering.views import Buffer
from micrort.shapes import round_up

SLACK = 1.02  # this near to the bound is good enough
MOST_TRIES = 12  # from each starting order
MOST_PLACEMENTS = 5000  # over those tries, so that a huge graph gets fewer


@dataclass(eq=False, slots=True)
class Block:
    """The room for a buffer, and for those that take over from it in place."""

    buffers: list[Buffer]
    size: int
    first: int
    last: int


def place_buffers(steps: list[Step]) -> int:
    """Set the offsets and each step's share, and return the arena's size."""
    blocks = lifetimes(steps)
    alive = bytes_alive(blocks)
    bound = SLACK * max(alive, default=0)
    size, offsets = min(_attempts(blocks, alive, bound), key=lambda attempt: attempt[0])
    tops = np.zeros(len(steps), np.int64)
    for block, offset in offsets.items():
        during = tops[block.first : block.last + 1]
        np.maximum(during, offset + block.size, out=during)
        for buffer in block.buffers:
            buffer.offset = offset
    for time, step, _ in moments(steps):
        step.arena_bytes = int(tops[time])
    return size


def _attempts(blocks: list[Block], alive: list[int], bound: float) -> Iterator[tuple[int, dict[Block, int]]]:
    """Sizes and offsets, until one is within the bound."""
    starts: list[Callable[[Block], tuple[int, int]]] = [
        lambda block: (-block.size, block.first),
        lambda block: (-max(alive[block.first : block.last + 1]), -block.size),
    ]
    tries = min(MOST_TRIES, MOST_PLACEMENTS // (len(blocks) + 1))
    for start in starts:
        order = sorted(blocks, key=start)
        for _ in range(tries or 1):
            offsets = _first_fit(order)
            ends = {block: offset + block.size for block, offset in offsets.items()}
            yield (size := max(ends.values(), default=0)), offsets
            if size <= bound or not tries:
                return
            order.sort(key=lambda block: ends[block] <= bound)


def moments(steps: list[Step]) -> Iterator[tuple[int, Step, bool]]:
    """Each step with its time, and whether it is in a chain."""
    time, chained = -1, 0
    for step in steps:
        time += not chained
        yield time, step, chained > 0
        chained = step.options["chain"]["steps"] if step.kind == "chain" else max(chained - 1, 0)


def lifetimes(steps: list[Step]) -> list[Block]:
    blocks: dict[Buffer, Block] = {}
    for time, step, _ in moments(steps):
        for view in step.views:
            if (buffer := view.buffer).space == "arena":
                blocks.setdefault(buffer, Block([buffer], round_up(buffer.nbytes, ALIGNMENT), time, time)).last = time
    for time, step, chained in moments(steps):
        if not chained and step.kind != "chain" and (heir := blocks.get(step.result.buffer)) and heir.first == time:
            dying = (blocks[buffer] for buffer in _overwritable(step) if blocks[buffer].last == time)
            if block := next(dying, None):
                block.buffers.append(step.result.buffer)
                block.last, blocks[step.result.buffer] = heir.last, block
    return list(dict.fromkeys(blocks.values()))


def _overwritable(step: Step) -> Iterator[Buffer]:
    """The inputs of which each element is read only where the result's is written."""
    y = step.result
    if step.kind == "conv" and step.options["conv"]["layout"] in WINOGRAD_SIDES:
        residual, last = step.operands[4], step.options["conv"]["residual_last"]
        candidates = [residual] if residual and not last else []
    else:
        candidates = step.views[1:] if step.kind == "map" else []
    for x in candidates:
        if x.buffer.space == "arena" and x.buffer.nbytes == y.buffer.nbytes == y.size * y.dtype.itemsize:
            readings = [view for view in step.views[1:] if view.buffer is x.buffer]
            if step.kind == "conv" and len(readings) > 1:
                continue
            if x.buffer is not y.buffer and all(view._replace(buffer=y.buffer) == y for view in readings):
                yield x.buffer


def bytes_alive(blocks: list[Block]) -> list[int]:
    changes = [0] * (max((block.last for block in blocks), default=0) + 2)
    for block in blocks:
        changes[block.first] += block.size
        changes[block.last + 1] -= block.size
    return list(accumulate(changes))


def _first_fit(blocks: list[Block]) -> dict[Block, int]:
    """In NumPy, because thousands of blocks may be alive at once."""
    firsts, lasts, starts, stops = np.zeros((4, len(blocks) + 1), np.int64)
    lasts[0] = starts[0] = np.iinfo(np.int64).max  # Entry 0 is beside every block: it is the floor and the ceiling.
    for n, block in enumerate(blocks, 1):
        beside = ((firsts[:n] <= block.last) & (lasts[:n] >= block.first)).nonzero()
        # With starts and stops sorted apart, there is a gap wherever one stop comes before the next start.
        floors, ceilings = np.sort(stops[beside]), np.sort(starts[beside])
        offset = floors[(ceilings - floors >= block.size).argmax()]
        firsts[n], lasts[n], starts[n], stops[n] = block.first, block.last, offset, offset + block.size
    return dict(zip(blocks, starts[1:].tolist()))
