"""A command parses its ONNX file once, and keeps it only while it has another load to make."""

import gc
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from builder import Net

import micrort
from micrort.frontend import OnnxFile, files

from .tiny_models import classifier, identity, save_array, saved

FIXED, FREE_BATCH, FREE_SIDES = (1, 3, 16, 16), ("N", 3, 16, 16), ("N", 3, "H", "W")


@pytest.fixture
def parses(monkeypatch):
    """The names of the files that have been parsed."""
    names, parse_model = [], files._parse_model

    def counted(source):
        names.append(source.name)
        return parse_model(source)

    monkeypatch.setattr(files, "_parse_model", counted)
    return names


@pytest.fixture(autouse=True)
def _sample(_work_in_temporary_folder):
    save_array("x.npy", np.random.default_rng(0).random(FIXED))


@pytest.mark.quick_cases(6)
@pytest.mark.parametrize("declared", [FIXED, FREE_BATCH], ids=["fixed", "free batch"])
@pytest.mark.parametrize("options", [[], ["--shape", "1,3,16,16"]], ids=["plain", "shape"])
@pytest.mark.parametrize(
    "command", ["infer x.npy x.npy", "inspect --html page.html", "compile -o model.mrt", "check", "check x.npy"]
)
def test_each_command_parses_once(cli, parses, command, options, declared):
    name, *arguments = command.split()
    assert cli(name, classifier(declared), *arguments, *options).status == 0
    assert parses == ["model.onnx"]


@pytest.mark.slow
def test_bench_parses_once_besides_the_load_that_it_times(cli, parses):
    assert cli("bench", classifier(), "--runs", 1).status == 0
    assert parses == ["model.onnx"]


@pytest.mark.parametrize("against", ["reference", "onnxruntime"])
def test_the_search_for_a_mismatch_parses_no_more(cli, parses, against):
    if against == "onnxruntime":
        pytest.importorskip("onnxruntime")
    result = cli("check", classifier(), "--against", against, "--weights", "bfloat16", "--tolerance", 1e-9, "--json")
    assert result.records[0]["departure"]["node"]
    assert parses == ["model.onnx"]


def test_a_model_that_cannot_run_is_parsed_once(cli, parses):
    proto = onnx.load(classifier())
    proto.graph.node[0].op_type = "Unheard"
    onnx.save(proto, "model.onnx")
    assert "Unheard" in cli("inspect", "model.onnx").out
    assert parses == ["model.onnx"]


@pytest.mark.parametrize("arguments", ["x.npy -o out.PNG", "x.npy x.npy -o out --format png"])
def test_the_search_for_a_layout_parses_no_more(infer, parses, arguments):
    infer(identity(FREE_SIDES), *arguments.split())
    assert parses == ["model.onnx"]


def test_a_model_in_a_pipe_can_be_loaded_twice(cli):
    net = Net()
    model = saved(net, net.Neg(net.input((1, 4), declared=("N", 4))))
    reader, writer = os.pipe()
    with open(writer, "wb") as pipe:
        pipe.write(Path(model).read_bytes())
    with open(reader, "rb"):
        assert cli("compile", f"/dev/fd/{reader}", "-o", "model.mrt").status == 0
    assert micrort.load("model.mrt")([[1, 2, 3, 4]]).tolist() == [[-1, -2, -3, -4]]


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("command", "method"),
    [
        ("infer x.npy", "run"),
        ("infer x.npy --shape 1,3,16,16", "run"),
        ("infer x.npy -o out.npz", "run"),
        ("compile -o model.mrt", "save"),
    ],
)
def test_the_parsed_file_is_let_go_after_the_last_load(cli, monkeypatch, command, method):
    def parsed_files():
        gc.collect()
        return sum(type(thing) is OnnxFile for thing in gc.get_objects())

    counts, original = [], getattr(micrort.Model, method)

    def counted(*arguments):
        counts.append(parsed_files())
        return original(*arguments)

    monkeypatch.setattr(micrort.Model, method, counted)
    before = parsed_files()
    name, *arguments = command.split()
    assert cli(name, classifier(), *arguments).status == 0
    assert counts == [before]
