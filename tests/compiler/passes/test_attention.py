"""Attention becomes one step however it is spelled, and gives what its operators would."""

import numpy as np
import pytest
from builder import Net, assert_close, assert_same, compilations, kinds, run_ort

import micrort

LOWEST = float(np.finfo(np.float32).min)
MINUS_INFINITY = np.float32(-np.inf)


def swapped(net, x):
    rank = len(x.shape)
    return net.Transpose(x, perm=[*range(rank - 2), rank - 1, rank - 2])


def attend(net, q, k, v, adjust=lambda scores: scores):
    return net.MatMul(net.Softmax(adjust(net.MatMul(q, swapped(net, k))), axis=-1), v)


def operands(net, queries, keys, heads=(2, 3), depth=12, width=10):
    return net.input((*heads, queries, depth)), net.input((*heads, keys, depth)), net.input((*heads, keys, width))


def check_fused(net, others=()):
    plan = net.check()
    assert [kind for kind in kinds(plan) if kind not in others] == ["attention"]
    return plan


@pytest.mark.parametrize(
    ("queries", "keys", "depth", "width"),
    [
        (1, 1, 1, 1),
        (1, 1100, 64, 64),
        (3, 37, 19, 5),
        (21, 121, 32, 17),
        (203, 250, 7, 33),
        (4, 1, 1, 1),
    ],
)
def test_sizes_around_the_blocks(queries, keys, depth, width):
    net = Net()
    mask = net.input((2, 1, queries, keys))
    attend(net, *operands(net, queries, keys, (2, 2), depth, width), lambda scores: scores * 0.3 + mask)
    check_fused(net)


def condition(net, *shape):
    allowed = net.random(shape, bool)
    allowed[..., 0] = True
    return allowed


ADJUSTMENTS = {
    "none": lambda net, s, n: s,
    "divided": lambda net, s, n: s / 3.0,
    "negated": lambda net, s, n: -0.5 * s,
    "mask first": lambda net, s, n: net.input((2, 1, 1, 130)) + s,
    "mask by query": lambda net, s, n: s + net.input((n, 1)),
    "constant mask": lambda net, s, n: s + net.random((130,)),
    "subtracted": lambda net, s, n: s - net.input((130,)),
    "scaled last": lambda net, s, n: net.Where(net.input(condition(net, n, 130)), s + net.input((130,)), -9.0) * 0.25,
    "three masks": lambda net, s, n: s + net.input((3, n, 130)) + net.input((130,)) + net.input((n, 130)),
    "kept": lambda net, s, n: net.Where(net.input(condition(net, 2, 1, n, 130)), s, -np.inf),
    "filled": lambda net, s, n: net.Where(net.input(~condition(net, 130)), LOWEST, s / 2.0) + net.input((130,)),
    "capped": lambda net, s, n: net.Tanh(s / 5.0) * 5.0 + net.input((130,)),
    "clamped": lambda net, s, n: net.Max(s + net.input(np.where(net.random((n, 1), bool), 0, MINUS_INFINITY)), LOWEST),
    "clamped fill": lambda net, s, n: net.Max(net.Where(net.input(net.random((n, 1), bool)), s, -np.inf), LOWEST),
    "transposed": lambda net, s, n: swapped(net, swapped(net, s + net.input((130,))) + net.input((n,))),
    "by head": lambda net, s, n: s * net.input((3, 1, 1)),
    "reshaped": lambda net, s, n: net.Reshape(net.Reshape(s, [6, n, 130]) + net.input((6, 1, 130)), [2, 3, n, 130]),
    "widened by its mask": lambda net, s, n: s + net.input((2, 1, 1, 1, 130)),
}


@pytest.mark.parametrize("queries", [1, 19])
@pytest.mark.parametrize("adjust", ADJUSTMENTS.values(), ids=ADJUSTMENTS)
def test_scales_and_masks(adjust, queries):
    net = Net()
    attend(net, *operands(net, queries, 130), lambda scores: adjust(net, scores, queries))
    check_fused(net, ["map"])


def test_a_mask_may_be_the_only_input_of_a_free_size():
    net = Net()
    attend(net, *operands(net, 19, 130), lambda scores: scores + net.input((130,), declared=("N",)))
    check_fused(net)


