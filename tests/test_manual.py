"""The examples in the docs run, and print what they show."""

import dataclasses
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

import micrort
from micrort.cli import main
from micrort.compiler import passes
from micrort.frontend.ops import all_readers

ROOT = Path(__file__).parent.parent
SESSIONS = [
    block
    for page in ("cli.md", "onnxruntime.md", "wrong-results.md")
    for block in re.findall(r"^```console\n(.*?)^```", (ROOT / "docs" / page).read_text("utf-8"), re.M | re.S)
]


@pytest.fixture(autouse=True)
def _work_beside_the_models(tmp_path, monkeypatch):
    (tmp_path / "models").symlink_to(ROOT / "models")
    monkeypatch.chdir(tmp_path)


# What depends on the machine. Every other number must be as the manual shows it.
MEASUREMENTS = {
    "times": r"[\d.,]+ [nµm]?s\b",
    "their ratios": r"\b\d+\.\d\dx\b",
    "peak memory": r"(?<=peak memory)( [\d.]+ [kM]?B)+",
    "the arena, which holds the kernel set's scratch": r"(?<=\barena )(of )?[\d.]+ [kM]?B",
    "an export's flash and RAM": r"[\d.]+ kB(?=,? (on a Cortex-M|of model|of code|and several|with AVX|elsewhere))",
    "rounding errors": r"\b\d\.\de[-+]\d\d\b",
    "ONNX Runtime's version": r"(?<=onnxruntime )\d[\w.]*",
    "the kernel set": rf"\b(avx2|{micrort.isa()})(?= kernels)",
}


def without_measurements(text):
    """Blanks what depends on the machine, and evens out spaces, since the columns' widths depend on that."""
    text = " ".join(text.split())
    for pattern in MEASUREMENTS.values():
        text = re.sub(pattern, "#", text)
    return text


@pytest.mark.parametrize(
    ("shown", "printed"),
    [
        ("0.9993  seven", "0.4993  seven"),
        ("float32  (1, 10)", "float32  (1, 11)"),
        ("1x28x28x16", "1x28x28x32"),
        ("steps    13", "steps    14"),
        ("weights  133 kB", "weights  533 kB"),
    ],
)
def test_a_wrong_result_is_not_taken_for_a_measurement(shown, printed):
    assert without_measurements(shown) != without_measurements(printed)


@pytest.mark.slow
@pytest.mark.parametrize("session", SESSIONS, ids=lambda session: session.split()[2])
def test_commands(session, capsys):
    for example in re.split(r"^\$ ", session, flags=re.M)[1:]:
        command, _, shown = example.partition("\n")
        status = main(shlex.split(command)[1:])
        printed = capsys.readouterr()
        assert status == ("FAIL" in shown), printed.err
        pattern = ".*".join(re.escape(without_measurements(part)) for part in shown.split("...\n"))
        assert re.fullmatch(pattern, without_measurements(printed.out)), printed.out


@pytest.mark.slow
@pytest.mark.parametrize("page", ["python.md", "frames.md", "onnxruntime.md", "wrong-results.md", "architecture.md"])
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


def test_the_operator_and_the_fusion_that_show_how_to_add_one(monkeypatch):
    page = (ROOT / "docs" / "adding-an-operator.md").read_text("utf-8")
    names = {"__name__": __name__}
    with mock.patch.dict(all_readers()):
        for block in re.findall(r"^```python\n(.*?)^```", page, re.M | re.S):
            exec(block, names)
        monkeypatch.setattr(passes, "RECOGNITIONS", [*passes.RECOGNITIONS, names["recognise_softsign"]])
        tests = [test for name, test in names.items() if name.startswith("test_")]
        assert len(tests) == 2
        for test in tests:
            test()


def test_every_public_name_is_in_the_manual():
    manual = "".join((ROOT / "docs" / page).read_text("utf-8") for page in ("python.md", "onnxruntime.md"))
    assert all(hasattr(micrort, name) for name in dir(micrort))
    names = [*dir(micrort), *micrort.nn.__all__, *micrort.backend.__all__]
    for kind in (micrort.Model, micrort.InferenceSession):
        names += [name for name in vars(kind) if not name.startswith("_")]
    for record in (micrort.TensorInfo, micrort.PlanInfo, micrort.StepInfo, micrort.NodeArg, micrort.ModelMetadata):
        names += [field.name for field in dataclasses.fields(record)]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", manual)] == []


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("models/*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!https:)(\S+?)\)", prose(page))]
    assert len(links) > 100
    for page, link in links:
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{page.name}: {link}"
