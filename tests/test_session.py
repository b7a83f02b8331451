import json
import pickle
import queue
import subprocess
import sys
import threading
import warnings
import weakref
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import micrort
import micrort as ort
from micrort import session
from micrort.runtime.contexts import Contexts

X = np.array([[1, -2, 3]], np.float32)


@pytest.fixture
def model():
    nodes = [helper.make_node("Softmax", ["x"], ["soft"]), helper.make_node("ArgMax", ["soft"], ["best"], axis=1)]
    inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 3])]
    outputs = [
        helper.make_tensor_value_info("soft", TensorProto.FLOAT, ["batch", 3]),
        helper.make_tensor_value_info("best", TensorProto.INT64, ["batch", 1]),
    ]
    graph = helper.make_graph(nodes, "ranker", inputs, outputs, doc_string="of the graph")
    about = {"producer_name": "tests", "domain": "example", "doc_string": "of the model", "model_version": 7}
    proto = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)], **about)
    helper.set_model_props(proto, {"character": "a\nb"})
    return proto.SerializeToString()


def run_python(script):
    root = Path(micrort.__file__).parent.parent
    result = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def ordinary_use(ort, model):
    ort.disable_telemetry_events()
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers = [("CPUExecutionProvider", {"arena_extend_strategy": "kSameAsRequested"})]
    session = ort.InferenceSession(model, sess_options=options, providers=providers)
    meta = session.get_modelmeta()
    return [
        [(arg.name, arg.type, arg.shape) for arg in session.get_inputs() + session.get_outputs()],
        [meta.producer_name, meta.graph_name, meta.domain, meta.description, meta.graph_description, meta.version],
        meta.custom_metadata_map,
        session.get_providers(),
        session.get_provider_options(),
        session.get_session_options().get_session_config_entry("session.intra_op.allow_spinning"),
        [
            [(array.dtype, array.round(5).tolist()) for array in session.run(names, {"x": x}, ort.RunOptions())]
            for names, x in [(None, X), ([], X), (["best", "soft"], X), (["best"], [[3.0, 2, 1], [0, 1, 0]])]
        ],
    ]


def test_ordinary_code_gives_what_onnx_runtime_gives(model):
    assert ordinary_use(micrort, model) == ordinary_use(pytest.importorskip("onnxruntime"), model)


@pytest.mark.parametrize("name", ["SessionOptions", "RunOptions"])
def test_options_have_the_fields_and_defaults_of_onnx_runtime(name):
    ours, theirs = getattr(ort, name)(), getattr(pytest.importorskip("onnxruntime"), name)()
    for field in ours.__slots__:
        if not field.startswith("_"):
            value = getattr(theirs, field)
            assert getattr(ours, field) == getattr(value, "value", value), field


def test_a_misspelled_option_is_an_error():
    with pytest.raises(AttributeError):
        ort.SessionOptions().intra_op_threads = 1


def test_a_path(model, tmp_path):
    onnx.save(onnx.load_from_string(model), tmp_path / "model.onnx")
    session = ort.InferenceSession(tmp_path / "model.onnx")
    (tmp_path / "model.onnx").unlink()
    assert session.run(["best"], {"x": X})[0].tolist() == [[2]]
    assert session.get_modelmeta().graph_name == "ranker"


def test_a_missing_provider_warns_and_falls_back(model):
    with pytest.warns(UserWarning, match="no CUDAExecutionProvider") as caught:
        session = ort.InferenceSession(model, providers=[("CUDAExecutionProvider", {"device_id": 0})])
    assert caught[0].filename == __file__
    assert session.get_providers() == ort.get_available_providers() == ["CPUExecutionProvider"]
    assert session.run(["best"], {"x": X})[0].tolist() == [[2]]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        session.set_providers(["CPUExecutionProvider"], [{}])


def test_an_option_that_promises_a_file_warns(model):
    with pytest.warns(UserWarning, match="optimized_model_filepath"):
        ort.InferenceSession(model, ort.SessionOptions(optimized_model_filepath="out.onnx"))


def parsed(text, ir_version=10):
    return onnx.parser.parse_model(f'<ir_version: {ir_version}, opset_import: ["": 17]> g {text}')


@pytest.fixture(params=["micrort", "onnxruntime"])
def either(request):
    """Each runtime in turn, so that what a test expects is known to be what ONNX Runtime does."""
    return session if request.param == "micrort" else pytest.importorskip("onnxruntime")


