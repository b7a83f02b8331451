"""Settings for the whole suite. This file also puts its folder on the path, for `from builder import …`."""

import os
from importlib.metadata import version

import pytest
from hypothesis import HealthCheck, settings
from packaging.version import Version

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["MICRORT_VERIFY_GRAPH"] = "1"
pytest.register_assert_rewrite("builder")

# The same examples every time. `--hypothesis-profile explore` tries many new ones.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.register_profile("explore", settings.get_profile("seeded"), derandomize=False, max_examples=1000)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _many_cores():
    """Gives each test the threads that it asks for, however few cores the machine has."""
    from builder import MANY_CORES, cores

    with cores(MANY_CORES):
        yield


# Tests whose expected values come from a package that gets them wrong, up to that version.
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
}


def pytest_collection_modifyitems(items):
    for item in items:
        if fault := FAULTS_OF_ORACLES.get(f"{item.path.name}::{item.name}"):
            package, latest = fault
            if Version(version(package)) <= Version(latest):
                item.add_marker(pytest.mark.xfail(reason=f"{package} {version(package)} has no right answer for this"))
