"""Runs the float model on the samples: to find the outliers, to equalize the channels, and to choose the ranges."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from micrort.errors import InputError
from micrort.ir.dtypes import FLOAT32, Array
from micrort.ir.graph import Graph
from micrort.ir.specialise import evaluate
from micrort.loader import load
from micrort.quantizer.equalization import equalize, find_bundles
from micrort.quantizer.network import Kind, Network
from micrort.quantizer.ranges import Function, Histogram, Range
from micrort.quantizer.report import Progress
from micrort.quantizer.samples import Sample
from micrort.quantizer.writer import write

MAX_OUTLIER_SHARE = 0.1  # of the samples, rounded up
MIN_SAMPLES_TO_COMPARE = 4  # Among fewer, none can be called unusual.
OUTLIER_FACTOR = 6  # by which an outlier's peak in some tensor exceeds those of all the usual samples


def usual_samples(network: Network, tensors: Sequence[str], samples: list[Sample], progress: Progress) -> list[Sample]:
    """Leave out the few samples that would take most of a tensor's 256 values for themselves."""
    probe = load(write(network, outputs=tensors))
    peaks = np.array([_peaks(sample, sample.run(probe)) for sample in progress("finding outliers", samples)])
    if len(samples) < MIN_SAMPLES_TO_COMPARE:
        return samples
    most = math.ceil(MAX_OUTLIER_SHARE * len(samples))
    usual_peaks = np.sort(peaks, 0)[-1 - most]
    excesses = (peaks / np.where(usual_peaks, usual_peaks, np.inf)).max(1)
    limit = max(OUTLIER_FACTOR, np.sort(excesses)[-1 - most])
    return [sample for sample, excess in zip(samples, excesses) if excess <= limit]


def _peaks(sample: Sample, tensors: dict[str, Array]) -> Array:
    peaks = np.array([np.abs(x).max(initial=0) for x in tensors.values()], np.float64)
    for name, peak in zip(tensors, peaks):
        if not math.isfinite(peak):
            raise InputError(f'sample {sample.number} puts NaN or infinity in "{name}", which integers cannot hold')
    return peaks


def equalize_channels(network: Network, samples: Sequence[Sample], progress: Progress) -> None:
    """Change the network's weights, though not its results, so that the channels of each tensor are more alike."""
    if not (bundles := find_bundles(network)):
        return
    peaks = {name: np.zeros((), FLOAT32) for bundle in bundles for name in bundle.tensors}
    probe = load(write(network, outputs=list(peaks)))
    for sample in progress("equalizing", samples):
        for name, x in sample.run(probe).items():
            peaks[name] = np.maximum(peaks[name], np.abs(x).max((0, *range(2, x.ndim)), initial=0))
    for bundle in bundles:
        equalize(bundle, peaks)


def best_ranges(
    network: Network, tensors: Sequence[str], samples: Sequence[Sample], progress: Progress
) -> dict[str, Range]:
    probe = load(write(network, outputs=tensors))
    histograms = {name: Histogram() for name in tensors}
    for sample in progress("calibrating", samples):
        for name, x in sample.run(probe).items():
            histograms[name].add(x)
    # An input often has 256 levels already, as pixels do, which only its whole extent keeps exact.
    inner = network.after_layers()
    return {
        name: histogram.best_range(_table_after(network, name)) if name in inner else histogram.extent()
        for name, histogram in histograms.items()
    }


def _table_after(network: Network, name: str) -> Function | None:
    """Return the function that alone reads a tensor, if there is one. Where that is flat, the range need not reach."""
    reader, *others = network.readers(name)
    if others or reader.kind != Kind.FUNCTION or len(reader.outputs) != 1:
        return None
    if any(node.op_type == "BatchNormalization" for node in reader.nodes):
        return None
    operands = [network.values[source] for node in reader.nodes for source in node.input if source]
    if any(value.data is not None and value.size != 1 for value in operands):
        return None
    graph = Graph({"x": network.values[name]}, {"y": network.values[reader.outputs[0]]})

    def function(x: Array) -> Array:
        return evaluate(graph, {"x": x.astype(FLOAT32)})["y"].reshape(x.shape).astype(x.dtype)

    return function
