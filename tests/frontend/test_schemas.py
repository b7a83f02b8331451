"""Every version of every operator, with all the inputs, attributes, outputs and types of its schema."""

import re
from unittest import mock

import onnx
import pytest
from builder import OPERATORS, assert_close, run_ort
from ops.samples import IN_THIS_ONNX, SAMPLES, sample, types_of, versions
from ops.situations import run_evaluator

VERSIONS = [pytest.param(*version, id=f"{name}-{version[0]}") for name in SAMPLES for version in versions(name)]


def forwards(gates, activations, **more):
    weights = {"W": (1, 3 * gates, 4), "R": (1, 3 * gates, 3), "B": (1, 6 * gates)}
    return weights | {"initial_h": (1, 2, 3), "activations": activations} | more


# What must change in a sample for it to be valid with the default of that attribute.
TO_SUIT_THE_DEFAULT = {
    ("Conv", "group"): {"W": (6, 4, 3, 2)},
    ("ConvTranspose", "group"): {"B": (3,)},
    ("DeformConv", "group"): {"W": (6, 4, 3, 2)},
    ("DeformConv", "offset_group"): {"offset": (2, 12, 3, 6), "mask": (2, 6, 3, 6)},
    ("Gemm", "transA"): {"A": (3, 4)},
    ("Gemm", "transB"): {"B": (4, 5)},
    ("Split", "axis"): {"input": (7, 7, 7)},
    ("Gather", "axis"): {"data": (4, 4)},
    ("GatherElements", "axis"): {"data": (4, 4)},
    ("Scatter", "axis"): {"data": (4, 4)},
    ("ScatterElements", "axis"): {"data": (4, 4)},
    ("ReverseSequence", "batch_axis"): {"time_axis": 0},
    ("ReverseSequence", "time_axis"): {"batch_axis": 1},
    ("RotaryEmbedding", "rotary_embedding_dim"): {"cos_cache": (5, 3), "sin_cache": (5, 3)},
    ("RNN", "direction"): forwards(1, ["HardSigmoid"]),
    ("GRU", "direction"): forwards(3, ["HardSigmoid", "Softsign"]),
    ("LSTM", "direction"): forwards(4, ["Sigmoid", "HardSigmoid", "Softsign"], initial_c=(1, 2, 3), P=(1, 9)),
}


def expected(net):
    """Run ONNX Runtime or, for the newest opsets and the few old versions that it lacks, ONNX's own evaluator."""
    try:
        return run_ort(net.proto(), net.feeds)
    except Exception as error:
        if not any(words in str(error) for words in ("NOT_IMPLEMENTED", "under development", "official support")):
            raise
    return run_evaluator(net.proto(), net.feeds)


def test_every_standard_reader_has_a_sample():
    """Those that are quantized or random, take sequences or hold graphs have their own tests, as has ONNX Runtime's."""
    elsewhere = "(?i)quantize|QLinear|Integer|^Sequence|(From|To)Sequence|^If$|Loop|Scan|SimplifiedLayerNormalization"
    elsewhere += "|^Random|Bernoulli|Multinomial"
    assert {name for domain, name in OPERATORS if not domain and not re.search(elsewhere, name)} == set(SAMPLES)


@pytest.mark.quick_cases(100)
@pytest.mark.parametrize(("opset", "schema"), VERSIONS)
def test_each_version_with_everything_given(opset, schema):
    net = sample(schema, opset)
    wanted = expected(net)
    assert_close(net.load().run(net.feeds), wanted)
    assert_close(net.load(backend="reference").run(net.feeds), wanted)


def outcome(schema, opset, name, attribute):
    """Run the sample with that attribute replaced, or left out if it is None."""
    values = SAMPLES[schema.name] | TO_SUIT_THE_DEFAULT.get((schema.name, name), {})
    with mock.patch.dict(SAMPLES, {schema.name: values}):
        net = sample(schema, opset)
    node = net.nodes[-1]
    others = [own for own in node.attribute if own.name != name]
    node.ClearField("attribute")
    node.attribute.extend([*others, *([attribute] if attribute else [])])
    return net.load(backend="reference").run(net.feeds)


@pytest.mark.quick_cases(60)
@pytest.mark.parametrize(("opset", "schema"), VERSIONS)
def test_each_default_is_that_of_its_version(opset, schema):
    for name, declared in schema.attributes.items():
        if declared.default_value.type != onnx.AttributeProto.UNDEFINED:
            left_out, given = (outcome(schema, opset, name, own) for own in (None, declared.default_value))
            assert_close(left_out, given, 1e-6, name)


@pytest.mark.quick_cases(20)
@pytest.mark.parametrize("operator", [name for name in IN_THIS_ONNX if name != "Constant"])
def test_each_type_runs_natively(operator):
    opset, schema = versions(operator)[-1]
    for dtype in types_of(schema.inputs[0]):
        sample(schema, opset, dtype).check(threads=(1,), tolerance=2**-10 if dtype == "float16" else 2e-5)
