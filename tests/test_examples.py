import csv
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

import micrort

ROOT = Path(__file__).parent.parent

pytest.importorskip("PIL")


def run_example(name, *arguments):
    environment = {**os.environ, "PYTHONPATH": str(Path(micrort.__file__).parent.parent)}
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=180)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def test_camera():
    names = [line.split()[2] for line in run_example("camera.py")]
    assert names == ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("distributed"), reason="needs dask[distributed]")
def test_dask_batch_on_a_local_cluster():
    rows = csv.DictReader(run_example("dask_batch.py", ROOT / "models" / "samples", "--batch", "3", "--workers", "2"))
    assert [(Path(row["file"]).name, row["digit"]) for row in rows] == [(f"{n}.png", str(n)) for n in range(10)]
