"""A workload's model in each peer's own format, made ahead of any measuring."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable
from importlib.metadata import distribution
from pathlib import Path

import onnx
from workloads import Workload, companion

CONVERT_SECONDS = 180


class ConversionError(Exception):
    """The model isn't available in this format."""


def run_converter(command: list[str], product: Path) -> Path:
    try:
        subprocess.run(command, cwd=product.parent, check=True, capture_output=True, timeout=CONVERT_SECONDS)
    except (OSError, subprocess.SubprocessError) as error:
        raise ConversionError("its converter failed") from error
    if not product.is_file():
        raise ConversionError("its converter wrote nothing")
    return product


def as_onnx(workload: Workload, scratch: Path) -> Path:
    return workload.model


def as_tflite(workload: Workload, scratch: Path) -> Path:
    if path := companion(workload.model, "model.tflite"):
        return path
    raise ConversionError("no model.tflite")


def as_ncnn(workload: Workload, scratch: Path) -> Path:
    # pnnx writes beside its input, so it gets a copy, with any external weights taken in.
    onnx.save(onnx.load(workload.model), scratch / "model.onnx")
    pnnx = distribution("pnnx").locate_file("pnnx/pnnx")  # the bare program: its Python wrapper imports PyTorch
    shapes = ",".join(str(list(array.shape)).replace(" ", "") for array in workload.feeds.values())
    return run_converter([str(pnnx), "model.onnx", f"inputshape={shapes}", "fp16=0"], scratch / "model.ncnn.param")


def as_mnn(workload: Workload, scratch: Path) -> Path:
    # The converter itself, because the `mnnconvert` command around it reports usage home.
    converter = [sys.executable, "-c", "import sys, _tools; _tools.mnnconvert(sys.argv)"]
    arguments = ["-f", "ONNX", "--modelFile", str(workload.model), "--MNNModel", "model.mnn"]
    return run_converter(converter + arguments, scratch / "model.mnn")


FORMATS: dict[str, Callable[[Workload, Path], Path]] = {
    "onnx": as_onnx,
    "tflite": as_tflite,
    "ncnn": as_ncnn,
    "mnn": as_mnn,
}
