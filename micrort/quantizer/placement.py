"""Decides which units run in integers. The quantized tensors are then exactly their inputs.

Every layer does, unless it is kept float. Any other unit does only between layers, where it saves converting to float
and back. So a model's last layers give floats, and what follows them, such as decoding boxes, loses nothing.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

from micrort.errors import InputError
from micrort.quantizer.layers import Layer
from micrort.quantizer.network import Kind, Network, Unit

MAX_THIN_CHANNELS = 4
MIN_PRODUCTS = 4  # for each element of a lone layer's input
MIN_STRANDED_PRODUCTS = 20  # for each element that is converted. With fewer, float32 is quicker on AVX2


def integer_units(network: Network, kept: Collection[Unit] = ()) -> list[Unit]:
    """List the units that run in integers if these are kept float."""
    candidates = [unit for unit in network.units if unit.kind != Kind.FLOAT and unit not in kept]
    at_hand = {unit.layer.input for unit in candidates if unit.layer}
    reached = []
    for unit in candidates:
        enough = any if unit.kind == Kind.CONCAT else all
        if enough(name in at_hand for name in unit.inputs):
            reached.append(unit)
            at_hand.update(unit.outputs)
    chosen, wanted = [], set[str]()
    for unit in reversed(reached):
        if unit.layer or not wanted.isdisjoint(unit.outputs):
            chosen.append(unit)
            wanted.update(unit.inputs)
    return chosen[::-1]


def too_small_layers(network: Network) -> set[Unit]:
    """Find the inner layers that give floats, and have too few products to repay that.

    Most repay it unless their input must be converted too. A depthwise layer never does.
    """
    inner = network.after_layers()
    exposed = _exposed_layers(integer_units(network)).items()
    return {unit for unit, layer in exposed if layer.input in inner and (layer.is_depthwise or _is_small(layer))}


def stranded_layers(network: Network, kept: Collection[Unit], spared: Collection[Unit]) -> set[Unit]:
    """Find the layers that no longer repay their conversions once more are spared, unless that is all of them."""
    accepted, floats = _exposed_layers(integer_units(network, kept)), {*kept, *spared}
    while True:
        units = integer_units(network, floats)
        stranded = {
            unit
            for unit, layer in _exposed_layers(units).items()
            if unit not in accepted and (layer.is_depthwise or layer.products_per_element < MIN_STRANDED_PRODUCTS)
        }
        if not stranded or stranded == {unit for unit in units if unit.layer}:
            return floats - {*kept, *spared}
        floats |= stranded


def _exposed_layers(units: Collection[Unit]) -> dict[Unit, Layer]:
    """Find the layers that give floats, and are depthwise or take floats too."""
    made, read = {name for unit in units for name in unit.outputs}, set(quantized_tensors(units))
    last = {unit: unit.layer for unit in units if unit.layer and read.isdisjoint(unit.outputs)}
    return {unit: layer for unit, layer in last.items() if layer.is_depthwise or layer.input not in made}


def _is_small(layer: Layer) -> bool:
    is_thin = max(layer.weights.shape[:2]) <= MAX_THIN_CHANNELS  # Its integer sums would fill little of a vector.
    return is_thin or layer.products_per_input < MIN_PRODUCTS


def quantized_tensors(units: Iterable[Unit]) -> list[str]:
    return list(dict.fromkeys(name for unit in units for name in unit.inputs))


def units_named(network: Network, names: Any) -> set[Unit]:
    """Find the units that `keep_float` names."""
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [None]
    if not all(isinstance(name, str) for name in listed):
        raise InputError(f"keep_float must be a list of names, not {names!r:.60}")
    units = set()
    for name in listed:
        found = [unit for unit in network.units if name and unit.answers_to(name)]
        if not found and all(name != node.op_type for node in network.nodes):
            example = next(unit.name for unit in network.units if unit.layer)
            raise InputError(
                f'the model has no node or operator "{name}" to keep float; its first layer is "{example}"'
            )
        units.update(found)
    return units
