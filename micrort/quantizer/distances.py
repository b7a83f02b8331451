"""How far a quantized model's results are from the float model's."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from micrort.ir.dtypes import Array, is_floating
from micrort.model import Model
from micrort.quantizer.network import Network
from micrort.quantizer.nodes import needed_nodes, reads_of
from micrort.quantizer.samples import Sample

# Whose results jump, or change their order or number, on the smallest change of their input.
DISCONTINUOUS = {
    *("ArgMax", "ArgMin", "Hardmax", "TopK", "NonMaxSuppression", "NonZero", "Unique"),
    *("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Floor", "Ceil", "Round", "Sign"),
}


def distances(model: Model, reference: Model, samples: Iterable[Sample]) -> dict[str, float]:
    """Return the root mean square of each output's errors over all samples, relative to that of its values."""
    sums: dict[str, Array] = defaultdict(lambda: np.zeros(2))
    for sample in samples:
        expected = sample.run(reference)
        for name, actual in sample.run(model).items():
            sums[name] += _squares(actual, expected[name])
    return {
        name: math.sqrt(errors / values) if values else float(errors > 0) for name, (errors, values) in sums.items()
    }


def _squares(actual: Array, expected: Array) -> tuple[float, float]:
    """Sum the squares of the errors and of the values. Another integer, shape or infinity is wholly wrong."""
    if not is_floating(expected.dtype):
        wrong = np.count_nonzero(actual != expected) if actual.shape == expected.shape else max(expected.size, 1)
        return float(wrong), expected.size
    finite = np.isfinite(expected)
    values = expected[finite].astype(np.float64)
    if actual.shape != expected.shape or not np.isfinite(actual[finite]).all():
        return np.square(values).sum(), np.square(values).sum()
    return np.square(actual[finite] - values).sum(), np.square(values).sum()


def tensors_to_judge_by(network: Network) -> list[str]:
    """Return the outputs that depend on a layer, but for one that follows a discontinuity, the tensors before that.

    A Softmax after the last layers counts as one, since it hides all errors but those of the rare close calls.
    """
    inner = needed_nodes(network.nodes, [unit.layer.input for unit in network.units if unit.layer])
    before_layers = {name for node in inner for name in node.output}
    smooth = {name for unit in network.units if unit.layer for name in unit.outputs}
    rough, judged = set[str](), []
    for node in network.nodes:
        if node.op_type in ("Shape", "Size"):
            continue
        reads = reads_of(node)
        smooth_reads = [name for name in reads if name in smooth]
        jumps = node.op_type in DISCONTINUOUS or (node.op_type == "Softmax" and node.output[0] not in before_layers)
        if not rough.isdisjoint(reads) or (smooth_reads and jumps):
            judged += smooth_reads
            rough.update(node.output)
            smooth.difference_update(node.output)
        elif smooth_reads:
            smooth.update(node.output)
    judged += [name for name in network.outputs if name in smooth]
    folded_away = {name for unit in network.units if unit.layer for node in unit.nodes for name in node.output}
    folded_away -= {name for unit in network.units for name in unit.outputs}
    return [name for name in dict.fromkeys(judged) if name not in folded_away and name in network.values]
