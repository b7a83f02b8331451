"""Proves that a plan's tensors keep clear of each other, without using the planner's own account of their lives."""

from collections import defaultdict
from itertools import combinations

from builder import executable


def assert_arena_is_sound(model):
    plan = executable(model).plan
    touches, time, in_chain = defaultdict(list), 0, 0
    tops = [0]
    for step in plan.steps:
        time += not in_chain  # A chain's steps take turns, so all that they touch is alive at once.
        tops[time:] = [step.arena_bytes]
        for view in step.views:
            assert_within_buffer(view)
            if view.buffer.space == "arena":
                touches[view.buffer].append((time, step))
        in_chain = step.options["chain"]["steps"] if step.kind == "chain" else max(in_chain - 1, 0)

    for buffer, [(_, first), *_] in touches.items():
        assert buffer.offset % 64 == 0 and 0 <= buffer.offset <= plan.arena_bytes - buffer.nbytes
        assert all(
            buffer.offset + buffer.nbytes <= top for top in tops[touches[buffer][0][0] : touches[buffer][-1][0] + 1]
        )
        assert first.result.buffer is buffer or not buffer.nbytes, f"a {first.kind} step reads what nothing wrote"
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

    if step.method.startswith("3x3 winograd") and step.operands[1].buffer is not buffer:
        return place(step.operands[4]) == place(step.result) and not step.options["conv"]["residual_last"]
    return step.kind == "map" and all(place(view) == place(step.result) for view in step.views if view.buffer is buffer)
