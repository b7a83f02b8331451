import json

import numpy as np
import onnx
import pytest
import workloads
from onnx import TensorProto, helper
from workloads import Workload, WorkloadError


def declare(name, shape, element=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, element, shape)


def test_models_are_found_as_files_folders_and_groups(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/model.onnx").touch()
    (tmp_path / "b.onnx").touch()
    for folder in (tmp_path, tmp_path / "a"):
        (folder / "meta.json").write_text(json.dumps({"groups": ["small"]}))

    def names(path, group=None):
        return [workloads.name_of(model) for model in workloads.find_models([path], group)]

    assert names(tmp_path) == ["a", "b"]
    assert names(tmp_path / "a") == names(tmp_path, "small") == ["a"]
    assert names(tmp_path / "b.onnx") == ["b"]
    with pytest.raises(WorkloadError, match="no ONNX file"):
        names(tmp_path / "absent")


def test_stored_inputs_take_the_order_of_the_graph(tmp_path):
    node = helper.make_node("Add", ["a", "b"], ["y"])
    graph = helper.make_graph([node], "add", [declare("a", ["N"]), declare("b", [1])], [declare("y", ["N"])])
    onnx.save(helper.make_model(graph), tmp_path / "model.onnx")
    np.savez(tmp_path / "input.npz", b=np.ones(1, "f"), a=np.ones(3, "f"))
    np.savez(tmp_path / "expected.npz", y=np.full(3, 2, "f"))
    workload = workloads.load_workload(tmp_path / "model.onnx", {})
    assert (list(workload.feeds), workload.free_dimensions, workload.tolerance) == (["a", "b"], {"N": 3}, 1e-4)


def test_only_a_free_batch_has_a_default():
    assert workloads.input_shape(declare("x", ["N", 3]), {}) == (1, 3)
    image = declare("x", [-1, 3, "H", None])
    assert workloads.input_shape(image, {"x": (2, 3, 4, 5)}) == (2, 3, 4, 5)
    with pytest.raises(WorkloadError, match=r"--shape x=\?,3,\?,\?"):
        workloads.input_shape(image, {})
    with pytest.raises(WorkloadError, match="does not fit"):
        workloads.input_shape(image, {"x": (1, 4, 5, 3)})


def test_random_inputs_are_typed_and_repeatable():
    inputs = [declare("x", [1, 9]), declare("q", [9], TensorProto.INT8), declare("n", [], TensorProto.INT64)]
    feeds = workloads.random_feeds(inputs, {})
    assert [array.dtype for array in feeds.values()] == [np.float32, np.int8, np.int64]
    np.testing.assert_equal(feeds, workloads.random_feeds(inputs, {}))


def test_a_name_used_for_two_sizes_stays_free():
    assert workloads.free_dimensions([declare("x", ["N", "?", "?"])], {"x": np.zeros((1, 2, 3))}) == {"N": 1}


def test_micrort_is_judged_more_strictly_than_peers(tmp_path):
    a, b = np.array([[1.0, 2.0]]), np.array([3.0])
    workload = Workload(tmp_path, {}, {"a": a, "b": b}, {}, 1e-4)

    def verdicts(*outputs):
        return [workloads.is_right(runtime, outputs, workload) for runtime in ("micrort", "ncnn")]

    assert verdicts(a, b) == [True, True]
    assert verdicts(b, a) == verdicts(a[0], b) == verdicts(a + 1e-3, b) == [False, True]
    assert verdicts(a) == verdicts(a + 0.1, b) == verdicts(a * np.nan, b) == [False, False]


def test_outputs_near_zero_can_be_judged_on_a_larger_scale():
    got, want = np.array([2e-6]), np.array([1e-6])
    assert workloads.distance(got, want, least_scale=0) == pytest.approx(1)
    assert workloads.distance(got, want, least_scale=0.01) == pytest.approx(1e-4)
