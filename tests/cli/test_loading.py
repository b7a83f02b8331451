import numpy as np
import pytest
from builder import Net

from .tiny_models import classifier, identity, reshaper, save_array, saved, sum_and_product


@pytest.fixture
def shapes(cli):
    def run(*arguments):
        result = cli("inspect", "--json", *arguments)
        assert result.status == 0, result.err
        (record,) = result.records
        return {tensor["name"]: tensor["shape"] for tensor in record["inputs"] + record["outputs"]}

    return run


@pytest.mark.parametrize("text", ["x=2,3,8,6", "2,3,8,6", "2x3x8x6", "x=(2, 3, 8, 6)"])
def test_shape(shapes, text):
    assert shapes(classifier(("N", 3, "H", "W")), "--shape", text) == {"x": [2, 3, 8, 6], "scores": [2, 5]}


def test_a_free_batch_is_one_wherever_it_stands(shapes):
    net = Net()
    x = net.input((1, 4), declared=("clips", 4))
    state = net.input((2, 1, 4), name="state", declared=(2, "clips", 4))
    assert shapes(saved(net, net.Add(x, state, name="y"))) == {"x": [1, 4], "state": [2, 1, 4], "y": [2, 1, 4]}


@pytest.mark.parametrize("declared", [["samples"], ["time", "batch", 4]])
def test_a_length_is_not_taken_for_a_batch(shapes, declared):
    assert shapes(identity(declared))["x"] == declared


def test_layout_and_outputs(shapes):
    found = shapes(classifier(), "--layout", "nhwc", "--outputs", "relu,side", "--outputs", "scores")
    assert found == {"x": [1, 16, 16, 3], "relu": [1, 16, 16, 8], "side": [1, 16, 16, 8], "scores": [1, 5]}


@pytest.mark.parametrize("value", ["6,1", "[6, 1]", "sizes.npy"])
def test_constant(shapes, value):
    save_array("sizes.npy", [6, 1], np.int32)
    assert shapes(reshaper(), "--constant", f"sizes={value}") == {"x": [2, 3], "y": [6, 1]}


@pytest.mark.parametrize(("weights", "tolerance"), [("float16", 0.01), ("bfloat16", 0.05)])
def test_weights(cli, weights, tolerance):
    net = Net()
    model = saved(net, net.conv(net.input((1, 64, 4, 4)), 64, name="y"))
    whole, halved = (
        cli("compile", model, "-o", "model.mrt", "--json", *options).records[0]["weight_bytes"]
        for options in ([], ["--weights", weights])
    )
    assert whole - halved == 64 * 64 * 2
    (record,) = cli("check", model, "--weights", weights, "--json").records
    assert 1e-5 < record["distances"]["y"] < record["tolerance"] == tolerance


def test_a_lone_number_fills_an_input_of_one_element(infer):
    result = infer(sum_and_product([1, 1]), save_array("a.npy", [[3]]), "--constant", "b=0.5", "--json")
    assert result.records[0]["outputs"]["product"]["values"] == [1.5]


def test_a_picture_for_an_input_of_unknown_rank(fed, refusal):
    pytest.importorskip("PIL.Image").new("RGB", (4, 4), "white").save("white.png")
    assert "--shape" in refusal(identity(None), "white.png")
    assert np.array_equal(fed(None, "white.png", "--shape", "1,3,2,2"), np.ones((1, 3, 2, 2)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--shape", "x=2,a"], "expected whole numbers"),
        (["--shape", "2,3"], 'choose among "x", "sizes"'),
        (["--shape", "z=2,3"], 'no input named "z"'),
        (["--shape", "x=2,4"], "the model takes (2, 3)"),
        (["--shape", "x=2,3", "--shape", "x=2,3"], "given twice"),
        (["--constant", "sizes"], "expected NAME=VALUE"),
        (["--constant", "sizes=six"], "is not a number, a JSON list or a file"),
        (["--constant", "sizes=1.5,4"], "holds the value 1.5"),
        (["--constant", "sizes=[[1],[2,3]]"], "different lengths"),
        (["--constant", "sizes=5,5"], "cannot run"),
        (["--outputs", "nothing"], 'no tensor "nothing"'),
    ],
)
def test_bad_options(cli, options, message):
    result = cli("inspect", reshaper(), *options)
    assert (result.status, result.out) == (2, "")
    assert message in result.err
