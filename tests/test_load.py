"""The options of `micrort.load`, and what a model says of itself."""

import dataclasses
import subprocess
import sys

import numpy as np
import onnx
import pytest
from builder import KERNEL_SETS, Net, assert_close, assert_same, kernel_set, kinds

import micrort
from micrort import InputError, TensorInfo

FLOAT = np.dtype(np.float32)
backends = pytest.mark.parametrize("backend", ["native", "reference"])


def segmenter(declared=("N", 3, "H", "W")):
    net = Net()
    features = net.Relu(net.conv(net.input((2, 3, 6, 7), declared=declared), 8, 3, pads=[1] * 4), name="features")
    mask = net.conv(features, 5, name="mask")
    return net, net.proto(mask, net.Flatten(net.GlobalAveragePool(features), name="scores"))


def test_every_kind_of_source(tmp_path):
    net, proto = segmenter()
    before, path = proto.SerializeToString(), tmp_path / "model.onnx"
    path.write_bytes(before)
    expected = micrort.load(proto).run(net.feeds)
    for source in (path, str(path), before):
        assert_same(micrort.load(source).run(net.feeds), expected)
    assert proto.SerializeToString() == before


def test_a_model_outlives_its_file(tmp_path):
    net, proto = segmenter()
    onnx.save(proto, tmp_path / "model.onnx", save_as_external_data=True, location="data", size_threshold=0)
    native, reference = (micrort.load(tmp_path / "model.onnx", backend=name) for name in ("native", "reference"))
    for path in tmp_path.iterdir():
        path.write_bytes(b"")
    expected = micrort.load(segmenter()[1]).run(net.feeds)
    assert_same(native.run(net.feeds), expected)
    assert_close(reference.run(net.feeds), expected)


def test_inputs_outputs_and_metadata():
    _, proto = segmenter(("N", 3, None, -1))
    onnx.helper.set_model_props(proto, {"author": "someone"})
    model = micrort.load(proto)
    assert model.inputs == (TensorInfo("x", ("N", 3, None, None), FLOAT),)
    assert model.outputs == (TensorInfo("mask", ("N", 5, None, None), FLOAT), TensorInfo("scores", ("N", 8), FLOAT))
    assert model.metadata == {"author": "someone"}
    assert "x: float32(N, 3, ?, ?)" in repr(model)
    with pytest.raises(TypeError):
        model.metadata["author"] = "another"
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.inputs[0].name = "y"


@backends
def test_shapes_fixes_free_dimensions(backend):
    net, proto = segmenter()
    model = micrort.load(proto, shapes={"x": (2, 3, 6, 7)}, backend=backend)
    assert [info.shape for info in model.inputs + model.outputs] == [(2, 3, 6, 7), (2, 5, 6, 7), (2, 8)]
    assert (model.plan is None) == (backend == "reference")
    assert_close(model.run(net.feeds), micrort.load(proto).run(net.feeds))
    with pytest.raises(InputError, match=r"takes \(2, 3, 6, 7\)"):
        model(net.feeds["x"][:1])


@backends
def test_constants_removes_an_input_and_keeps_its_own_copy(backend):
    net, gain = Net(), np.array([1, 2, 3], np.float32)
    net.Reshape(net.input((2, 3)) * net.input((3,), name="gain"), net.input(np.array([3, 2]), name="target"))
    model = net.load(constants={"gain": gain, "target": [3, 2]}, backend=backend)
    expected, gain[:] = (net.feeds["x"] * gain).reshape(3, 2), 0
    assert [info.name for info in model.inputs] == ["x"] and model.outputs[0].shape == (3, 2)
    assert_same(model(net.feeds["x"]), expected)


@backends
def test_constants_may_fix_every_input(backend):
    net, proto = segmenter()
    model = micrort.load(proto, constants=net.feeds, backend=backend)
    assert_close(model.run({}), micrort.load(proto).run(net.feeds))


