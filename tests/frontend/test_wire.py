"""What is decoded without protobuf is what protobuf would give."""

import random

import numpy as np
import onnx
from builder import assert_same

import micrort
from micrort.frontend.wire import SCHEMA, Decoded, decode_model

from . import graphs

TEXT = """g (float[N, 3] x, bool yes) => (float[N, ?] y, float[3] z)
        <float[3] w = {1, -2.5, 3}, int64[2] axes = {-1, 300}, int8[1] small = {-3}> {
    c = Constant <value_floats = [0.5, 1e-3, -7.0]> ()
    picked = If (yes) <then_branch = t () => (float[N, 3] r) { r = LeakyRelu <alpha = 0.3> (x) },
                       else_branch = e () => (float[N, 3] r) { r = Softmax <axis = -1> (x) }>
    y = Einsum <equation = "ij,j->ij"> (picked, w)
    z = ReduceSum <keepdims = 0> (c)
    unused = Transpose <perm = [1, 0]> (x)
}"""


def assert_agrees(ours, theirs):
    for field in SCHEMA[ours.DESCRIPTOR.name].split():
        _, name, kind = field.split(":")
        own, expected = getattr(ours, name), getattr(theirs, name)
        if name in ("value_info", "doc_string", "denotation", "producer_version") or field.endswith("props:bytes*"):
            continue  # which are kept as bytes
        if not kind.endswith("*"):
            if name in ("type", "data_location") and kind == "int32" and not theirs.HasField(name):
                continue  # Protobuf drops a number that an enum lacks.
            assert ours.HasField(name) == theirs.HasField(name), name
            own, expected = ([own], [expected]) if ours.HasField(name) else ([], [])
        for a, b in zip(own, expected, strict=True):
            if isinstance(a, Decoded):
                assert_agrees(a, b)
            else:
                assert type(a) is type(b) and (a == b or (a != a and b != b)), name


def test_the_schema_is_onnxs():
    nested = {"Tensor": onnx.TypeProto.Tensor, "Dimension": onnx.TensorShapeProto.Dimension}
    for message, fields in SCHEMA.items():
        theirs = (nested.get(message) or getattr(onnx, message)).DESCRIPTOR.fields_by_number
        for number, name, _ in (field.split(":") for field in fields.split()):
            assert theirs[int(number)].name == name


def test_an_ordinary_model():
    proto = graphs.parse(TEXT)
    onnx.helper.set_model_props(proto, {"größe": "x" * 200})
    assert_agrees(decode_model(proto.SerializeToString()), proto)


def test_damaged_files_mean_what_they_mean_to_protobuf_or_are_left_to_it():
    clean, rng, decoded = graphs.parse(TEXT).SerializeToString(), random.Random(0), 0
    for _ in range(600):
        data = bytearray(clean)
        data[rng.randrange(len(data))] = rng.randrange(256)
        data = bytes(data[: rng.randrange(1, len(data))] if rng.random() < 0.1 else data)
        if ours := decode_model(data):
            assert_agrees(ours, onnx.ModelProto.FromString(data))
            decoded += 1
    assert 50 < decoded < 550


def test_an_operator_that_onnx_defines_by_a_function_gets_its_attributes():
    proto = graphs.parse("""g (float[2, 3] x, int64[2] labels) => (float[2] y) {
        y = NegativeLogLikelihoodLoss <reduction = "none"> (x, labels)
    }""")
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    data = proto.SerializeToString()
    assert decode_model(data)
    assert_same(micrort.load(data)(x, np.int64([2, 0])), np.float32([-2, -3]))
