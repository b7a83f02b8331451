"""Fields of ONNX's messages that need a little interpreting, wherever they are read."""

from __future__ import annotations

from micrort.errors import Origin
from micrort.frontend.protos import Message
from micrort.ir.dim import DeclaredShape


def text_of(value: str | bytes) -> str:
    """Return a string as text. Protobuf gives one that is not UTF-8 as bytes."""
    return value if isinstance(value, str) else value.decode(errors="replace")


def declared_shape(value: Message) -> DeclaredShape:
    if not value.type.tensor_type.HasField("shape"):
        return None
    return tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else text_of(dim.dim_param).strip("?") or None
        for dim in value.type.tensor_type.shape.dim
    )


def metadata_of(model: Message) -> dict[str, str]:
    return {text_of(entry.key): text_of(entry.value) for entry in model.metadata_props}


def domain_of(message: Message) -> str:
    return "" if message.domain == "ai.onnx" else str(message.domain)


def opsets_of(message: Message) -> dict[str, int]:
    """Return the version of each domain that a model or function imports. Of several, the highest counts."""
    entries = sorted(message.opset_import, key=lambda entry: entry.version)
    return {domain_of(entry): entry.version for entry in entries}


def origin_of(node: Message) -> Origin:
    return Origin(str(node.op_type), str(node.name or next(filter(None, node.output), "")))


def initializers_of(graph: Message) -> list[tuple[str, Message]]:
    return [(t.name, t) for t in graph.initializer] + [(t.values.name, t) for t in graph.sparse_initializer]
