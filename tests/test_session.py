import subprocess
import sys
import warnings
import weakref
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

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


@pytest.mark.parametrize("option", [{"enable_profiling": True}, {"optimized_model_filepath": "out.onnx"}])
def test_options_that_promise_a_file_warn(model, option):
    with pytest.warns(UserWarning, match=next(iter(option))):
        ort.InferenceSession(model, ort.SessionOptions(**option))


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
    monkeypatch.setattr("micrort.compiler.pipeline.make_plan", None)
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
    assert sorted(micrort._SESSION_NAMES) == sorted(session.__all__)
    assert set(session.__all__) <= set(dir(micrort))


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
assert InferenceSession is micrort.InferenceSession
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
