from pathlib import Path

import numpy as np
import pytest

from ..tiny_models import identity, save_array, sum_and_product


def values(result, output):
    return [record["outputs"][output]["values"] for record in result.records]


@pytest.fixture(autouse=True)
def _arrays(_work_in_temporary_folder):
    save_array("p.npy", [1, 2])
    save_array("q.npy", [10, 20])
    np.savez("both.npz", a=[1, 2], b=[10, 20])


@pytest.mark.parametrize(
    "inputs", [["b=q.npy", "a=p.npy"], ["both.npz"], ["a=p.npy", "q.npy"], ["p.npy", "b=both.npz"]]
)
def test_several_inputs(infer, inputs):
    assert values(infer(sum_and_product([2]), *inputs, "--json"), "sum") == [[11, 22]]


def test_named_files_are_shared_by_every_run(infer):
    assert values(infer(sum_and_product([2]), "p.npy", "q.npy", "b=q.npy", "--json"), "sum") == [[11, 22], [20, 40]]


def test_names_may_hold_an_equals_sign(infer):
    model = sum_and_product([2], "in:0", "in:0=b")
    assert values(infer(model, "in:0=p.npy", "in:0=b=q.npy", "--json"), "product") == [[10, 40]]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (["a=p.npy"], 'nothing feeds "b"'),
        (["p.npy"], 'holds one array, but the model takes "a", "b"'),
        (["a=p.npy", "c=q.npy"], 'no input named "c". It takes "a", "b"'),
        (["a=p.npy", "a=q.npy"], 'input "a" is given twice'),
        (["a=p.npy", "b=q.npy", "p.npy"], "no input left for p.npy"),
        (["a=p.npy", "b=missing.npy"], "missing.npy: No such file"),
    ],
)
def test_inputs_that_do_not_add_up(refusal, inputs, message):
    assert message in refusal(sum_and_product([2]), *inputs)


def test_folder(infer):
    Path("frames/inner").mkdir(parents=True)
    for number in (10, 2, 1):
        save_array(f"frames/{number}.npy", [number])
    Path("frames/1.npy").rename("frames/1.NPY")
    Path("frames/._2.npy").write_text("left by macOS")
    Path("frames/notes.txt").write_text("hello")
    result = infer(identity([1]), "frames", "--json")
    assert values(result, "y") == [[1], [2], [10]]
    assert result.err.endswith("in frames: inner, notes.txt\n")


def test_empty_folder(refusal):
    Path("empty").mkdir()
    assert "empty holds no pictures" in refusal(identity([1]), "empty")


def test_one_bad_file_does_not_stop_the_others(cli):
    result = cli("infer", identity([2]), "p.npy", "missing.npy", "q.npy", "--top", 1)
    assert result.status == 2
    assert result.out == "p.npy\n  2.0000  class 1\nq.npy\n  20.0000  class 1\n"
    assert result.err == "micrort: error: missing.npy: No such file or directory\nmicrort: error: 1 of 3 files failed\n"

    records = cli("infer", "model.onnx", "missing.npy", "q.npy", "--json").records
    assert records[0] == {"input": "missing.npy", "error": "No such file or directory"}
    assert records[1]["outputs"]["y"]["top"][0][0]["score"] == 20
