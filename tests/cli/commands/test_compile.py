import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from builder import Net

import micrort

from ..tiny_models import classifier, reshaper, save_array, saved, sum_and_product

X = np.random.default_rng(0).random((1, 3, 16, 16), np.float32)


def test_a_free_batch_stays_free_and_the_bits_are_the_same(cli):
    result = cli("compile", classifier(), "-o", "new/model.mrt", "--json")
    assert (result.status, result.records[0]["bytes"]) == (0, Path("new/model.mrt").stat().st_size)
    model = micrort.load("new/model.mrt")
    assert model.inputs[0].shape == ("N", 3, 16, 16) and result.records[0]["arena_bytes"] == model.plan.arena_bytes
    assert model(X).tobytes() == micrort.load("model.onnx")(X).tobytes()


def test_options(cli):
    options = ["--shape", "x=2,5,7,3", "--layout", "nhwc", "--outputs", "side"]
    assert cli("compile", classifier(("N", 3, "H", "W")), "-o", ".", *options).out.startswith("model.mrt: ")
    model = micrort.load("model.mrt")
    assert [(i.name, i.shape) for i in model.inputs + model.outputs] == [("x", (2, 5, 7, 3)), ("side", (2, 5, 7, 8))]

    assert cli("compile", reshaper(), "-o", "model.mrt", "--constant", "sizes=1,6").status == 0
    assert micrort.load("model.mrt")([[1, 2, 3], [4, 5, 6]]).tolist() == [[-1, -2, -3, -4, -5, -6]]


def test_free_sizes_stay_free_unless_they_are_fixed_by_name(cli, infer):
    assert "any size" in cli("compile", classifier(("N", 3, "H", "W")), "-o", "model.mrt").out
    assert infer("model.mrt", save_array("x.npy", X)).out == infer("model.onnx", "x.npy").out
    sides = ["--shape", "H=5", "--shape", "W=9"]
    for name in ("model.onnx", "model.mrt"):
        record = cli("inspect", name, "--json", *sides).records[0]
        assert record["inputs"][0]["shape"] == [1, 3, 5, 9] and record["plan"]["macs"] > 0
    assert cli("bench", "model.mrt", "--runs", 1, "--profile", *sides).status == 0
    assert "--shape x=1,3,SIZE,SIZE" in cli("bench", "model.mrt").err
    assert cli("compile", "model.onnx", "-o", "wide.mrt", "--shape", "H=5").status == 0
    assert micrort.load("wide.mrt").inputs[0].shape == ("N", 3, 5, "W")


def shrinker(declared):
    net = Net()
    x = net.input((1, 3, 8, 8), declared=declared)
    return saved(net, net.Resize(x, None, [1.0, 1.0, 0.5, 0.5], mode="linear", antialias=1))


def scaler():
    net = Net()
    return saved(net, net.Resize(net.input((1, 1, 2, 2)), None, net.input(np.float32([1, 1, 2, 2]))))


def test_a_batch_that_cannot_stay_free_is_one(cli):
    assert "a batch of 1" in cli("compile", shrinker(("N", 3, 8, 8)), "-o", "model.mrt").err
    assert micrort.load("model.mrt").inputs[0].shape == (1, 3, 8, 8)


@pytest.mark.parametrize(
    ("model", "option"), [(lambda: shrinker(("N", 3, "H", "W")), "--shape"), (scaler, "--constant")]
)
def test_a_refusal_names_the_option_and_writes_nothing(cli, model, option):
    result = cli("compile", model(), "-o", "model.mrt")
    assert (result.status, result.out, option in result.err) == (2, "", True)
    assert [path.name for path in Path().iterdir()] == ["model.onnx"]


def test_a_slash_names_a_folder(cli):
    assert cli("compile", classifier(), "-o", "new/").out.startswith("new/model.mrt: ")


def test_select_picks_among_the_outputs_of_a_compiled_model(cli, infer, refusal):
    cli("compile", sum_and_product([1]), "-o", "model.mrt")
    arguments = ["model.mrt", f"a={save_array('x.npy', [3])}", "b=x.npy", "--select"]
    assert list(infer(*arguments, "product", "--json", "-o", "y.npz").records[0]["outputs"]) == ["product"]
    with np.load("y.npz") as saved:
        assert saved.files == ["product"]
    assert 'its outputs are "sum", "product"' in refusal(*arguments, "inner")


def test_it_never_replaces_the_model(cli):
    assert "overwrite" in cli("compile", classifier(), "-o", "./model.onnx").err


@pytest.mark.slow
def test_the_other_commands_on_a_compiled_model(cli):
    cli("compile", classifier((1, 3, 16, 16)), "-o", "model.mrt")
    original, compiled = (
        cli("inspect", name, "--json", "--html", "page.html").records[0] for name in ("model.onnx", "model.mrt")
    )
    assert compiled["plan"] == original["plan"]
    assert cli("bench", "model.mrt", "--runs", 1, "--profile").status == 0
    for arguments in (["check"], ["bench", "--against", "onnxruntime"], ["inspect", "--shape", "2,3,16,16"]):
        result = cli(*arguments, "model.mrt")
        assert (result.status, "compiled" in result.err) == (2, True), result.err
    assert micrort.InferenceSession("model.mrt").run(None, {"x": X})[0].shape == (1, 5)


@pytest.mark.slow
def test_infer_on_a_compiled_model_imports_no_onnx(cli, infer):
    cli("compile", classifier(), "-o", "model.mrt")
    script = f"""
import sys
sys.path.insert(0, {str(Path(micrort.__file__).parent.parent)!r})
from micrort.cli import main
assert main(["infer", "model.mrt", "x.npy"]) == 0
assert not {{"onnx", "ml_dtypes", "google.protobuf"}} & set(sys.modules)
"""
    expected = infer("model.onnx", save_array("x.npy", X)).out
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == expected
