"""Running a model: what it takes, what it gives, and what it tells of its plan."""

import gc
import inspect
import itertools
import tracemalloc
import weakref

import numpy as np
import pytest
from builder import Net, assert_close, assert_same, kinds, recorded_plans

from micrort import InputError, Model, UnsupportedError
from micrort.runtime.free_sizes import MAX_PLANS

SHAPE = (1, 3, 4, 5)


@pytest.fixture(params=["fixed", "free", "reference"])
def model(request):
    """From x and state, gives sum = x + state and flipped = x upside down."""
    net, declared = Net(), ("N", *SHAPE[1:]) if request.param == "free" else SHAPE
    x, state = net.input(SHAPE, declared=declared), net.input(SHAPE, name="state", declared=declared)
    outputs = net.Add(x, state, name="sum"), net.Slice(x, [-1], [-9], [2], [-1], name="flipped")
    model = net.load(*outputs, backend="reference" if request.param == "reference" else "native")
    model.run(net.feeds)  # From now on it may take its shortcut.
    return model


@pytest.fixture
def feeds():
    return dict(zip(["x", "state"], Net().random((2, *SHAPE))))


@pytest.fixture
def expected(feeds):
    return {"sum": feeds["x"] + feeds["state"], "flipped": feeds["x"][:, :, ::-1].copy()}


def test_by_name_and_by_position(model, feeds, expected):
    assert_same(model.run(dict(reversed(feeds.items()))), expected)
    results = model(*feeds.values())
    assert isinstance(results, tuple)
    assert_same(dict(zip(expected, results)), expected)


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class OnlyArray:
    def __init__(self, array):
        self.__array__ = array.__array__


def unaligned(x):
    return np.frombuffer(bytearray(b"\0" + x.tobytes()), x.dtype, offset=1).reshape(x.shape)


ARRAYS = {
    "fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, -1)[..., ::2],
    "reversed": lambda x: x[:, ::-1].copy()[:, ::-1],
    "unaligned": unaligned,
    "subclass": lambda x: x.view(type("Subclass", (np.ndarray,), {})),
}
OTHER_INPUTS = {
    "read-only": lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    "big-endian": lambda x: x.astype(">f4"),
    "list": np.ndarray.tolist,
    "memoryview": memoryview,
    "dlpack": OnlyDLPack,
    "array protocol": OnlyArray,
}


@pytest.mark.parametrize("form", [*ARRAYS, *OTHER_INPUTS])
def test_inputs_of_any_form(model, feeds, expected, form):
    results = model.run({name: (ARRAYS | OTHER_INPUTS)[form](x) for name, x in feeds.items()})
    assert_same(results, expected)
    assert all(type(y) is np.ndarray for y in results.values())


