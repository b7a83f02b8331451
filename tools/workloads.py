"""A workload is a model, an input for it and the outputs that count as right.

It comes from an ONNX file alone, or from a folder that holds `model.onnx` and any of:

    input.npz      the inputs by name; without it they are seeded random numbers
    expected.npz   the outputs for input.npz; without it a reference computes them
    meta.json      {"groups": ["small"], "tolerance": 1e-4}
    model.tflite   the same network, for LiteRT
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import peers

Arrays = dict[str, np.ndarray]
Shapes = Mapping[str, tuple[int, ...]]

# On noise a detector's scores are all near zero, where a fast sigmoid's error of 1e-7 would look large.
LEAST_SCALE_ON_NOISE = 0.01


class WorkloadError(Exception):
    """The model cannot be raced as given."""


@dataclass(frozen=True)
class Workload:
    model: Path
    feeds: Arrays
    expected: Arrays
    free_dimensions: dict[str, int]
    tolerance: float
    least_scale: float = 0.0  # an output smaller than this is judged as if it were this large


def find_models(paths: Iterable[Path], group: str | None = None) -> list[Path]:
    """List the ONNX files at, in or one folder below `paths`, optionally only those of one group."""
    models: list[Path] = []
    for path in paths:
        if path.is_file():
            models.append(path)
        elif (path / "model.onnx").is_file():
            models.append(path / "model.onnx")
        elif found := sorted([*path.glob("*.onnx"), *path.glob("*/model.onnx")]):
            models += found
        else:
            raise WorkloadError(f"no ONNX file at {path}")
    return [model.absolute() for model in models if group is None or group in read_meta(model).get("groups", ())]


def name_of(model: Path) -> str:
    return model.parent.name if model.name == "model.onnx" else model.stem


def companion(model: Path, name: str) -> Path | None:
    """Find a file that belongs to the model. Only a `model.onnx` has its folder to itself."""
    path = model.with_name(name)
    return path if model.name == "model.onnx" and path.is_file() else None


def read_meta(model: Path) -> dict[str, Any]:
    path = companion(model, "meta.json")
    return json.loads(path.read_text(encoding="utf-8")) if path else {}


def read_arrays(path: Path, declared: Sequence[onnx.ValueInfoProto]) -> Arrays:
    """Return the stored arrays in the graph's order, since some runtimes know inputs only by position."""
    with np.load(path) as stored:
        if missing := [value.name for value in declared if value.name not in stored]:
            raise WorkloadError(f"{path.name} lacks {', '.join(missing)}")
        return {value.name: stored[value.name] for value in declared}


def load_workload(model: Path, shapes: Shapes, tolerance: float | None = None) -> Workload:
    try:
        graph = onnx.load(model, load_external_data=False).graph
    except Exception as error:
        raise WorkloadError(f"not an ONNX file: {error}") from error
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in weights]

    stored_input, stored_output = companion(model, "input.npz"), companion(model, "expected.npz")
    feeds = read_arrays(stored_input, inputs) if stored_input else random_feeds(inputs, shapes)
    if stored_input and stored_output:
        expected = read_arrays(stored_output, graph.output)
    else:
        expected = dict(zip((value.name for value in graph.output), reference_outputs(model, feeds), strict=True))
    if tolerance is None:
        tolerance = float(read_meta(model).get("tolerance", default_tolerance(graph)))
    least_scale = 0.0 if stored_input else LEAST_SCALE_ON_NOISE
    return Workload(model, feeds, expected, free_dimensions(inputs, feeds), tolerance, least_scale)