def test_heads_are_split_scaled_and_joined_without_a_step():
    net = Net()
    q, k, v = (net.Reshape(net.input((2, 9, 24)), [2, 9, 3, 8]) for _ in range(3))
    q, v = (net.Transpose(x, perm=[0, 2, 1, 3]) for x in (q * 0.5, v))
    weights = net.Softmax(net.MatMul(q, net.Transpose(k, perm=[0, 2, 3, 1]) / 1.7), axis=3)
    net.Reshape(net.Transpose(net.MatMul(weights, v), perm=[0, 2, 1, 3]), [2, 9, 24])
    check_fused(net)


@pytest.mark.parametrize("queries", [1, 9])
def test_heads_that_are_merged_with_the_batch_are_not_copied(queries):
    net = Net()
    inputs = (net.input((2, rows, 3, 8)) for rows in (queries, 11, 11))
    y = attend(net, *(net.Reshape(net.Transpose(x, perm=[0, 2, 1, 3]), [6, -1, 8]) for x in inputs))
    net.Transpose(net.Reshape(y, [2, 3, queries, 8]), perm=[0, 2, 1, 3])
    check_fused(net)


@pytest.mark.parametrize("queries", [1, 9])
def test_grouped_queries_share_their_keys_without_a_copy(queries):
    net = Net()
    k, v = (net.Reshape(net.Expand(net.input((2, 2, 1, 11, 8)), [2, 2, 3, 11, 8]), [2, 6, 11, 8]) for _ in range(2))
    mask = net.input((2, 1, queries, 11))
    attend(net, net.input((2, 6, queries, 8)), k, v, lambda scores: scores + mask)
    check_fused(net)


@pytest.mark.parametrize("queries", [2, 9])
@pytest.mark.parametrize("perm", [(0, 2, 1), (2, 1, 0), (1, 2, 0)])
def test_operands_in_any_order(perm, queries):
    net = Net()
    shapes = (2, queries, 9), (2, 20, 9), (2, 20, 11)
    attend(net, *(net.Transpose(net.input(tuple(shape[i] for i in np.argsort(perm))), perm=perm) for shape in shapes))
    check_fused(net, ["copy"])


@pytest.mark.parametrize("heads", [(), (2, 1, 2, 3, 2)])
def test_any_number_of_axes(heads):
    net = Net()
    attend(net, net.input((*heads, 5, 4)), net.input((*heads[3:], 6, 4)), net.input((6, 3)))
    check_fused(net, ["copy"])


@pytest.mark.parametrize("queries", [3, 7])
@pytest.mark.parametrize("zeroes", [False, True])
@pytest.mark.parametrize("fill", [-np.inf, LOWEST])
def test_rows_that_are_masked_wholly_or_at_first(fill, zeroes, queries):
    """The lowest float leaves a mean of the values, and −∞ leaves NaN, unless the model turns that into zeros."""
    net = Net()
    q, k, v = operands(net, queries, 600, (1,))
    mask = np.zeros((queries, 600), np.float32)
    mask[0] = mask[1, :550] = mask[2, 50:] = fill
    weights = net.Softmax(net.MatMul(q, swapped(net, k)) + net.input(mask), axis=-1)
    net.MatMul(net.Where(net.IsNaN(weights), 0.0, weights) if zeroes else weights, v)
    y = net.run()
    check_fused(net)
    assert np.isfinite(y[0, 1:]).all()
    if fill == LOWEST:
        assert_close(y[0, 0], net.feeds[v.name][0].mean(0), 1e-4)
    else:
        np.testing.assert_array_equal(y[0, 0], 0 if zeroes else np.nan)


@pytest.mark.parametrize("queries", [2, 7])
def test_a_nan_reaches_only_its_own_query(queries):
    net = Net()
    q, k, v = operands(net, queries, 130)
    net.feeds[q.name][0, 1, 1, 3] = np.nan
    attend(net, q, k, v)
    check_fused(net)
    assert np.isnan(net.run()).sum() == 10


def test_the_scores_are_never_held():
    net = Net()
    attend(net, *operands(net, 1000, 1000, (1,), 4, 4))
    assert check_fused(net).arena_bytes < 1000 * 1000 // 4


def test_weights_that_are_an_output_too_stay_apart():
    net = Net()
    q, k, v = operands(net, 5, 6)
    weights = net.Softmax(net.MatMul(q, swapped(net, k)), axis=-1)
    assert kinds(net.check(net.MatMul(weights, v), weights)) == ["matmul", "softmax", "matmul"]


def with_values_first(net, q, k, v):
    """As the attention of YOLO's newer detectors has it."""
    weights = net.Softmax(net.MatMul(q, swapped(net, k)) * 0.3, axis=-1)
    return net.MatMul(swapped(net, v), swapped(net, weights))


