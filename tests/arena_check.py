"""Proves that a plan's tensors keep clear of each other, without using the planner's own account of their lives."""

from collections import defaultdict
from itertools import combinations

from micrort.ops.lowering.steps import steps_in


def assert_arena_is_sound(plan):
    touches = defaultdict(list)
    for time, item in enumerate(plan.items):  # A chain's steps take turns, so all that they touch is alive at once.
        for step in steps_in(item):
            for view in step.operands.values():
                assert_within_buffer(view)
                if view.buffer.space == "arena":
                    touches[view.buffer].append((time, step))

    for buffer, touched in touches.items():
        (born, first), (died, _) = touched[0], touched[-1]
        assert buffer.offset % 64 == 0 and 0 <= buffer.offset <= plan.arena_bytes - buffer.nbytes
        assert all(buffer.offset + buffer.nbytes <= item.arena_bytes for item in plan.items[born : died + 1])
        assert first.y.buffer is buffer or not buffer.nbytes, f"a {first.kind} step reads what nothing wrote"
    for old, new in combinations(touches, 2):
        if max(old.offset, new.offset) < min(old.offset + old.nbytes, new.offset + new.nbytes):
            (died, last), (born, first) = touches[old][-1], touches[new][0]
            assert died < born or (last is first and writes_in_place(first, old)), f"{last} and {first} overlap"


def assert_within_buffer(view):
    spans = [(size - 1) * stride for size, stride in zip(view.shape, view.strides)]
    low, high = (view.offset + sum(bound(span, 0) for span in spans) for bound in (min, max))
    assert not view.size or 0 <= low <= high < view.buffer.nbytes // view.dtype.itemsize, view


def writes_in_place(step, buffer):
    """Whether each element of the buffer is read just where the result's is written."""

    def place(view):
        return view.buffer.offset, view.offset, view.dtype.itemsize, view.shape, view.strides

    if step.method.startswith("3x3 winograd") and step.x.buffer is not buffer:
        return place(step.residual) == place(step.y) and not step.residual_last
    return step.kind == "map" and all(place(view) == place(step.y) for view in step.inputs if view.buffer is buffer)


def assert_allocations_keep_clear(plan):
    """Of a plan as `model.plan` describes it, which is all that a template's can give."""
    for a, b in combinations(plan.allocations, 2):
        live_together = max(a.first, b.first) <= min(a.last, b.last)
        assert not live_together or a.offset + a.size <= b.offset or b.offset + b.size <= a.offset, (a, b)
