"""The commands, on models with blocks."""

import html
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from builder import Net
from flow_models import MODELS

from .tiny_models import saved


def written(name):
    """Write a model as model.onnx, and its first feeds as feeds.npz."""
    onnx.save(MODELS[name].proto, "model.onnx")
    np.savez("feeds.npz", **MODELS[name].feeds[0])
    return "model.onnx"


def test_inspect_shows_each_block_and_what_it_lies_in(cli):
    result = cli("inspect", written("branch on a score"), "--html", "page.html")
    assert (result.status, result.err) == (0, "")
    assert re.search(r"\nblock 0\n.*ReduceMean.*\nblock \d \(else\)\n.*Mul", result.out, re.DOTALL)
    assert re.search(r'colspan="8">block \d \(else\)<', Path("page.html").read_text("utf-8"))
    (record,) = cli("inspect", "model.onnx", "--json").records
    (product,) = (step for step in record["plan"]["steps"] if step["operators"] == ["Mul"])
    assert record["plan"]["blocks"][product["block"]] == {"within": ["else"], "is_planned": True}


def test_inspect_says_which_blocks_wait_for_data(cli):
    result = cli("inspect", written("detector"), "--shape", "N=50")
    assert "suppress" in result.out and "block 1: planned when it first runs" in result.out
    assert "bench --profile" in result.err


def test_inspect_groups_what_it_cannot_run(cli):
    net = Net()
    x = net.input((3,))
    for number in range(5):
        x = net.Teleport(x, domain="com.example", name=f"hop{number}")
    result = cli("inspect", saved(net, x), "--html", "page.html")
    for text in result.out, html.unescape(Path("page.html").read_text("utf-8")):
        assert text.count("Teleport") == 1 and '5 nodes ("hop0", "hop1", "hop2", …)' in text
    assert len(cli("inspect", "model.onnx", "--json").records[0]["unsupported"]) == 5


@pytest.mark.slow
def test_a_profile_adds_up_the_turns(cli):
    result = cli("bench", written("a cache that grows"), "feeds.npz", "--runs", 3, "--profile", "--trace", "trace.json")
    assert result.status == 0 and re.search(r"runs +time.*\(loop\)\n.* Sin .* 3 +[\d.]+ µs", result.out, re.DOTALL)


@pytest.mark.parametrize("against", ["reference", "onnxruntime"])
def test_check(cli, against):
    result = cli("check", written("nested"), "feeds.npz", "--against", against)
    assert result.status == 0 and "agrees" in result.out


def test_check_names_the_loop_that_differs(cli):
    onnx.save(MODELS["scan"].proto, "model.onnx")
    np.savez("feeds.npz", **MODELS["scan"].feeds[0])
    result = cli("check", "model.onnx", "feeds.npz", "--tolerance", 1e-12)
    assert result.status == 1 and "first at Scan" in result.out


def test_a_compiled_detector_infers(cli):
    result = cli("compile", written("detector"), "-o", "model.mrt", "--shape", "N=50")
    assert result.status == 0 and "depend on data" in result.out
    records = [cli("infer", model, "feeds.npz", "--json").records for model in ("model.onnx", "model.mrt")]
    assert records[0] == records[1] != []
