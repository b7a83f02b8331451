import csv
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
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
