"""Models whose sizes or branches depend on their data, each with feeds that take it different ways."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytest
from builder import assert_close, assert_same, run_ort
from frontend.graphs import parse

import micrort


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def ints(*numbers):
    return np.array(numbers, np.int64)


def scalar(number):
    return np.array(number, {bool: bool, int: np.int64, float: np.float32}[type(number)])


def boxes(count, seed=0):
    corners = np.random.default_rng(seed).uniform(0, 10, (1, count, 2))
    return np.concatenate([corners, corners + 3], -1).astype(np.float32)


@dataclass(eq=False)
class Case:
    text: str
    inputs: list  # for each run, the arrays in the model's order
    opset: int = 20

    @cached_property
    def proto(self):
        return parse(self.text, self.opset)

    @property
    def feeds(self):
        return [{info.name: x for info, x in zip(self.proto.graph.input, own, strict=True)} for own in self.inputs]


def check_flow(proto, all_feeds, folder=None):
    """Both backends agree with ONNX Runtime. Three threads, and a file in the folder, give the same bits."""
    model, reference = micrort.load(proto, threads=1), micrort.load(proto, backend="reference")
    others = {"three threads": micrort.load(proto, threads=3)}
    if folder:
        micrort.load(proto).save(folder / "model.mrt")
        others["saved"] = micrort.load(folder / "model.mrt")
    for number, feeds in enumerate(all_feeds):
        expected = run_ort(proto, feeds)
        assert_close(reference.run(feeds), expected, label=f"run {number}, reference", least_scale=1)
        assert_close(results := model.run(feeds), expected, label=f"run {number}", least_scale=1)
        for name, other in others.items():
            assert_same(other.run(feeds), results, f"run {number}, {name}")
    return model


MODELS = {
    "detector": Case(
        """g (float[1, N, 4] boxes, float[1, 2, N] scores) => (float[K, 4] kept, int64[K] labels, float[K, 3] embedded)
            <int64[1] most = {20}, float[1] overlap = {0.3}, float[1] least = {0.5}, int64 one = {1}, int64 two = {2},
             int64 zero = {0}, float[4, 3] w = {1, 2, 3, 4, 5, 6, 7, 8, 9, 1, 2, 3}> {
            chosen = NonMaxSuppression(boxes, scores, most, overlap, least)
            labels = Gather <axis = 1> (chosen, one)
            numbers = Gather <axis = 1> (chosen, two)
            image = Gather(boxes, zero)
            kept = Gather(image, numbers)
            sums = MatMul(kept, w)
            embedded = Relu(sums)
        }""",
        [(boxes(n), floats(1, 2, n, seed=n) + shift) for n, shift in [(50, 0), (50, -9), (1, 9), (7, 0), (300, 1)]],
    ),
    "branch on a score": Case(
        """g (float[2, 3] x) => (float[2, 3] y) <float zero = {0}> {
            score = ReduceMean <keepdims = 0> (x)
            is_high = Greater(score, zero)
            y = If(is_high) <then_branch = a () => (float[2, 3] p) { p = Identity(x) },
                             else_branch = b () => (float[2, 3] q) { q = Mul(x, score) }>
        }""",
        [(floats(2, 3) + shift,) for shift in (5, -5, 5)],
    ),
    "branches of two ranks": Case(
        """g (bool flag, float[N, 4] x) => (float[] y, int64[R] shape) <int64[1] first = {0}> {
            z = If(flag) <then_branch = a () => (float[4] p) { p = ReduceSum <keepdims = 0> (x, first) },
                          else_branch = b () => (float[M, 4] q) { q = Concat <axis = 0> (x, x) }>
            y = Softmax(z)
            shape = Shape(y)
        }""",
        [(scalar(flag), floats(n, 4)) for flag, n in [(True, 3), (False, 3), (False, 1), (True, 0), (False, 70)]],
    ),
    "a branch that guards an index": Case(
        """g (float[N] x) => (float y) <float zero = {0}, int64 none = {0}, int64[2] first = {0, 0}> {
            is_positive = Greater(x, zero)
            places = NonZero(is_positive)
            count = Size(places)
            has_any = Greater(count, none)
            y = If(has_any) <then_branch = a () => (float p) { at = GatherND(places, first) p = Gather(x, at) },
                             else_branch = b () => (float q) { q = Identity(zero) }>
        }""",
        [(floats(9),), (-abs(floats(4)),), (floats(0),), (abs(floats(1)),)],
    ),
    "a cache that grows": Case(
        """g (int64 turns, float[1, 4] token) => (float[T, 4] cache, float[U, 4] tokens) <int64[1] rows = {0}> {
            cache, tokens = Loop(turns, , token) <
                body = b (int64 i, bool going, float[P, 4] past) => (bool next, float[Q, 4] present, float[4] each) {
                    next = Identity(going)
                    keys = Transpose(past)
                    scores = MatMul(token, keys)
                    shares = Softmax(scores)
                    mixed = MatMul(shares, past)
                    new = Sin(mixed)
                    present = Concat <axis = 0> (past, new)
                    each = Squeeze(new, rows)
                }>
        }""",
        [(scalar(turns), floats(1, 4)) for turns in (3, 0, 1, 150, -2)],
    ),
    "until it is small": Case(
        """g (float[N] x) => (float[N] y, int64 count) <float half = {0.5}, int64 zero = {0}, int64 one = {1}> {
            largest = ReduceMax <keepdims = 0> (x)
            starts = Greater(largest, half)
            y, count = Loop("", starts, x, zero) <
                body = b (int64 i, bool going, float[N] v, int64 n) => (bool next, float[N] w, int64 m) {
                    w = Mul(v, half)
                    m = Add(i, one)
                    top = ReduceMax <keepdims = 0> (w)
                    next = Greater(top, half)
                }>
        }""",
        [(abs(floats(n)) * scale,) for n, scale in [(5, 100), (5, 0.01), (1, 1e20), (200, 3)]],
    ),
    "carried values that trade places": Case(
        """g (int64 turns, float[2] a, float[N] b) => (float[A] p, float[B] q, float[2] same) {
            p, q, same = Loop(turns, , a, b, a) <
                body = b (int64 i, bool going, float[C] u, float[D] v, float[2] k)
                    => (bool next, float[D] s, float[C] t, float[2] l) {
                    next = Identity(going)
                    s = Identity(v)
                    t = Neg(u)
                    l = Identity(k)
                }>
        }""",
        [(scalar(turns), floats(2), floats(n, seed=1)) for turns, n in [(0, 3), (1, 3), (2, 1), (11, 5)]],
    ),
    "nested": Case(
        """g (float[N, 3] x, int64[N] repeats) => (float[K] kept, float[N] totals)
            <float zero = {0}, int64 first = {0}, float[0] nothing = {}> {
            shape = Shape(x)
            rows = Gather(shape, first)
            kept, totals = Loop(rows, , nothing) <
                body = b (int64 i, bool going, float[P] before) => (bool next, float[Q] after, float total) {
                    next = Identity(going)
                    row = Gather(x, i)
                    times = Gather(repeats, i)
                    grown = Loop(times, , row) <
                        body = c (int64 j, bool inner, float[3] v) => (bool on, float[3] w) {
                            on = Identity(inner)
                            w = Add(v, row)
                        }>
                    total = ReduceSum <keepdims = 0> (grown)
                    is_positive = Greater(total, zero)
                    after = If(is_positive) <
                        then_branch = d () => (float[R] longer) {
                            flags = Greater(grown, zero)
                            some = Compress(grown, flags)
                            longer = Concat <axis = 0> (before, some)
                        },
                        else_branch = e () => (float[S] unchanged) { unchanged = Identity(before) }>
                }>
        }""",
        [(floats(n, 3, seed=n), np.arange(n) % 4) for n in (6, 1, 0, 45)],
    ),
    "a window that moves": Case(
        """g (float[T, 2] x) => (float[U, 2] means) <int64[1] rows = {0}, int64[1] three = {3}, int64 first = {0}> {
            shape = Shape(x)
            length = Gather(shape, first)
            means = Loop(length, "") <body = b (int64 i, bool going) => (bool next, float[2] mean) {
                next = Identity(going)
                start = Unsqueeze(i, rows)
                stop = Add(start, three)
                window = Slice(x, start, stop, rows)
                mean = ReduceMean <keepdims = 0> (window, rows)
            }>
        }""",
        [(floats(n, 2),) for n in (8, 1, 3, 100)],
    ),
    "scan": Case(
        """g (float[B, 2] state, float[B, T, 2] x, float[T, 2] z) => (float[B, 2] last, float[B, 2, T] all) {
            last, all = Scan(state, x, z) <
                num_scan_inputs = 2, scan_input_axes = [1, 0], scan_input_directions = [0, 1], scan_output_axes = [-1],
                scan_output_directions = [1],
                body = b (float[B, 2] h, float[B, 2] item, float[2] bias) => (float[B, 2] next, float[B, 2] out) {
                    sum = Sum(h, item, bias)
                    next = Tanh(sum)
                    out = Neg(next)
                }>
        }""",
        [(floats(b, 2), floats(b, t, 2), floats(t, 2)) for b, t in [(3, 5), (1, 1), (2, 60)]],
    ),
    "lengths from durations": Case(
        """g (float[1, 2, T] x) => (float[1, 2, L] y) <float zero = {0}, float one = {1}, int64[2] lead = {1, 2},
            int64[1] rows = {0}, float[2, 2, 1] w = {1, 2, 3, 4}> {
            sizes = Abs(x)
            durations = Ceil(sizes)
            total = ReduceSum <keepdims = 0> (durations)
            times = Range(zero, total, one)
            length = Cast <to = 7> (total)
            listed = Unsqueeze(length, rows)
            shape = Concat <axis = 0> (lead, listed)
            spread = Expand(times, shape)
            y = Conv(spread, w)
        }""",
        [(floats(1, 2, t) * scale,) for t, scale in [(5, 2), (1, 0.1), (40, 9)]],
    ),
    "bounds from inputs": Case(
        """g (float[6, N] x, int64[2] starts, int64[2] ends, int64[1] k) => (float[A, B] part, float[6, K] best) {
            part = Slice(x, starts, ends)
            best, places = TopK(x, k)
        }""",
        [
            (floats(6, 9), ints(1, 2), ints(4, 7), ints(3)),
            (floats(6, 9), ints(-2, -100), ints(99, -1), ints(9)),
            (floats(6, 4), ints(5, 3), ints(2, 4), ints(1)),
            (floats(6, 4), ints(0, 1), ints(2**63 - 1, 2**63 - 1), ints(0)),
        ],
    ),
    "shapes from inputs": Case(
        """g (float[4, 6] x, int64[2] shape, int64[2] repeats) => (float[A, B] y, float[C, D] tiled, float[E, F] ones) {
            y = Reshape(x, shape)
            tiled = Tile(x, repeats)
            ones = ConstantOfShape <value = float[1] {1}> (repeats)
        }""",
        [
            (floats(4, 6), ints(*shape), ints(*n))
            for shape, n in [((3, 8), (2, 3)), ((-1, 2), (1, 1)), ((0, 6), (0, 5))]
        ],
    ),
    "a range from inputs": Case(
        "g (int64 start, int64 limit, int64 step) => (int64[N] y) { y = Range(start, limit, step) }",
        [tuple(map(scalar, bounds)) for bounds in [(0, 9, 2), (5, -7, -3), (3, 3, 1), (-4, 4, 1), (2, 0, 1)]],
    ),
    "a range of floats": Case(
        "g (float start, float limit, float step) => (float[N] y) { y = Range(start, limit, step) }",
        [tuple(map(scalar, bounds)) for bounds in [(0.0, 0.3, 0.1), (1.5, -2.0, -0.25), (3.0, 1.0, 1.0)]],
    ),
    "unique": Case(
        """g (int64[N, 2] x) => (int64[A] y, int64[A] first, int64[M] inverse, int64[A] counts, int64[B, 2] rows,
                                 int64[N] row_inverse, int64[B] row_counts) {
            y, first, inverse, counts = Unique(x)
            rows, unused, row_inverse, row_counts = Unique <axis = 0, sorted = 0> (x)
        }""",
        [(np.random.default_rng(n).integers(-2, 2, (n, 2)),) for n in (9, 1, 200)],
    ),
    "the shape of an earlier tensor": Case(
        """g (float[1, 1, H, W] x) => (float[K, 1, A, B] masks) <float zero = {0}, int64[1] rows = {0}> {
            pooled = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)
            flags = Greater(x, zero)
            places = NonZero(flags)
            count = Shape <start = 1> (places)
            rest = Shape <start = 1> (pooled)
            shape = Concat <axis = 0> (count, rest)
            masks = ConstantOfShape <value = float[1] {2}> (shape)
        }""",
        [(floats(1, 1, h, w) + shift,) for h, w, shift in [(4, 6, 0), (2, 2, -9), (9, 3, 0)]],
    ),
    "a count that shapes alone give": Case(
        """g (float[N] x) => (float[N] y) <int64[1] rows = {0}> {
            shape = Shape(x)
            ones = ConstantOfShape <value = float[1] {1}> (shape)
            places = NonZero(ones)
            numbers = Squeeze(places, rows)
            offsets = Cast <to = 1> (numbers)
            y = Add(x, offsets)
        }""",
        [(floats(n),) for n in (5, 1, 300)],
    ),
    "a side from a square root": Case(
        """g (float[N, 2] x) => (float[S, S, 2] y) <int64[1] two = {2}> {
            rows = Shape <end = 1> (x)
            real = Cast <to = 1> (rows)
            root = Sqrt(real)
            side = Cast <to = 7> (root)
            shape = Concat <axis = 0> (side, side, two)
            y = Reshape(x, shape)
        }""",
        [(floats(n, 2),) for n in (16, 1, 196)],
    ),
}

each_flow = pytest.mark.parametrize("case", MODELS.values(), ids=MODELS)