def down_the_columns(net, q, k, v):
    scores = net.MatMul(k, swapped(net, q)) + net.input((k.shape[-2], 1))
    return net.MatMul(swapped(net, v), net.Softmax(scores, axis=-2))


def by_einsum(net, q, k, v):
    q, k, v = (net.Transpose(x, perm=[0, 2, 1, 3]) for x in (q, k, v))
    weights = net.Softmax(net.Einsum(q / 3.0, k, equation="bqhd,bkhd->bhqk"), axis=-1)
    return net.Einsum(weights, v, equation="bhqk,bkhd->bqhd")


def with_softmax_spelled_out(net, q, k, v):
    scores = net.MatMul(q, swapped(net, k))
    powers = net.Exp(scores - net.Unsqueeze(net.ReduceMax(scores, [3], keepdims=0), [3]))
    return net.MatMul(powers / net.ReduceSum(powers, [-1]), v)


@pytest.mark.parametrize("declared", [..., ("N", 3, None, None)], ids=["fixed", "free"])
@pytest.mark.parametrize("spell", [with_values_first, down_the_columns, by_einsum, with_softmax_spelled_out])
def test_other_spellings(spell, declared):
    net = Net()
    spell(net, *(net.input((2, 3, *sizes), declared=declared) for sizes in [(19, 12), (130, 12), (130, 10)]))
    check_fused(net, ["copy"])


@pytest.mark.parametrize("where_true", [False, True])
@pytest.mark.parametrize(("fill", "is_fused"), [(-np.inf, True), (LOWEST, True), (-3.0, False)])
def test_a_mask_that_is_applied_to_the_weights_too(fill, is_fused, where_true):
    """As in Conformers and DeBERTa, which so give zeros for a row that is wholly masked."""
    net = Net()
    q, k, v = operands(net, 7, 130)
    mask = net.random((2, 1, 7, 130), bool)
    mask[1, 0, 2] = where_true
    mask = net.input(mask)

    def filled(x, number):
        return net.Where(mask, number, x) if where_true else net.Where(mask, x, number)

    net.MatMul(filled(net.Softmax(filled(net.MatMul(q, swapped(net, k)), fill), axis=-1), 0.0), v)
    assert ("attention" in kinds(net.check())) == is_fused
    assert not net.run()[1, :, 2].any()


def test_another_axis_is_not_attention():
    net = Net()
    q, k, v = operands(net, 5, 6)
    net.MatMul(net.Softmax(net.MatMul(q, swapped(net, k)), axis=-2), v)
    assert "attention" not in kinds(net.check())


@pytest.mark.parametrize("keys", ["S", 40])
def test_free_sizes_share_one_template_and_save(keys, tmp_path):
    net = Net()
    q = net.input((2, 3, 5, 8), declared=("N", 3, "L", 8))
    k, v = (net.input((2, 3, 40, 8), declared=("N", 3, keys, 8)) for _ in range(2))
    mask = net.input((2, 1, 1, 40), declared=("N", 1, 1, keys))
    attend(net, q, k, v, lambda scores: scores / 3.0 + mask)
    model = net.load()
    model.save(tmp_path / "model.mrt")
    saved = micrort.load(tmp_path / "model.mrt")
    with compilations() as made:
        for batch, queries, count in [(2, 5, 40), (1, 1, 300), (3, 50, 7)]:
            count = count if keys == "S" else keys
            shapes = (batch, 3, queries, 8), (batch, 3, count, 8), (batch, 3, count, 8), (batch, 1, 1, count)
            feeds = dict(zip(net.feeds, map(net.random, shapes)))
            assert_close(model.run(feeds), run_ort(net.proto(), feeds))
            assert_same(saved.run(feeds), model.run(feeds))
            assert [step.kind for step in saved.profile(feeds)] == ["attention"]
    assert len(made) <= 1


def test_many_like_terms_do_not_all_round_one_way():
    """Padding makes most of a speech encoder's keys and values alike."""
    net = Net()
    queries, keys = net.input((1, 16, 16)), net.input(np.zeros((1, 16, 6000), np.float32))
    values = np.broadcast_to(1 + np.abs(net.random(16)), (1, 6000, 16)).copy()
    y = net.run(net.MatMul(net.Softmax(net.MatMul(queries, keys)), net.input(values)))
    np.testing.assert_allclose(y, values[:, :16], rtol=5e-6)
