"""Gives each intermediate tensor its offset in the arena.

A buffer lives from the first step that touches it to the last; a chain counts as one step. Buffers are placed
one at a time, each at the lowest offset that is clear of those already placed that it lives beside. Taking the
largest first nearly always reaches the bound, which is the most bytes alive at once. Where it doesn't, other
orders are tried. A map step writes over an input that dies with it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate

from micrort.lowering.steps import ALIGNMENT, Step
from micrort.lowering.views import Buffer
from micrort.shapes import round_up


@dataclass(eq=False, slots=True)
class Block:
    """The room for a buffer, and for those that take over from it in place."""

    buffers: list[Buffer]
    size: int
    first: int
    last: int


def place_buffers(steps: list[Step]) -> int:
    """Set the offsets, and return the arena's size."""
    blocks = lifetimes(steps)
    alive = bytes_alive(blocks)
    orders: list[Callable[[Block], tuple[int, int]]] = [
        lambda block: (-block.size, block.first),
        lambda block: (-max(alive[block.first : block.last + 1]), -block.size),
        lambda block: (-block.size * (block.last - block.first + 1), block.first),
        lambda block: (block.first, -block.size),
    ]
    best: tuple[int, dict[Block, int]] | None = None
    for order in orders:
        offsets = _first_fit(sorted(blocks, key=order), len(alive))
        size = max((offset + block.size for block, offset in offsets.items()), default=0)
        if best is None or size < best[0]:
            best = size, offsets
        if size <= 1.02 * max(alive, default=0):
            break
    assert best is not None
    for block, offset in best[1].items():
        for buffer in block.buffers:
            buffer.offset = offset
    return best[0]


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
        if step.kind == "map" and not chained and (heir := blocks.get(step.result.buffer)) and heir.first == time:
            dying = (blocks[buffer] for buffer in _overwritable(step) if blocks[buffer].last == time)
            if block := next(dying, None):
                block.buffers.append(step.result.buffer)
                block.last, blocks[step.result.buffer] = heir.last, block
    return list(dict.fromkeys(blocks.values()))


def _overwritable(step: Step) -> Iterator[Buffer]:
    """The inputs of which each element is read only where the result's is written."""
    y = step.result
    for x in step.views[1:]:
        if x.buffer.space == "arena" and x.buffer.nbytes == y.buffer.nbytes == y.size * y.dtype.itemsize:
            readings = [view for view in step.views[1:] if view.buffer is x.buffer]
            if x.buffer is not y.buffer and all(view._replace(buffer=y.buffer) == y for view in readings):
                yield x.buffer


def bytes_alive(blocks: list[Block]) -> list[int]:
    changes = [0] * (max((block.last for block in blocks), default=0) + 2)
    for block in blocks:
        changes[block.first] += block.size
        changes[block.last + 1] -= block.size
    return list(accumulate(changes))


def _first_fit(blocks: list[Block], duration: int) -> dict[Block, int]:
    offsets: dict[Block, int] = {}
    taken: list[list[tuple[int, int]]] = [[] for _ in range(duration)]
    for block in blocks:
        times, offset = taken[block.first : block.last + 1], 0
        for start, stop in sorted({span for spans in times for span in spans}):
            if start - offset >= block.size:
                break
            offset = max(offset, stop)
        offsets[block] = offset
        for spans in times:
            spans.append((offset, offset + block.size))
    return offsets
