"""The order of the work: read, calibrate, find what each layer costs, write, and measure."""

from __future__ import annotations

import logging
import math
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from onnx import ModelProto

from micrort.errors import InputError, UnsupportedError
from micrort.formats import is_compiled
from micrort.frontend import Source, parse
from micrort.loader import load
from micrort.model import Model
from micrort.quantizer.biases import bias_corrections
from micrort.quantizer.budget import count_products, layers_to_spare
from micrort.quantizer.calibration import best_ranges, equalize_channels, usual_samples
from micrort.quantizer.distances import distances, tensors_to_judge_by
from micrort.quantizer.fused import unfuse
from micrort.quantizer.network import Network, Unit
from micrort.quantizer.placement import integer_units, quantized_tensors, stranded_layers, too_small_layers, units_named
from micrort.quantizer.ranges import Range
from micrort.quantizer.report import LayerCost, Progress, Reason, Report, silently
from micrort.quantizer.samples import Sample, draw
from micrort.quantizer.scales import shared_scales
from micrort.quantizer.source import cannot_upgrade, is_old, standalone, upgrade
from micrort.quantizer.writer import write

SAMPLES_FOR_THE_MODEL = 32  # on which its biases are corrected and its distances measured
SAMPLES_FOR_A_LAYER = 8
MAX_UPGRADE_DISTANCE = 1e-4
LOGGED_LAYERS = 5

logger = logging.getLogger("micrort.quantize")


def quantize(source: Source, samples: Iterable[Mapping[str, Any]], *, keep_float: Iterable[str] = ()) -> ModelProto:
    """Quantize a float32 ONNX model to int8, and return it in the standard QDQ form.

    source: a path, bytes or an `onnx.ModelProto`, which stays as it is.
    samples: real inputs, each a dict as `Model.run` takes. They are read once, one at a time, and up to 256 are used.
    keep_float: the nodes that are to stay float, by their names, their outputs' names or their operators.

    A layer that would ruin the result stays float too. The logger "micrort.quantize" warns of each such layer. At
    level INFO it gives each output's distance from the float model, the layers that cost most, and the small ones that
    stay float because all together would cost too much.
    """
    model, report = quantize_and_measure(source, samples, keep_float)
    _log(report)
    return model


def quantize_and_measure(
    source: Source, samples: Iterable[Mapping[str, Any]], keep_float: Iterable[str] = (), progress: Progress = silently
) -> tuple[ModelProto, Report]:
    """Quantize a model as `quantize` does, and return the report beside it."""
    if is_compiled(source):
        raise InputError("the model is compiled, so it can't be quantized. Give the ONNX file that it was made from.")
    file = parse(source)
    original = load(file)
    model = standalone(file)
    if was_old := is_old(model):
        upgrade(model)
    unfuse(model.graph)
    network = Network(model)
    layers = _layers_of(network)
    kept: dict[Unit, Reason] = dict.fromkeys(too_small_layers(network), "small")
    kept.update(dict.fromkeys(units_named(network, keep_float), "asked"))
    tensors = quantized_tensors(integer_units(network, kept) or layers)

    with tempfile.TemporaryFile() as spool:
        drawn, count = draw(samples, original.inputs, spool)
        if was_old:
            _verify_upgrade(model, original, drawn[0])
        usual = usual_samples(network, tensors, drawn, progress)
        equalize_channels(network, usual, progress)
        ranges = best_ranges(network, tensors, usual, progress)

        few = usual[:SAMPLES_FOR_THE_MODEL]
        costs = _layer_costs(network, set(kept), ranges, few, progress)
        spared = layers_to_spare(costs, count_products(network, few[0]))
        kept.update(dict.fromkeys(stranded_layers(network, kept, spared), "small"))
        kept.update(spared)
        units = integer_units(network, kept)
        scales = shared_scales(network, units, ranges)
        result = write(network, units, scales, bias_corrections(network, units, scales, few))
        by_output = distances(load(result), original, few)

    layers.sort(key=lambda unit: costs.get(unit, -1), reverse=True)
    listed = tuple(LayerCost(unit.name, unit.operator, costs.get(unit), kept.get(unit)) for unit in layers)
    return result, Report(count, len(drawn) - len(usual), len(few), by_output, listed)


def _layers_of(network: Network) -> list[Unit]:
    if layers := [unit for unit in network.units if unit.layer]:
        return layers
    raise UnsupportedError(
        "the model has nothing to quantize: outside branches and loops, it has no float32 Conv, ConvTranspose, "
        "Gemm or MatMul with constant weights"
    )


def _verify_upgrade(model: ModelProto, original: Model, sample: Sample) -> None:
    if max(distances(load(model), original, [sample]).values()) > MAX_UPGRADE_DISTANCE:
        raise cannot_upgrade("its results change.")


def _layer_costs(
    network: Network, kept: set[Unit], ranges: Mapping[str, Range], samples: Sequence[Sample], progress: Progress
) -> dict[Unit, float]:
    """Measure each layer in a model where only it runs in integers, with the units that would not without it."""
    units = integer_units(network, kept)
    if not units or not (judged := tensors_to_judge_by(network)):
        return {}
    scales = shared_scales(network, units, ranges)
    corrections = bias_corrections(network, units, scales, samples)
    reference = load(write(network, outputs=judged))
    costs = {}
    for unit in progress("measuring layers", [unit for unit in units if unit.layer]):
        others = set(integer_units(network, kept | {unit}))
        alone = write(network, [own for own in units if own not in others], scales, corrections, judged)
        by_tensor = distances(load(alone), reference, samples[:SAMPLES_FOR_A_LAYER])
        costs[unit] = math.hypot(*by_tensor.values()) / math.sqrt(len(by_tensor))
    return costs


def _log(report: Report) -> None:
    for name, distance in report.distances.items():
        logger.info("output %r is %.2f%% from the float model's", name, 100 * distance)
    for rank, layer in enumerate(own for own in report.layers if own.distance is not None):
        arguments = layer.operator, layer.name, 100 * (layer.distance or 0)
        if layer.stays_float == "ruinous":
            logger.warning("%s %r stays float, since it alone would cost %.0f%%", *arguments)
        elif layer.stays_float:
            logger.info("%s %r stays float, since it would cost %.2f%% and is little work", *arguments)
        elif rank < LOGGED_LAYERS:
            logger.info("%s %r alone costs %.2f%%", *arguments)
