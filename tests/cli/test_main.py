import os
import subprocess
import sys
from pathlib import Path

import pytest

import micrort

from .tiny_models import classifier, identity, save_array


def run_process(*arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, stdin=None, **environment):
    environment = {**os.environ, "PYTHONPATH": str(Path(micrort.__file__).parent.parent), **environment}
    command = [sys.executable, "-m", "micrort", *arguments]
    return subprocess.run(command, input=stdin, stdout=stdout, stderr=stderr, env=environment, timeout=60)


def fail_to_load(monkeypatch, error):
    def load(*args, **kwargs):
        raise error

    monkeypatch.setattr(micrort, "load", load)


@pytest.mark.parametrize(("openmp", "remark"), [(True, ""), (False, " (built without OpenMP)")])
def test_version(cli, monkeypatch, openmp, remark):
    monkeypatch.setattr(micrort.engine, "OPENMP", openmp)
    result = cli("--version")
    assert (result.status, result.out) == (0, f"micrort {micrort.__version__}{remark}\n")


@pytest.mark.parametrize("command", ["infer", "inspect", "bench", "check", "compile", "export"])
def test_help_has_examples(cli, command):
    for result in cli("--help"), cli(command, "--help"):
        assert result.status == 0
        assert f"micrort {command} models/digits.onnx" in result.out


def test_inputs_may_follow_options(infer):
    result = infer(identity([1, 2]), save_array("a.npy", [[1, 2]]), "--json", save_array("b.npy", [[1, 2]]))
    assert [record["input"] for record in result.records] == ["a.npy", "b.npy"]


@pytest.mark.parametrize(
    "arguments", [[], ["fly"], ["infer"], ["infer", "m"], ["infer", "m", "x", "--fly"], ["inspect", "m", "x"]]
)
def test_bad_usage(cli, arguments):
    result = cli(*arguments)
    assert (result.status, result.out) == (2, "")
    assert "usage: micrort" in result.err


@pytest.mark.parametrize(
    "option", ["--top=0", "--threads=-1", "--mean=red", "--mean=nan", "--std=0", "--std=1/0", "--size=0x3", "--range=1"]
)
def test_bad_option_values(refusal, option):
    assert f"argument {option.split('=')[0]}:" in refusal("model.onnx", "x.npy", option)


def test_bad_models(refusal):
    assert "missing.onnx" in refusal("missing.onnx", "x.npy")
    Path("page.onnx").write_text("<!DOCTYPE html><html></html>")
    assert refusal("page.onnx", "x.npy").startswith("micrort: error: ")


def test_ctrl_c_is_quiet(cli, monkeypatch):
    fail_to_load(monkeypatch, KeyboardInterrupt())
    result = cli("infer", "model.onnx", "x.npy")
    assert (result.status, result.out, result.err) == (130, "", "")


def test_a_bug_is_called_one(refusal, monkeypatch):
    monkeypatch.delenv("MICRORT_TRACEBACK")
    fail_to_load(monkeypatch, KeyError("oops"))
    assert "KeyError: 'oops'\n  This is a bug" in refusal("model.onnx", "x.npy")


def test_errors_cannot_drive_the_terminal(refusal, monkeypatch):
    fail_to_load(monkeypatch, micrort.MicrortError("node \x1b[2J\rone\ntwo"))
    assert refusal("model.onnx", "x.npy") == "micrort: error: node \\x1b[2J\\rone\n  two\n"


@pytest.mark.slow
def test_closed_pipe_is_quiet():
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        result = run_process("infer", identity([1, 2]), save_array("x.npy", [[1, 2]]), stdout=pipe)
    assert (result.returncode, result.stderr) == (141, b"")


@pytest.mark.slow
@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk():
    arguments = ["infer", identity([1, 2]), "missing.npy", save_array("x.npy", [[1, 2]])]
    with open("/dev/full", "wb") as full:
        no_results, no_log = run_process(*arguments, stdout=full), run_process(*arguments, stderr=full)
    assert (no_results.returncode, no_results.stderr.endswith(b"No space left on device\n")) == (2, True)
    assert (no_log.returncode, b"2.0000  class 1" in no_log.stdout) == (2, True)


def test_messages_never_go_among_the_results(cli, monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    result = cli("inspect", "missing.onnx")
    assert (result.status, result.out) == (2, "")


@pytest.mark.parametrize("arguments", [["--vers"], ["inspect", "model.onnx", "--js"]])
def test_options_cannot_be_shortened(cli, arguments):
    assert "unrecognized arguments" in cli(*arguments).err


@pytest.mark.slow
def test_the_json_has_the_keys_that_the_manual_gives(cli):
    totals = {"step_count", "arena_bytes", "weight_bytes", "macs"}
    step = {"kind", "method", "name", "operators", "shape", "macs", "bytes", "chain", "block", "arithmetic"}
    inspected, timed, checked, compiled = (
        cli(*arguments, classifier(), "--json").records[0]
        for arguments in (["inspect"], ["bench", "--runs=1", "--profile"], ["check"], ["compile", "-o", "model.mrt"])
    )
    assert set(inspected) == {"model", "inputs", "outputs", "metadata", "unsupported", "plan"}
    assert set(inspected["inputs"][0]) == {"name", "dtype", "shape", "scale", "zero_point"}
    assert (set(inspected["plan"]), set(inspected["plan"]["steps"][0])) == ({*totals, "steps", "blocks"}, step)
    assert set(timed) == {"model", "isa", "threads", *totals, "micrort", "steps", "blocks"}
    assert set(timed["steps"][0]) == {*step, "seconds", "runs"}
    assert set(timed["micrort"]) == {"version", "runs", "seconds", "peak_bytes"}
    assert set(timed["micrort"]["seconds"]) == {"load", "first", "min", "median", "p90", "p99", "max"}
    assert set(checked) == {"input", "against", "tolerance", "passed", "distances", "departure"}
    assert set(compiled) == {"model", "saved", "bytes", *totals}


@pytest.mark.slow
def test_piped_input_and_ascii_output():
    Path("labels.txt").write_text("tea\ncafé\n", encoding="utf-8")
    array = Path(save_array("x.npy", [[1, 2]])).read_bytes()
    arguments = ["infer", identity([1, 2]), "/dev/stdin", "--labels", "labels.txt"]
    result = run_process(*arguments, stdin=array, PYTHONIOENCODING="ascii")
    assert (result.returncode, result.stdout) == (0, b"2.0000  caf\\xe9\n1.0000  tea\n")


def test_colour_and_progress_only_on_a_terminal(infer, monkeypatch):
    arguments = [identity([1, 2]), save_array("a.npy", [[1, 2]]), save_array("b.npy", [[1, 2]])]
    piped = infer(*arguments)
    assert "\x1b" not in piped.out
    assert piped.err == ""

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    for stream in (sys.stdout, sys.stderr):
        monkeypatch.setattr(stream, "isatty", lambda: True)
    shown = infer(*arguments)
    assert "\x1b[1m2.0000  class 1\x1b[0m" in shown.out
    assert shown.err.endswith("] 1/2\r\x1b[K")

    monkeypatch.setenv("NO_COLOR", "1")
    assert infer(*arguments).out == piped.out
