"""Fields of ONNX's messages that need a little interpreting, wherever they are read."""

from __future__ import annotations

from collections import Counter

from micrort.errors import Origin
from micrort.frontend.protos import Message
from micrort.frontend.skimming import with_data
from micrort.ir.dim import DeclaredDim, DeclaredShape


def text_of(value: str | bytes) -> str:
    """Return a string as text. Protobuf gives one that is not UTF-8 as bytes."""
    return value if isinstance(value, str) else value.decode(errors="replace")


def declared_shape(value: Message) -> DeclaredShape:
    """Return the shape that a ValueInfoProto states, or None if it states none."""
    if not value.type.tensor_type.HasField("shape"):
        return None
    return tuple(map(_declared_dim, value.type.tensor_type.shape.dim))


def _declared_dim(dim: Message) -> DeclaredDim:
    """Return a dimension's size or name. Exporters also write a free one as -1 or as "?"."""
    if dim.HasField("dim_value") and dim.dim_value >= 0:
        return int(dim.dim_value)
    return text_of(dim.dim_param).strip("?") or None


def metadata_of(model: Message) -> dict[str, str]:
    return {text_of(entry.key): text_of(entry.value) for entry in model.metadata_props}


def domain_of(message: Message) -> str:
    """Return the domain of a node, function or opset. The standard one is "", though it has two names."""
    return "" if message.domain == "ai.onnx" else str(message.domain)


def function_key(message: Message, name: str) -> tuple[str, str, str]:
    """Return the domain, name and overload that match a node with the function that it calls."""
    return domain_of(message), name, getattr(message, "overload", "")


def opsets_of(message: Message) -> dict[str, int]:
    """Return the version of each domain that a model or function imports. Of several, the highest counts."""
    entries = sorted(message.opset_import, key=lambda entry: entry.version)
    return {domain_of(entry): entry.version for entry in entries}


def origin_of(node: Message) -> Origin:
    """Return how errors and profiles name a node: by its own name, or else by its first output's."""
    return Origin(str(node.op_type), str(node.name or next(filter(None, node.output[:]), "")))


def initializers_of(graph: Message) -> list[tuple[str, Message]]:
    """List a graph's initializers, dense and sparse, with their names. Those that share a name can be compared."""
    dense = [(tensor.name, tensor) for tensor in graph.initializer[:]]
    if len(dict(dense)) < len(dense):
        counts = Counter(name for name, _ in dense)
        dense = [(name, with_data(tensor) if counts[name] > 1 else tensor) for name, tensor in dense]
    return dense + [(tensor.values.name, tensor) for tensor in graph.sparse_initializer]
