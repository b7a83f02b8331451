import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from embed.programs import ROOT, need


@pytest.mark.slow
def test_a_right_program_passes_and_a_wrong_one_fails(tmp_path):
    need("cc", "sh", "tr")
    model = shutil.copy(ROOT / "models" / "digits.onnx", tmp_path)
    command = [sys.executable, Path(ROOT, "tools", "check_exports.py"), model, "--cc", "cc -Os"]
    right = subprocess.run(command, capture_output=True, text=True)
    assert right.returncode == 0 and right.stdout.endswith("1 of 1 right\n"), right
    garbling = """sh -c '"$0" | LC_ALL=C tr "\\000-\\377" "?"'"""
    wrong = subprocess.run([*command, "--run", garbling], capture_output=True, text=True)
    assert wrong.returncode == 1 and "FAILED off by" in wrong.stdout, wrong
