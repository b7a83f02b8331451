"""Every version of every operator, with all the inputs, attributes, outputs and types of its schema."""

import re

import onnx
import pytest
from builder import assert_close, run_ort

from micrort import MicrortError
from micrort.ops.reading import READERS
from ops.samples import SAMPLES, sample, types_of, versions
from ops.situations import run_evaluator

VERSIONS = [pytest.param(*version, id=f"{name}-{version[0]}") for name in SAMPLES for version in versions(name)]


def expected(net):
    """ONNX Runtime lacks the newest opsets and a few old versions, which ONNX's own evaluator has."""
    try:
        return run_ort(net.proto(), net.feeds)
    except Exception as error:
        if not any(words in str(error) for words in ("NOT_IMPLEMENTED", "under development", "official support")):
            raise
    return run_evaluator(net.proto(), net.feeds)


def test_every_standard_reader_has_a_sample():
    """The quantized operators have tests of their own."""
    names = {name for domain, name in READERS if not domain and not re.search("(?i)quantize|QLinear|Integer", name)}
    assert names == set(SAMPLES)


@pytest.mark.parametrize(("opset", "schema"), VERSIONS)
def test_each_version_with_everything_given(opset, schema):
    net = sample(schema, opset)
    wanted = expected(net)
    assert_close(net.load().run(net.feeds), wanted)
    assert_close(net.load(backend="reference").run(net.feeds), wanted)


def outcome(schema, opset, name, attribute):
    """With that attribute replaced, or left out if it is None. A default may not suit the rest of the sample."""
    net = sample(schema, opset)
    node = net.nodes[-1]
    others = [own for own in node.attribute if own.name != name]
    node.ClearField("attribute")
    node.attribute.extend([*others, *([attribute] if attribute else [])])
    try:
        return net.load(backend="reference").run(net.feeds)
    except MicrortError as error:
        return str(error)


@pytest.mark.parametrize(("opset", "schema"), VERSIONS)
def test_each_default_is_that_of_its_version(opset, schema):
    for name, declared in schema.attributes.items():
        if declared.default_value.type != onnx.AttributeProto.UNDEFINED:
            left_out, given = (outcome(schema, opset, name, own) for own in (None, declared.default_value))
            if isinstance(given, str):
                assert left_out == given, name
            else:
                assert_close(left_out, given, 1e-6, name)


@pytest.mark.parametrize("operator", [name for name in SAMPLES if name != "Constant"])
def test_each_type_runs_natively(operator):
    opset, schema = versions(operator)[-1]
    for dtype in types_of(schema.inputs[0]):
        sample(schema, opset, dtype).check(threads=(1,), tolerance=2**-10 if dtype == "float16" else 2e-5)
