"""Which layers stay float for the error that they cause: alone, or together with the others.

The layers' errors are about independent, so their squares add up. Often a few small layers cause most of that sum.
"""

from __future__ import annotations

from collections.abc import Mapping

from micrort.loader import load
from micrort.quantizer.network import Network, Unit
from micrort.quantizer.report import Reason
from micrort.quantizer.samples import Sample
from micrort.quantizer.writer import write

RUINOUS_DISTANCE = 0.1  # from which on a layer stays float, if it causes that alone
TOLERABLE_DISTANCE = 0.03  # of all the integer layers together
MAX_FLOAT_SHARE = 0.1  # of the products, which only ruinous layers may exceed
CONVERSION_WORK = 0.25  # of converting around a float layer, as a share of the mean layer's products


def count_products(network: Network, sample: Sample) -> dict[Unit, float]:
    """Count each layer's multiplications. It takes a run, since sizes may be free."""
    layers = {unit: unit.layer for unit in network.units if unit.layer}
    inputs = sample.run(load(write(network, outputs=list(dict.fromkeys(layer.input for layer in layers.values())))))
    return {unit: inputs[layer.input].size * layer.products_per_input for unit, layer in layers.items()}


def layers_to_spare(costs: Mapping[Unit, float], products: Mapping[Unit, float]) -> dict[Unit, Reason]:
    """Choose the ruinous layers, and then those that remove most error for their work, while the budget lasts."""
    spared: dict[Unit, Reason] = {unit: "ruinous" for unit, cost in costs.items() if cost >= RUINOUS_DISTANCE}
    squares = {unit: cost**2 for unit, cost in costs.items() if unit not in spared}
    total = sum(products.values()) or 1
    work = {unit: products[unit] / total + CONVERSION_WORK / len(products) for unit in squares}
    budget = MAX_FLOAT_SHARE * total - sum(products[unit] for unit in spared)
    error = sum(squares.values())
    for unit in sorted(squares, key=lambda unit: squares[unit] / work[unit], reverse=True):
        if error <= TOLERABLE_DISTANCE**2 or squares[unit] / error <= work[unit]:
            break
        if products[unit] <= budget:
            spared[unit] = "sensitive"
            budget -= products[unit]
            error -= squares[unit]
    return spared
