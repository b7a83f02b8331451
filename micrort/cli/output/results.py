"""Summing up a run's outputs, as JSON and as text: the best classes of a classifier, statistics of the rest."""

from __future__ import annotations

import math
import sys
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from micrort import TensorInfo
from micrort.cli.errors import CommandError
from micrort.cli.inputs.labels import Labels
from micrort.cli.output.terminal import BOLD, printable, styled
from micrort.ir.dtypes import Array
from micrort.runtime.signature import describe

DEFAULT_TOP = 5
MAX_JSON_VALUES = 4096  # room for an embedding; anything larger belongs in an .npz
MAX_TEXT_VALUES = 8

Summary = dict[str, Any]  # one output, as --json prints it


def summarise(
    outputs: dict[str, Array],
    infos: Sequence[TensorInfo],
    labels: Labels | None,
    top: int | None,
    batches: Collection[int],
) -> dict[str, Summary]:
    """Sum up each output as a ranking or as statistics. `batches` has the length of each input."""
    classes = _classes_to_rank(outputs, labels, top, batches)
    summaries: dict[str, Summary] = {}
    for info in infos:
        array = outputs[info.name]
        summary: Summary = {"shape": list(array.shape), "dtype": str(array.dtype)}
        if info.name in classes:
            names = classes[info.name]
            rows = _dequantized(array, info).reshape(-1, len(names))
            summary["top"] = [_best(row, names, top or DEFAULT_TOP) for row in rows]
        else:
            summary |= _statistics(array)
        summaries[info.name] = summary
    return summaries


def as_text(summaries: dict[str, Summary]) -> Iterator[str]:
    """Yield the lines that show the summaries to people."""
    for name, summary in summaries.items():
        heading = f"{printable(name)}: {summary['dtype']} {describe(summary['shape'])}"
        if "top" not in summary:
            yield f"{heading}  {_statistics_text(summary)}".rstrip()
            continue
        if len(summaries) > 1 or not summary["top"]:
            yield heading
        for sample, ranking in enumerate(summary["top"]):
            if len(summary["top"]) > 1:
                yield f"sample {sample}"
            yield from _ranking_text(ranking)


def _classes_to_rank(
    outputs: dict[str, Array], labels: Labels | None, top: int | None, batches: Collection[int]
) -> dict[str, Sequence[str | None]]:
    """Choose the outputs to show as rankings, each with a label, or None, for every class."""
    counts = {name: count for name, array in outputs.items() if (count := _class_count(array.shape))}
    if not counts and (labels or top):
        shapes = ", ".join(f'"{name}" {describe(array.shape)}' for name, array in outputs.items())
        raise CommandError(f"--labels and --top need an output with a score for each class, but there is only {shapes}")
    if labels:
        labelled = {name: names for name, count in counts.items() if (names := labels.for_classes(count))}
        if not labelled:
            nearest = min(counts, key=lambda name: abs(counts[name] - len(labels.names)))
            raise labels.mismatch(nearest, counts[nearest])
        return dict(labelled)
    # A row for each step in time, as a text reader gives, is not a row for each sample.
    first = next(iter(outputs.values()))
    looks_like_classifier = len(outputs) == 1 and (first.ndim < 2 or len(first) in (1, *batches))
    return {name: [None] * count for name, count in counts.items() if top or looks_like_classifier}


def _class_count(shape: tuple[int, ...]) -> int | None:
    """Return C if the shape is (C) or (batch, C) apart from axes of size 1, and otherwise None."""
    sizes = [size for size in shape[1:] or shape if size != 1]
    return sizes[0] if len(sizes) == 1 else None


def _dequantized(array: Array, info: TensorInfo) -> Array:
    if array.dtype.kind == "f":
        return array
    scores = array.astype(np.float64)
    return scores if info.scale is None else (scores - (info.zero_point or 0)) * info.scale


def _best(scores: Array, names: Sequence[str | None], top: int) -> list[Summary]:
    order = np.argsort(-scores, kind="stable")[:top].tolist()  # ties go to the lower index, and NaN comes last
    return [{"index": index, "label": names[index], "score": json_number(scores[index])} for index in order]


def _statistics(array: Array) -> Summary:
    statistics: Summary = {}
    if array.size:
        with np.errstate(all="ignore"):
            mean = array.mean(dtype=np.float64)
        statistics = {"min": json_number(array.min()), "max": json_number(array.max()), "mean": json_number(mean)}
    if array.size <= MAX_JSON_VALUES:
        statistics["values"] = [json_number(value) for value in array.flat]
    return statistics


def json_number(value: np.generic) -> float | str:
    """Convert a number for JSON. NaN and infinity become the strings that float() and JavaScript's Number() read."""
    if value.dtype.kind in "biu":
        return int(value.item())
    number = float(str(value))  # by way of its shortest digits, so that a float32 0.1 stays 0.1
    if math.isfinite(number):
        return number
    if math.isnan(number):
        return "NaN"
    return "Infinity" if number > 0 else "-Infinity"


def _ranking_text(ranking: list[Summary]) -> Iterator[str]:
    scores = [f"{float(entry['score']):.4f}" for entry in ranking]
    width = max(map(len, scores))
    for place, (entry, score) in enumerate(zip(ranking, scores, strict=True)):
        label = entry["label"] or f"class {entry['index']}"
        line = f"{score:>{width}}  {printable(label)}"
        yield styled(line, BOLD, sys.stdout) if place == 0 else line


def _statistics_text(summary: Summary) -> str:
    def text(value: float | str) -> str:
        return f"{value:.6g}" if isinstance(value, float) else str(value)

    if math.prod(summary["shape"]) <= MAX_TEXT_VALUES:
        return " ".join(map(text, summary["values"]))
    return "  ".join(f"{key} {text(summary[key])}" for key in ("min", "max", "mean"))
