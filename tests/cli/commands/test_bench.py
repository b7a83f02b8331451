import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from builder import Net

from micrort.cli.output.units import bytes_text, seconds_text

from ..tiny_models import classifier, reshaper, save_array, saved, sum_and_product


def test_json_with_a_profile_and_a_trace(cli):
    result = cli("bench", classifier(), "--runs", 7, "--threads", 1, "--json", "--profile", "--trace", "trace.json")
    (record,) = result.records
    seconds = record["micrort"]["seconds"]
    assert (result.status, record["threads"], record["micrort"]["runs"]) == (0, 1, 7)
    assert 0 < seconds["min"] <= seconds["median"] <= seconds["p90"] <= seconds["p99"] <= seconds["max"]
    assert min(seconds["load"], seconds["first"], record["arena_bytes"], record["weight_bytes"]) > 0

    run, *spans = (event for event in json.loads(Path("trace.json").read_text())["traceEvents"] if event["ph"] == "X")
    spans = [span for span in spans if "args" in span]
    assert [span["args"] for span in spans] == record["steps"]
    ends = np.cumsum([step["seconds"] * 1e6 for step in record["steps"]])
    assert [span["ts"] + span["dur"] for span in spans] == pytest.approx(ends, abs=0.01)
    assert run["dur"] == pytest.approx(ends[-1], abs=0.01)


@pytest.mark.slow
def test_memory_counts_what_a_run_needs(cli):
    net = Net()
    model = saved(net, net.Expand(net.input((1, 1000)), [10_000, 1000]))
    (record,) = cli("bench", model, "--runs", 1, "--json").records
    assert 35e6 < record["micrort"]["peak_bytes"] < 80e6  # an output of 40 MB


@pytest.mark.slow
def test_text_beside_onnx_runtime_on_a_file(cli):
    pytest.importorskip("onnxruntime")
    arguments = [classifier(("N", 3, "H", "W")), save_array("x.npy", np.ones((3, 9, 7))), "--seconds", 0.01]
    result = cli("bench", *arguments, "--profile", "--against", "onnxruntime")
    assert result.status == 0
    assert re.search(r"conv 3x3 +Conv\+Relu +1x9x7x8 .*% .* first\n", result.out)
    assert re.search(r"micrort \S+ +onnxruntime \S+\n", result.out)
    assert re.search(r"median( +[\d.]+ [µm]?s){2}\n", result.out)


def test_refusals(cli):
    def message(*arguments):
        result = cli("bench", *arguments)
        assert (result.status, result.out) == (2, "")
        return result.err

    assert "--shape x=1,3,SIZE,SIZE" in message(classifier(("N", 3, "H", "W")))
    assert "one input" in message(classifier(), "a.npy", "b.npy")
    assert "a.npy: No such file" in message(classifier(), "a.npy")
    assert "--layout" in message(classifier(), "--layout", "nhwc", "--against", "onnxruntime")
    assert "above 0" in message(classifier(), "--seconds", 0)
    assert "cannot run" in message(
        reshaper(), "x=" + save_array("x.npy", np.ones((2, 3))), "sizes=" + save_array("s.npy", [5, 5])
    )


def test_without_onnx_runtime(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    for command in ("bench", "check"):
        result = cli(command, classifier(), "--against", "onnxruntime")
        assert (result.status, "pip install onnxruntime" in result.err) == (2, True)


def test_units():
    assert list(map(bytes_text, [0, 999, 1000, 99_960, 999_600])) == ["0 B", "999 B", "1.00 kB", "100 kB", "1.00 MB"]
    assert list(map(seconds_text, [5e-7, 0.0123, 4000.0])) == ["0.50 µs", "12.3 ms", "4000 s"]


def test_sizes_that_inputs_share_are_asked_for_once(cli):
    advice = cli("bench", sum_and_product(["batch", "tokens"])).err
    assert "Fix them with --shape batch=1 --shape tokens=SIZE\n" in advice
    assert cli("bench", "model.onnx", "--shape", "tokens=3", "--runs", 1).status == 0
    unnamed = cli("bench", sum_and_product([2, None])).err
    assert "--shape a=2,SIZE" in unnamed and "--shape b=2,SIZE" in unnamed