def test_numbers_take_the_declared_type_if_they_fit():
    net = Net()
    net.Identity(net.input((), np.uint8))
    assert_same(net.load()(200), np.array(200, np.uint8))
    for number in (300, -1, 0.5, float("nan"), 2**70):
        with pytest.raises(InputError, match='input "x" cannot be read as uint8'):
            net.load()(number)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.zeros(SHAPE), r'is float64, but the model takes float32\. Convert it with x\.astype\("float32"\)'),
        (np.zeros(SHAPE, np.int32), "is int32"),
        (np.zeros((1, 3, 4, 6), np.float32), r"has shape \(1, 3, 4, 6\), but the model takes \([1N], 3, 4, 5\)\.$"),
        (np.zeros((3, 4, 5), np.float32), r"pass x\[None\]"),
        (np.zeros((1, 4, 5, 3), np.float32), 'layout="nhwc"'),
        ("picture.png", "is str"),
        (None, "is NoneType"),
        ([[1], [2, 3]], "cannot be read as float32"),
        (["a"], "cannot be read as float32"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_input_is_named_and_does_no_harm(model, feeds, expected, x, message):
    with pytest.raises(InputError, match=f'^input "x" .*{message}'):
        model.run(feeds | {"x": x})
    assert_same(model.run(feeds), expected)


def test_wrong_names_and_counts(model, feeds):
    x = feeds["x"]
    for call, message in [
        (lambda: model.run({"x": x}), 'input "state" is missing'),
        (lambda: model.run({"x": x, "stat": x}), 'no input "stat"; its inputs are "x", "state"'),
        (lambda: model.run(feeds | {"more": x}), 'no input "more"'),
        (lambda: model.run(x), r"call model\(x\)"),
        (lambda: model.run({}), 'inputs "x", "state" are missing'),
        (lambda: model(x), 'the model takes "x", "state"'),
        (lambda: model(feeds), r"call model.run\(feeds\)"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


@pytest.mark.parametrize("backend", ["native", "reference"])
def test_free_sizes_that_do_not_fit_are_blamed_on_the_input(backend):
    net = Net()
    net.conv(net.input((1, 3, 5, 5), declared=(1, 3, "H", "W")), 4, 3, name="first")
    model = net.load(backend=backend)
    with pytest.raises(InputError, match='Conv "first": a window of 3 does not fit in 2'):
        model(net.random((1, 3, 2, 5)))
    assert model(net.feeds["x"]).shape == (1, 4, 3, 3)


@pytest.mark.parametrize("backend", ["native", "reference"])
@pytest.mark.parametrize("has_flow", [False, True])
def test_results_share_memory_with_nothing(backend, has_flow):
    net = Net()
    x, constant = net.input((4, 6)), net.constant(net.random((4, 6)))
    y = net.Relu(x)
    outputs = [x, net.Reshape(x, [24]), y, net.Identity(y), net.Transpose(y), net.Identity(constant)]
    model = net.load(*outputs, *([net.NonZero(x)] if has_flow else []), backend=backend)
    first = model.run(net.feeds)
    expected = {name: array.copy() for name, array in first.items()}
    for a, b in itertools.combinations([net.feeds["x"], *first.values(), *model.run(net.feeds).values()], 2):
        assert not np.shares_memory(a, b)
    for array in first.values():
        assert array.flags.c_contiguous
        array[...] = 0
    assert_same(model.run(net.feeds), expected)


@pytest.mark.parametrize("form", [np.copy, *ARRAYS.values()], ids=["plain", *ARRAYS])
def test_out_is_filled_and_returned(model, feeds, expected, form):
    target = form(np.zeros(SHAPE, np.float32))
    results = model.run(feeds, out={"flipped": target})
    assert results["flipped"] is target
    assert_same(results, expected)


@pytest.mark.parametrize(("first", "second"), [("x", "state"), ("state", "x")])
def test_out_may_be_an_input(model, feeds, expected, first, second):
    assert_same(model.run(feeds, out={"sum": feeds[first], "flipped": feeds[second]}), expected)


def test_out_may_overlap_part_of_an_input(model, feeds, expected):
    block = np.concatenate([feeds["x"].ravel(), np.zeros(7, np.float32)])
    results = model.run(feeds | {"x": block[:-7].reshape(SHAPE)}, out={"flipped": block[7:].reshape(SHAPE)})
    assert_same(results, expected)


def test_a_wrong_out_is_named_and_nothing_is_written(model, feeds):
    good = np.zeros(SHAPE, np.float32)
    for wrong, message in [
        ({"total": good.copy()}, 'no output "total"'),
        ({"flipped": np.zeros(SHAPE)}, "writeable NumPy array of float32"),
        ({"flipped": good.tolist()}, "writeable NumPy array"),
        ({"flipped": np.broadcast_to(good.copy(), SHAPE)}, "writeable NumPy array"),
        ({"flipped": np.zeros((2, *SHAPE[1:]), np.float32)}, r"has shape \(2, 3, 4, 5\), but that output is"),
        ({"flipped": good[:, ::-1]}, "overlaps"),
    ]:
        with pytest.raises(InputError, match=message):
            model.run(feeds, out={"sum": good} | wrong)
        assert not good.any()
    with pytest.raises(InputError, match="out takes a dict"):
        model.run(feeds, out=good)


def test_many_inputs_and_outputs():
    net = Net()
    net.check(*(net.Relu(net.input((3,))) for _ in range(40)))


def block(declared=...):
    net = Net()
    x = net.input((1, 3, 200, 100), declared=declared)
    wide = net.Relu(net.conv(x, 32, 3, pads=[1] * 4, name="stem"))
    net.GlobalAveragePool(net.conv(net.conv(wide, 32, 3, group=32, pads=[1] * 4), 8))
    return net


def test_the_plan_tells_its_steps_and_sizes():
    plan = block().load().plan
    assert kinds(plan)[:3] == ["conv", "depthwise", "conv"]
    stem = plan.steps[0]
    assert (stem.name, stem.operators, stem.shape) == ("stem", ("Conv", "Relu"), (1, 200, 100, 32))
    assert stem.seconds is None and stem.gflops is None and stem.bytes > 200 * 100 * 35 * 4
    assert plan.macs == 200 * 100 * 32 * (27 + 9 + 8)
    assert 0 < plan.weight_bytes < 8192 and plan.arena_bytes >= 200 * 100 * 8 * 4
    assert block().load(threads=1).plan == block().load(threads=3).plan


def test_inputs_are_checked_again_unless_they_are_like_the_last():
    net = Net()
    model, x = net.load(net.Neg(net.input((4, 4), declared=("N", 4)))), net.feeds["x"]
    for like in (x.T, x.astype(">f4"), x.tolist()):
        model.run({"x": x})
        np.testing.assert_array_equal(model(like), -np.asarray(like))
    for wrong in ({"x": x.view(np.int32)}, {"x": x[:, :3]}, {"y": x}, {"x": x, "y": 1}):
        model.run({"x": x})
        with pytest.raises(InputError):
            model.run(wrong)


def test_with_free_sizes_the_plan_is_the_latest():
    net = block(("N", 3, "H", "W"))
    model = net.load()
    assert model.plan is None
    for side in (8, 5, 8):
        model(net.random((1, 3, side, side)))
        assert model.plan.steps[0].shape == (1, side, side, 32)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_profile_is_the_plan_with_times(threads):
    net = block()
    model = net.load(threads=threads)
    steps = model.profile(net.feeds)
    assert [(step.kind, step.name) for step in steps] == [(step.kind, step.name) for step in model.plan.steps]
    assert all(step.seconds >= 0 for step in steps) and steps[0].gflops > 0


def test_the_reference_has_no_profile():
    net = block()
    with pytest.raises(UnsupportedError, match="no plan"):
        net.load(backend="reference").profile(net.feeds)


def test_a_run_allocates_only_its_results():
    net = block()
    model = net.load()
    model.run(net.feeds)
    tracemalloc.start()
    try:
        model.run(net.feeds)
        assert tracemalloc.get_traced_memory()[1] < 4096
    finally:
        tracemalloc.stop()


def test_plans_are_kept_for_the_latest_shapes_only():
    net = block(("N", 3, "H", "W"))
    model = net.load()

    def plans_made_for(width):
        with recorded_plans() as plans:
            model(net.random((1, 3, 4, width)))
        return list(map(weakref.ref, plans))

    [often], [once] = plans_made_for(1), plans_made_for(2)
    for width in range(3, MAX_PLANS + 3):
        assert len(plans_made_for(width)) == 1
        assert plans_made_for(1) == []
    assert often() is not None and once() is None


def test_a_context_grows_with_the_shapes():
    net = block(("N", 3, "H", "W"))
    model, reference = net.load(), net.load(backend="reference")
    for side in (4, 100, 4, 150):
        x = net.random((1, 3, side, side))
        assert_close(model(x), reference(x))


def test_trim_gives_back_plans_and_the_model_still_works():
    net = block(("N", 3, "H", "W"))
    model = net.load()
    with recorded_plans() as plans:
        before = model.run(net.feeds)
    plan = weakref.ref(plans.pop())
    model.trim(plans=False)
    assert plan() is not None and model.plan is not None
    model.trim()
    assert plan() is None and model.plan is None
    assert_same(model.run(net.feeds), before)


def test_trim_is_harmless_on_any_model(model, feeds, expected):
    model.trim()
    assert_same(model.run(feeds), expected)


@pytest.mark.parametrize("declared", [..., ("N", 3, "H", "W")], ids=["fixed", "free"])
def test_a_dropped_model_frees_its_weights_without_a_garbage_collection(declared):
    net = block(declared)
    gc.disable()
    try:
        with recorded_plans() as plans:
            model = net.load()
            model.run(net.feeds)
        weights = weakref.ref(plans.pop().records.weights)
        assert weights() is not None
        del model
        assert weights() is None
    finally:
        gc.enable()


def test_run_describes_itself():
    assert list(inspect.signature(Model.run).parameters) == ["self", "feeds", "out"]
    assert Model.run.__doc__.startswith("Return the outputs by name")
