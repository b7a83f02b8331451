import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from micrort.cli.commands import quantize
from micrort.cli.output import terminal

from ..tiny_models import classifier, save_array


@pytest.fixture(autouse=True)
def _photos(_work_in_temporary_folder, monkeypatch):
    monkeypatch.setattr(quantize, "ROUND_SECONDS", 0)
    os.mkdir("photos")
    rng = np.random.default_rng(0)
    for number in range(5):
        Image.fromarray(rng.integers(0, 256, (16, 16, 3), np.uint8)).save(f"photos/{number}.png")


def test_the_record_and_the_file(cli, infer):
    result = cli("quantize", classifier(), "photos", "-o", "out/", "--keep-float", "side", "--json")
    (record,) = result.records
    assert (result.status, record["saved"], record["samples"]) == (0, "out/model_int8.onnx", 5)
    assert [record[form]["bytes"] for form in ("float", "int8")] == list(
        map(os.path.getsize, ["model.onnx", record["saved"]])
    )
    assert record["float"]["seconds"] > 0 < record["int8"]["seconds"]
    assert 0 < record["distances"]["scores"] < 0.02
    assert {layer["name"]: layer["stays_float"] for layer in record["layers"]} == {
        "first": None,
        "side": "asked",
        "last": None,
    }
    infer(record["saved"], "photos/0.png")


def test_the_picture_options_reach_the_samples(cli):
    assert cli("quantize", classifier(), "photos", "-o", "int8.onnx", "--std", "1/255").status == 0
    (scale,) = (tensor for tensor in onnx.load("int8.onnx").graph.initializer if tensor.name == "x_scale")
    assert onnx.numpy_helper.to_array(scale) == pytest.approx(1)


def test_the_text_and_the_progress(cli, monkeypatch):
    monkeypatch.setattr(terminal, "_is_terminal", lambda stream: True)
    result = cli("quantize", classifier(name="a\x1b[2Jb"), "photos", "-o", "int8.onnx", "--keep-float", "side")
    assert "int8.onnx: 2 of 3 layers in int8, calibrated on 5 samples" in result.out
    assert "stays float, as asked" in result.out and r"Conv a\x1b[2Jb" in result.out
    assert all(stage in result.err for stage in ("4/5 reading", "4/5 calibrating", "1/2 measuring layers"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["model.onnx", "empty"], "holds no pictures"),
        (["model.onnx", "photos", "short.npy"], "short.npy: has shape (2,)"),
        (["model.onnx", "photos", "nan.npy"], 'nan.npy: sample 6 has NaN in input "x"'),
        (["model.onnx", "photos", "--keep-float", "nothing"], 'error: the model has no node or operator "nothing"'),
        (["done.onnx", "photos"], "error: the model is already quantized"),
        (["model.mrt", "photos"], "is compiled"),
    ],
)
def test_an_error_leaves_no_file(cli, arguments, message):
    assert cli("quantize", classifier(), "photos/0.png", "-o", "done.onnx").status == 0
    assert cli("compile", "model.onnx", "-o", "model.mrt", "--shape", "N=1").status == 0
    os.mkdir("empty")
    save_array("short.npy", [1, 2])
    save_array("nan.npy", np.full((3, 16, 16), np.nan))
    before = set(os.listdir())
    result = cli("quantize", *arguments, "-o", "int8.onnx")
    assert (result.status, result.out, set(os.listdir())) == (2, "", before)
    assert message in result.err


@pytest.mark.parametrize("target", ["model.onnx", "photos/0.png"])
def test_it_overwrites_nothing_that_it_reads(cli, target):
    model, before = classifier(), Path(target).read_bytes()
    result = cli("quantize", model, "photos", "-o", target)
    assert result.status == 2 and "would overwrite" in result.err
    assert Path(target).read_bytes() == before
