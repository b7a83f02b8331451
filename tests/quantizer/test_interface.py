"""What `micrort.quantize` takes, keeps and refuses."""

import tracemalloc

import numpy as np
import onnx
import pytest
from builder import Net

import micrort

from .situations import IMAGE, declared, error_of, quantized, samples_for


@pytest.fixture
def net():
    net = Net()
    net.conv(
        net.Relu(net.conv(net.input(IMAGE, declared=("batch", 4, "height", None)), 8, 3, name="stem")), 5, name="y"
    )
    return net


def test_names_free_sizes_and_metadata_stay(net):
    source = declared(net)
    source.producer_name, source.doc_string, source.model_version = "exporter", "about", 7
    onnx.helper.set_model_props(source, {"names": "{0: 'cat'}"})
    before = source.SerializeToString()
    samples = ({"x": net.random((batch, 4, side, side + 1))} for batch in (1, 3) for side in range(5, 12))
    result = micrort.quantize(source, samples)
    assert source.SerializeToString() == before
    assert (result.graph.input, result.graph.output) == (source.graph.input, source.graph.output)
    assert [node.name for node in result.graph.node if node.op_type == "Conv"] == ["stem", "y"]
    x = net.random((2, 4, 20, 9))
    assert error_of(micrort.load(result)(x), micrort.load(source)(x)) < 0.05
    for model in (result, source):
        model.ClearField("graph")
    assert result == source


def test_a_path_bytes_and_external_data_give_the_same_model(net, tmp_path):
    samples, data = samples_for(net), net.proto().SerializeToString()
    onnx.save(net.proto(), tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    assert micrort.quantize(tmp_path / "m.onnx", samples) == micrort.quantize(data, samples)


def test_names_that_are_taken(net):
    y = net.conv(net.Neg(net.conv(net.input(IMAGE, name="z"), 8, name="z_quantized"), name="z_scale"), 8)
    assert quantized(net, y).tensors == ["z", "z_quantized", "z_scale"]


@pytest.mark.parametrize("opset", [7, 9, 10, 11, 12])
def test_an_old_opset(opset):
    net = Net(opset=opset)
    y = net.conv(net.input(IMAGE), 8)
    y = net.Clip(y, min=0.0, max=6.0) if opset < 11 else net.Clip(y, 0.0, 6.0)
    scales = [1.0, 1.0, 2.0, 2.0]
    if opset < 10:
        y = net.Upsample(y, scales, mode="linear") if opset == 9 else net.Upsample(y, scales=scales, mode="linear")
    else:
        y = net.Resize(y, *[np.zeros(0, np.float32)] * (opset > 10), scales, mode="linear")
    result = quantized(net, net.Softmax(net.Conv(y, net.weights(4, 8, 1, 1)), axis=1))
    assert result.proto.opset_import[0].version == 13
    assert result.steps.count("conv 1x1 int8") == 2


def test_weights_that_are_computed_or_stored_in_int8():
    net = Net()
    y = net.Conv(net.input(IMAGE), net.DequantizeLinear(net.random((8, 4, 1, 1), np.int8), 0.01))
    y = net.Conv(y, net.Reshape(net.Transpose(net.weights(8, 6)), [6, 8, 1, 1]))
    assert quantized(net, y).steps == ["map", "conv 1x1 int8", "conv 1x1 int8", "map"]


def test_layers_inside_a_function():
    source = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 20, "own": 1]>
        main (float[1, 2] x) => (float[1, 2] y) <float[2, 2] w = {1, 2, 3, 4}> { y = own.Dense(x, w) }
        <domain: "own", opset_import: ["": 20]>
        Dense (a, b) => (c) { c = MatMul(a, b) }""")
    model = micrort.load(micrort.quantize(source, [{"x": [[0.0, 1.0]]}]))
    assert "int8" in [step.method for step in model.plan.steps]


@pytest.mark.slow
def test_memory_does_not_grow_with_the_samples():
    net = Net()
    x = net.input((1, 4, 64, 64))
    proto = net.proto(net.conv(net.Relu(net.conv(x, 4, strides=[4, 4])), 4))

    def peak(count):
        tracemalloc.start()
        try:
            micrort.quantize(proto, ({"x": net.feeds["x"].copy()} for _ in range(count)))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)  # which imports
    assert peak(300) - peak(4) < 4 * net.feeds["x"].nbytes


GOOD = {"x": np.ones(IMAGE, np.float32)}


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([], "there are no samples"),
        (iter(()), "there are no samples"),
        (None, "iterable of dicts, not NoneType"),
        (GOOD, "iterable of dicts, not dict"),
        ([GOOD["x"]], 'sample 1 must be a dict of "x", not ndarray'),
        ([GOOD, {}], 'sample 2: input "x" is missing'),
        ([GOOD, {"x": np.ones(IMAGE)}], 'sample 2: input "x" is float64'),
        ([GOOD, {"x": GOOD["x"][0]}], "sample 2: .* lacks the batch axis"),
        ([GOOD, {"x": GOOD["x"][:, :, :1]}], "sample 2: the model cannot run on inputs"),
        ([GOOD, {"x": GOOD["x"] * np.nan}], 'sample 2 has NaN in input "x"'),
        ([GOOD, {"x": GOOD["x"] * np.inf}], 'sample 2 puts NaN or infinity in "x"'),
    ],
)
def test_bad_samples(net, samples, message):
    with pytest.raises(micrort.InputError, match=message):
        micrort.quantize(net.proto(), samples)


def test_a_model_that_is_already_quantized(net):
    with pytest.raises(micrort.InputError, match='already quantized: it has QuantizeLinear "x_quantized"'):
        micrort.quantize(micrort.quantize(net.proto(), [GOOD]), [GOOD])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_model_with_nothing_to_quantize(dtype):
    net = Net()
    x = net.input((2, 2), dtype)
    net.MatMul(x, x if dtype == np.float32 else np.eye(2, dtype=dtype))
    with pytest.raises(micrort.UnsupportedError, match="nothing to quantize"):
        micrort.quantize(net.proto(), [net.feeds])


def test_a_compiled_model(net, tmp_path):
    net.load(shapes={"x": IMAGE}).save(tmp_path / "m.mrt")
    with pytest.raises(micrort.InputError, match="is compiled"):
        micrort.quantize(tmp_path / "m.mrt", [GOOD])
