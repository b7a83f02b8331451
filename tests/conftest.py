"""Settings for the whole suite. This file also puts its folder on the path, for `from builder import …`.

The quick tests are those of `-m "not slow"`. A test of many cases keeps a few of them there with the mark
`quick_cases(count)`. A property test runs there on a few examples, and among the slow tests on them all.
"""

import gc
import os
import random
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path

import pytest
from hypothesis import HealthCheck, is_hypothesis_test, settings
from packaging.version import Version

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["MICRORT_VERIFY_GRAPH"] = "1"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads spin on the cores that other workers need.
pytest.register_assert_rewrite("builder")

MAX_SEED_BYTES = 1 << 15

# The same examples every time. `--hypothesis-profile explore` tries many new ones.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.register_profile("explore", settings.get_profile("seeded"), derandomize=False, max_examples=1000)
settings.register_profile("quick", settings.get_profile("seeded"), max_examples=10)
settings.load_profile("seeded")


def is_quick_run(config):
    return config.getoption("markexpr") == "not slow"


def pytest_addoption(parser):
    parser.addoption("--keep-models", type=Path, metavar="FOLDER", help="save a model of each test, to seed a fuzzer")


def pytest_configure(config):
    config.addinivalue_line("markers", "quick_cases(count): so many of the test's cases are quick, and the others slow")
    if is_quick_run(config) and not config.getoption("hypothesis_profile"):
        settings.load_profile("quick")


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk through all the modules and tests


@pytest.fixture(autouse=True)
def _many_cores():
    """Gives each test the threads that it asks for, however few cores the machine has."""
    from builder import MANY_CORES, cores

    with cores(MANY_CORES):
        yield


@pytest.fixture(autouse=True)
def _keep_models(request, monkeypatch):
    from builder import Net

    def proto(net, *outputs):
        if (model := make(net, *outputs)).ByteSize() <= MAX_SEED_BYTES:
            (folder / f"{request.path.stem}-{request.node.originalname}.onnx").write_bytes(model.SerializeToString())
        return model

    if folder := request.config.getoption("keep_models"):
        make = Net.proto
        monkeypatch.setattr(Net, "proto", proto)


# Tests whose expected values come from a package that gets them wrong or lacks them, up to that version.
FAULTS_OF_ORACLES = {
    "test_normalization.py::test_anywhere[lp]": ("onnxruntime", "1.23.2"),
    "test_pool.py::test_anywhere[AveragePool-options4-3]": ("onnxruntime", "1.23.2"),
    "test_pitfalls.py::test_pitfall[same_with_dilation_and_stride]": ("onnx", "1.19.0"),
    "test_recurrent.py::test_batch_first[RNN]": ("onnx", "1.19.0"),
    "test_recurrent.py::test_batch_first[GRU]": ("onnx", "1.19.0"),
    "test_recurrent.py::test_batch_first[LSTM]": ("onnx", "1.19.0"),
    "test_schemas.py::test_each_version_with_everything_given[CastLike-24]": ("onnx", "1.19.0"),
    "test_schemas.py::test_each_version_with_everything_given[GlobalLpPool-22]": ("onnxruntime", "1.23.2"),
    "test_schemas.py::test_each_version_with_everything_given[LpNormalization-22]": ("onnxruntime", "1.23.2"),
    "test_attention_operators.py::test_group_query_attention": ("onnxruntime", "1.23.2"),
    "test_attention_operators.py::test_a_padded_prompt_without_a_past": ("onnxruntime", "1.23.2"),
    "test_attention_operators.py::test_padded_chunks": ("onnxruntime", "1.23.2"),
    "test_attention_operators.py::test_a_cache_that_evicts": ("onnxruntime", "1.23.2"),
    "test_narrow_weights.py::test_matmul_n_bits[2-16-none-shape0]": ("onnxruntime", "1.23.2"),
    "test_narrow_weights.py::test_matmul_n_bits[2-16-none-shape1]": ("onnxruntime", "1.23.2"),
    "test_placement.py::test_reverse_sequence": ("onnxruntime", "1.23.2"),
    "test_sampling.py::test_deform_conv_anywhere": ("onnxruntime", "1.23.2"),
    "test_schemas.py::test_each_version_with_everything_given[Attention-23]": ("onnxruntime", "1.23.2"),
    "test_schemas.py::test_each_version_with_everything_given[Attention-24]": ("onnxruntime", "1.23.2"),
}


@pytest.hookimpl(tryfirst=True)  # so that `-m` sees the marks
def pytest_collection_modifyitems(config, items):
    _expect_faults_of_oracles(items)
    _mark_surplus_cases(items)
    if not is_quick_run(config):
        _mark_property_tests(items)


def _expect_faults_of_oracles(items):
    for item in items:
        case, function = (f"{item.path.name}::{name}" for name in (item.name, item.originalname))
        if fault := FAULTS_OF_ORACLES.get(case, FAULTS_OF_ORACLES.get(function)):
            package, latest = fault
            if Version(version(package)) <= Version(latest):
                item.add_marker(pytest.mark.xfail(reason=f"{package} {version(package)} has no right answer for this"))


def _mark_surplus_cases(items):
    """Mark as slow the cases beyond a test's `quick_cases`. The choice is random, but the same every time."""
    cases = defaultdict(list)
    for item in items:
        if (mark := item.get_closest_marker("quick_cases")) and not item.get_closest_marker("slow"):
            cases[item.path, item.originalname, mark.args[0]].append(item)
    for (_, name, count), own in cases.items():
        random.Random(name).shuffle(own)
        for item in own[count:]:
            item.add_marker(pytest.mark.slow)


def _mark_property_tests(items):
    """Mark the property tests as slow, so that `-m slow` runs the examples that a quick run leaves out."""
    for item in items:
        if is_hypothesis_test(getattr(item, "obj", None)):
            item.add_marker(pytest.mark.slow)
