"""Bias correction: rounding shifts the mean of each channel of a layer, and its bias can take that shift back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from micrort.ir.dtypes import FLOAT32, Array
from micrort.ir.quantization import QuantParams
from micrort.loader import load
from micrort.quantizer.network import Network, Unit
from micrort.quantizer.samples import Sample
from micrort.quantizer.writer import Writer


def bias_corrections(
    network: Network, units: Sequence[Unit], scales: Mapping[str, QuantParams], samples: Iterable[Sample]
) -> dict[Unit, Array]:
    """Return what to add to each layer's bias.

    Beside each float layer runs its integer twin, on the same input. So one run gives the shifts of all the layers, and
    none includes the shift of an earlier one, which is corrected where it arises.
    """
    layers = {unit: unit.layer for unit in units if unit.layer}
    if not layers:
        return {}
    writer, differences = Writer(network, scales), {}
    writer.add_network()
    for unit, layer in layers.items():
        writer.add_integer_layer(layer, layer.bias, twin := writer.fresh(f"{layer.output}_twin"))
        differences[writer.add_node("Sub", [layer.output, twin], f"{layer.output}_error")] = unit
    model = load(writer.model(list(differences)))

    totals = {unit: np.zeros(len(layer.bias)) for unit, layer in layers.items()}
    counts = dict.fromkeys(layers, 0)
    for sample in samples:
        for name, errors in sample.run(model).items():
            unit = differences[name]
            channel_axis = errors.ndim - 1 - layers[unit].later_axes
            totals[unit] += errors.sum(tuple(axis for axis in range(errors.ndim) if axis != channel_axis))
            counts[unit] += errors.size // errors.shape[channel_axis]
    return {unit: (totals[unit] / max(counts[unit], 1)).astype(FLOAT32) for unit in layers}
