"""Whatever is worked out from expressions holds for every set of sizes that passes the guards."""

import operator
from itertools import product

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from micrort.compiler.plan.program import guard_program
from micrort.compiler.symbols import symbolic_inputs
from micrort.ir.dim import ceil_div, clamp, is_same, maximum, minimum
from micrort.ir.trace import Trace, format_guard, format_size


def traced(*example, is_general=False):
    trace = Trace(is_general)
    inputs = symbolic_inputs(trace, {"x": example}, {"x": ("h", "w")})
    return trace, inputs, *inputs.shapes["x"]


OPERATIONS = [
    *(operator.add, operator.sub, operator.mul, minimum, maximum),
    lambda a, b: a // b if b else a,
    lambda a, b: a % b if b else a,
    lambda a, b: a if a < b else a - b,
    lambda a, b: 1 if a == b else b,
    lambda a, b: clamp(a, 0, b),
    lambda a, b: abs(a) + int(b),
]


def results(program, h, w):
    registers = [h, w, -3, 1, 2, 4, 7]
    for operation, a, b in program:
        registers.append(operation(registers[a % len(registers)], registers[-1 - b % len(registers)]))
    return registers


def at(size, h, w):
    return eval(format_size(size), {"h": h, "w": w})


@settings(max_examples=settings.default.max_examples * 6)
@given(
    st.lists(st.tuples(st.sampled_from(OPERATIONS), st.integers(0, 12), st.integers(0, 6)), min_size=2, max_size=7),
    st.tuples(st.integers(1, 12), st.integers(1, 12)),
    st.booleans(),
)
def test_any_arithmetic(program, example, is_general):
    trace, inputs, h, w = traced(*example, is_general=is_general)
    sizes = results(program, h, w)
    points = list(product(range(1, 13), repeat=2))
    passing = guard_program(trace, inputs).passes([np.array(points).T])
    points = [point for point, passes in zip(points, passing) if passes]
    assert example in points
    for point in points[:: len(points) // 8 + 1]:
        assert [at(size, *point) for size in sizes] == results(program, *point)


def test_sizes_that_are_equal_by_algebra_are_one_object():
    trace, _, h, w = traced(32, 48)
    halved = (h + 2 - 3) // 2 + 1
    assert halved is ceil_div(h, 2) and ceil_div(halved, 2) is ceil_div(h, 4)
    assert (h + 2) * (w + 1) * 6 // (w + 1) is 6 * h + 12
    assert maximum(maximum(h, w), h, 1) is maximum(w, h)
    assert h * w - w * h == 0 and h * w >= 1 and h != 0
    assert trace.guards == []


def test_a_comparison_is_guarded_once():
    trace, _, h, w = traced(32, 48)
    assert h < w and h <= w - 1 and 2 * (h // 2) == h and 6 * h == 12 * (h // 2)
    assert list(map(format_guard, trace.guards)) == ["w >= h + 1", "2 * (h // 2) == h"]


def test_sizes_that_are_equal_only_by_chance_are_not_taken_for_the_same():
    trace, _, h, w = traced(32, 32)
    assert not any([is_same(h, w), is_same(h, 32), is_same(h % 16, 0), is_same(h * h, 32 * w)])
    assert trace.guards == []
    assert is_same(8 * (h // 8), h) and len(trace.guards) == 1
