"""Reads the model to quantize into one message, in an opset that has scales by channel."""

from __future__ import annotations

import onnx
from onnx import ModelProto, external_data_helper, inliner, version_converter

from micrort.errors import InputError, ModelError, UnsupportedError
from micrort.frontend.fields import domain_of, initializers_of, opsets_of, origin_of
from micrort.frontend.files import OnnxFile, whole_model
from micrort.quantizer.nodes import graphs_in, needed_nodes, set_attributes

MIN_OPSET = 13  # in which DequantizeLinear got its axis
MIN_IR_VERSION = 7  # which goes with that opset
FIRST_HALF_PIXEL_OPSET = 11  # before which Resize had no choice of coordinates

# By how their names start. A DequantizeLinear of constants is not among them: it only stores a float model's weights.
QUANTIZED_OPERATORS = (
    *("Quantize", "DynamicQuantize", "QLinear", "QGemm", "QAttention", "QEmbed"),
    *("ConvInteger", "MatMulInteger", "MatMulNBits"),
)


def standalone(file: OnnxFile) -> ModelProto:
    """Return a copy that needs no other file, has no functions, and lists only its real inputs and needed nodes."""
    model: ModelProto = whole_model(file)
    if model.functions:
        model = inliner.inline_local_functions(model)
    graph = model.graph
    given = {name for name, _ in initializers_of(graph)}
    inputs = [value for value in graph.input if value.name not in given]
    nodes = needed_nodes(graph.node, [value.name for value in graph.output])
    for field in ("input", "node", "value_info"):
        graph.ClearField(field)
    graph.input.extend(inputs)
    graph.node.extend(nodes)
    model.ir_version = max(model.ir_version, MIN_IR_VERSION)
    _refuse_quantized(model)
    try:
        external_data_helper.load_external_data_for_model(model, str(file.folder))
    except (onnx.checker.ValidationError, OSError, ValueError) as error:
        raise ModelError(f"cannot read the model's external data: {error}") from error
    return model


def _refuse_quantized(model: ModelProto) -> None:
    inputs = {value.name for value in model.graph.input}
    for node in (node for graph in graphs_in(model.graph) for node in graph.node):
        takes_integers = node.op_type == "DequantizeLinear" and node.input[0] in inputs
        if takes_integers or node.op_type.startswith(QUANTIZED_OPERATORS):
            raise InputError(f"the model is already quantized: it has {origin_of(node)}. Give the float model.")


def is_old(model: ModelProto) -> bool:
    return opsets_of(model).get("", MIN_OPSET) < MIN_OPSET


def upgrade(model: ModelProto) -> None:
    """Convert an old model's nodes. All else stays, which ONNX's converter alone would not ensure."""
    opset = opsets_of(model)[""]
    bare = onnx.helper.make_model(model.graph, opset_imports=model.opset_import, ir_version=model.ir_version)
    try:
        converted = version_converter.convert_version(bare, MIN_OPSET).graph
    except (RuntimeError, ValueError, version_converter.ConvertError, onnx.shape_inference.InferenceError) as error:
        raise cannot_upgrade(str(error).strip()) from error
    for field in ("node", "initializer"):
        model.graph.ClearField(field)
        getattr(model.graph, field).extend(getattr(converted, field))
    for entry in model.opset_import:
        if not domain_of(entry):
            entry.version = MIN_OPSET
    for node in (node for graph in graphs_in(model.graph) for node in graph.node):
        if node.op_type == "Resize" and opset < FIRST_HALF_PIXEL_OPSET:  # The converter leaves it the new defaults.
            set_attributes(node, coordinate_transformation_mode="asymmetric", nearest_mode="floor")


def cannot_upgrade(reason: str) -> UnsupportedError:
    return UnsupportedError(
        f"quantizing needs opset {MIN_OPSET} or later, and onnx cannot convert this model: {reason}\n"
        "Export it again for a newer opset."
    )