def test_what_packages_pass_and_read(either, model, tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(model)
    made = either.InferenceSession(path, provider_options=[{"device_id": 0}])
    assert made._providers == ["CPUExecutionProvider"]
    assert made._provider_options == {"CPUExecutionProvider": {}}
    assert made._model_path == str(path)


@pytest.mark.parametrize("k", [np.array(2, np.float32), np.array([2], np.float32), np.array([[2]], np.float32), [2.0]])
def test_one_element_stands_for_a_scalar(either, k):
    proto = parsed("(float[1, 3] x, float k) => (float[1, 3] y) { y = Mul(x, k) }")
    feeds = {"x": X, "k": k}
    assert either.InferenceSession(proto.SerializeToString()).run(None, feeds)[0].tolist() == [[2, -4, 6]]
    assert feeds["k"] is k


def test_values(either, model):
    x = X.copy()
    value = either.OrtValue.ortvalue_from_numpy(x)
    assert (value.shape(), value.data_type(), value.element_type()) == ([1, 3], "tensor(float)", TensorProto.FLOAT)
    assert (value.device_name(), value.data_ptr(), value.is_tensor()) == ("cpu", x.ctypes.data, True)
    made = either.InferenceSession(model)
    assert made.run(["best"], {"x": value})[0].tolist() == [[2]]
    value.update_inplace(-X)
    assert x.tolist() == (-X).tolist()
    assert made.run_with_ort_values(["best"], {"x": value})[0].numpy().tolist() == [[1]]
    for kind in (np.int64, TensorProto.INT64):
        assert either.OrtValue.ortvalue_from_shape_and_type([2, 1], kind).numpy().dtype == np.int64


def test_bound_arrays_are_read_and_filled_at_each_run(either, model):
    made, x, soft = either.InferenceSession(model), X.copy(), np.zeros((1, 3), np.float32)
    binding = made.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("best")
    binding.bind_output("soft", "cpu", 0, np.float32, soft.shape, soft.ctypes.data)
    for best in (2, 1):
        made.run_with_iobinding(binding)
        np.testing.assert_allclose(soft, np.exp(x) / np.exp(x).sum(), 1e-5)
        assert [array.tolist() for array in binding.copy_outputs_to_cpu()] == [[[best]], soft.tolist()]
        x *= -1
    binding.clear_binding_inputs()
    binding.clear_binding_outputs()
    target = either.OrtValue.ortvalue_from_shape_and_type([2, 1], np.int64)
    binding.bind_cpu_input("x", np.concatenate([X, -X]))
    binding.bind_ortvalue_output("best", target)
    made.run_with_iobinding(binding)
    assert target.numpy().tolist() == [[2], [1]]
    assert [value.data_ptr() for value in binding.get_outputs()] == [target.data_ptr()]


def test_mistakes_in_binding(model):
    made = ort.InferenceSession(model)
    binding = made.io_binding()
    binding.bind_cpu_input("x", X)
    for words, mistake in {
        "at least one output": lambda: made.run_with_iobinding(binding),
        'no input "y"': lambda: binding.bind_cpu_input("y", X),
        'no output "y"': lambda: binding.bind_output("y"),
        "not 'cuda'": lambda: binding.bind_output("best", "cuda"),
        "must be an address": lambda: binding.bind_input("x", "cpu", 0, np.float32, [1, 3], 0),
        "list of whole numbers": lambda: binding.bind_output("best", buffer_ptr=X.ctypes.data),
        "not a type": lambda: session.OrtValue.ortvalue_from_numpy(np.array(["text"])),
        "cannot be updated": lambda: session.OrtValue(X).update_inplace(np.zeros(3)),
    }.items():
        with pytest.raises(micrort.InputError, match=words):
            mistake()
    binding.bind_ortvalue_output("best", session.OrtValue(np.zeros((5, 1), np.int64)))
    with pytest.raises(micrort.InputError, match="has shape"):
        made.run_with_iobinding(binding)


def test_runs_in_the_background(model):
    made, calls = ort.InferenceSession(model), queue.Queue()
    made.run_async(["best"], {"x": X}, lambda *call: calls.put((*call, threading.current_thread())), "mine")
    (best,), data, error, thread = calls.get(timeout=60)
    assert (best.tolist(), data, error) == ([[2]], "mine", "") and thread is not threading.current_thread()
    made.run_async(None, {"x": X.astype(np.float64)}, lambda *call: calls.put(call), None)
    outputs, _, error = calls.get(timeout=60)
    assert outputs == [] and "float64" in error


def test_a_profile(either, model, tmp_path):
    assert either.InferenceSession(model).end_profiling() == ""
    options = either.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
    made = either.InferenceSession(model, options)
    for _ in range(3):
        made.run(None, {"x": X})
    path = Path(made.end_profiling())
    assert list(tmp_path.glob("trace_*.json")) == [path] and made.end_profiling() == ""
    events = json.loads(path.read_text())
    assert [event["name"] for event in events].count("model_run") == 3
    assert {event["args"]["op_name"] for event in events if event["cat"] == "Node"} >= {"Softmax", "ArgMax"}


OVERRIDABLE = """(float[1, 3] x, float[3, N] w, float b) => (float[1, N] y) <float[3, 1] w = {1, 1, 1}, float b = {10}>
{ product = MatMul(x, w) y = Add(product, b) }"""


def test_an_initializer_can_be_fed(either):
    made = either.InferenceSession(parsed(OVERRIDABLE).SerializeToString())
    assert [arg.name for arg in made.get_inputs()] == ["x"]
    described = [(arg.name, arg.type, arg.shape) for arg in made.get_overridable_initializers()]
    assert sorted(described) == [("b", "tensor(float)", []), ("w", "tensor(float)", [3, "N"])]
    w, b = np.eye(3, dtype=np.float32), np.array([1], np.float32)
    for fed, y in [({}, [12]), ({"w": w}, [11, 8, 13]), ({"b": b}, [3]), ({"w": -w, "b": b}, [0, 3, -2]), ({}, [12])]:
        assert made.run(None, {"x": X, **fed})[0].tolist() == [y]


def test_old_files_list_all_initializers_as_inputs_and_none_can_be_fed(either):
    assert either.InferenceSession(parsed(OVERRIDABLE, 3).SerializeToString()).get_overridable_initializers() == []


def test_an_initializer_can_be_fed_after_the_file_has_gone_and_after_pickling(tmp_path):
    proto, w = parsed(OVERRIDABLE), np.arange(90_000, dtype=np.float32).reshape(3, -1)
    proto.graph.initializer[0].CopyFrom(numpy_helper.from_array(w, "w"))
    onnx.save(proto, path := tmp_path / "model.onnx")
    made = ort.InferenceSession(path)
    path.unlink()
    for own in (pickle.loads(pickle.dumps(made)), made):
        assert np.array_equal(own.run(None, {"x": X, "b": np.float32(1)})[0], X @ w + 1)


def test_a_folder_of_external_data(either, tmp_path):
    proto = parsed("(float[1, 3] x) => (float[1, 3] y) { y = Mul(x, w) }")
    proto.graph.initializer.append(numpy_helper.from_array(X, "w"))
    onnx.save(proto, path := tmp_path / "model.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    options = either.SessionOptions()
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(tmp_path))
    assert either.InferenceSession(path.read_bytes(), options).run(None, {"x": X})[0].tolist() == [[1, 4, 9]]


def test_a_dimension_can_be_overridden(model):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("batch", 4)
    assert ort.InferenceSession(model, options).get_inputs()[0].shape == [4, 3]


@pytest.mark.parametrize("arena", [True, False])
def test_without_the_arena_memory_goes_back_but_plans_stay(model, monkeypatch, arena):
    made, make = [], Contexts.make

    def watched(self, size):
        made.append(weakref.ref(context := make(self, size)))
        return context

    monkeypatch.setattr(Contexts, "make", watched)
    session = ort.InferenceSession(model, ort.SessionOptions(enable_cpu_mem_arena=arena))
    first = session.run(None, {"x": X})
    monkeypatch.setattr("micrort.compiler.block.make_plan", None)
    assert np.array_equal(session.run(None, {"x": X})[0], first[0])
    assert [context() is not None for context in made] == ([True] if arena else [False, False])


def test_mistakes(model):
    session = ort.InferenceSession(model)
    with pytest.raises(micrort.InputError, match='no output "worst"'):
        session.run(["worst"], {"x": X})
    with pytest.raises(micrort.InputError, match="list of output names"):
        session.run("best", {"x": X})
    with pytest.raises(micrort.InputError, match="float64"):
        session.run(None, {"x": X.astype(np.float64)})
    with pytest.raises(micrort.MicrortError, match="terminate"):
        session.run(None, {"x": X}, ort.RunOptions(terminate=True))
    with pytest.raises(micrort.InputError, match="a provider is"):
        ort.InferenceSession(model, providers=[0])
    with pytest.raises(micrort.InputError, match="sess_options"):
        ort.InferenceSession(model, ["CPUExecutionProvider"])


def test_every_name_is_on_the_package():
    assert set(micrort._SESSION_NAMES) == set(session.__all__)
    assert set(micrort._SESSION_NAMES) <= set(dir(micrort))


def test_install_as_onnxruntime():
    run_python("""
import importlib.util, sys
import micrort
assert "micrort.session" not in sys.modules
micrort.install_as_onnxruntime()
micrort.install_as_onnxruntime()

import onnxruntime
from onnxruntime import InferenceSession
from onnxruntime.capi.onnxruntime_pybind11_state import NoSuchFile
from onnxruntime.capi import _pybind_state
assert InferenceSession is micrort.InferenceSession
assert _pybind_state.get_available_providers() == ["CPUExecutionProvider"] and onnxruntime.OrtValue
assert importlib.util.find_spec("onnxruntime") and onnxruntime.__version__ > "1.2"
assert importlib.util.find_spec("onnxruntime.quantization") is None
try:
    InferenceSession("missing.onnx")
except NoSuchFile:
    sys.exit(0)
sys.exit("no error")
""")


def test_installing_too_late_is_refused():
    pytest.importorskip("onnxruntime")
    with pytest.raises(micrort.MicrortError, match="already imported"):
        micrort.install_as_onnxruntime()
