import csv
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from builder import Net
from detectors import spot_detector, spots

import micrort

ROOT = Path(__file__).parent.parent

pytest.importorskip("PIL")


def run_example(name, *arguments):
    environment = {**os.environ, "PYTHONPATH": str(Path(micrort.__file__).parent.parent)}
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=180)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


@pytest.mark.slow
def test_camera_on_a_video_file(tmp_path):
    cv2 = pytest.importorskip("cv2")
    onnx.save(spot_detector(), model := tmp_path / "spots.onnx")
    writer = cv2.VideoWriter(str(video := tmp_path / "spots.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 25, (256, 96))
    rgb, boxes, classes = spots()
    for frame in (rgb[..., ::-1].copy(), rgb * 0):
        writer.write(frame)
    writer.release()
    lines = [line.split() for line in run_example("camera.py", model, video, "--resize", "letterbox")]
    assert [line[:3] for line in lines[::3]] == [["frame", "0:", "2"], ["frame", "1:", "0"]]
    assert [(int(line[1]), list(map(int, line[3:]))) for line in lines[1:3]] == list(zip(classes, boxes))


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("distributed"), reason="needs dask[distributed]")
def test_dask_batch_on_a_local_cluster():
    rows = csv.DictReader(run_example("dask_batch.py", ROOT / "models" / "samples", "--batch", "3", "--workers", "2"))
    assert [(Path(row["file"]).name, row["digit"]) for row in rows] == [(f"{n}.png", str(n)) for n in range(10)]


@pytest.mark.slow
def test_search_ranks_lines_by_the_words_that_they_share(tmp_path):
    tokenizers = pytest.importorskip("tokenizers", minversion="1")
    words = ["?", "red", "green", "blue"]
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: n for n, word in enumerate(words)}, unk_token="?")
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    net, names = Net(), ("input_ids", "attention_mask", "token_type_ids")
    ids, _, _ = (net.input(np.zeros((1, 2), np.int64), name=name, declared=(1, "tokens")) for name in names)
    (tmp_path / "onnx").mkdir()
    onnx.save(
        net.proto(net.Gather(np.eye(4, dtype=np.float32), ids, name="last_hidden_state")), tmp_path / "onnx/model.onnx"
    )
    (lines := tmp_path / "lines.txt").write_text("green\nred green\n\nblue red red\nred\n")
    found = run_example("search.py", lines, "red", "--model", tmp_path)
    assert found == ["1.00  red", "0.89  blue red red", "0.71  red green"]
