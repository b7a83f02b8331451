import html
import json
import os
import re
import shutil
import subprocess
from itertools import combinations
from pathlib import Path

import pytest
from builder import KERNEL_SETS, Net, kernel_set

import micrort

from ..tiny_models import classifier, reshaper, saved

BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
ODD_NAME = '</title></svg><img src=x onerror="document.title=1">$body\x1b[2J'
ODD_NAME_SHOWN = ODD_NAME.replace("\x1b", "\\x1b")

# Runs after the page's own script, uses the page as a reader would, and leaves what it saw in the document.
PROBE = """<script>
const all = selector => [...document.querySelectorAll(selector)];
const box = all("#arena [data-step]")[0];
box.dispatchEvent(new PointerEvent("pointerover", {bubbles: true}));
box.dispatchEvent(new MouseEvent("click", {bubbles: true}));
const seen = {
  title: document.title,
  rows: all("#steps tbody tr").map(row => [...row.cells].map(cell => cell.textContent)),
  boxes: all("#arena [data-step]").map(box => box.getBoundingClientRect()),
  bars: all("#macs [data-step]").map(bar => [+bar.dataset.step, bar.getBoundingClientRect().height]),
  detail: document.getElementById("detail").textContent,
  chosen: all("tr.chosen, :target").map(row => row.id),
  foreign: all("img, link, iframe, [src], [href]").length + performance.getEntriesByType("resource").length,
  overflows: document.documentElement.scrollWidth > innerWidth,
};
document.body.appendChild(document.createElement("pre")).textContent = JSON.stringify(seen);
</script>"""


def unsupported():
    net = Net()
    return saved(net, net.Teleport(net.Det(net.input((3, 3)), name="volume"), domain="com.example", name="away"))


def test_text(cli):
    result = cli("inspect", classifier())
    assert result.status == 0
    assert re.search(r"input +x +float32 +\(1, 3, 16, 16\)", result.out)
    assert re.search(r"conv 3x3 +Conv\+Relu +1x16x16x8 +55.3 k .* first\n", result.out)
    assert re.search(r"MACs +81.9 k\n", result.out)
    assert "batch of 1" in result.err


def test_json_is_the_plan(cli):
    (record,) = cli("inspect", classifier(), "--json").records
    plan = micrort.load("model.onnx", shapes={"x": (1, 3, 16, 16)}).plan
    assert record["unsupported"] == []
    assert record["plan"]["macs"] == 16 * 16 * (8 * 27 + 8 * 8 + 5 * 8)
    assert (record["plan"]["arena_bytes"], record["plan"]["weight_bytes"]) == (plan.arena_bytes, plan.weight_bytes)
    assert [tuple(step["operators"]) for step in record["plan"]["steps"]] == [step.operators for step in plan.steps]


@pytest.mark.parametrize("isa", KERNEL_SETS)
def test_it_says_which_arithmetic_is_used(cli, isa):
    net = Net()
    net.conv(net.conv(net.input((1, 3, 8, 8)), 16), 32)
    cli("compile", saved(net), "-o", "model.mrt", "--arithmetic", "bfloat16")
    said = "bfloat16 in 1 of 2 products" if isa in ("amx", "avx512bf16") else f"float32; .* the {isa} kernels"
    with kernel_set(isa):
        assert re.search(f"arithmetic +{said}\n", cli("inspect", "model.mrt").out)


def test_an_unsupported_model(cli):
    result = cli("inspect", unsupported(), "--html", "page.html")
    assert result.status == 0
    for text in result.out, html.unescape(Path("page.html").read_text("utf-8")):
        assert all(part in text for part in ["(3, 3)", 'Det "volume"', 'Teleport "away"', "com.example"])
    (record,) = cli("inspect", "model.onnx", "--json").records
    assert (len(record["unsupported"]), record["plan"]) == (2, None)


def test_without_a_plan_it_names_the_option(cli):
    result = cli("inspect", classifier(("N", 3, "H", "W")))
    assert (result.status, "(N, 3, H, W)" in result.out) == (0, True)
    assert "--shape x=1,3,SIZE,SIZE" in result.err
    assert "--constant" in cli("inspect", reshaper()).err


def test_names_cannot_drive_the_terminal(cli):
    assert "a\\x1b[2J\\nb\n" in cli("inspect", classifier(name="a\x1b[2J\nb")).out


def test_a_long_name_keeps_both_ends(cli):
    assert re.search(r" start-{24}\.\.\.-{29}end\n", cli("inspect", classifier(name=f"start{'-' * 200}end")).out)


def test_the_page_never_replaces_the_model(cli):
    assert cli("inspect", classifier(), "--html", "model.onnx").status == 2
    assert micrort.load("model.onnx").inputs[0].name == "x"


@pytest.mark.slow
@pytest.mark.skipif(not BROWSER, reason="needs Chromium or Chrome")
def test_the_page_in_a_browser(cli, tmp_path):
    (record,) = cli("inspect", classifier(name=ODD_NAME), "--html", "page.html", "--json").records
    steps, page = record["plan"]["steps"], tmp_path / "page.html"
    page.write_text(page.read_text("utf-8") + PROBE, "utf-8")
    flags = ["--headless", "--dump-dom", "--window-size=800,600", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]
    flags += ["--no-sandbox"] * (os.getuid() == 0)  # It won't start as root otherwise.
    document = subprocess.run([BROWSER, *flags, page.as_uri()], capture_output=True, check=True, timeout=120).stdout
    seen = json.loads(html.unescape(re.search("<pre>(.*)</pre>", document.decode())[1]))

    assert (seen["title"], seen["foreign"], seen["overflows"]) == ("model.onnx · micrort", 0, False)
    assert [row[-1] for row in seen["rows"]] == [ODD_NAME_SHOWN, *(step["name"] for step in steps[1:])]
    assert (seen["chosen"], ODD_NAME_SHOWN in seen["detail"]) == (["step0"], True)
    assert sum(box["width"] > 10 and box["height"] > 10 for box in seen["boxes"]) >= 3  # relu, side and smooth
    for a, b in combinations(seen["boxes"], 2):
        across = min(a["right"], b["right"]) - max(a["left"], b["left"])
        down = min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])
        assert min(across, down) < 1, "two tensors share memory"
    heights = dict(seen["bars"])
    costs = {number: step["macs"] / steps[0]["macs"] for number, step in enumerate(steps) if step["macs"]}
    assert {number: height / heights[0] for number, height in heights.items()} == pytest.approx(costs, abs=0.02)
