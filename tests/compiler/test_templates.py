"""One model on many shapes: each gives what a fresh load with that shape fixed does, and from one template."""

import gc
import pickle
import tracemalloc

import numpy as np
import pytest
from arena_check import assert_allocations_keep_clear
from builder import Net, assert_close, assert_same, compilations, kinds, restarted, run_guarded
from free_models import MODELS, image
from frontend.graphs import parse
from onnx import TensorProto, helper
from other_shapes import check_shapes

import micrort
from micrort.compiler.passes import windows
from micrort.ops.nn.interpolation import ROUNDS_UP, TRANSFORMS
from micrort.runtime.free_sizes import MAX_TEMPLATES

each_model = pytest.mark.parametrize("case", MODELS.values(), ids=MODELS)


def fresh(case, feeds):
    return micrort.load(case.proto, shapes={name: x.shape for name, x in feeds.items()})


@pytest.mark.quick_cases(4)
@each_model
def test_each_shape_equals_a_fresh_load(case):
    model = micrort.load(case.proto, threads=1)
    for number, feeds in enumerate(map(case.feeds, case.taken + case.rare)):
        assert_close(results := model.run(feeds), fresh(case, feeds).run(feeds), least_scale=1)
        assert_close(results, case.reference.run(feeds), least_scale=1)
        assert_allocations_keep_clear(model.plan)
        model.trim(plans=False)
        assert_same(run_guarded(model, feeds, results, number % 2), results)


@pytest.mark.quick_cases(3)
@each_model
def test_one_template_serves_and_the_bits_depend_neither_on_the_first_shape_nor_on_the_threads(case):
    all_feeds, model = list(map(case.feeds, case.taken)), micrort.load(case.proto, threads=1)
    expected = [model.run(feeds) for feeds in all_feeds]
    for first in all_feeds[1:]:
        other = restarted(model, threads=3)
        with compilations() as made:
            other.run(first)
            for feeds, results in zip(all_feeds, expected):
                assert_same(other.run(feeds), results)
        assert made == ["template"]


@each_model
def test_a_shape_that_the_model_cannot_take_names_the_input_and_the_node(case):
    model, good = micrort.load(case.proto), case.feeds(case.taken[0])
    before = model.run(good)
    for feeds in map(case.feeds, case.refused):
        with pytest.raises(micrort.InputError) as caught:
            model.run(feeds)
        name, x = next(iter(feeds.items()))
        assert f'"{name}" {x.shape}' in str(caught.value) and str(caught.value.node) in str(caught.value)
    assert_same(model.run(good), before)


@pytest.mark.quick_cases(2)
@each_model
def test_a_plan_describes_the_shape_at_hand(case, monkeypatch):
    monkeypatch.setattr(windows, "are_numbers", lambda sizes: False)  # or fixed shapes would drop idle taps
    model = micrort.load(case.proto)
    for feeds in map(case.feeds, case.taken):
        model.run(feeds)
        assert model.plan.macs == fresh(case, feeds).plan.macs
        assert [step.shape for step in model.profile(feeds)] == [step.shape for step in model.plan.steps]


def test_arithmetic_on_shapes_leaves_no_step():
    case = MODELS["padded_to_a_multiple"]
    model = micrort.load(case.proto)
    model.run(case.feeds(case.taken[0]))
    assert set(kinds(model.plan)) == {"conv", "copy"}


def test_sizes_as_an_output_and_as_a_number():
    net = Net()
    x = net.input((3, 5), declared=("a", "b"))
    count = net.Cast(net.Size(x), to=1)
    model = net.load(net.Shape(x) * 2 - 1, net.ReduceSum(x, keepdims=0) / net.Sqrt(count))
    with compilations() as made:
        for rows, columns in [(3, 5), (1, 1), (4, 25)]:
            sizes, scaled = model(np.ones((rows, columns), np.float32))
            assert sizes.tolist() == [2 * rows - 1, 2 * columns - 1]
            assert scaled == pytest.approx((rows * columns) ** 0.5)
    assert made == ["template"]