def input_shape(value: onnx.ValueInfoProto, shapes: Shapes) -> tuple[int, ...]:
    """Return the shape asked for where the model leaves a choice, else the declared one with a batch of 1."""
    declared = [dim.dim_value if dim.dim_value > 0 else None for dim in value.type.tensor_type.shape.dim]
    spelled = ",".join(str(size or "?") for size in declared)
    ranked = value.type.tensor_type.HasField("shape")
    if (asked := shapes.get(value.name)) and (None in declared or not ranked):
        fits = len(asked) == len(declared) and all(d in (None, a) for d, a in zip(declared, asked, strict=True))
        if ranked and not fits:
            raise WorkloadError(f'input "{value.name}" has shape {spelled}, which {asked} does not fit')
        return asked
    if None in declared[1:] or not ranked:
        raise WorkloadError(f'input "{value.name}" has free dimensions: pass --shape {value.name}={spelled or "..."}')
    return tuple(size or 1 for size in declared)


def random_feeds(inputs: Sequence[onnx.ValueInfoProto], shapes: Shapes) -> Arrays:
    random = np.random.default_rng(0)
    feeds = {}
    for value in inputs:
        shape = input_shape(value, shapes)
        dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        if dtype.kind == "f":
            numbers = random.random(shape)
        elif dtype in (np.int8, np.uint8):
            numbers = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, endpoint=True)
        else:
            numbers = random.integers(0, 2, shape)  # wider integers tend to be indices, and small ones are in range
        feeds[value.name] = np.asarray(numbers, dtype)
    return feeds


def free_dimensions(inputs: Sequence[onnx.ValueInfoProto], feeds: Arrays) -> dict[str, int]:
    """Return the size of each named dimension, but for names that exporters reuse for different sizes."""
    sizes: dict[str, set[int]] = {}
    for value in inputs:
        for dim, size in zip(value.type.tensor_type.shape.dim, feeds[value.name].shape, strict=False):
            if dim.dim_param:
                sizes.setdefault(dim.dim_param, set()).add(size)
    return {name: seen.pop() for name, seen in sizes.items() if len(seen) == 1}


def reference_outputs(model: Path, feeds: Arrays) -> list[np.ndarray]:
    """Compute the right outputs. ONNX Runtime is asked first because it shares no code with micrort."""
    try:
        return peers.onnxruntime(peers.Job(str(model), 1, feeds, [], {}), optimise=False)()
    except Exception as first:
        try:
            import micrort

            return list(micrort.load(model, backend="reference").run(feeds).values())
        except Exception as second:
            raise WorkloadError(f"no reference runs it. ONNX Runtime: {first}. micrort: {second}") from second


def default_tolerance(graph: onnx.GraphProto) -> float:
    """Return more for 8 and 16 bits, which runtimes round at different places. A deep network compounds that."""
    if any("QuantizeLinear" in node.op_type or node.op_type.startswith("QLinear") for node in graph.node):
        return 0.1
    if any(tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in graph.initializer):
        return 0.01
    return 1e-4


def distance(got: np.ndarray, want: np.ndarray, least_scale: float) -> float:
    """Return the largest difference over the largest expected magnitude. NaN and infinity must match exactly."""
    if got.size != want.size:
        return np.inf
    got, want = got.astype(np.float64).ravel(), want.astype(np.float64).ravel()
    finite = np.isfinite(want)
    if not np.array_equal(got[~finite], want[~finite], equal_nan=True) or not np.isfinite(got[finite]).all():
        return np.inf
    scale = np.abs(want[finite]).max(initial=least_scale) or 1.0
    return float(np.abs(got[finite] - want[finite]).max(initial=0.0) / scale)


def is_right(runtime: str, outputs: Sequence[np.ndarray], workload: Workload) -> bool:
    """Judge outputs. Peers, unlike micrort, may reorder them, drop unit axes and be ten times further off."""
    expected, tolerance, least_scale = workload.expected.values(), workload.tolerance, workload.least_scale
    if runtime == "micrort":
        return len(outputs) == len(expected) and all(
            (got.shape, got.dtype) == (want.shape, want.dtype) and distance(got, want, least_scale) <= tolerance
            for got, want in zip(outputs, expected, strict=True)
        )
    allowance = max(tolerance, min(10 * tolerance, 0.2))
    return all(any(distance(got, want, least_scale) <= allowance for got in outputs) for want in expected)
