"""Channel equalization: a tensor has one scale, so its weak channels get few of the 256 values.

The layer that makes such a channel can amplify it, if the layers that read it take that factor out again. Weights have
a scale for each output channel, so this costs the maker nothing, nor a depthwise reader. Any other reader's weights get
less even as the tensor gets more so, and there the two meet halfway.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from micrort.ir.dim import is_fixed
from micrort.ir.dtypes import Array
from micrort.quantizer.layers import Layer
from micrort.quantizer.network import Kind, Network, Unit
from micrort.quantizer.nodes import attribute

MAX_GAIN = 32  # since a channel that the samples hardly wake may be strong on other inputs
DEPTHWISE_POWER = 0.75  # of the gain that would level the peaks. Less than all leaves room above the weak channels.
DENSE_POWER = 0.5

# Which give k times the result for k times the input, for any positive k, and keep each channel to itself.
HOMOGENEOUS = {"Relu", "LeakyRelu", "Add", "Sub", "Identity", "MaxPool", "AveragePool", "GlobalAveragePool", "Resize"}


@dataclass
class Bundle:
    """Tensors whose channels can only be scaled together, with the convolutions that make and read them."""

    tensors: list[str] = field(default_factory=list)
    makers: list[Unit] = field(default_factory=list)
    readers: list[Unit] = field(default_factory=list)


def find_bundles(network: Network) -> list[Bundle]:
    bundles, seen = [], set[str]()
    for unit in filter(_is_convolution, network.units):
        for name in unit.outputs:
            if name not in seen:
                bundle = Bundle([name])
                if _grow(bundle, network):
                    bundles.append(bundle)
                seen.update(bundle.tensors)
    return bundles


def _grow(bundle: Bundle, network: Network) -> bool:
    """Add all that hangs together with a bundle's first tensor, and tell whether only convolutions bound it."""
    channels = _channels(network, bundle.tensors[0])
    for name in bundle.tensors:
        maker = network.makers.get(name)
        if maker is None or name in network.outputs or not channels or _channels(network, name) != channels:
            return False
        ends = [(maker, bundle.makers), *((reader, bundle.readers) for reader in network.readers(name))]
        for unit, layers in ends:
            if _is_convolution(unit) and (layers is bundle.readers or _ends_homogeneously(unit)):
                layers.append(unit)
            elif name in (passed := _passed_through(unit, network)):
                bundle.tensors += [other for other in passed if other not in bundle.tensors]
            elif unit.operator != "Shape":
                return False
    return True


def _is_convolution(unit: Unit) -> bool:
    return unit.layer is not None and unit.layer.later_axes > 0


def _ends_homogeneously(unit: Unit) -> bool:
    return all(node.op_type != "Clip" for node in unit.nodes)


def _channels(network: Network, name: str) -> tuple[int, int] | None:
    """Return a tensor's rank and its number of channels, if those are known."""
    shape = network.values[name].known_shape
    return (len(shape), shape[1]) if shape and len(shape) > 2 and is_fixed(shape[1:2]) else None


def _passed_through(unit: Unit, network: Network) -> list[str]:
    """List a unit's inputs and outputs that must be scaled alike, or none if a scale can't pass through it."""
    first, *others = (node.op_type for node in unit.nodes)
    if unit.kind in (Kind.FLOAT, Kind.LAYER) or not set(others) <= {"Relu"}:
        return []
    if unit.kind == Kind.ARITHMETIC and first == "Mul":  # The other factor is most often a gate.
        gate = network.makers.get(unit.inputs[0])
        return [unit.inputs[bool(gate and gate.kind == Kind.FUNCTION)], *unit.outputs]
    adds_a_constant = unit.kind == Kind.FUNCTION and first in ("Add", "Sub")
    return [*unit.inputs, *unit.outputs] if first in HOMOGENEOUS and not adds_a_constant else []


def equalize(bundle: Bundle, peaks: Mapping[str, Array]) -> None:
    """Scale a bundle's channels in the weights, given the peak of each channel in each of its tensors."""
    levels = np.max([peaks[name] / (peaks[name].max() or 1) for name in bundle.tensors], 0)
    gains = 1 / levels.clip(1 / MAX_GAIN)
    dense = [unit.layer for unit in bundle.readers if unit.layer and _by_input(unit.layer).shape[2] > 1]
    if dense:
        strengths = np.max([_strengths(layer) for layer in dense], 0)
        gains = (gains * strengths.clip(1 / MAX_GAIN)) ** DENSE_POWER
    else:
        gains = gains**DEPTHWISE_POWER
    for unit in bundle.makers:
        assert unit.layer
        layer = unit.layer
        unit.layer = replace(layer, weights=layer.weights * layer.along_weights(gains), bias=layer.bias * gains)
    for unit in bundle.readers:
        assert unit.layer
        unit.layer = replace(unit.layer, weights=_divided(unit.layer, gains))


def _by_input(layer: Layer) -> Array:
    """View weights as [groups, outputs of a group, inputs of a group, taps]."""
    weights = layer.weights.swapaxes(0, layer.axis)
    groups = attribute(layer.node, "group", 1)
    return weights.reshape(groups, len(weights) // groups, weights.shape[1], -1)


def _strengths(layer: Layer) -> Array:
    """Return for each input channel how near its weights come to the largest of any output channel."""
    magnitudes = np.abs(_by_input(layer)).max(3)
    largest = magnitudes.max(2, keepdims=True)
    strengths: Array = (magnitudes / np.where(largest, largest, 1)).max(1).ravel()
    return strengths


def _divided(layer: Layer, gains: Array) -> Array:
    grouped = _by_input(layer)
    divided = grouped / gains.reshape(len(grouped), 1, -1, 1)
    return divided.reshape(layer.weights.swapaxes(0, layer.axis).shape).swapaxes(0, layer.axis)