ODDITIES = {
    "a constant padded to a fixed length": lambda n, x, h: n.Pad([1.0, 2.0, 3.0], n.Concat(h, 9 - h, axis=0)),
    "int32 overflows": lambda n, x, h: n.Cast(h, to=TensorProto.INT32) * 2**30 / 7,
    "a cast wraps": lambda n, x, h: n.Cast(n.Cast(h * 10**9, to=TensorProto.INT32), to=TensorProto.INT64),
    "int64 overflows": lambda n, x, h: h * 2**61,
    "a gather outside an empty tensor": lambda n, x, h: n.Gather(x, h),
    "a scatter outside one": lambda n, x, h: n.ScatterND(x, n.Reshape(n.Shape(x) - 1, [1, 2]), [5.0]),
    "a gather that only gives its shape": lambda n, x, h: n.Shape(n.Gather(x, h, axis=1)),
    "minus zero beside a size": lambda n, x, h: 1 / n.Concat([-0.0], n.Cast(h, to=TensorProto.FLOAT), axis=0),
    "minus zero by negation": lambda n, x, h: 1 / n.Neg(n.Cast(h, to=TensorProto.FLOAT) - 3),
    "minus zero by a product": lambda n, x, h: 1 / ((n.Cast(h, to=TensorProto.FLOAT) - 3) * -1),
}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("build", ODDITIES.values(), ids=ODDITIES)
def test_sizes_behave_as_the_tensors_that_hold_them(build, order):
    net = Net()
    x = net.input((1, 4), declared=("h", "w"))
    y = build(net, x, net.Shape(x, end=1))
    all_feeds = [{"x": net.random(shape)} for shape in [(1, 4), (3, 4), (3, 0), (5, 2), (7, 9)][::order]]
    check_shapes(net.load(y), net.load(y, backend="reference"), all_feeds)


def test_a_branch_on_a_size_gets_a_template_for_each_side():
    model = micrort.load(
        parse("""g (float[N] x) => (float[N] y) <int64 four = {4}> {
            n = Size(x)
            is_short = Less(n, four)
            y = If(is_short) <then_branch = a () => (float[N] r) { r = Neg(x) },
                              else_branch = b () => (float[N] s) { s = Add(x, x) }>
        }""")
    )
    with compilations() as made:
        assert [model(np.ones(size, np.float32))[0] for size in (3, 4, 1, 9, 2)] == [-1, 2, -1, 2, -1]
    assert made == ["template"] * 2


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rounding", ["Floor", "Ceil", "Identity"])
@pytest.mark.parametrize("operator", ["Mul", "Div"])
def test_sizes_through_floats_round_as_the_floats_do(operator, rounding, dtype):
    in_one_template = 0
    for factor in np.array([0.1, 0.3, 1 / 3, 0.6, 0.7, 0.75, 1.1, 1.6, 7, 32, 2**0.5], dtype):
        net = Net()
        size = net.Cast(net.Shape(net.input((1,), declared=("n",))), to=helper.np_dtype_to_tensor_dtype(factor.dtype))
        whole = net.Cast(net.node(rounding, net.node(operator, size, np.asarray(factor))), to=TensorProto.INT64)
        model, sizes = net.load(net.Expand(1.0, whole)), np.array([1, 3, 7, 10, 21, 30, 33, 70, 90, 110, 330], dtype)
        with compilations() as made:
            lengths = [model(np.zeros(int(size), np.float32)).size for size in sizes]
        exact = sizes * factor if operator == "Mul" else sizes / factor
        assert lengths == (np.ceil if rounding == "Ceil" else np.floor)(exact).tolist(), factor
        in_one_template += "plan" not in made
    assert 6 <= in_one_template < 11


RESIZES = [
    *({"mode": "nearest", "nearest_mode": rounding} for rounding in ROUNDS_UP),
    {"mode": "linear"},
    {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1},
]


