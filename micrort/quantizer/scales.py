"""Gives each quantized tensor its scale and zero point. Those that are only moved or joined share theirs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from micrort.ir.quantization import QuantParams
from micrort.quantizer.network import Kind, Network, Unit
from micrort.quantizer.placement import quantized_tensors
from micrort.quantizer.ranges import Range

MAX_WIDENING = 2  # of a tensor's range, to be made in its place in a Concat and not rescaled into it


@dataclass(eq=False)
class _Group:
    names: list[str]
    range: Range
    needed_width: float  # of the member that loses most by the group's range


def shared_scales(network: Network, units: Sequence[Unit], ranges: Mapping[str, Range]) -> dict[str, QuantParams]:
    """Return the parameters of the tensors that these integer units read."""
    groups = {name: _Group([name], ranges[name], ranges[name].width) for name in quantized_tensors(units)}

    def join(first: _Group, second: _Group, needed_width: float) -> None:
        names = list(dict.fromkeys(first.names + second.names))
        groups.update(dict.fromkeys(names, _Group(names, first.range.joined(second.range), needed_width)))

    for unit in units:
        for y in (name for name in unit.outputs if name in groups):
            for x in unit.inputs:
                source, result = groups[x], groups[y]
                if unit.kind == Kind.MOVE:
                    join(source, result, source.needed_width)
                elif unit.kind == Kind.CONCAT and source.names == [x] and network.readers(x) == [unit]:
                    join(source, result, result.needed_width)  # It would be rounded to the result's scale anyway.
                elif unit.kind == Kind.CONCAT:
                    needed_width = min(source.needed_width, result.needed_width)
                    if source.range.joined(result.range).width <= MAX_WIDENING * needed_width:
                        join(source, result, needed_width)
    return {name: group.range.quant() for name, group in groups.items()}
