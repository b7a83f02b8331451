import errno
import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from micrort.cli.output import saving

from ..tiny_models import identity, save_array, sum_and_product

RGB = np.random.default_rng(0).integers(0, 256, (4, 6, 3), dtype=np.uint8)


def load_npz(path):
    with np.load(path) as saved:
        return {name: saved[name].tolist() for name in saved.files}


def load_png(path):
    with Image.open(path) as picture:
        return np.asarray(picture)


def test_npz_is_keyed_by_output_name(infer):
    x = save_array("x.npy", [3])
    infer(sum_and_product([1]), f"a={x}", f"b={x}", "-o", "new/out.npz")
    assert load_npz("new/out.npz") == {"sum": [6], "product": [9]}


@pytest.mark.parametrize("name", ["file", "allow_pickle", "/head/Softmax:0"])
def test_awkward_output_names(infer, name):
    infer(identity([1], output=name), save_array("x.npy", [3]), "-o", "out.npz")
    assert load_npz("out.npz") == {name: [3]}


def test_many_inputs_never_share_a_result_file(infer):
    for folder in ("in/a", "in/b"):
        Path(folder).mkdir(parents=True)
    np.savez("in/b/x.npz", [3])
    files = [save_array("in/a/x.npy", [1]), save_array("in/b/x.npy", [2]), "in/b/x.npz"]
    records = infer(identity([1]), *files, "-o", "out", "--json").records
    assert {record["saved"]: load_npz(record["saved"])["y"] for record in records} == {
        "out/a/x.npz": [1],
        "out/b/x.npy.npz": [2],
        "out/b/x.npz.npz": [3],
    }


@pytest.mark.parametrize("shape", [[1, 3, 4, 6], [1, 4, 6, 3]])
@pytest.mark.parametrize("options", [[], ["--bgr"], ["--std", "1/255"], ["--mean", "0.5", "--std", "0.5"]])
def test_a_picture_survives_the_round_trip(infer, shape, options):
    Image.fromarray(RGB).save("x.png")
    infer(identity(shape), "x.png", *options, "-o", "out/", "--format", "png")
    assert_array_equal(load_png("out/x.png"), RGB)


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        ([[-0.1, 0.2], [1.1, np.nan]], [], [[0, 51], [255, 0]]),
        ([[-10, -6], [10, 10]], [], [[0, 51], [255, 255]]),
        ([[0, 2], [10, 20]], ["--range", "0,10"], [[0, 51], [255, 255]]),
        ([[[1, 0], [0, 1]], [[0, 1], [1, 0]]], ["--channels", "first"], [[0, 255], [255, 0]]),
        (np.eye(6)[[[0, 1], [4, 5]]], ["--channels", "last"], [[0, 51], [204, 255]]),
        (np.eye(6)[[[0, 1], [4, 5]]].transpose(2, 0, 1), ["--channels", "first"], [[0, 51], [204, 255]]),
    ],
    ids=["overshoot", "logits", "given range", "two classes", "many classes last", "many classes first"],
)
def test_masks(infer, values, options, expected):
    infer(identity([1, *np.shape(values)]), save_array("x.npy", values), *options, "-o", "mask.PNG")
    assert_array_equal(load_png("mask.PNG"), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "out.txt"], "must end in .npz or .png"),
        (["-o", "out.png"], "no output is shaped like a picture"),
        (["-o", "out.png", "--format", "npz"], "disagree"),
        (["--format", "png"], "--format needs -o"),
        (["x.npz", "-o", "out.png"], "try -o out --format png"),
        (["x.npz", "-o", "model.onnx"], "model.onnx is a file"),
        (["-o", "x.npz"], "would overwrite an input"),
        (["-o", "."], "would overwrite an input"),
        (["-o", "model.onnx/out.npz"], "can't write model.onnx/out.npz"),
    ],
)
def test_bad_destinations(refusal, arguments, message):
    np.savez("x.npz", [[1, 2]])
    assert message in refusal(identity([1, 2]), "x.npz", *arguments)
    assert sorted(os.listdir()) == ["model.onnx", "x.npz"]


def test_two_pictures_need_a_choice(refusal):
    x = save_array("x.npy", np.eye(2))
    assert "Choose one with --select" in refusal(sum_and_product([1, 1, 2, 2]), f"a={x}", f"b={x}", "-o", "out.png")


@pytest.mark.parametrize(("failure", "status"), [(OSError(errno.ENOSPC, "No space"), 2), (KeyboardInterrupt(), 130)])
def test_a_failed_write_leaves_the_old_file(cli, monkeypatch, failure, status):
    def write_half(arrays, file):
        file.write(b"half")
        raise failure

    monkeypatch.setattr(saving, "write_npz", write_half)
    Path("out.npz").write_text("old")
    assert cli("infer", identity([1]), save_array("x.npy", [3]), "-o", "out.npz").status == status
    assert Path("out.npz").read_text() == "old"
    assert sorted(os.listdir()) == ["model.onnx", "out.npz", "x.npy"]


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    "command", [["inspect", "--html"], ["bench", "--runs=1", "--trace"], ["compile", "-o"], ["infer", "x.npy", "-o"]]
)
def test_a_pipe_is_written_to_and_not_replaced(cli, command):
    save_array("x.npy", [3])
    os.mkfifo("pipe.npz")
    with open(os.open("pipe.npz", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        assert cli(command[0], identity([1]), *command[1:], "pipe.npz").status == 0
        assert pipe.read()
    assert Path("pipe.npz").is_fifo()
