"""The examples of the pages on the command line, the Python API and ONNX Runtime run, and print what they show."""

import dataclasses
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import micrort
from micrort.cli import main

ROOT = Path(__file__).parent.parent
SESSIONS = [
    block
    for page in ("cli.md", "onnxruntime.md")
    for block in re.findall(r"^```console\n(.*?)^```", (ROOT / "docs" / page).read_text("utf-8"), re.M | re.S)
]

pytest.importorskip("PIL")


@pytest.fixture(autouse=True)
def _work_beside_the_models(tmp_path, monkeypatch):
    (tmp_path / "models").symlink_to(ROOT / "models")
    monkeypatch.chdir(tmp_path)


def without_measurements(text):
    """Times, sizes, versions and the kernel set depend on the machine, and the columns' widths on them."""
    text = re.sub(rf"\b(avx2|{micrort.isa()}) kernels", "some kernels", text)
    return " ".join(re.sub(r"\d[\d.,]*(e[-+]\d+)?( ([µm]?s|[kM]?B)\b)?", "#", text).split())


@pytest.mark.parametrize("session", SESSIONS, ids=lambda session: session.split()[2])
def test_commands(session, capsys):
    if "--against onnxruntime" in session:
        pytest.importorskip("onnxruntime")
    for example in re.split(r"^\$ ", session, flags=re.M)[1:]:
        command, _, shown = example.partition("\n")
        status = main(shlex.split(command)[1:])
        printed = capsys.readouterr()
        assert status == ("FAIL" in shown), printed.err
        pattern = ".*".join(re.escape(without_measurements(part)) for part in shown.split("...\n"))
        assert re.fullmatch(pattern, without_measurements(printed.out)), printed.out


@pytest.mark.parametrize("page", ["python.md", "onnxruntime.md"])
def test_python(page):
    script = """
import doctest, sys
failed, attempted = doctest.testfile(sys.argv[1], module_relative=False, encoding="utf-8")
sys.exit(failed or not attempted)
"""
    environment = {**os.environ, "PYTHONPATH": str(Path(micrort.__file__).parent.parent)}
    command = [sys.executable, "-c", script, ROOT / "docs" / page]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_every_public_name_is_in_the_manual():
    manual = "".join((ROOT / "docs" / page).read_text("utf-8") for page in ("python.md", "onnxruntime.md"))
    assert all(hasattr(micrort, name) for name in dir(micrort))
    names = [*dir(micrort), *micrort.nn.__all__, *micrort.backend.__all__]
    for kind in (micrort.Model, micrort.InferenceSession):
        names += [name for name in vars(kind) if not name.startswith("_")]
    for record in (micrort.TensorInfo, micrort.PlanInfo, micrort.StepInfo, micrort.NodeArg, micrort.ModelMetadata):
        names += [field.name for field in dataclasses.fields(record)]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", manual)] == []
