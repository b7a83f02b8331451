"""What an ONNX file says about itself, apart from its graph and its key/value strings."""

from __future__ import annotations

from dataclasses import dataclass

from micrort.frontend.files import parse
from micrort.frontend.model import Source


@dataclass(frozen=True)
class Header:
    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = 0


def read_header(source: Source) -> Header:
    model, _ = parse(source)
    graph = model.graph
    return Header(
        model.producer_name, graph.name, model.domain, model.doc_string, graph.doc_string, model.model_version
    )