@backends
@pytest.mark.parametrize("shapes", [None, {"x": (2, 6, 7, 3)}])
def test_layout_turns_the_images_only(shapes, backend):
    net, proto = segmenter()
    model = micrort.load(proto, layout="nhwc", shapes=shapes, backend=backend)
    assert model.inputs[0].shape == (shapes["x"] if shapes else ("N", "H", "W", 3))
    assert model.outputs[0].shape[3] == 5
    mask, scores = micrort.load(proto)(net.feeds["x"])
    results = model.run({"x": net.feeds["x"].transpose(0, 2, 3, 1)})
    assert_close(results, {"mask": mask.transpose(0, 2, 3, 1), "scores": scores})
    assert backend == "reference" or "copy" not in kinds(model.plan)


def test_layout_leaves_a_model_that_is_channels_last_already():
    net = Net()
    net.Transpose(net.conv(net.Transpose(net.input((1, 6, 7, 3)), perm=[0, 3, 1, 2]), 8), perm=[0, 2, 3, 1])
    assert_same(net.run(layout="nhwc"), net.run())


@backends
def test_outputs_picks_inner_tensors_in_the_order_given(backend):
    net, proto = segmenter()
    results = micrort.load(proto, outputs=["scores", "features", "x"], backend=backend).run(net.feeds)
    assert list(results) == ["scores", "features", "x"]
    assert_close(results["features"].mean((2, 3)), results["scores"])
    assert_same(results["x"], net.feeds["x"])


def test_outputs_drops_what_is_not_needed_even_if_it_is_unsupported():
    net = Net()
    net.node("Mystery", net.Relu(net.input((4,)), name="inner"), domain="com.example")
    assert kinds(net.load(outputs=["inner"]).plan) == ["map"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"threads": count}, "threads must be a whole number") for count in (0, -1, 1.5, "2", True)),
        ({"layout": "NCHW"}, 'layout must be "nhwc" or None'),
        ({"backend": "gpu"}, 'backend must be "native" or "reference"'),
        *(({"outputs": names}, "outputs must be a list") for names in ("mask", [], 3, [3], [["mask"]])),
        ({"outputs": ["nothing"]}, '"nothing"'),
        ({"shapes": (1, 3, 6, 7)}, "shapes must be a dict"),
        ({"shapes": {"image": (1, 3, 6, 7)}}, 'no input "image"; its inputs are "x"'),
        ({"shapes": {"x": (1, 4, 6, 7)}}, r"takes \(N, 3, H, W\)"),
        *(({"shapes": {"x": sizes}}, "whole numbers") for sizes in [(1, 3, -1, 7), (1, 3, 6.5, 7), "1367", 6]),
        ({"shapes": {"x": (1, 3, 0, 7)}}, 'Conv "conv0".*does not fit'),
        ({"constants": [1]}, "constants must be a dict"),
        ({"constants": {"rate": 1}}, 'no input "rate"'),
        ({"constants": {"x": 1.0}}, r"has shape \(\)"),
        ({"constants": {"x": np.zeros((1, 3, 6, 7))}}, "is float64"),
    ],
    ids=str,
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        micrort.load(segmenter()[1], **options)


def test_shapes_may_be_an_array():
    assert micrort.load(segmenter()[1], shapes={"x": np.array([1, 3, 6, 7])}).inputs[0].shape == (1, 3, 6, 7)


def test_errors_share_a_base():
    for error in (micrort.ModelError, micrort.UnsupportedError, micrort.LimitError, InputError):
        assert issubclass(error, micrort.MicrortError)
    assert issubclass(InputError, ValueError)


@pytest.mark.parametrize("name", KERNEL_SETS)
def test_the_environment_picks_the_kernel_set(name):
    with kernel_set(name):
        assert micrort.isa() == name


def test_a_kernel_set_that_the_cpu_lacks_is_refused():
    with kernel_set("sse9"), pytest.raises(micrort.UnsupportedError, match=r"'sse9'.*generic"):
        micrort.load(segmenter(...)[1])


def test_importing_does_not_import_onnx():
    script = "import sys, micrort; sys.exit('onnx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_max_memory_refuses_the_shapes_that_need_more():
    net, proto = segmenter()
    model, large = micrort.load(proto, max_memory=200_000, threads=1), (1, 3, 300, 300)
    before = model.run(net.feeds)
    with pytest.raises(micrort.LimitError, match="max_memory"):
        model(net.random(large))
    assert_same(model.run(net.feeds), before)
    with pytest.raises(micrort.LimitError, match="max_memory"):
        micrort.load(proto, max_memory=200_000, shapes={"x": large})
