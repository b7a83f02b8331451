"""Settings for the whole suite. This file also puts its folder on the path, for `from builder import …`."""

import os

import pytest
from hypothesis import HealthCheck, settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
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
