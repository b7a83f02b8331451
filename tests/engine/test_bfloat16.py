"""Products that are allowed bfloat16 give what float32 gives for rounded operands, or else stay as they were."""

import pickle

import numpy as np
import pytest
from builder import KERNEL_SETS, Net, assert_close, assert_same, kernel_set
from hypothesis import given
from hypothesis import strategies as st

import micrort
from micrort.ir.dtypes import dtype_named

from .geometry import batches, images, results, windows

ROUNDING_SETS = [name for name in KERNEL_SETS if name in ("amx", "avx512bf16")]
needs_bfloat16 = pytest.mark.skipif(not ROUNDING_SETS, reason="this CPU has no bfloat16 product")


def rounded(x):
    return x.astype(dtype_named("bfloat16")).astype(np.float32)


def product(x, w, declared=...):
    net = Net()
    net.MatMul(net.input(x, declared=declared), w)
    return net


def arithmetics(plan):
    return [step.arithmetic for step in plan.steps if step.arithmetic]


@needs_bfloat16
@given(st.data(), st.sampled_from([16, 17, 24, 33]), st.sampled_from([32, 33, 48, 65, 80, 100]), st.integers(1, 2))
def test_convolution(data, inputs, outputs, groups):
    """The operands are bfloat16 already, so the sums are as close to the reference as float32's are."""
    net, (sizes, window) = Net(), data.draw(windows(2))
    window["strides"] = [2, 1] if window["kernel_shape"][0] == 3 else window["strides"]  # which Winograd can't take
    x = data.draw(images(net, (data.draw(batches), inputs * groups, sizes[0] + 12, sizes[1] + 12)))
    net.feeds["x"] = rounded(net.feeds["x"])
    w = rounded(net.weights(outputs * groups, inputs, *window["kernel_shape"]))
    y = net.Conv(x, w, net.random(outputs * groups), group=groups, **window)
    y = y + data.draw(images(net, y.shape)) if data.draw(st.booleans()) else y
    y = data.draw(results(net, data.draw(st.sampled_from([net.Relu, net.HardSwish]))(y)))
    assert arithmetics(net.check(y, sets=ROUNDING_SETS, arithmetic="bfloat16")) == ["bfloat16"]


@needs_bfloat16
@pytest.mark.parametrize("weights", [None, "float16", "bfloat16"])
@pytest.mark.parametrize(("rows", "depth", "columns"), [(16, 16, 32), (37, 95, 113), (500, 320, 70)])
def test_both_operands_are_rounded_to_nearest(weights, rows, depth, columns):
    x, w = Net().random((rows, depth)), Net(seed=1).weights(depth, columns)
    held = w.astype(dtype_named(weights or "float32"))
    net = product(x, w)
    (name,) = net.load().run(net.feeds)
    expected = {name: (rounded(x).astype(np.float64) @ rounded(held.astype(np.float32))).astype(np.float32)}
    net.check(expected=expected, sets=ROUNDING_SETS, weights=weights, arithmetic="bfloat16")


@needs_bfloat16
@pytest.mark.parametrize("isa", ROUNDING_SETS)
def test_a_nan_or_an_infinity_stays_in_its_row(isa):
    x, w = np.ones((20, 17), np.float32), np.ones((17, 32), np.float32)
    x[3, 0], x[5, 16] = np.nan, np.inf
    with kernel_set(isa):
        np.testing.assert_array_equal(product(x, w).load(arithmetic="bfloat16")(x), np.tile(x.sum(1)[:, None], 32))


@pytest.mark.parametrize("rows", [40, "N"])
def test_a_saved_file_keeps_the_choice_for_whichever_cpu_runs_it(rows, tmp_path):
    net = product(Net().random((40, 48)), Net().weights(48, 64), (rows, 48))
    with kernel_set(KERNEL_SETS[-1]):
        net.load(arithmetic="bfloat16").save(tmp_path / "model.mrt")
    for isa in KERNEL_SETS:
        with kernel_set(isa):
            model, plain = micrort.load(tmp_path / "model.mrt"), net.load()
            results, exact = model.run(net.feeds), plain.run(net.feeds)
            assert_same(pickle.loads(pickle.dumps(net.load(arithmetic="bfloat16"))).run(net.feeds), results)
        assert arithmetics(plain.plan) == []
        assert arithmetics(model.plan) == ["bfloat16" if isa in ROUNDING_SETS else "float32"]
        assert_close(results, exact, 1e-2)
        assert all(np.array_equal(results[name], exact[name]) != (isa in ROUNDING_SETS) for name in exact)


def test_float16_is_kept_too_and_is_float32_where_the_cpu_lacks_it(tmp_path):
    net = product(Net().random((40, 48)), Net().weights(48, 64))
    net.load(arithmetic="float16").save(tmp_path / "model.mrt")
    with kernel_set(KERNEL_SETS[-1]):
        model, plain = micrort.load(tmp_path / "model.mrt"), net.load()
        assert_same(model.run(net.feeds), plain.run(net.feeds))
    assert arithmetics(model.plan) == ["float32"]


def test_bad_choices_are_refused(tmp_path):
    net = product(Net().random((2, 3)), Net().weights(3, 4))
    with pytest.raises(micrort.InputError, match='arithmetic must be "float16", "bfloat16" or None'):
        net.load(arithmetic="int4")
    net.load().save(tmp_path / "model.mrt")
    with pytest.raises(micrort.InputError, match="compiled already, so arithmetic cannot be chosen"):
        micrort.load(tmp_path / "model.mrt", arithmetic="bfloat16")
