"""Which runs of steps are legal as chains, whether or not they would pay."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import field

from micrort.engine import MAX_CHAIN
from micrort.host.tuples import NamedTuple
from micrort.ir.dim import Shape, generic, is_one, is_same, surely_same
from micrort.ir.frozen import mutable
from micrort.ops.lowering.steps import Step
from micrort.ops.lowering.views import Buffer, View


@mutable
class Usage:
    """How the steps touch one buffer."""

    writers: list[int] = field(default_factory=list)
    readers: list[int] = field(default_factory=list)
    shapes: list[Shape | None] = field(default_factory=list)  # (samples, rows) as each sees it, if by rows

    @property
    def could_be_ring(self) -> bool:
        is_regular = all(surely_same(shape, self.shapes[0]) for shape in self.shapes)
        return is_regular and bool(self.writers and self.readers) and self.writers[-1] < self.readers[0]


class Link(NamedTuple):
    """A step that may join a chain at its front."""

    position: int  # among all the steps
    step: Step
    fills_ring: bool  # or else it writes a result of the whole chain
    may_start: bool  # because every ring so far has all its writers


def possible_rings(steps: list[Step]) -> dict[Buffer, Usage]:
    """Find the buffers that every step sees as the same rows, and that are written before they are read."""
    usages: dict[Buffer, Usage] = defaultdict(Usage)
    for index, step in enumerate(steps):
        for name, view in step.operands.items():
            if view.buffer.space == "arena":
                usage = usages[view.buffer]
                (usage.writers if name == "y" else usage.readers).append(index)
                by_rows = step.band and name in step.row_operand_names and _is_in_rows(view)
                usage.shapes.append(view.shape[:2] if by_rows else None)
    return {buffer: usage for buffer, usage in usages.items() if usage.could_be_ring}


def links_back_from(last: int, steps: list[Step], rings: dict[Buffer, Usage]) -> Iterator[Link]:
    """Yield the steps, last first, for as long as they can be one chain."""
    samples_and_rows = steps[last].y.shape[:2]
    read: set[Buffer] = set()
    written: set[Buffer] = set()
    first_writer = None  # of any ring so far
    for index in range(last, max(last - MAX_CHAIN, -1), -1):
        step, y = steps[index], steps[index].y
        if step.band is None or y.rank < 3 or not is_same(y.shape[0], samples_and_rows[0]):
            return
        if fills_ring := y.buffer in read:
            usage = rings.get(y.buffer)
            if usage is None or usage.readers[-1] > last:
                return
            first_writer = min(usage.writers[0], last if first_writer is None else first_writer)
        elif not surely_same(y.shape[:2], samples_and_rows):
            return
        written.add(y.buffer)
        for x in step.inputs:
            if x.buffer in written:
                return
            read.add(x.buffer)
        yield Link(index, step, fills_ring, first_writer is not None and index <= first_writer)


def _is_in_rows(view: View) -> bool:
    """Tell whether axes 0 and 1 step through the whole buffer, and the others stay within one such step."""
    if view.rank < 3 or min(map(generic, view.strides)) < 0:
        return False
    (samples, rows), row = view.shape[:2], view.strides[1]
    reach = view.offset + sum((size - 1) * stride for size, stride in zip(view.shape[2:], view.strides[2:]))
    is_whole = is_same(samples * rows * row * view.dtype.itemsize, view.buffer.nbytes)
    is_regular = is_whole and (is_one(samples) or is_same(view.strides[0], rows * row))
    return is_regular and generic(reach) < generic(row) and reach < row
