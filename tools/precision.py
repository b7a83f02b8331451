#!/usr/bin/env python3
"""What each precision costs a model in accuracy, and gains it in time and memory, as a Markdown table.

    python tools/precision.py resnet18 resnet18_int8

Each folder holds model.onnx and input.npz. The first is the float32 model, which is also run with 16-bit weights and
arithmetic, and any others are its quantized versions.

With labelled.npz (arrays x and y) there is an accuracy too.
"""

from __future__ import annotations

import argparse
import statistics
import time
from pathlib import Path

import numpy as np

import micrort

ROUNDS = 7
ROUND_SECONDS = 0.2
FLOAT_OPTIONS = [{}, *({option: dtype} for option in ("weights", "arithmetic") for dtype in ("float16", "bfloat16"))]


def real_result(model: micrort.Model, feeds: dict[str, np.ndarray]) -> np.ndarray:
    info = model.outputs[0]
    y = model.run(feeds)[info.name].astype(np.float64)
    return y if info.scale is None else (y - info.zero_point) * info.scale


def accuracy(model: micrort.Model, folder: Path) -> str:
    if not (folder / "labelled.npz").exists():
        return ""
    with np.load(folder / "labelled.npz") as data:
        return f"{np.mean([model(x[None]).argmax() == y for x, y in zip(data['x'], data['y'])]):.1%}"


def median_seconds(model: micrort.Model, feeds: dict[str, np.ndarray]) -> float:
    times, deadline = [], time.perf_counter() + ROUND_SECONDS
    while (start := time.perf_counter()) < deadline:
        model.run(feeds)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    folders = parser.parse_args().folders
    forms = [(folders[0], options) for options in FLOAT_OPTIONS] + [(folder, {}) for folder in folders[1:]]
    runs = [
        (micrort.load(folder / "model.onnx", threads=1, **options), dict(np.load(folder / "input.npz")))
        for folder, options in forms
    ]
    seconds = np.min([[median_seconds(*run) for run in runs] for _ in range(ROUNDS)], 0)
    exact = real_result(*runs[0])
    print("| Model | Speed | Weights, MB | Arena, MB | Distance | Accuracy |\n|---|" + "--:|" * 5)
    for (folder, options), (model, feeds), own in zip(forms, runs, seconds):
        distance = np.abs(real_result(model, feeds) - exact).max() / np.abs(exact).max()
        words = "".join(f", {dtype} {option}" for option, dtype in options.items())
        print(
            f"| `{folder.name}`{words} | {seconds[0] / own:.2f}× "
            f"| {model.plan.weight_bytes / 1e6:.3g} | {model.plan.arena_bytes / 1e6:.2g} "
            f"| {f'{distance:.0e}' if distance else ''} | {accuracy(model, folder)} |"
        )


if __name__ == "__main__":
    main()
