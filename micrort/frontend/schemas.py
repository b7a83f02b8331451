"""What ONNX's schemas say of an operator's function body and of its changes. Only these need the whole onnx package."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from micrort.errors import UnsupportedError
from micrort.frontend.protos import Message
from micrort.frontend.reader import Tensor
from micrort.frontend.tensors import TYPES
from micrort.ir.dim import is_free
from micrort.ir.dtypes import name_of

NEWEST_OPSET = 29  # that the readers were written for


def check_unchanged(operator: str, known: int, opset: int) -> None:
    """Refuse an operator that may mean something else in `opset` than in the older one that is known.

    Where the schemas can't tell, it may if it has attributes. Any other is a formula that only gains types, inputs
    and attributes, and those are refused as they are read.
    """
    import onnx

    if not onnx.defs.has(operator):
        raise UnsupportedError(f"opset {opset} (the newest that is known is {known})")
    schema = onnx.defs.get_schema(operator, min(opset, onnx.defs.onnx_opset_version()))
    if schema.since_version > known:
        raise UnsupportedError(f"it changed in opset {schema.since_version}; export the model for {known} or older")
    if opset > onnx.defs.onnx_opset_version() and schema.attributes:
        raise UnsupportedError(
            f"it may have changed in opset {opset}, which neither micrort nor onnx {onnx.__version__} knows; "
            f"upgrade them, or export the model for {known} or older"
        )


def standard_body(
    node: Message, attributes: dict[str, Message], opset: int, inputs: Sequence[Tensor]
) -> Message | None:
    """Return the operator's FunctionProto, if it has one, with the operator's defaults as its own."""
    import onnx

    try:
        schema: Any = onnx.defs.get_schema(node.op_type, opset)
    except (onnx.defs.SchemaError, TypeError):
        return None
    fixed = [version for version in schema.function_opset_versions if version <= opset]
    varying = [version for version in schema.context_dependent_function_opset_versions if version <= opset]
    if fixed:
        data = schema.get_function_with_opset_version(max(fixed))
    elif varying:
        node = onnx.NodeProto(op_type=node.op_type, input=node.input, output=node.output)
        for name, attribute in attributes.items():  # The node's own may be references into an outer function.
            node.attribute.append(attribute)
            node.attribute[-1].name = name
        types = [_type_of(source).SerializeToString() for source in inputs]
        try:
            data = schema.get_context_dependent_function_with_opset_version(
                max(varying), node.SerializeToString(), types
            )
        except (ValueError, RuntimeError):
            return None
    else:
        return None
    if opset > (newest := onnx.defs.onnx_opset_version()):
        check_unchanged(node.op_type, newest, opset)
    body = onnx.FunctionProto.FromString(data)
    body.attribute_proto.extend(a.default_value for a in schema.attributes.values() if a.default_value.name)
    del body.attribute[:]
    body.attribute.extend(schema.attributes)
    return body if body.output else None


def _type_of(tensor: Tensor) -> Message:
    """Return a tensor's TypeProto, with as much of its shape as is known."""
    import onnx

    value, declared = tensor
    if not value:
        return onnx.TypeProto()
    number = next(number for number, (name, _) in TYPES.items() if name == name_of(declared))
    shape = None if value.known_shape is None else [None if is_free(size) else size for size in value.shape]
    return onnx.helper.make_tensor_type_proto(number, shape)
