"""No command or call overwrites an ONNX model, a file that the model was read from, or a command's input."""

import os
import pickle
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from PIL import Image

import micrort

from ..tiny_models import identity, save_array, sum_and_product

MODEL = """
    <ir_version: 8, opset_import: ["": 17]>
    scaled (float[1, 2] x) => (float[1, 2] y) { y = Mul(x, w) }
"""


def save_model(path, data):
    proto = onnx.parser.parse_model(MODEL)
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([2, 3]), "w"))
    onnx.save(proto, path, "protobuf", save_as_external_data=True, location=data, size_threshold=0)
    return path


@contextmanager
def nothing_changes():
    def contents():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    before = contents()
    yield
    assert contents() == before


def refuses(model, target):
    with nothing_changes(), pytest.raises(micrort.InputError, match="would overwrite"):
        model.save(target)


@pytest.mark.quick_cases(15)
@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize("victim", ["model", "weights", "other.onnx", "other.data", "unnamed"])
@pytest.mark.parametrize(
    "command", [["compile", "-o"], ["infer", "x.npy", "-o"], ["inspect", "--html"]], ids=lambda command: command[0]
)
def test_commands(cli, command, victim, link):
    names = {name: name for name in ("model", "weights", "other.onnx", "other.data", "unnamed")}
    if not link and victim != "other.onnx":
        names[victim] += ".npz"  # so that infer would take it
    save_model(names["model"], names["weights"])
    shutil.copy(save_model("other.onnx", names["other.data"]), names["unnamed"])
    save_array("x.npy", [[1, 2]])
    if link:
        link(names[victim], "link.npz")
    with nothing_changes():
        result = cli(command[0], names["model"], *command[1:], target := "link.npz" if link else names[victim])
    reason = "must end in .npz" if (command[0], target) == ("infer", "other.onnx") else "would overwrite"
    assert (result.status, reason in result.err) == (2, True)


def test_a_trace(cli):
    save_model("model", "weights")
    with nothing_changes():
        result = cli("bench", "model", "--runs", 1, "--trace", "weights")
    assert (result.status, "would overwrite a file that the model was read from" in result.err) == (2, True)


@pytest.fixture
def no_runs(monkeypatch):
    monkeypatch.setattr(micrort.Model, "run", lambda *_: pytest.fail("the model was run"))


@pytest.mark.parametrize("victim", ["model.npz", "weights.npz", "other.npz"])
@pytest.mark.parametrize("command", [["infer", "x.npy", "-o"], ["bench", "--trace"]], ids=lambda command: command[0])
def test_the_refusal_comes_before_the_run(cli, no_runs, command, victim):
    save_model("model.npz", "weights.npz")
    save_model("other.onnx", "other.npz")
    save_array("x.npy", [[1, 2]])
    result = cli(command[0], "model.npz", *command[1:], victim)
    assert (result.status, "would overwrite" in result.err) == (2, True)


def test_one_protected_file_in_a_folder_stops_every_run(refusal, no_runs):
    save_model("model.onnx", "second.npz")
    files = [save_array(name, [[1, 2]]) for name in ("first.npy", "second.npy")]
    with nothing_changes():
        assert "second.npz would overwrite" in refusal("model.onnx", *files, "-o", ".")


@pytest.mark.quick_cases(9)
@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize(
    "command",
    [
        "infer a=x.npy b=x.npy --labels labels.npz -o labels.npz",
        "infer a=read.npz b=x.npy -o read.npz",
        "infer x.npy b=read.npz -o read.npz",
        "infer x.npy --constant b=read.npz -o read.npz",
        "bench read.npz b=x.npy --trace read.npz",
        "bench x.npy b=read.npz --trace read.npz",
        "bench --constant b=read.npz --trace read.npz",
        "inspect --constant b=read.npz --html read.npz",
        "compile --constant b=read.npz -o read.npz",
    ],
)
def test_no_output_overwrites_what_the_command_reads(cli, no_runs, command, link):
    name, *arguments, target = command.split()
    model = sum_and_product([1, 2])
    save_array("x.npy", [[1, 2]])
    np.savez("read.npz", [[3, 4]])
    Path("labels.npz").write_text("cat\ndog\n")
    if link:
        link(target, "link.npz")
    with nothing_changes():
        result = cli(name, model, *arguments, "link.npz" if link else target)
    assert (result.status, "would overwrite" in result.err) == (2, True)


@pytest.mark.parametrize(
    "command",
    ["infer photo.png -o photo.png", "infer . -o . --format png", "bench x=photo.png --trace photo.png"],
)
def test_a_picture_is_not_overwritten(cli, no_runs, command):
    name, *arguments = command.split()
    model = identity([1, 3, 4, 4])
    Image.new("RGB", (4, 4), "red").save("photo.png")
    with nothing_changes():
        result = cli(name, model, *arguments)
    assert (result.status, "would overwrite an input" in result.err) == (2, True)


def test_the_data_of_a_model_that_cannot_run(cli):
    proto = onnx.load(save_model("model", "weights"), "protobuf", load_external_data=False)
    proto.graph.node[0].op_type = "Unheard"
    Path("model").write_bytes(proto.SerializeToString())
    with nothing_changes():
        assert "would overwrite" in cli("inspect", "model", "--html", "weights").err


@pytest.mark.parametrize("copy", [lambda model: model, lambda model: pickle.loads(pickle.dumps(model))])
def test_save_remembers_where_the_model_came_from(copy, monkeypatch):
    model = copy(micrort.load(save_model("model", "weights")))
    model.save("model.mrt")
    model.save("model.mrt")
    refuses(copy(micrort.load("model.mrt")), "model.mrt")
    refuses(model, "model")
    os.mkdir("inner")
    monkeypatch.chdir("inner")
    refuses(model, "../weights")
    os.rename("../weights", "moved")
    refuses(model, "moved")


def test_data_that_no_output_needs():
    refuses(micrort.load(save_model("model", "weights"), outputs=["x"]), "weights")


def test_data_in_a_branch_that_is_not_taken():
    proto = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        chosen (float[2] x, bool c) => (float[2] y) {
            y = If(c) <then_branch = a () => (float[2] p) { p = Neg(x) },
                       else_branch = b () => (float[2] q) { q = Constant<value = float[2] {1, 2}>() }>
        }""")
    tensor = proto.graph.node[0].attribute[1].g.node[0].attribute[0].t
    tensor.data_location = tensor.EXTERNAL
    tensor.external_data.add(key="location", value="weights")
    Path("weights").write_bytes(np.float32([1, 2]).tobytes())
    Path("model").write_bytes(proto.SerializeToString())
    refuses(micrort.load("model", constants={"c": True}), "weights")


def test_a_model_that_came_from_memory():
    model = micrort.load(onnx.load(save_model("model.onnx", "model.onnx.data")))
    refuses(model, "model.onnx")
    refuses(model, "model.onnx.data")


@pytest.mark.parametrize("old", [b"", b"notes", bytes(range(256))])
def test_other_files_are_replaced(old):
    Path("target").write_bytes(old)
    micrort.load(save_model("model.onnx", "weights")).save("target")
    assert micrort.load("target")([[1, 1]]).tolist() == [[2, 3]]
