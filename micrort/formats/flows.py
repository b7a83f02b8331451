"""The sections that a .mrt file has if the model has a flow. docs/file-format.md describes them."""

from __future__ import annotations

from micrort import engine
from micrort.ir.dtypes import Array
from micrort.runtime.contents import Flow
from micrort.runtime.flow_code import decode_flow
from micrort.runtime.records import decode_ports
from micrort.runtime.templates import joined, split


def sections(flow: Flow) -> dict[bytes, Array]:
    sizes = [sum(template.block.size for template in own) for own in flow.templates]
    return {b"FLOW": flow.code.encode(sizes), b"TMPL": joined([template for own in flow.templates for template in own])}


def read(section: Array, ports: Array, templates: Array, weights: Array) -> Flow:
    engine.check_flow(section, ports, templates)
    code, places = decode_flow(section)
    inputs, outputs = map(tuple, decode_ports(ports, may_be_free=True))
    return Flow(code, inputs, outputs, tuple(tuple(split(templates[place])) for place in places), weights)
