import math
from dataclasses import replace

import numpy as np
import onnx
import pytest
from builder import Net
from PIL import Image

from micrort.cli.commands.distance import distance
from micrort.ops.lowering.builder import Builder
from micrort.ops.nn.pool import Pool

from ..tiny_models import classifier, reshaper, save_array, saved


@pytest.fixture(params=["reference", "onnxruntime"])
def check(cli, request):
    if request.param == "onnxruntime":
        pytest.importorskip("onnxruntime")
    return lambda *arguments: cli("check", *arguments, "--against", request.param)


@pytest.fixture
def faulty_pool(monkeypatch):
    """The engine's averages count the padding, when they shouldn't."""
    lower = Pool.lower
    monkeypatch.setattr(Pool, "lower", lambda self, *nodes: lower(Pool(self.function, self.window, True), *nodes))


def test_agreement(check):
    result = check(classifier(), "--json")
    (record,) = result.records
    assert (result.status, record["passed"], record["departure"], record["tolerance"]) == (0, True, None, 1e-4)
    assert record["distances"]["scores"] < 1e-5


def test_it_names_the_first_mismatch(check, faulty_pool):
    result = check(classifier())
    assert result.status == 1
    assert "FAIL" in result.out
    assert 'first at AveragePool "smooth"' in result.out


def test_nodes_in_any_order(cli, faulty_pool):
    model = onnx.load(classifier())
    nodes = list(model.graph.node)
    del model.graph.node[:]
    model.graph.node.extend(reversed(nodes))
    onnx.save(model, "model.onnx")
    assert cli("check", "model.onnx", "--json").records[0]["departure"]["node"] == "smooth"


def test_a_fault_that_only_fusion_shows(check, monkeypatch):
    emit = Builder.emit

    def without_residual(self, step):
        emit(self, replace(step, residual=None) if step.kind == "conv" else step)

    monkeypatch.setattr(Builder, "emit", without_residual)
    net = Net()
    x = net.conv(net.input((1, 8, 6, 6)), 8)
    (record,) = check(saved(net, net.conv(net.Add(net.conv(x, 8), x, name="join"), 4)), "--json").records
    assert record["departure"]["node"] == "join"


def test_each_file_has_a_verdict(check, faulty_pool):
    net = Net()
    model = saved(net, net.AveragePool(net.input((1, 1, 4, 4)), kernel_shape=[3, 3], pads=[1, 1, 1, 1]))
    result = check(model, save_array("zeros.npy", np.zeros((4, 4))), save_array("ones.npy", np.ones((4, 4))), "--json")
    assert result.status == 1
    assert [(record["input"], record["passed"]) for record in result.records] == [
        ("zeros.npy", True),
        ("ones.npy", False),
    ]
    assert result.records[1]["departure"]["distance"] == pytest.approx(5 / 9)
    assert check(model, "ones.npy", "--tolerance", 0.6).status == 0


def test_a_bad_file_is_reported_and_the_others_go_on(check, faulty_pool):
    result = check(classifier(), "missing.npy", save_array("x.npy", np.ones((3, 16, 16))), "--json")
    bad, good = result.records
    assert (result.status, set(bad), good["passed"]) == (2, {"input", "error"}, False)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("command", [["check"], ["bench", "--runs=1"]])
def test_a_picture_is_sized_as_for_infer(cli, command):
    net = Net()
    x = net.input((1, 3, 32, 32), declared=(1, 3, "H", "W"))
    Image.new("RGB", (33, 31), "red").save("odd.png")
    result = cli(*command, saved(net, net.SpaceToDepth(x, blocksize=2)), "odd.png")
    assert (result.status, "was given (1, 3, 32, 32)" in result.err) == (0, True), result.err


def test_options_reach_both_sides(check):
    assert check(reshaper(), "--constant", "sizes=6,1").status == 0
    (record,) = check(classifier(("N", 3, "H", "W")), "--shape", "2,3,5,7", "--outputs", "side", "--json").records
    assert (record["passed"], list(record["distances"])) == (True, ["side"])


@pytest.mark.parametrize(
    ("actual", "expected", "apart"),
    [
        ([1.0, -3], [1.0, -4], 0.25),
        ([0.5], [0.0], 0.5),
        ([math.nan, math.inf, 1], [math.nan, math.inf, 2], 0.5),
        ([math.nan], [1.0], math.inf),
        ([1.0], [math.nan], math.inf),
        ([1.0], [1.0, 1], math.inf),
        ([99_999], [100_000], math.inf),
        ([], [], 0),
    ],
)
def test_distance(actual, expected, apart):
    assert distance(np.array(actual), np.array(expected)) == apart


@pytest.mark.parametrize("huge", [1e6, -3e38])
@pytest.mark.parametrize(
    ("hot", "wrong"),
    [
        (np.s_[0, :, 4:7, 4:7], (0, 1, 7, 5)),
        (np.s_[..., 2:], (1, 0, 3, 1)),
        (np.s_[0], (1, 2, 5, 5)),
        (np.s_[:, 1], (0, 0, 5, 5)),
    ],
    ids=["beside a pixel", "before most of the values", "another sample", "another channel"],
)
def test_huge_values_hide_no_error_elsewhere(huge, hot, wrong):
    expected = np.random.default_rng(0).uniform(-1, 1, (2, 3, 12, 40))
    expected[hot] = huge
    actual = expected.copy()
    actual[wrong] += 0.2
    assert 0.2 / 8 <= distance(actual, expected) <= 0.2001


def test_a_value_that_cancels_among_huge_ones_may_be_rounded_as_they_are():
    expected = np.ones((9, 9))
    expected[3:6, 3:6] = 1e6
    expected[3, 4] = 2
    actual = expected + 0.1 * (expected > 1)
    assert distance(actual, expected) == pytest.approx(1e-7)


def test_it_sees_a_fault_beside_a_hot_pixel(check, faulty_pool):
    net = Net()
    model = saved(net, net.AveragePool(net.input((1, 1, 9, 9)), kernel_shape=[3, 3], pads=[1, 1, 1, 1], name="pool"))
    x = np.ones((9, 9))
    x[4, 4] = 1e6
    (record,) = check(model, save_array("x.npy", x), "--json").records
    assert (record["passed"], record["departure"]["node"]) == (False, "pool")
