"""Quantizes a test's net, and holds the result to what every quantized model must be."""

from dataclasses import dataclass

import numpy as np
import onnx
from builder import run_ort

import micrort
from micrort.quantizer import Report, quantize_and_measure

IMAGE = (1, 4, 8, 8)


def samples_for(net, count=12):
    return [{name: net.random(x.shape, x.dtype) for name, x in net.feeds.items()} for _ in range(count)]


def declared(net, *outputs):
    """Return the model with its outputs' types and ranks, as ONNX's checker wants them."""
    proto = net.proto(*outputs)
    for info, y in zip(proto.graph.output, micrort.load(proto).run(net.feeds).values()):
        info.type.CopyFrom(
            onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(y.dtype), [None] * y.ndim)
        )
    return proto


def error_of(actual, expected):
    return np.linalg.norm(np.subtract(actual, expected, dtype=float)) / np.linalg.norm(expected)


@dataclass
class Quantized:
    proto: onnx.ModelProto
    report: Report
    steps: list[str]  # all but copies
    error: float  # of the worst output, on the net's own feeds

    @property
    def operators(self):
        return [node.op_type for node in self.proto.graph.node]

    @property
    def tensors(self):
        return [node.input[0] for node in self.proto.graph.node if node.op_type == "QuantizeLinear"]

    def scale_of(self, name):
        (tensor,) = (tensor for tensor in self.proto.graph.initializer if tensor.name == f"{name}_scale")
        return float(onnx.numpy_helper.to_array(tensor))


def quantized(net, *outputs, samples=None, keep_float=(), within=0.05):
    """The result is valid ONNX, and near the float model on micrort and on ONNX Runtime, on the net's own feeds."""
    source = declared(net, *outputs)
    proto, report = quantize_and_measure(source, samples or samples_for(net), keep_float)
    onnx.checker.check_model(proto, full_check=True)
    model, expected = micrort.load(proto), run_ort(source, net.feeds)
    errors = [
        error_of(results[name], y)
        for results in (model.run(net.feeds), run_ort(proto, net.feeds))
        for name, y in expected.items()
    ]
    assert max(errors) < within
    steps = [f"{step.kind} {step.method}".strip() for step in model.plan.steps if step.kind != "copy"]
    return Quantized(proto, report, steps, max(errors))
