"""The digit reader in models/ does what its README says."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import micrort
from micrort.cli import main

MODELS = Path(__file__).parent.parent / "models"
MODEL = MODELS / "digits.onnx"
SAMPLES = [MODELS / "samples" / f"{digit}.png" for digit in range(10)]


def test_it_is_small():
    assert MODEL.stat().st_size < 300_000


def test_the_demo_command(capsys):
    assert main(["infer", str(MODEL), str(SAMPLES[7]), "--labels", str(MODELS / "labels.txt"), "--top", "3"]) == 0
    lines = capsys.readouterr().out.splitlines()
    score, label = lines[0].split()
    assert (label, len(lines)) == ("seven", 3)
    assert float(score) > 0.9


@pytest.mark.parametrize("backend", ["native", "reference"])
def test_it_reads_the_samples_as_one_batch(backend):
    batch = np.stack([np.asarray(Image.open(path)) for path in SAMPLES])[:, None] / np.float32(255)
    probabilities = micrort.load(MODEL, backend=backend).run({"image": batch})["probabilities"]
    assert probabilities.argmax(axis=1).tolist() == list(range(10))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-5)


def test_it_reads_large_jpegs_of_ink_on_paper(tmp_path, capsys):
    for path in SAMPLES:
        on_paper = ImageOps.colorize(Image.open(path), black="ivory", white="navy")
        on_paper.resize((300, 260)).save(tmp_path / f"{path.stem}.jpg")
    assert main(["infer", str(MODEL), str(tmp_path), "--json"]) == 0
    records = map(json.loads, capsys.readouterr().out.splitlines())
    assert [record["outputs"]["probabilities"]["top"][0][0]["index"] for record in records] == list(range(10))