@pytest.mark.quick_cases(8)
@pytest.mark.parametrize("transform", [name for name in TRANSFORMS if not name.startswith("tf_")])
@pytest.mark.parametrize("options", RESIZES, ids=lambda options: "-".join(map(str, options.values())))
def test_the_engine_fills_the_tables_of_a_resize(transform, options):
    net = Net()
    x, like = image(net, 5), net.input((9, 9), declared=("rows", "columns"))
    options = {**options, "coordinate_transformation_mode": transform, "axes": [2, 3]}
    outputs = net.Resize(x, None, None, net.Shape(like), **options), net.Resize(x, None, [1.6, 0.75], **options)
    model, reference = net.load(*outputs), net.load(*outputs, backend="reference")
    sizes = [(6, 8, 9, 4), (1, 2, 1, 7), (7, 5, 1, 5), (10, 21, 25, 6)]
    all_feeds = [{"x": net.random((1, 5, *own[:2])), "x1": net.random(own[2:])} for own in sizes]
    with compilations() as made:
        assert check_shapes(model, reference, all_feeds) == len(sizes)
    assert made == ["template"]


def antialiased():
    net = Net()
    net.Resize(image(net), None, [1.0, 1.0, 0.5, 0.5], mode="linear", antialias=1, name="shrink")
    return net


def test_a_model_that_needs_numbers_gets_a_plan_for_each_shape():
    net = antialiased()
    with compilations() as made:
        all_feeds = [{"x": net.random((1, 3, side, 6))} for side in (4, 7)]
        assert check_shapes(net.load(), net.load(backend="reference"), all_feeds) == 2
    assert made == ["template", "plan", "plan"]


def test_templates_are_not_made_without_end():
    net = Net()
    net.DequantizeLinear(
        net.input((4,), np.int8, declared=("n",)), net.input((2,), declared=("m",)), axis=0, block_size=2
    )
    net.opsets[""] = 21
    model = net.load()
    with compilations() as made:
        for size in range(2, MAX_TEMPLATES + 5):
            assert model(np.ones(2 * size, np.int8), np.ones(size, np.float32)).sum() == 2 * size
    assert made == ["template"] * MAX_TEMPLATES + ["plan"] * 3


@pytest.mark.slow
def test_memory_stays_flat_over_many_shapes():
    net = Net()
    net.ReduceMax(net.conv(net.input((1, 1, 9), declared=(1, 1, "T")), 4, 3), [2])
    model, x = net.load(), net.random((1, 1, 10_100))
    tracemalloc.start()
    try:
        used = []
        for sizes in (range(10_100, 10_000, -1), range(10_000, 3, -1)):
            for size in sizes:
                model(x[..., :size])
            gc.collect()
            used.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert used[1] < used[0] + 20_000


def test_a_pickle_holds_no_template():
    case = MODELS["attention"]
    model = micrort.load(case.proto)
    before = len(pickle.dumps(model))
    model.run(case.feeds(case.taken[0]))
    assert len(pickle.dumps(model)) == before


def test_an_output_has_the_name_of_a_dimension_that_passes_through():
    assert micrort.load(MODELS["classifier"].proto).outputs[0].shape == ("N", 5)


def test_a_dimension_is_fixed_by_its_name_in_every_input():
    case = MODELS["attention"]
    assert [info.shape for info in micrort.load(case.proto, shapes={"T": 7}).inputs] == [("N", 7)] * 2
    model = micrort.load(case.proto, shapes={"T": 7, "N": 2})
    assert model.plan is not None and model.outputs[0].shape == (2, 7, 24)
    for shapes, words in [
        ({"length": 7}, 'free dimensions "N", "T"'),
        ({"T": (7,)}, "whole number"),
        ({"T": 7, "mask": (1, 8)}, r'"mask" has shape \(1, 8\), but the model takes \(N, 7\)'),
    ]:
        with pytest.raises(micrort.InputError, match=words):
            micrort.load(case.proto, shapes=shapes)
